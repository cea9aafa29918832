//! Waits for stored results. However many are awaited, one query at a time reads them.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use parking_lot::Mutex;
use springtide::cluster::{ClusterError, ClusterErrorKind};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, timeout};

use super::consumer::Consumer;
use super::waiters::{Waiters, list_awaited_keys};
use crate::context::create_shutdown_error;
use crate::health::Backoff;
use crate::store::call_id;
use crate::store::inspect::{CallStatus, read_statuses};
use crate::store::text::decode_text;
use crate::time::millis_to_duration;

/// How soon a result that another replica stores is seen.
const POLL_INTERVAL: Duration = Duration::from_millis(200);
pub(super) const MAX_IDS_PER_QUERY: usize = 1000;
/// With more waiters than this, polling pauses to leave the database time for the calls.
const THROTTLE_THRESHOLD: usize = 100;
/// During shutdown, no result is awaited whose call is delayed for longer.
const MAX_DELAY_AT_SHUTDOWN: Duration = Duration::from_secs(5);

/// The value as JSON.
type CallResult = Result<String, ClusterError>;

pub(crate) struct ResultWatcher {
    consumer: Arc<Consumer>,
    waiters: Waiters<String, CallResult>,
}

impl ResultWatcher {
    pub(crate) fn new(consumer: Arc<Consumer>) -> Self {
        Self { consumer, waiters: Mutex::default() }
    }

    /// It keeps waiting during an outage of the database.
    pub(crate) async fn wait_for_result(&self, id: &str) -> CallResult {
        let id = call_id::parse(id).ok_or_else(|| create_not_found_error(id))?;
        let (signals, (sender, receiver)) = (&self.consumer.context.signals, oneshot::channel());
        self.waiters.lock().entry(id).or_default().push(sender);
        signals.results_changed.notify_one();
        tokio::select! {
            biased;
            Ok(result) = receiver => result,
            () = signals.closed.cancelled() => Err(create_shutdown_error()),
        }
    }

    /// Runs until it is dropped.
    pub(crate) async fn run(self: Arc<Self>) {
        let (context, mut backoff) = (&self.consumer.context, Backoff::default());
        loop {
            let (started_at, ids) = (Instant::now(), self.list_awaited_ids());
            if context.health.record("read results", self.poll_results(&ids).await).is_none() {
                backoff.sleep().await;
                continue;
            }
            backoff.reset();
            if ids.len() > THROTTLE_THRESHOLD {
                sleep(started_at.elapsed() * 4).await;
            }
            let changed = context.signals.results_changed.notified();
            if ids.is_empty() || context.database.simulation.is_some() {
                changed.await;
            } else {
                drop(timeout(POLL_INTERVAL, changed).await);
            }
        }
    }

    fn list_awaited_ids(&self) -> Vec<String> {
        list_awaited_keys(&self.waiters)
    }

    async fn poll_results(&self, ids: &[String]) -> sqlx::Result<()> {
        let (consumer, mut claimable) = (&self.consumer, Vec::new());
        for ids in ids.chunks(MAX_IDS_PER_QUERY) {
            let statuses = read_statuses(&consumer.context.database, ids).await?.into_iter();
            let mut statuses: HashMap<_, _> =
                statuses.map(|status| (status.id.clone(), status)).collect();
            for id in ids {
                let result = match statuses.remove(id) {
                    Some(status) => self.resolve_status(status, &mut claimable),
                    None => Some(Err(create_not_found_error(id))),
                };
                let Some(result) = result else { continue };
                let senders = self.waiters.lock().remove(id);
                senders.into_iter().flatten().for_each(|sender| drop(sender.send(result.clone())));
            }
        }
        if consumer.context.signals.stopping.is_cancelled() {
            claimable.sort();
            consumer.claims.lock().awaited_calls = claimable;
            consumer.claim_possible.notify_one();
        }
        Ok(())
    }

    /// `None` to keep waiting. During shutdown, adds a call that can run here to `claimable`.
    fn resolve_status(
        &self,
        status: CallStatus,
        claimable: &mut Vec<(String, usize)>,
    ) -> Option<CallResult> {
        let CallStatus { id, function_name, state, remaining_delay, result, error } = status;
        let context = &self.consumer.context;
        let (kind, message) = match &*state {
            "succeeded" if result.is_some() => return Some(Ok(decode_text(result))),
            "succeeded" => {
                (ClusterErrorKind::Unstorable, format!("succeeded, but {}", decode_text(error)))
            }
            "dead" => (ClusterErrorKind::Dead, format!("is dead: {}", decode_text(error))),
            "cancelled" => {
                (ClusterErrorKind::Cancelled, format!("was cancelled: {}", decode_text(error)))
            }
            _ if state == "running" || !context.signals.stopping.is_cancelled() => return None,
            _ => {
                let is_paused = self.consumer.list_paused_functions().contains(&&*function_name);
                // This replica no longer claims the members that a continuation waits for.
                let function_index = (self.consumer.find_function_index(&function_name))
                    .filter(|_| state != "pending");
                let has_other_replicas = context.live_replica_count.load(Ordering::Relaxed) > 1;
                if millis_to_duration(remaining_delay) <= MAX_DELAY_AT_SHUTDOWN
                    && !is_paused
                    && (function_index.is_some() || has_other_replicas)
                {
                    claimable.extend(
                        function_index.filter(|_| remaining_delay <= 0).map(|index| (id, index)),
                    );
                    return None;
                }
                let message = "is stored, but will not run before this runtime has shut down";
                (ClusterErrorKind::NotRunning, message.to_owned())
            }
        };
        Some(Err(ClusterError::new(kind, format!("call {id} {message}"))))
    }
}

pub(super) fn create_not_found_error(id: &str) -> ClusterError {
    let message = format!(
        "there is no call {id:?}: it was pruned or discarded, or the transaction that stores it \
         has not been committed"
    );
    ClusterError::new(ClusterErrorKind::NotFound, message)
}
