//! Fails a running call's wait for a result that its own permit prevents.
//!
//! The permits of one key can be held on several replicas, so each replica records its waits in the
//! database and reads those of all. Only the wait fails: the awaited call stays stored.

use std::collections::BTreeSet;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use springtide::cluster::{ClusterError, ClusterErrorKind};
use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;

use super::wait_graph::{ConcurrencyLimits, Deadlock, Resource, find_deadlocks};
use super::waiters::{Waiters, list_awaited_keys};
use crate::context::{Context, PollTimer};
use crate::store::call_id;
use crate::store::waits::{Wait, list_waits, read_linked_calls, update_waits};

const CHECK_INTERVAL: Duration = Duration::from_millis(500);
/// The pause after a check is at least this multiple of its duration.
const THROTTLE_FACTOR: u32 = 10;

pub(crate) struct DeadlockDetector {
    context: Arc<Context>,
    waits: Waiters<Wait, ClusterError>,
    wait_added: Notify,
    /// False if no function of this build has `max_concurrency` or `debounce`.
    is_enabled: bool,
}

/// This replica's rows of `call_waits`.
#[derive(Default)]
struct RecordedWaits {
    /// Includes those of a write that failed, and may have been committed.
    possible: BTreeSet<Wait>,
    confirmed: BTreeSet<Wait>,
}

impl DeadlockDetector {
    pub(crate) fn new(context: Arc<Context>) -> Self {
        let mut policies = context.registrations.functions.iter().map(|it| it.get_policy());
        let is_enabled =
            policies.any(|it| it.limits.max_concurrency.is_some() || it.max_debounce.is_some());
        Self { context, waits: Mutex::default(), wait_added: Notify::new(), is_enabled }
    }

    /// The wait is recorded until this future is dropped.
    pub(crate) async fn wait_for_deadlock(&self, waiter_id: &str, id: &str) -> ClusterError {
        if let Some(awaited_id) = call_id::parse(id).filter(|_| self.is_enabled) {
            let (sender, receiver) = oneshot::channel();
            let wait = Wait { waiter_id: waiter_id.to_owned(), awaited_id };
            self.waits.lock().entry(wait).or_default().push(sender);
            self.wait_added.notify_one();
            if let Ok(error) = receiver.await {
                return error;
            }
        }
        pending().await
    }

    /// Runs until it is dropped.
    pub(crate) async fn run(self: Arc<Self>) {
        let Context { database, health, .. } = &*self.context;
        let (mut recorded, mut timer) = (RecordedWaits::default(), PollTimer::new(database));
        loop {
            let started_at = Instant::now();
            health.record("check for deadlocks", self.check_waits(&mut recorded).await);
            if recorded.possible.is_empty() {
                self.wait_added.notified().await;
                continue;
            }
            tokio::select! {
                () = timer.wait(CHECK_INTERVAL.max(started_at.elapsed() * THROTTLE_FACTOR)) => {}
                () = self.wait_added.notified(), if database.simulation.is_some() => {}
            }
        }
    }

    async fn check_waits(&self, recorded: &mut RecordedWaits) -> sqlx::Result<()> {
        let Context { database, replica_id, .. } = &*self.context;
        let current: BTreeSet<_> = list_awaited_keys(&self.waits);
        recorded.possible.extend(current.iter().cloned());
        recorded.confirmed.retain(|wait| current.contains(wait));
        let added: Vec<_> = current.difference(&recorded.confirmed).collect();
        let removed: Vec<_> = recorded.possible.difference(&current).collect();
        update_waits(database, replica_id, &added, &removed).await?;
        *recorded = RecordedWaits { possible: current.clone(), confirmed: current };
        if recorded.confirmed.is_empty() {
            return Ok(());
        }

        let waits = list_waits(database).await?;
        let ids: BTreeSet<_> =
            waits.iter().flat_map(|it| [&*it.wait.waiter_id, &*it.wait.awaited_id]).collect();
        let calls = read_linked_calls(database, ids.into_iter()).await?;
        for deadlock in find_deadlocks(&waits, &calls, &self.collect_limits()) {
            self.fail_waits(&deadlock);
        }
        Ok(())
    }

    fn collect_limits(&self) -> ConcurrencyLimits<'_> {
        let policies = self.context.registrations.functions.iter().map(|it| it.get_policy());
        policies.filter_map(|it| it.limit_scope.as_deref().zip(it.limits.max_concurrency)).collect()
    }

    /// Does nothing if the waiter runs on another replica.
    fn fail_waits(&self, Deadlock { waiter, resource, waits }: &Deadlock<'_>) {
        let cause = match resource {
            Resource::Permit { max_concurrency, .. } => format!(
                "calls that wait for its key hold all of its `max_concurrency` = {max_concurrency}"
            ),
            Resource::DebounceKey { .. } => {
                "the previous call with its `debounce` key waits for it".to_owned()
            }
            Resource::Result(_) => "it waits for the result of its waiter".to_owned(),
        };
        let mut is_reported = false;
        for &wait in waits {
            let Some(senders) = self.waits.lock().remove(wait) else { continue };
            let message = format!(
                "call {} cannot wait for call {}, because {cause}. That is a deadlock: do not wait \
                 for the result, or use another key. The awaited call stays stored",
                wait.waiter_id, wait.awaited_id
            );
            // The waiter may discard the error, and a deadlock is always a programming error.
            if !std::mem::replace(&mut is_reported, true) {
                self.context.report_function_failure(&waiter.function_name, message.clone());
            }
            let error = ClusterError::new(ClusterErrorKind::Deadlock, message);
            for sender in senders {
                drop(sender.send(error.clone()));
            }
        }
    }
}
