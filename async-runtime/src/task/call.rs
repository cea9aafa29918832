//! A call, and the effects of its transitions: submitting, stopping, retrying and finishing.

use std::cell::Cell;
use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};
use std::time::Duration;

use super::decorator::CallerContext;
use super::limit::CallLimits;
use super::state::{Consumer, State, StopAction};
use super::{
    Body, CallOptions, Kind, Observer, ResultClassifier, Route, Services, TaskHandle, Work,
};
use crate::panic::catch_panic;
use crate::report::{Cause, Failure, Reason, Rejection, TaskError};
use crate::sync::{Mutex, MutexGuard};
use crate::time::{Now, TimerKey, TimerTarget};

/// An `async fn` that has timed out gets this long to be dropped before its handle resolves anyway.
/// It takes longer only if its thread is blocked.
const ABORT_TIMEOUT: Duration = Duration::from_millis(20);

pub(crate) struct Call {
    /// A sequence number, unique in the process.
    pub(crate) id: u64,
    pub(crate) route: Arc<Route>,
    pub(crate) caller: &'static Location<'static>,
    /// The kind of its body.
    pub(crate) kind: Kind,
    /// The kind of worker that runs it. An `async fn` may be given a thread.
    pub(crate) worker_kind: Kind,
    /// Its position in its executor, which alone writes this, under its own mutex.
    pub(crate) queue_position: AtomicU64,
    /// The number of the last attempt that was stopped, for tokens to read without the mutex.
    stopped_attempt: AtomicU32,
    /// See [`Call::detect_long_poll`].
    pub(super) poll_status: AtomicU8,
    /// Present if it has in-memory limits or a priority.
    pub(super) limits: Option<Box<CallLimits>>,
    pub(super) state: Mutex<State>,
}

/// Where a call was made.
pub(crate) type Origin = &'static Location<'static>;

/// Submits a call and returns its handle.
#[inline]
pub(crate) fn spawn<B: Body>(
    route: Arc<Route>,
    caller: Origin,
    body: B,
    classifier: impl ResultClassifier<B::Output>,
) -> TaskHandle<B::Output> {
    spawn_with_options(route, caller, None, body, classifier)
}

/// `options` are present for a function with a `key`, a `priority` or a `&self` receiver.
#[inline]
pub(crate) fn spawn_with_options<B: Body>(
    route: Arc<Route>,
    caller: Origin,
    options: Option<CallOptions>,
    body: B,
    classifier: impl ResultClassifier<B::Output>,
) -> TaskHandle<B::Output> {
    let work = Work::new(body, classifier);
    TaskHandle::new(Call::submit_with_handle(route, caller, work, options))
}

impl Call {
    fn submit_with_handle(
        route: Arc<Route>,
        caller: Origin,
        mut work: Box<Work>,
        mut options: Option<CallOptions>,
    ) -> Arc<Self> {
        work.context = CallerContext::capture(&route);
        let consumer = Consumer::Handle { waker: None, is_observed: false };
        let worker_kind = work.kind();
        let error = options.as_mut().and_then(|options| options.error.take());
        let limits =
            route.limits.as_ref().map(|it| options.unwrap_or_default().into_call_limits(it).into());
        let call = Self::new(route, caller, work, worker_kind, consumer, limits);
        match error {
            None => call.submit(),
            Some(error) => call.reject(Reason::Rejected(Rejection::Unavailable(error.into()))),
        }
        call
    }

    /// A call whose result goes to `observer`, with `tag`. It waits for [`submit`](Self::submit).
    pub(crate) fn with_observer(
        route: Arc<Route>,
        caller: Origin,
        work: Box<Work>,
        worker_kind: Kind,
        (observer, tag): (Arc<dyn Observer>, u32),
    ) -> Arc<Self> {
        Self::new(route, caller, work, worker_kind, Consumer::Observer(observer, tag), None)
    }

    /// [`with_observer`](Self::with_observer) for an attempt at a durable call.
    pub(crate) fn with_priority(
        route: Arc<Route>,
        work: Box<Work>,
        observer: Arc<dyn Observer>,
        priority: i64,
    ) -> Arc<Self> {
        let limits = (priority != 0).then(|| Box::new(CallLimits::from_priority(priority)));
        let (kind, consumer) = (work.kind(), Consumer::Observer(observer, 0));
        Self::new(route, Location::caller(), work, kind, consumer, limits)
    }

    fn new(
        route: Arc<Route>,
        caller: Origin,
        mut work: Box<Work>,
        worker_kind: Kind,
        consumer: Consumer,
        limits: Option<Box<CallLimits>>,
    ) -> Arc<Self> {
        work.sample_queue_time(route.services.clock());
        let kind = work.kind();
        let call = Arc::new(Self {
            id: generate_id(limits.is_some()),
            route,
            caller,
            kind,
            worker_kind,
            queue_position: AtomicU64::new(0),
            stopped_attempt: AtomicU32::new(0),
            poll_status: AtomicU8::new(0),
            limits,
            state: Mutex::new(State::new(work, consumer, kind == Kind::Async)),
        });
        if let Some(timeout) = call.get_initial_timeout() {
            call.set_timer(&mut call.state.lock(), Some(timeout));
        }
        call
    }

