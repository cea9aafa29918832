//! What the tasks of one replica share.

use std::sync::atomic::{AtomicBool, AtomicI64};
use std::time::Duration;

use springtide::cluster::backend::{FailureReport, Registrations};
use springtide::cluster::{ClusterError, ClusterErrorKind};
use tokio::sync::{Notify, watch};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::database::Database;
use crate::health::Health;
use crate::liveness::Liveness;
use crate::settings::Settings;
use crate::time::sleep;

pub(crate) struct Context {
    /// New at every start, so that the calls of an earlier start are recovered.
    pub(crate) replica_id: String,
    pub(crate) database: Database,
    pub(crate) settings: Settings,
    pub(crate) registrations: Registrations,
    pub(crate) health: Health,
    pub(crate) liveness: watch::Sender<Liveness>,
    /// As of the last heartbeat.
    pub(crate) live_replica_count: AtomicI64,
    /// Whether the database notifies this replica of new calls.
    pub(crate) is_listening: AtomicBool,
    pub(crate) signals: Signals,
}

#[derive(Default)]
pub(crate) struct Signals {
    /// A call may have become due.
    pub(crate) poll_requested: Notify,
    /// A call was stored in a transaction that the application has yet to commit.
    pub(crate) commit_expected: Notify,
    /// A call may have finished.
    pub(crate) results_changed: Notify,
    /// A job has a new command.
    pub(crate) job_command_received: Notify,
    /// This replica has changed a stored schedule.
    pub(crate) schedule_changed: Notify,
    /// A test has moved its clock.
    pub(crate) heartbeat_requested: Notify,
    /// No more occurrences are claimed, and only the calls whose results are awaited here.
    pub(crate) stopping: CancellationToken,
    /// No more calls are accepted or claimed.
    pub(crate) closing: CancellationToken,
    /// Every task ends.
    pub(crate) closed: CancellationToken,
}

impl Context {
    /// Whether this build has a durable function with the stored name `name`.
    pub(crate) fn has_function(&self, name: &str) -> bool {
        self.registrations.functions.iter().any(|function| function.get_name() == name)
    }

    /// Calls that a replica claims while it appears dead would be taken from it again.
    pub(crate) fn is_alive(&self) -> bool {
        self.liveness.borrow().is_alive(Instant::now(), self.settings.get_heartbeat_interval())
    }

    /// See [`Liveness::can_take_over`].
    pub(crate) fn can_take_over(&self, database_time: i64) -> bool {
        let interval = self.settings.get_heartbeat_interval();
        self.liveness.borrow().can_take_over(Instant::now(), database_time, interval)
    }

    pub(crate) fn report_function_failure(&self, name: &str, message: String) {
        (self.registrations.report)(FailureReport::Function { name: name.to_owned(), message });
    }
}

/// Paces a task that polls at a fixed interval.
pub(crate) struct PollTimer(Option<watch::Receiver<()>>);

impl PollTimer {
    pub(crate) fn new(database: &Database) -> Self {
        Self(database.simulation.as_ref().map(|simulation| simulation.changes.subscribe()))
    }

    /// Sleeps for `interval`. Under a test's clock it then waits for a change since its previous
    /// return, so that a virtual year takes few polls.
    pub(crate) async fn wait(&mut self, interval: Duration) {
        sleep(interval).await;
        if let Some(changes) = &mut self.0 {
            let _ = changes.changed().await;
        }
    }
}

pub(crate) fn create_shutdown_error() -> ClusterError {
    let message = "the runtime has shut down and left the cluster";
    ClusterError::new(ClusterErrorKind::NotRunning, message)
}
