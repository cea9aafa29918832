//! What a call passes before it waits for a permit of its executor.
//!
//! ```text
//!   submit --> debouncer --> limiter --> the executor's queue --> start --> finish
//! ```
//!
//! A function has either stage only if it has that option. A call that a stage holds is *parked*
//! in its executor, where it counts towards the capacity and is found by shutdown, but gets no
//! permit. [`keys`] and [`debounce`] only decide; the code here acts after unlocking.

mod debounce;
mod keys;
mod options;
mod waiters;

use std::sync::Arc;

use springtide_schedule::KeyLimits;

pub(crate) use self::debounce::Debounce;
pub use self::options::CallOptions;
pub(crate) use self::options::MAX_PRIORITY;
pub(crate) use self::options::compute_rank;

use self::debounce::DebounceTable;
use self::keys::{KeyTable, Position};
use super::Call;
use crate::report::Reason;
use crate::sync::{Mutex, MutexGuard};
use crate::time::{Nanos, Now, Timeline, Timer, TimerKey, TimerTarget};

/// A function's limits, with its configuration applied.
#[derive(Clone, Debug, Default)]
pub(crate) struct LimitPolicy {
    pub(crate) limits: KeyLimits,
    pub(crate) group: Option<String>,
    pub(crate) debounce: Option<Debounce>,
    /// Replaces the attribute's expression.
    pub(crate) priority: Option<i64>,
}

/// The stages of one function. A durable function has none, because its database applies `policy`.
pub(crate) struct Limits {
    pub(crate) policy: LimitPolicy,
    pub(crate) limiter: Option<Arc<Limiter>>,
    pub(crate) debouncer: Option<Arc<Debouncer>>,
}

/// The part of a call that only a function with limits or a priority has.
pub(crate) struct CallLimits {
    key: Arc<str>,
    priority: i64,
    /// Only the limiter accesses this, under its own mutex.
    position: Mutex<Position>,
}

impl CallLimits {
    /// For an attempt at a durable call, which has passed its limits in the database.
    pub(super) fn from_priority(priority: i64) -> Self {
        Self { key: Arc::default(), priority, position: Mutex::default() }
    }
}

/// Applies `max_concurrency` and `rate_limit` for a function or a group.
pub(crate) type Limiter = Stage<KeyTable>;
pub(crate) type Debouncer = Stage<DebounceTable>;

pub(crate) struct Stage<T> {
    timer: Arc<Timer>,
    state: Mutex<(T, Option<TimerKey>)>,
}

/// The state of a [`Stage`].
pub(crate) trait Table: Send + 'static {
    fn get_deadline(&self) -> Option<Nanos>;

    fn advance_to(&mut self, now: Nanos);

    /// The calls that have passed the stage since this was last called.
    fn take_released(&mut self) -> Vec<Arc<Call>>;

    /// Moves them to the next stage.
    fn forward_calls(calls: Vec<Arc<Call>>);
}

impl<T: Table> Stage<T> {
    fn new(timer: &Arc<Timer>, table: T) -> Arc<Self> {
        Arc::new(Self { timer: Arc::clone(timer), state: Mutex::new((table, None)) })
    }

    /// Applies `change`, and then forwards the calls that it has released.
    fn update<R>(self: &Arc<Self>, change: impl FnOnce(&mut T) -> R) -> R {
        let mut state = self.state.lock();
        let result = change(&mut state.0);
        T::forward_calls(self.unlock(state));
        result
    }

    /// Sets the timer if the table's deadline has become earlier, and returns the released calls.
    fn unlock(
        self: &Arc<Self>,
        mut state: MutexGuard<'_, (T, Option<TimerKey>)>,
    ) -> Vec<Arc<Call>> {
        let (table, timer_key) = &mut *state;
        if let Some(deadline) = table.get_deadline()
            && timer_key.is_none_or(|key| deadline < key.deadline)
        {
            let key = self.timer.insert(Timeline::Monotonic, deadline, Arc::clone(self) as _);
            timer_key.replace(key).inspect(|&replaced| self.timer.remove(replaced));
        }
        table.take_released()
    }

    fn read_clock(&self) -> Nanos {
        self.timer.clock.read_monotonic()
    }
}

impl<T: Table> TimerTarget for Stage<T> {
    fn fire(self: Arc<Self>, key: TimerKey, now: Now) {
        let mut state = self.state.lock();
        state.1.take_if(|current| *current == key);
        state.0.advance_to(now.monotonic);
        T::forward_calls(self.unlock(state));
    }

    /// Shutdown has stopped the calls by then.
    fn is_dropped_at_close(&self) -> bool {
        true
    }
}

