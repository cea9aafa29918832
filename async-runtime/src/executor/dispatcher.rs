//! A running executor. Each operation updates the queue under the mutex, and then dispatches the
//! calls that are ready in the new state.

use std::sync::{Arc, Weak};
use std::task::Waker;
use std::time::Instant;

use crossbeam_utils::CachePadded;

use super::backend::{Backend, Backends, Environment};
use super::counters::{AttemptCounters, StopCounters};
use super::memory::MemoryGuard;
use super::monitor::{Monitor, start_monitor};
use super::queue::RunQueue;
use super::tasks::{Message, TaskSet};
use super::threads::ThreadSet;
use super::{ExecutorKind, ExecutorSpec, ExecutorStats, Limits, LimitsError, OnFull};
use crate::report::Reason;
use crate::sync::{Mutex, MutexGuard};
use crate::task::{Call, FunctionTable, Kind, Policy, Route, Services};

pub(crate) struct Dispatcher {
    pub(crate) name: Arc<str>,
    pub(crate) kind: ExecutorKind,
    pub(crate) on_full: OnFull,
    pub(super) services: Arc<Services>,
    pub(super) backends: Backends,
    pub(super) memory_guard: MemoryGuard,
    pub(super) state: CachePadded<Mutex<State>>,
    /// These are counted under a call's mutex. No other mutex is taken under this one.
    pub(super) stop_counters: Mutex<FunctionTable<StopCounters>>,
    /// Whether this is the executor of [`Services::spawn_internal`].
    pub(super) is_internal: bool,
    this: Weak<Self>,
}

/// What every call changes comes first, next to the mutex's own byte.
#[repr(C)]
pub(super) struct State {
    pub(super) tasks: TaskSet,
    pub(super) queue: RunQueue<Arc<Call>>,
    pub(super) threads: ThreadSet,
    /// The [`Task`](super::Task)s that exist.
    pub(super) task_count: usize,
    /// Whether any of its functions has a priority.
    pub(super) has_priorities: bool,
    pub(super) limits: Limits,
    pub(super) counters: FunctionTable<AttemptCounters>,
    pub(super) monitor: Monitor,
}

impl State {
    fn count_busy_workers(&self) -> usize {
        self.threads.count_busy() + self.tasks.busy_count + self.task_count
    }
}

impl Dispatcher {
    pub(crate) fn new(
        name: &str,
        spec: &ExecutorSpec,
        environment: &Environment,
    ) -> Result<Arc<Self>, LimitsError> {
        Self::build(name, spec, environment, false)
    }

    /// Creates the executor of [`Services::spawn_internal`], which is never full.
    pub(crate) fn new_internal(environment: &Environment) -> Arc<Self> {
        let limits = Limits { queue_capacity: Some(usize::MAX), ..Limits::default() };
        let spec = ExecutorSpec { limits, ..ExecutorSpec::default() };
        Self::build("springtide-internal", &spec, environment, true).expect("the limits are valid")
    }

    fn build(
        name: &str,
        spec: &ExecutorSpec,
        environment: &Environment,
        is_internal: bool,
    ) -> Result<Arc<Self>, LimitsError> {
        let bounds = spec.compute_bounds()?;
        let state = State {
            queue: RunQueue::new(bounds),
            tasks: TaskSet::default(),
            threads: ThreadSet::default(),
            task_count: 0,
            has_priorities: false,
            limits: spec.limits,
            counters: FunctionTable::default(),
            monitor: Monitor::default(),
        };
        Ok(Arc::new_cyclic(|this| Self {
            name: name.into(),
            kind: spec.flavor.kind(),
            on_full: spec.on_full,
            services: Arc::clone(&environment.services),
            backends: Backends::new(name, spec, bounds.max, environment),
            memory_guard: MemoryGuard::default(),
            state: Mutex::new(state).into(),
            stop_counters: Mutex::default(),
            is_internal,
            this: Weak::clone(this),
        }))
    }

    pub(crate) fn create_route(self: &Arc<Self>, function: &str, policy: Policy) -> Route {
        let (name, services) = (Arc::clone(&self.name), Arc::clone(&self.services));
        Route { policy, ..Route::new(function, name, Arc::clone(self) as _, services) }
    }

    pub(crate) fn enable_priorities(&self) {
        self.state.lock().has_priorities = true;
    }

    pub(crate) fn has_priorities(&self) -> bool {
        self.state.lock().has_priorities
    }

    pub(super) fn this(&self) -> Arc<Self> {
        self.this.upgrade().expect("a dispatcher is reached through its `Arc`")
    }

    /// Applies `change` to the state, and acts on the result.
    pub(super) fn update<R>(&self, change: impl FnOnce(&mut State) -> R) -> R {
        let mut state = self.state.lock();
        let result = change(&mut state);
        self.dispatch(state);
        result
    }

    /// Finds workers for the ready calls. It unlocks before it acts, once for each.
    #[inline]
    pub(super) fn dispatch(&self, state: MutexGuard<'_, State>) {
        if !Kind::ALL.iter().all(|&kind| state.queue.count_ready(kind) == 0)
            || state.queue.has_released_producers()
            || self.must_start_monitor(&state)
        {
            self.dispatch_except(state, None);
        }
    }