    pub(crate) fn submit(self: &Arc<Self>) {
        if self.limits.is_some() { self.submit_limited() } else { self.route.host.submit(self) }
    }

    /// The timeout of an attempt with limits starts only once it has passed them.
    fn get_initial_timeout(&self) -> Option<Duration> {
        self.route.policy.timeout.filter(|_| self.limits.is_none())
    }

    pub(crate) fn services(&self) -> &Arc<Services> {
        &self.route.services
    }

    /// The name of its function or job.
    pub(crate) fn get_name(&self) -> Arc<str> {
        let own_name = self.get_observer().and_then(|observer| observer.get_name());
        own_name.unwrap_or_else(|| Arc::clone(&self.route.function))
    }

    /// The running call gives up its permit or takes it back, and its observer is told.
    pub(crate) fn set_suspended(self: &Arc<Self>, is_suspended: bool) {
        self.route.host.set_permit_suspended(self, is_suspended);
        self.get_observer().inspect(|observer| observer.on_suspension(is_suspended));
    }

    pub(crate) fn is_running(&self) -> bool {
        self.state.lock().is_running()
    }

    /// The bytes that its arguments take in place, if it is queued.
    pub(crate) fn get_queued_size(&self) -> usize {
        self.state.lock().get_queued_size()
    }

    /// Whether it has exited and its callbacks have run.
    pub(crate) fn is_complete(&self) -> bool {
        let state = self.state.lock();
        state.has_exited() && state.is_resolved()
    }

    pub(super) fn is_attempt_stopped(&self, attempt: u32) -> bool {
        self.stopped_attempt.load(Acquire) >= attempt
    }

    /// Stops the call with all its retries, and returns whether this is what stopped it.
    pub(crate) fn stop(self: &Arc<Self>, reason: Reason) -> bool {
        let error = self.create_error(reason);
        self.stop_attempt(self.state.lock(), &error, true)
    }

    /// Ends an attempt that its executor will not run. A rejected first attempt is not retried,
    /// since that would defeat the executor's limit.
    pub(crate) fn reject(self: &Arc<Self>, reason: Reason) {
        let (error, may_retry) = (self.create_error(reason), self.may_retry());
        let state = self.state.lock();
        if state.is_queued() {
            let is_retried = may_retry && error.is_rejected() && state.attempt > 1;
            self.stop_attempt(state, &error, !is_retried);
        } else if state.is_stopped() {
            // It was stopped before it reached its limiter.
            drop(state);
            self.withdraw_limited();
        }
    }

    /// Resolves a stopped call without waiting for its body to exit.
    pub(crate) fn abandon(self: &Arc<Self>) {
        let delivery = self.state.lock().abandon();
        if let Some(delivery) = delivery {
            self.deliver(delivery);
        }
    }

    /// The one path of every cancellation, timeout, rejection and shutdown.
    fn stop_attempt(
        self: &Arc<Self>,
        mut state: MutexGuard<'_, State>,
        error: &TaskError,
        is_final: bool,
    ) -> bool {
        let was_backing_off = state.is_backing_off();
        let Some(action) = state.stop(error.clone(), is_final) else { return false };
        self.stopped_attempt.store(state.attempt, Release);
        if is_final
            && error.is_timeout()
            && matches!(action, StopAction::Interrupt { delivery: None, .. })
        {
            self.set_timer(&mut state, Some(ABORT_TIMEOUT));
        }
        // Under the mutex, so that the stop is counted before the worker can resolve the handle.
        if matches!(action, StopAction::Interrupt { .. }) {
            self.route.host.count_stop(self, error.reason());
        }
        drop(state);
        match action {
            StopAction::Withdraw(work) => {
                if !was_backing_off {
                    self.route.host.count_stop(self, error.reason());
                    self.route.host.withdraw(self);
                    self.withdraw_limited();
                }
                self.finish_attempt(work, Err(error.clone()));
                if was_backing_off {
                    self.services().remove_backing_off(self);
                }
            }
            StopAction::Interrupt { runner, delivery } => {
                self.wake(runner);
                if let Some(delivery) = delivery {
                    self.deliver(delivery);
                }
            }
        }
        true
    }

    /// Ends an attempt, for the owner of `work`. `result` is whether the body's value is a failure,
    /// or why there is no value.
    pub(super) fn finish_attempt(
        self: &Arc<Self>,
        mut work: Box<Work>,
        result: Result<bool, TaskError>,
    ) {
        if !matches!(result, Ok(false)) {
            if self.may_retry()
                && let Some(delay) = self.prepare_retry(&mut work, result.as_ref().err())
            {
                match self.back_off(work, delay) {
                    Ok(()) => return,
                    Err(returned) => work = returned,
                }
            }
            self.keep_failure_span(&work);
        }
        // The arguments are dropped, and the caller's span is closed, before the handle resolves.
        let outcome = match result {
            Ok(_) => {
                self.run_user_code(|| work.discard_input());
                Ok(work)
            }
            Err(error) => {
                self.run_user_code(|| drop(work));
                Err(error)
            }
        };
        let mut state = self.state.lock();
        let (delivery, superseded) = state.exit(outcome);
        self.set_timer(&mut state, None);
        let progress = state.links.as_ref().and_then(|links| links.progress.clone());
        drop(state);
        if let Some(progress) = progress {
            self.run_user_code(|| progress.send_modify(|state| state.has_exited = true));
        }
        self.leave_debouncer();
        self.deliver(delivery);
        match superseded {
            Some(Err(error)) if error.is_panic() => self.report(Cause::Task(error)),
            Some(outcome) => self.run_user_code(|| drop(outcome)),
            None => {}
        }
    }

