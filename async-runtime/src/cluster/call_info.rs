//! What the database holds about calls, functions and batches.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use super::error::{ClusterError, ClusterErrorKind};
use super::status::FailedAttempt;
use crate::task::Progress;

/// The state of a stored call.
///
/// ```
/// use springtide::cluster::CallState;
///
/// let state: CallState = "dead".parse()?;
/// assert!(state.is_finished());
/// assert_eq!(state.to_string(), "dead");
/// # Ok::<(), springtide::cluster::ClusterError>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CallState {
    /// It is due, and waits for a replica with capacity, or for its function to be resumed.
    #[default]
    Ready,
    /// It waits for a `delay`, a `debounce`, or its next attempt.
    Delayed,
    /// It waits for `max_concurrency` or `rate_limit`.
    Blocked,
    /// It is a continuation that waits for the members of its batch.
    Pending,
    /// A replica has claimed it.
    Running,
    /// It returned a value.
    Succeeded,
    /// It failed on every attempt, and is kept until it is requeued or discarded.
    Dead,
    /// It was cancelled, or a newer call replaced it under `debounce`.
    Cancelled,
}

impl CallState {
    /// Every state, the unfinished ones first.
    pub const ALL: &[Self] = &[
        Self::Ready,
        Self::Delayed,
        Self::Blocked,
        Self::Pending,
        Self::Running,
        Self::Succeeded,
        Self::Dead,
        Self::Cancelled,
    ];

    /// Its name in lower case.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ready => "ready",
            Self::Delayed => "delayed",
            Self::Blocked => "blocked",
            Self::Pending => "pending",
            Self::Running => "running",
            Self::Succeeded => "succeeded",
            Self::Dead => "dead",
            Self::Cancelled => "cancelled",
        }
    }

    /// Whether the call has succeeded, is dead or was cancelled.
    pub fn is_finished(self) -> bool {
        matches!(self, Self::Succeeded | Self::Dead | Self::Cancelled)
    }
}

impl fmt::Display for CallState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl FromStr for CallState {
    type Err = ClusterError;

    fn from_str(name: &str) -> Result<Self, ClusterError> {
        Self::ALL.iter().copied().find(|state| state.as_str() == name).ok_or_else(|| {
            let names: Vec<_> = Self::ALL.iter().map(|state| state.as_str()).collect();
            let message =
                format!("{name:?} is not a call state; expected one of {}", names.join(", "));
            ClusterError::new(ClusterErrorKind::InvalidInput, message)
        })
    }
}

/// A stored call. [`ClusterHandle::find_call`](super::ClusterHandle::find_call) has an example.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CallInfo {
    /// Its id, which is also the [cursor](super::CallFilter::with_cursor) of the calls after it.
    pub id: String,
    /// The function's stored name.
    pub function: String,
    /// Its state.
    pub state: CallState,
    /// An object with a member for each parameter that is not injected.
    pub arguments: Value,
    /// How often it has been started since it was stored or requeued.
    pub attempts: u32,
    /// What its current or final attempt last reported.
    pub progress: Option<Progress>,
    /// Its first failed attempt and its latest nine, the oldest first.
    pub failed_attempts: Vec<FailedAttempt>,
    /// The last attempt's error, why it was cancelled, or why its result could not be stored.
    pub error: Option<String>,
    /// Its value, if it has succeeded.
    pub result: Option<Value>,
    /// See [`DurableCall::unique`](super::DurableCall::unique).
    pub unique_key: Option<String>,
    /// The value of the function's `key` option.
    pub limit_key: Option<String>,
    /// The value of the function's `priority` option.
    pub priority: i64,
    /// The batch of which it is a member. For a continuation, this equals `id`.
    pub batch_id: Option<String>,
    /// The stored schedule that made it.
    pub schedule_id: Option<String>,
    /// The replica that is running it.
    pub replica_id: Option<String>,
    /// Whether it was cancelled while running, and has yet to stop.
    pub is_cancel_requested: bool,
    /// When it was made, by the clock of the replica that made it.
    pub created_at: Timestamp,
    /// When its current or next attempt is due, unless it has finished.
    pub run_at: Option<Timestamp>,
    /// When it finished.
    pub finished_at: Option<Timestamp>,
}

/// The number of one function's stored calls in each [`CallState`] that may need attention. See
/// [`ClusterHandle::count_calls_by_function`](super::ClusterHandle::count_calls_by_function).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct FunctionCounts {
    /// The function's stored name.
    pub function: String,
    /// The [`Queue::executor`](super::Queue::executor) under which its calls are counted.
    pub executor: String,
    /// See [`ClusterHandle::pause_function`](super::ClusterHandle::pause_function).
    pub is_paused: bool,
    /// In [`CallState::Ready`].
    pub ready: u64,
    /// In [`CallState::Delayed`].
    pub delayed: u64,
    /// In [`CallState::Blocked`].
    pub blocked: u64,
    /// In [`CallState::Pending`].
    pub pending: u64,
    /// In [`CallState::Running`].
    pub running: u64,
    /// In [`CallState::Dead`].
    pub dead: u64,
    /// For how long the first waiting call has been due; `None` if none is due.
    pub oldest_waiting: Option<Duration>,
}

/// A stored [`Batch`](super::Batch), which has an example. Its times are the database's.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct BatchInfo {
    /// Its id, which is also the id of its continuation.
    pub id: String,
    /// The number of its members.
    pub total: u64,
    /// The members that have succeeded.
    pub succeeded: u64,
    /// The members that have died, and have not been requeued.
    pub dead: u64,
    /// The members that were cancelled.
    pub cancelled: u64,
    /// The sum of every [`StoredBatch::skipped_count`](super::StoredBatch::skipped_count) of this
    /// batch. These calls are not members, so `total` does not include them.
    pub skipped: u64,
    /// See [`ClusterHandle::cancel_batch`](super::ClusterHandle::cancel_batch).
    pub is_cancelled: bool,
    /// The stored name of its continuation's function.
    pub continuation: Option<String>,
    /// When it was stored.
    pub created_at: Timestamp,
    /// When its last member finished.
    pub finished_at: Option<Timestamp>,
}

impl BatchInfo {
    /// The number of members that are waiting or running.
    pub fn count_unfinished(&self) -> u64 {
        self.total.saturating_sub(self.succeeded + self.dead + self.cancelled)
    }
}