    pub(super) fn dispatch_except<'a>(
        &'a self,
        mut state: MutexGuard<'a, State>,
        skipped: Option<Kind>,
    ) {
        if state.queue.has_released_producers() || self.must_start_monitor(&state) {
            state = self.notify_others(state);
        }
        let is_ready =
            |state: &State, kind| state.queue.count_ready(kind) > 0 && skipped != Some(kind);
        let has_blocking = is_ready(&state, Kind::Blocking);
        if is_ready(&state, Kind::Async) {
            match self.backends.get(Kind::Async) {
                Backend::Tasks => self.assign_tasks(state),
                _ => self.hand_off(state, Kind::Async),
            }
            if !has_blocking {
                return;
            }
            state = self.state.lock();
        }
        match self.backends.get(Kind::Blocking) {
            _ if !has_blocking => {}
            Backend::Threads => self.notify_thread(state),
            _ => self.hand_off(state, Kind::Blocking),
        }
    }

    fn must_start_monitor(&self, state: &State) -> bool {
        !state.monitor.is_running && !self.is_internal && self.needs_monitor(state)
    }

    #[cold]
    fn notify_others(&self, mut state: MutexGuard<'_, State>) -> MutexGuard<'_, State> {
        let (producers, starts_monitor) =
            (state.queue.take_released_producers(), self.must_start_monitor(&state));
        state.monitor.is_running |= starts_monitor;
        drop(state);
        drop(producers);
        if starts_monitor {
            start_monitor(self.this());
        }
        self.state.lock()
    }

    /// A rejection drops arguments and runs callbacks, so it leaves the timer's thread.
    pub(super) fn reject(&self, call: Arc<Call>, reason: Reason) {
        if self.is_internal {
            call.reject(reason);
        } else {
            self.services.run_off_timer(move || call.reject(reason));
        }
    }

    /// Returns `false`, and changes nothing, if the current limits are not `expected`.
    pub(super) fn replace_limits(
        &self,
        expected: Limits,
        limits: Limits,
    ) -> Result<bool, LimitsError> {
        let bounds = self.kind.compute_bounds(limits)?;
        let idle_wakers: Option<Vec<_>> = self.update(|state| {
            (state.limits == expected).then_some(())?;
            state.limits = limits;
            state.queue.resize(bounds);
            self.backends.tokio.resize(bounds.max);
            Some(state.threads.clone_idle_wakers().collect())
        });
        Ok(idle_wakers.map(|wakers| wakers.into_iter().for_each(Waker::wake)).is_some())
    }

    pub(super) fn get_stats(&self) -> ExecutorStats {
        let state = self.state.lock();
        let stall = state.monitor.get_stall(&state, self.services.clock().read_monotonic());
        let thread_count = self.backends.threads.count();
        ExecutorStats::new(&state, &self.stop_counters.lock(), thread_count, stall)
    }

    /// How many calls of `kind` keep it busy, how many more can wait, and how many are waiting.
    pub(crate) fn get_capacity(&self, kind: Kind) -> (usize, usize, usize) {
        let state = self.state.lock();
        let (bounds, queued_count) = (state.queue.bounds(), state.queue.count_waiting());
        let can_grow = bounds.base.saturating_add(bounds.capacity) < bounds.max;
        let limit = if can_grow { bounds.max } else { bounds.base };
        (bounds.kind_limits.map_or(limit, |limits| limits[kind]), bounds.capacity, queued_count)
    }

    /// The number of calls that it has admitted, if all have been delivered except `ignored_count`
    /// that are running.
    pub(crate) fn count_admitted_if_idle(&self, ignored_count: usize) -> Option<u64> {
        let state = self.state.lock();
        let busy_count = state.count_busy_workers();
        let ready_count: usize = Kind::ALL.iter().map(|&kind| state.queue.count_ready(kind)).sum();
        let unfinished_count = state.queue.count_waiting() + ready_count + busy_count;
        (unfinished_count <= ignored_count).then_some(state.queue.admitted_count)
    }

    /// Every call that is queued or running, the waiting ones first.
    pub(crate) fn list_calls(&self) -> Vec<Arc<Call>> {
        let state = self.state.lock();
        state.queue.iter_waiting().chain(state.queue.iter_holders()).cloned().collect()
    }

    /// The calls that have a permit.
    #[cfg(feature = "test-util")]
    pub(crate) fn list_holders(&self) -> Vec<Arc<Call>> {
        self.state.lock().queue.iter_holders().cloned().collect()
    }

    /// Whether a worker is busy with a call that has released its permit.
    #[cfg(feature = "test-util")]
    pub(crate) fn is_delivering(&self) -> bool {
        let state = self.state.lock();
        state.count_busy_workers() > state.queue.count_holders()
    }

    /// Admits no more calls, and has each worker exit once it is idle.
    pub(crate) fn close(&self) {
        let mut state = self.state.lock();
        state.queue.close();
        let wakers: Vec<_> = state.threads.clone_idle_wakers().collect();
        let mailboxes = state.tasks.take_idle();
        drop(state);
        for mailbox in mailboxes {
            let _ = mailbox.send(Message::Closed);
        }
        wakers.into_iter().for_each(Waker::wake);
    }

    /// Waits until `deadline` for its threads to exit. One that is stuck in a call is left running.
    pub(crate) fn stop_threads(&self, deadline: Instant) {
        self.backends.stop(deadline);
    }
}
