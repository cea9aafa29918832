//! Which stored calls an operation applies to.

use jiff::Timestamp;

use super::call_info::CallState;

/// Selects stored calls for [`list_calls`](super::ClusterHandle::list_calls), and for counting,
/// cancelling, requeueing and discarding them. A call matches if it meets every condition, so the
/// default filter matches all calls.
///
/// ```
/// use springtide::cluster::{CallFilter, CallState};
///
/// let filter = CallFilter::default().with_function("deliver").with_state(CallState::Dead);
/// assert_eq!((filter.function.as_deref(), filter.limit), (Some("deliver"), 100));
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
#[non_exhaustive]
pub struct CallFilter {
    /// See [`with_function`](Self::with_function).
    pub function: Option<String>,
    /// See [`with_state`](Self::with_state). If it is empty, every state matches.
    pub states: Vec<CallState>,
    /// See [`with_key`](Self::with_key).
    pub key: Option<String>,
    /// See [`with_batch`](Self::with_batch).
    pub batch_id: Option<String>,
    /// See [`with_created_from`](Self::with_created_from).
    pub created_from: Option<Timestamp>,
    /// See [`with_created_before`](Self::with_created_before).
    pub created_before: Option<Timestamp>,
    /// See [`with_finished_from`](Self::with_finished_from).
    pub finished_from: Option<Timestamp>,
    /// See [`with_finished_before`](Self::with_finished_before).
    pub finished_before: Option<Timestamp>,
    /// See [`with_cursor`](Self::with_cursor).
    pub cursor: Option<String>,
    /// See [`with_limit`](Self::with_limit).
    pub limit: usize,
}

impl Default for CallFilter {
    fn default() -> Self {
        Self {
            function: None,
            states: Vec::new(),
            key: None,
            batch_id: None,
            created_from: None,
            created_before: None,
            finished_from: None,
            finished_before: None,
            cursor: None,
            limit: 100,
        }
    }
}

impl CallFilter {
    /// Matches the calls of the function with this stored name.
    pub fn with_function(self, name: impl Into<String>) -> Self {
        Self { function: Some(name.into()), ..self }
    }

    /// Matches the calls in `state`. If it is repeated, a call may be in any of the states.
    pub fn with_state(self, state: CallState) -> Self {
        self.with_states([state])
    }

    /// [`with_state`](Self::with_state) for each of `states`.
    pub fn with_states(mut self, states: impl IntoIterator<Item = CallState>) -> Self {
        self.states.extend(states);
        self
    }

    /// Matches the calls whose [unique key](super::DurableCall::unique), or whose value of the
    /// function's `key` option, is `key`.
    pub fn with_key(self, key: impl std::fmt::Display) -> Self {
        Self { key: Some(key.to_string()), ..self }
    }

    /// Matches the members of the batch with this id, and not its continuation.
    pub fn with_batch(self, batch_id: impl Into<String>) -> Self {
        Self { batch_id: Some(batch_id.into()), ..self }
    }

    /// Matches the calls that were made at `instant` or later.
    pub fn with_created_from(self, instant: Timestamp) -> Self {
        Self { created_from: Some(instant), ..self }
    }

    /// Matches the calls that were made before `instant`.
    pub fn with_created_before(self, instant: Timestamp) -> Self {
        Self { created_before: Some(instant), ..self }
    }

    /// Matches the calls that finished at `instant` or later. Unlike the other conditions, it
    /// makes a page read the calls that it skips.
    pub fn with_finished_from(self, instant: Timestamp) -> Self {
        Self { finished_from: Some(instant), ..self }
    }

    /// Matches the calls that finished before `instant`. Unlike the other conditions, it makes a
    /// page read the calls that it skips.
    pub fn with_finished_before(self, instant: Timestamp) -> Self {
        Self { finished_before: Some(instant), ..self }
    }

    /// Starts the page after the call with this id, which is the last of the previous page. That
    /// call need not exist any more. Only `list_calls` uses it.
    pub fn with_cursor(self, last_id: impl Into<String>) -> Self {
        Self { cursor: Some(last_id.into()), ..self }
    }

    /// The size of a page: 100 unless set, and at most 1,000. Only `list_calls` uses it.
    pub fn with_limit(self, limit: usize) -> Self {
        Self { limit, ..self }
    }
}
