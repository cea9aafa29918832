//! One run under its lease.

use std::future::pending;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use springtide::cluster::backend::{AttemptToken, ClusterJob, RunOutcome};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::plan::Planner;
use crate::context::Context;
use crate::health::Backoff;
use crate::store::job_runs::JobRun;
use crate::store::jobs::{JobRecord, JobStore, LeaseGrant};
use crate::threads;
use crate::time::{millis_to_duration, millis_to_timestamp, sleep, sleep_until};

const RENEWAL_RETRY_INTERVAL: Duration = Duration::from_millis(100);
const BUSY_POLL_INTERVAL: Duration = Duration::from_millis(20);

/// What the runs of one replica share.
pub(super) struct RunContext {
    pub(super) context: Arc<Context>,
    pub(super) store: JobStore,
    /// On the heartbeat's pool. The mutex leaves that pool's other connection to the heartbeat.
    pub(super) renewal_store: Mutex<JobStore>,
}

pub(super) struct ClaimedRun {
    pub(super) shared: Arc<RunContext>,
    pub(super) job: Arc<dyn ClusterJob>,
    /// As the claim wrote it.
    pub(super) record: JobRecord,
    pub(super) holder: String,
    pub(super) planned_at: i64,
    pub(super) first_grant: Grant,
}

#[derive(Clone, Copy)]
pub(super) struct Grant {
    pub(super) lease: LeaseGrant,
    /// Read before the request was sent, so the lease cannot have begun earlier.
    pub(super) requested_at: Instant,
}

impl ClaimedRun {
    /// Runs the job, renews its lease meanwhile, and records the outcome.
    pub(super) async fn execute(self) {
        let run = Arc::new(self);
        let Context { database, settings, health, .. } = &*run.shared.context;
        // The process may have been frozen since the claim.
        let outcome = if run.first_grant.requested_at.elapsed() >= settings.dead_after {
            RunOutcome::Aborted
        } else {
            let token = AttemptToken::default();
            let runtime = database.select_runtime(&threads::HEARTBEAT);
            let renewals = runtime.spawn(Arc::clone(&run).keep_lease(token.clone()));
            let _renewals = tokio_util::task::AbortOnDropHandle::new(renewals);
            let outcome = run.job.start_run(millis_to_timestamp(run.planned_at), &token).await;
            while run.job.is_busy() {
                sleep(BUSY_POLL_INTERVAL).await;
            }
            outcome
        };
        let (name, min_hold) = (run.job.get_name(), run.job.get_options().min_hold);
        let create_entry =
            |error| JobRun::new(run.planned_at, Some(run.first_grant.lease.now), error);
        let entry = match &outcome {
            RunOutcome::Succeeded => Some(create_entry(None)),
            RunOutcome::Failed(error) => Some(create_entry(Some(error))),
            RunOutcome::Aborted => None,
        };
        let mut backoff = Backoff::default();
        loop {
            let result =
                run.shared.store.finish_run(name, &run.holder, entry.as_ref(), min_hold).await;
            if health.record("record the end of a run", result).is_some() {
                return;
            }
            backoff.sleep().await;
        }
    }

    /// Renews the lease until it is lost. The run is cancelled then, or when another run could
    /// start. A `fn` may be slow to stop, so the renewals continue after that.
    async fn keep_lease(self: Arc<Self>, token: AttemptToken) {
        let cancel_run = |reason| {
            if !token.is_cancelled() {
                tracing::warn!(job = self.job.get_name(), "cancelling the run: {reason}");
                token.cancel();
            }
        };
        let interval = self.shared.context.settings.get_heartbeat_interval();
        let mut grant = self.first_grant;
        loop {
            let mut renewal = pin!(self.renew_lease(grant.requested_at + interval));
            let renewed = tokio::select! {
                biased;
                () = self.wait_for_successor(grant) => {
                    cancel_run("its lease could not be renewed, and another run is about to be due");
                    renewal.await
                }
                renewed = &mut renewal => renewed,
            };
            match renewed {
                Some(renewed) => grant = renewed,
                None => return cancel_run("another run has acquired its lease"),
            }
        }
    }

    /// Ends one heartbeat interval before another run could start, unless `grant` is renewed.
    async fn wait_for_successor(&self, grant: Grant) {
        let planner = Planner { job: &*self.job, record: &self.record };
        let Some(successor_at) = planner.find_earliest_successor(grant.lease.lease_expires_at)
        else {
            return pending().await;
        };
        let margin = self.shared.context.settings.get_heartbeat_interval();
        let delay = millis_to_duration(successor_at - grant.lease.now).saturating_sub(margin);
        sleep(delay.saturating_sub(grant.requested_at.elapsed())).await;
    }

    /// From `start_at` on, retries until the database responds. `None` if the lease is lost.
    async fn renew_lease(&self, start_at: Instant) -> Option<Grant> {
        let duration = self.shared.context.settings.get_lease_duration();
        sleep_until(start_at).await;
        loop {
            let store = self.shared.renewal_store.lock().await;
            let requested_at = Instant::now();
            let result = store
                .renew_lease(self.job.get_name(), &self.holder, self.planned_at, duration)
                .await;
            drop(store);
            match result {
                Ok(lease) => return lease.map(|lease| Grant { lease, requested_at }),
                Err(error) => tracing::debug!(job = self.job.get_name(), %error, "renewal failed"),
            }
            sleep_until(requested_at + RENEWAL_RETRY_INTERVAL).await;
        }
    }
}
