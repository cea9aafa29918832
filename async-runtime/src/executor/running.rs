//! The calls that an executor is running.

use std::cmp::Reverse;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use super::Dispatcher;
use crate::task::{Call, CallContext, Progress};
use crate::time::{Nanos, duration_to_nanos};

/// The resolution of an age. A `u32` of these wraps after 13 years.
const TICK: Duration = Duration::from_millis(100);

/// A call that has a permit. See
/// [`Executor::list_running_calls`](crate::Executor::list_running_calls).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RunningCall {
    /// As [`CallContext::call_id`].
    pub call_id: String,
    /// Whether `call_id` is the id of a stored call.
    pub is_stored: bool,
    /// The name of its function or job, or `closure`.
    pub function: String,
    /// The name of its executor.
    pub executor: String,
    /// The number of this attempt, from 1.
    pub attempt: u32,
    /// How long this attempt has run. It can be up to a second too low, because starting a call
    /// reads no clock. On a test's virtual clock it may count only from the first listing.
    pub age: Duration,
    /// What it last passed to [`CallContext::report_progress`].
    pub progress: Option<Progress>,
}

#[expect(clippy::cast_possible_truncation, reason = "ages are wrapping differences")]
pub(super) fn compute_tick(now: Nanos) -> NonZeroU32 {
    let tick = (now / duration_to_nanos(TICK)).unsigned_abs() as u32;
    NonZeroU32::new(tick.wrapping_add(1)).unwrap_or(NonZeroU32::MIN)
}

impl Dispatcher {
    pub(super) fn list_running_calls(
        &self,
        function: Option<&str>,
        limit: usize,
    ) -> Vec<RunningCall> {
        let mut state = self.state.lock();
        let now = compute_tick(self.services.clock().read_monotonic());
        state.queue.stamp_holders(now);
        let holders = state.queue.iter_stamped_holders();
        let compute_age = |tick: NonZeroU32| TICK * now.get().wrapping_sub(tick.get());
        let mut calls: Vec<_> =
            holders.map(|(call, tick)| (Arc::clone(call), compute_age(tick))).collect();
        drop(state);

        // A name takes the call's mutex.
        calls.retain(|(call, _)| function.is_none_or(|name| *call.get_name() == *name));
        calls.sort_unstable_by_key(|(call, age)| (Reverse(*age), call.id));
        calls.iter().take(limit).map(|(call, age)| RunningCall::new(call, *age)).collect()
    }
}

impl RunningCall {
    fn new(call: &Arc<Call>, age: Duration) -> Self {
        let CallContext { call_id, attempt, .. } = CallContext::new(call);
        Self {
            call_id,
            is_stored: call.route.is_durable && call.route.function_index.is_some(),
            function: call.get_name().to_string(),
            executor: call.route.executor.to_string(),
            attempt,
            age,
            progress: call.get_progress(),
        }
    }
}
