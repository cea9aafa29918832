//! This process as a replica: starts and stops its tasks. `backend` and `control` serve the
//! runtime's requests.

mod backend;
mod control;
mod heartbeat;
#[cfg(feature = "postgres")]
mod listener;
mod maintenance;
mod queries;
mod status;
mod test_listener;

use std::sync::atomic::{AtomicBool, AtomicI64};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use springtide::cluster::backend::Registrations;
use tokio::runtime::Runtime;
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_util::task::TaskTracker;

use self::queries::QueryRunner;
use crate::calls::buffer::CallBuffer;
use crate::calls::consumer::Consumer;
use crate::calls::deadlocks::DeadlockDetector;
use crate::calls::progress::ProgressWatcher;
use crate::calls::results::ResultWatcher;
use crate::calls::{acknowledger, auditor, claimer, writer};
use crate::connected::ConnectedDatabase;
use crate::context::{Context, Signals};
use crate::database::QUERY_TIMEOUT;
use crate::health::Health;
use crate::jobs::Driver;
use crate::schedules;
use crate::settings::Settings;
use crate::store::jobs::JobStore;
use crate::store::replicas;
use crate::threads::{HEARTBEAT, MAIN};

/// How long a replica waits for the database even if its grace period is over. With
/// [`DEPARTURE_TIMEOUT`] and the default grace period, that is within Kubernetes' 30 s.
const MIN_FLUSH_TIMEOUT: Duration = Duration::from_secs(3);
const DEPARTURE_TIMEOUT: Duration = Duration::from_secs(1);
/// Further changes wait without a timeout, so that thousands can be made at once.
const MAX_CONCURRENT_SCHEDULE_CHANGES: usize = 2;

#[derive(Clone)]
pub(crate) struct LocalReplica {
    pub(crate) context: Arc<Context>,
    connected: Arc<ConnectedDatabase>,
    buffer: Arc<CallBuffer>,
    pub(crate) consumer: Arc<Consumer>,
    results: Arc<ResultWatcher>,
    deadlocks: Arc<DeadlockDetector>,
    progress: Arc<ProgressWatcher>,
    queries: QueryRunner,
    schedule_permits: Arc<Semaphore>,
    /// The tasks that have something to write before the replica leaves.
    flushing_tasks: TaskTracker,
    background_tasks: TaskTracker,
}

impl LocalReplica {
    pub(crate) fn start(
        connected: Arc<ConnectedDatabase>,
        settings: Settings,
        registrations: Registrations,
    ) -> Self {
        let context = Arc::new(Context {
            replica_id: generate_replica_id(),
            database: connected.main.clone(),
            settings,
            registrations,
            health: Health::default(),
            liveness: tokio::sync::watch::Sender::default(),
            live_replica_count: AtomicI64::new(1),
            is_listening: AtomicBool::new(false),
            signals: Signals::default(),
        });
        let consumer = Arc::new(Consumer::new(Arc::clone(&context)));
        let replica = Self {
            results: Arc::new(ResultWatcher::new(Arc::clone(&consumer))),
            deadlocks: Arc::new(DeadlockDetector::new(Arc::clone(&context))),
            progress: Arc::new(ProgressWatcher::new(Arc::clone(&context))),
            queries: QueryRunner::new(Arc::clone(&context)),
            context,
            connected,
            consumer,
            buffer: Arc::default(),
            schedule_permits: Arc::new(Semaphore::new(MAX_CONCURRENT_SCHEDULE_CHANGES)),
            flushing_tasks: TaskTracker::new(),
            background_tasks: TaskTracker::new(),
        };
        replica.spawn_tasks();
        tracing::info!(replica = replica.context.replica_id, "joined the cluster");
        replica
    }