impl Limiter {
    pub(crate) fn with_limits(timer: &Arc<Timer>, limits: KeyLimits) -> Arc<Self> {
        Self::new(timer, KeyTable::new(limits))
    }
}

impl Debouncer {
    pub(crate) fn with_delays(timer: &Arc<Timer>, debounce: Debounce) -> Arc<Self> {
        Self::new(timer, DebounceTable::new(debounce))
    }

    /// The calls whose delay has not ended.
    pub(crate) fn count_delayed(&self) -> usize {
        self.state.lock().0.count_delayed()
    }

    /// Ends every delay, now and from now on.
    pub(crate) fn flush(self: &Arc<Self>) {
        self.update(DebounceTable::flush);
    }
}

/// Moves calls that have their limit's permit to their executors' queues.
fn unpark_calls(mut calls: Vec<Arc<Call>>) {
    let mut index = 0;
    while let Some(call) = calls.get(index).cloned() {
        index += 1;
        call.start_timeout();
        if call.route.host.unpark(&call) {
            call.request_permit();
        } else if let Some(limiter) = call.get_limiter().filter(|_| call.state.lock().is_stopped())
        {
            // It was stopped meanwhile. A loop, since the calls that this releases may be too.
            let mut state = limiter.state.lock();
            state.0.withdraw(&call);
            calls.extend(limiter.unlock(state));
        }
    }
}

/// Moves parked calls to their limiter, or past it.
fn enqueue_calls(calls: Vec<Arc<Call>>) {
    for call in calls {
        match call.get_limiter() {
            Some(limiter) => limiter.update(|table| table.enqueue(&call, limiter.read_clock())),
            None => unpark_calls(vec![call]),
        }
    }
}

impl Call {
    pub(crate) fn get_priority(&self) -> i64 {
        self.limits.as_ref().map_or(0, |limits| limits.priority)
    }

    fn get_limits(&self) -> &CallLimits {
        self.limits.as_ref().expect("a call in a stage has limits")
    }

    fn get_limiter(&self) -> Option<&Arc<Limiter>> {
        self.route.limits.as_ref()?.limiter.as_ref()
    }

    fn get_debouncer(&self) -> Option<&Arc<Debouncer>> {
        self.route.limits.as_ref()?.debouncer.as_ref()
    }

    /// Submits an attempt through the stages. Only the first attempt is debounced.
    pub(super) fn submit_limited(self: &Arc<Self>) {
        let host = &self.route.host;
        if let Some(debouncer) = self.get_debouncer().filter(|_| self.state.lock().attempt == 1) {
            // A call that replaces another needs no more room in the queue.
            let is_replacement = debouncer.state.lock().0.has_waiting_call(self);
            if host.park(self, is_replacement) {
                let replaced = debouncer.update(|table| table.insert(self, debouncer.read_clock()));
                replaced.inspect(|replaced| _ = replaced.stop(Reason::Cancelled));
                // A stop before the insertion found nothing to remove.
                if self.state.lock().has_exited() {
                    self.leave_debouncer();
                }
            }
        } else if self.get_limiter().is_none_or(|it| it.state.lock().0.try_reserve(self)) {
            self.start_timeout();
            host.submit(self);
        } else if host.park(self, false) {
            enqueue_calls(vec![Arc::clone(self)]);
        }
    }

    /// Counts the start of an attempt, under the call's mutex. Returns `false` if the call has no
    /// permit of its limit.
    pub(super) fn start_limited(self: &Arc<Self>) -> bool {
        let start = |it: &Arc<Limiter>| it.update(|table| table.start(self, &it.timer.clock));
        self.get_limiter().is_none_or(start)
    }

    /// Releases the limit's permit of an attempt that has started.
    pub(super) fn finish_limited(self: &Arc<Self>) {
        self.get_limiter().inspect(|limiter| limiter.update(|table| table.finish(self)));
    }

    /// Removes an attempt that has not started.
    pub(super) fn withdraw_limited(self: &Arc<Self>) {
        self.get_limiter().inspect(|limiter| limiter.update(|table| table.withdraw(self)));
    }

    /// The call has ended, so the next call with its key may start.
    pub(super) fn leave_debouncer(self: &Arc<Self>) {
        self.get_debouncer().inspect(|debouncer| debouncer.update(|table| table.remove(self)));
    }

    fn start_timeout(self: &Arc<Self>) {
        let Some(timeout) = self.route.policy.timeout else { return };
        let mut state = self.state.lock();
        if state.is_queued() {
            self.set_timer(&mut state, Some(timeout));
        }
    }
}
