//! Caches the cluster's status, so that a slow database delays no request and many requests do not
//! load the database.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use springtide::cluster::{
    CallFilter, CallState, ClusterError, ClusterHandle, ClusterStatus, DeadCall, FunctionCounts,
};
use tokio::sync::watch;
use tokio::time::{Instant, timeout, timeout_at};

const MIN_TIME_TO_LIVE: Duration = Duration::from_secs(1);
const MAX_TIME_TO_LIVE: Duration = Duration::from_secs(30);

/// A snapshot is valid for this multiple of the time that its queries took, so that counting a
/// large backlog takes a bounded share of the database's time.
const TIME_TO_LIVE_FACTOR: u32 = 4;

/// Requests wait for a refresh until it is this old, and then use the previous snapshot. It is
/// below the one second that a Kubernetes probe allows.
const MAX_REFRESH_WAIT: Duration = Duration::from_millis(500);

/// Long enough to count millions of calls on a busy database. The replica's own heartbeat detects
/// an outage sooner.
const REFRESH_TIMEOUT: Duration = Duration::from_secs(30);

const MAX_DEAD_CALLS: usize = 50;

#[derive(Clone, Default)]
pub(crate) struct ClusterSnapshot {
    /// Why the database cannot be used.
    pub(crate) error: Option<String>,
    /// `None` if the queries failed or have not finished yet.
    pub(crate) data: Option<Arc<ClusterData>>,
}

pub(crate) struct ClusterData {
    pub(crate) status: ClusterStatus,
    pub(crate) functions: Vec<FunctionCounts>,
    pub(crate) dead_calls: Vec<DeadCall>,
    pub(crate) recent_dead_count: u64,
}

#[derive(Default)]
pub(crate) struct ClusterCache(watch::Sender<State>);

#[derive(Default)]
struct State {
    snapshot: ClusterSnapshot,
    expires_at: Option<Instant>,
    refresh_started_at: Option<Instant>,
    /// Whether a change was made after the latest refresh began.
    is_invalidated: bool,
}

impl ClusterCache {
    /// `recent_dead_count` is of the calls that became dead from `recent_since` on.
    pub(crate) async fn get_snapshot(
        &self,
        cluster: &ClusterHandle,
        recent_since: Timestamp,
    ) -> ClusterSnapshot {
        if self.0.send_if_modified(State::begin_refresh) {
            tokio::spawn(refresh_snapshot(self.0.clone(), cluster.clone(), recent_since));
        }
        let mut receiver = self.0.subscribe();
        let started_at = receiver.borrow().refresh_started_at;
        if let Some(started_at) = started_at {
            let refresh = receiver.wait_for(|state| state.refresh_started_at.is_none());
            let _ = timeout_at(started_at + MAX_REFRESH_WAIT, refresh).await;
        }
        let ClusterSnapshot { error, data } = self.0.borrow().snapshot.clone();
        ClusterSnapshot { error: cluster.problem().or(error), data }
    }

    /// Makes the next request query the database, so that operators see their own changes.
    pub(crate) fn invalidate(&self) {
        self.0.send_modify(|state| state.is_invalidated = true);
    }
}

impl State {
    fn begin_refresh(&mut self) -> bool {
        let has_expired = self.expires_at.is_none_or(|expiry| expiry <= Instant::now());
        let is_due = self.refresh_started_at.is_none() && (has_expired || self.is_invalidated);
        if is_due {
            (self.refresh_started_at, self.is_invalidated) = (Some(Instant::now()), false);
        }
        is_due
    }
}

async fn refresh_snapshot(
    state: watch::Sender<State>,
    cluster: ClusterHandle,
    recent_since: Timestamp,
) {
    let started_at = Instant::now();
    let result = run_query(REFRESH_TIMEOUT, read_data(&cluster, recent_since)).await;
    let result = result.and_then(|result| result.map_err(|error| error.to_string()));
    let time_to_live =
        (started_at.elapsed() * TIME_TO_LIVE_FACTOR).clamp(MIN_TIME_TO_LIVE, MAX_TIME_TO_LIVE);
    state.send_modify(|state| {
        let error = result.as_ref().err().cloned();
        state.snapshot = ClusterSnapshot { error, data: result.ok().map(Arc::new) };
        (state.expires_at, state.refresh_started_at) = (Some(Instant::now() + time_to_live), None);
    });
}

pub(crate) async fn run_query<T>(
    max_duration: Duration,
    query: impl Future<Output = T>,
) -> Result<T, String> {
    let result = timeout(max_duration, query).await;
    result.map_err(|_| format!("the database did not respond within {max_duration:?}"))
}

async fn read_data(
    cluster: &ClusterHandle,
    recent_since: Timestamp,
) -> Result<ClusterData, ClusterError> {
    let (status, functions) = cluster.read_status_and_counts().await?;
    let mut data = ClusterData { status, functions, dead_calls: Vec::new(), recent_dead_count: 0 };
    if data.status.queues.iter().any(|queue| queue.dead > 0) {
        let dead = CallFilter::default().with_state(CallState::Dead);
        data.recent_dead_count = cluster.count_calls(dead.with_finished_from(recent_since)).await?;
        data.dead_calls = cluster.dead_calls(MAX_DEAD_CALLS).await?;
    }
    Ok(data)
}