    fn spawn_tasks(&self) {
        let (flushing, background) = (&self.flushing_tasks, &self.background_tasks);
        let context = || Arc::clone(&self.context);
        let consumer = || Arc::clone(&self.consumer);
        let mut heartbeat_database = self.connected.heartbeat.clone();
        heartbeat_database.timeout =
            self.context.settings.get_heartbeat_timeout().min(QUERY_TIMEOUT);

        self.spawn(
            &HEARTBEAT,
            background,
            heartbeat::send_heartbeats(context(), heartbeat_database.clone()),
        );
        self.spawn(&MAIN, background, heartbeat::monitor_replicas(context()));
        self.spawn(&MAIN, background, maintenance::run(context()));
        self.spawn(&MAIN, background, schedules::driver::run(context()));
        if let Some(simulation) = self.context.database.simulation.clone() {
            self.spawn(&MAIN, background, test_listener::run(context(), simulation));
        }
        self.spawn(&MAIN, background, Arc::clone(&self.results).run());
        self.spawn(&MAIN, background, Arc::clone(&self.progress).run());
        self.spawn(&MAIN, flushing, writer::run(Arc::clone(&self.buffer), consumer()));
        if !self.context.registrations.functions.is_empty() {
            self.spawn(&MAIN, background, claimer::run(consumer()));
            self.spawn(&MAIN, background, auditor::run(consumer()));
            self.spawn(&MAIN, background, Arc::clone(&self.deadlocks).run());
            self.spawn(&MAIN, flushing, acknowledger::run(consumer()));
            #[cfg(feature = "postgres")]
            #[allow(irrefutable_let_patterns, reason = "only without the `sqlite` feature")]
            if let crate::database::Pool::Postgres(pool) = &self.context.database.pool {
                self.spawn(&MAIN, background, listener::run(context(), pool.clone()));
            }
        }
        if !self.context.registrations.jobs.is_empty() {
            let renewal_store =
                JobStore { database: heartbeat_database, ..self.create_job_store() };
            let driver = Driver::new(
                context(),
                self.create_job_store(),
                renewal_store,
                &self.connected.initial_jobs,
            );
            self.spawn(&MAIN, flushing, driver.run());
        }
    }

    fn spawn(
        &self,
        thread: &'static LazyLock<Runtime>,
        tracker: &TaskTracker,
        task: impl Future<Output = ()> + Send + 'static,
    ) {
        let closed = self.context.signals.closed.clone();
        self.context
            .database
            .select_runtime(thread)
            .spawn(tracker.track_future(closed.run_until_cancelled_owned(task)));
    }

    fn create_job_store(&self) -> JobStore {
        let mut database = self.context.database.clone();
        database.publishes_changes = false;
        JobStore { database, shedlock: self.connected.shedlock.clone() }
    }

    async fn leave_cluster(self, remaining_grace: Duration) {
        let Context { signals, database, replica_id, .. } = &*self.context;
        signals.stopping.cancel();
        signals.closing.cancel();
        self.flushing_tasks.close();
        self.background_tasks.close();
        let flush = self.flushing_tasks.wait();
        let is_flushed = timeout(remaining_grace.max(MIN_FLUSH_TIMEOUT), flush).await.is_ok();
        signals.closed.cancel();
        self.flushing_tasks.wait().await;
        self.background_tasks.wait().await;
        self.buffer.close();
        let depart = async {
            // Otherwise a `fn` may still be running here, and its call must not be recovered yet.
            if is_flushed {
                drop(replicas::record_departure(database, replica_id).await);
            }
            self.connected.heartbeat.pool.close().await;
            if self.connected.owns_pool {
                database.pool.close().await;
            }
        };
        if timeout(DEPARTURE_TIMEOUT, depart).await.is_err() || !is_flushed {
            tracing::warn!(
                "left the cluster with unrecorded work; other replicas will recover it as after a crash"
            );
        }
    }
}

/// The id has only ASCII characters, which every server encoding has, and which need no escaping
/// in SQL.
fn generate_replica_id() -> String {
    let is_plain =
        |character: &char| character.is_ascii_alphanumeric() || "-._".contains(*character);
    let host: String =
        gethostname::gethostname().to_string_lossy().chars().filter(is_plain).take(64).collect();
    let suffix: String = (0..8).map(|_| fastrand::digit(36)).collect();
    format!("{host}-{}-{suffix}", std::process::id())
}