    fn may_retry(&self) -> bool {
        let state = self.state.lock();
        let has_retries_left =
            state.attempt <= self.route.policy.retry.get_max_retries() && !state.is_stopped();
        drop(state);
        has_retries_left && self.get_observer().is_none_or(|observer| observer.allows_retry())
    }

    fn back_off(self: &Arc<Self>, work: Box<Work>, delay: Duration) -> Result<(), Box<Work>> {
        let mut state = self.state.lock();
        state.back_off(work)?;
        self.services().insert_backing_off(self);
        self.set_timer(&mut state, Some(delay));
        Ok(())
    }

    /// Replaces the call's timer entry. The timer's mutex is always the last that a thread takes.
    pub(super) fn set_timer(self: &Arc<Self>, state: &mut State, delay: Option<Duration>) {
        let timer = &self.services().timer;
        if let Some(key) = state.timer_key.take() {
            timer.remove(key);
        }
        state.timer_key = delay.map(|delay| timer.insert_after(delay, Arc::clone(self) as _));
    }

    fn handle_timer(self: &Arc<Self>, key: TimerKey) {
        let (name, may_retry) = (self.get_name(), self.may_retry());
        let mut state = self.state.lock();
        if state.timer_key.take_if(|current| *current == key).is_none() {
            return;
        }
        let create_error = |reason| TaskError::new(name, Arc::clone(&self.route.executor), reason);
        if state.is_stopped() {
            drop(state);
            self.abandon();
        } else if !state.is_backing_off() {
            let timeout = self.route.policy.timeout.unwrap_or_default();
            self.stop_attempt(state, &create_error(Reason::Timeout(timeout)), !may_retry);
        } else if may_retry {
            self.requeue(state);
        } else {
            self.stop_attempt(state, &create_error(Reason::Cancelled), true);
        }
    }

    fn requeue(self: &Arc<Self>, mut state: MutexGuard<'_, State>) {
        if let Some(work) = state.requeue() {
            work.sample_queue_time(self.services().clock());
        }
        self.set_timer(&mut state, self.get_initial_timeout());
        // Shutdown waits for the internal task that this runs in.
        self.services().remove_backing_off(self);
        drop(state);
        self.submit();
        self.request_permit();
    }

    pub(super) fn get_observer(&self) -> Option<Arc<dyn Observer>> {
        match &self.state.lock().consumer {
            Consumer::Observer(observer, _) => Some(Arc::clone(observer)),
            _ => None,
        }
    }

    pub(super) fn create_error(&self, reason: Reason) -> TaskError {
        TaskError::new(self.get_name(), Arc::clone(&self.route.executor), reason)
    }

    pub(crate) fn report(&self, cause: Cause) {
        let _entered = self.get_failure_span().entered();
        self.services().reporter.report(&Failure {
            function: self.get_name(),
            executor: Arc::clone(&self.route.executor),
            call_site: (self.caller.file(), self.caller.line()),
            cause,
        });
    }

    /// Runs user code whose panic no handle can receive, such as a `Drop`, and reports that panic.
    pub(super) fn run_user_code(&self, code: impl FnOnce()) {
        if let Err(message) = catch_panic(code) {
            self.report(Cause::Task(self.create_error(Reason::Panic(message))));
        }
    }
}

/// Each thread reserves a range of ids, so that threads do not contend for the counter. An id that
/// `is_ordered` exceeds every earlier one, which limits need to start calls in order.
fn generate_id(is_ordered: bool) -> u64 {
    const RANGE_LENGTH: u64 = 1 << 10;
    static NEXT_RANGE: AtomicU64 = AtomicU64::new(RANGE_LENGTH);
    thread_local!(static NEXT_ID: Cell<u64> = const { Cell::new(0) });

    if is_ordered {
        return NEXT_RANGE.fetch_add(RANGE_LENGTH, Relaxed);
    }
    let id = match NEXT_ID.get() {
        id if id.is_multiple_of(RANGE_LENGTH) => NEXT_RANGE.fetch_add(RANGE_LENGTH, Relaxed),
        id => id,
    };
    NEXT_ID.set(id + 1);
    id
}

/// Stopping or requeueing a call can run user code, so it leaves the timer's thread.
impl TimerTarget for Call {
    fn fire(self: Arc<Self>, key: TimerKey, _: Now) {
        Arc::clone(self.services()).spawn_internal(move || self.handle_timer(key));
    }
}
