//! One attempt of a call, on the worker that runs it.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Waker};

use super::current::enter_call;
use super::{AttemptStats, Call, Kind, Permit, Work};
use crate::report::{Cause, Reason};
use crate::time::{Nanos, nanos_to_duration};

// The values of `Call::poll_status`.
pub(super) const NOT_POLLING: u8 = 0;
pub(super) const POLLING: u8 = 1;
const POLLING_AT_LAST_CHECK: u8 = 2;
#[cfg(feature = "test-util")]
const NOT_POLLED_SINCE_MARK: u8 = u8::MAX;

/// Runs the body when it is polled, then releases the permit and finishes the attempt. A `fn` is
/// ready after one poll. Dropping it earlier, as a tokio runtime does when it shuts down, stops
/// the call.
pub(crate) struct Attempt {
    call: Arc<Call>,
    number: u32,
    /// `None` once finished.
    owned: Option<(Box<Work>, Permit)>,
    /// The monotonic times at which it was queued and started, if it is sampled.
    times: Option<[Nanos; 2]>,
}

impl Attempt {
    /// Returns `None`, and releases `permit`, if the call has been stopped.
    pub(crate) fn start(call: Arc<Call>, permit: Permit) -> Option<Self> {
        let mut state = call.state.lock();
        let can_start = state.is_queued() && call.start_limited();
        let (work, number) = (can_start.then(|| state.start()).flatten(), state.attempt);
        let is_stopped = state.is_stopped();
        drop(state);
        let Some(mut work) = work else {
            // A retry can reserve its key after the stop has withdrawn it.
            if is_stopped {
                call.withdraw_limited();
            }
            call.route.host.release(permit, None);
            return None;
        };
        if let Some(previous_result) = call.check_retry_expiry() {
            let _current = enter_call(&call);
            call.finish_limited();
            call.route.host.release(permit, None);
            call.finish_attempt(work, previous_result);
            return None;
        }
        let times = work.get_queue_time().map(|it| [it, call.services().clock().read_monotonic()]);
        if number > 1 {
            // Under `retry_for`, the previous attempt's value has been kept until now.
            call.run_user_code(|| work.discard_attempt());
        }
        call.prepare_span(&mut work, number);
        Some(Self { call, number, owned: Some((work, permit)), times })
    }

    /// Runs a `fn` to its end.
    pub(crate) fn run_blocking(mut self) {
        let poll = Pin::new(&mut self).poll(&mut Context::from_waker(Waker::noop()));
        debug_assert!(poll.is_ready(), "a `fn` does not suspend");
    }

    /// `Ready(None)` means that the body is to be aborted.
    fn poll_body(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<bool, String>>> {
        let (call, Some((work, _))) = (&self.call, &mut self.owned) else {
            return Poll::Ready(None);
        };
        if call.is_attempt_stopped(self.number) && call.state.lock().is_abortable {
            return Poll::Ready(None);
        }
        if call.kind == Kind::Async {
            call.poll_status.store(POLLING, Relaxed);
        }
        let poll = work.poll(cx);
        call.poll_status.store(NOT_POLLING, Relaxed);
        if poll.is_ready() {
            return poll.map(Some);
        }
        let mut state = call.state.lock();
        if state.set_runner(cx.waker()) || !state.is_abortable {
            Poll::Pending
        } else {
            Poll::Ready(None)
        }
    }

    fn finish(&mut self, result: Option<Result<bool, String>>) {
        let (call, Some((mut work, permit))) = (&self.call, self.owned.take()) else { return };
        let result = match result {
            Some(Ok(is_failure)) => Some(Ok(is_failure)),
            // The future is dropped here, not while its panic unwinds, where a second would abort.
            Some(Err(message)) => {
                let _second_panic = work.abort();
                Some(Err(message))
            }
            None => work.abort().err().map(Err),
        };
        let result = result.map(|it| it.map_err(|text| call.create_error(Reason::Panic(text))));
        let stop_error =
            call.is_attempt_stopped(self.number).then(|| call.state.lock().get_error()).flatten();

        let times = self.times.map(|[queued_at, started_at]| {
            let run_time = call.services().clock().read_monotonic() - started_at;
            [started_at - queued_at, run_time].map(nanos_to_duration)
        });
        let has_failed = stop_error.is_none() && !matches!(result, Some(Ok(false)));
        call.finish_limited();
        // The permit is free before the handle resolves, so the caller's next call finds it.
        call.route.host.release(permit, Some(AttemptStats { has_failed, times }));

        match (stop_error, result) {
            (None, Some(result)) => call.finish_attempt(work, result),
            (Some(error), late_result) => {
                if let Some(Err(panic)) = late_result {
                    call.report(Cause::Task(panic));
                }
                call.finish_attempt(work, Err(error));
            }
            (None, None) => unreachable!("only a stopped attempt is aborted"),
        }
    }
}

impl Future for Attempt {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let _current = enter_call(&self.call);
        self.poll_body(cx).map(|result| self.finish(result))
    }
}

impl Drop for Attempt {
    fn drop(&mut self) {
        if self.owned.is_some() {
            let _current = enter_call(&self.call);
            self.call.stop(Reason::Shutdown);
            self.finish(None);
        }
    }
}

impl Call {
    /// Returns whether the call is new, or has been polled, since the previous call of this method.
    #[cfg(feature = "test-util")]
    pub(crate) fn mark_unpolled(&self) -> bool {
        let mark = |status| (status == NOT_POLLING).then_some(NOT_POLLED_SINCE_MARK);
        self.poll_status.fetch_update(Relaxed, Relaxed, mark) != Err(NOT_POLLED_SINCE_MARK)
    }

    fn prepare_span(&self, work: &mut Work, attempt: u32) {
        if !self.route.carries_context
            && let Some(observer) = self.get_observer()
        {
            let create_span = || observer.create_span(self.id, attempt);
            self.run_user_code(|| drop(work.context.replace_span(create_span())));
        }
        // The timeout of a `fn` is reported while its thread still has the work.
        if self.kind == Kind::Blocking && self.route.policy.timeout.is_some() {
            self.keep_failure_span(work);
        }
    }

    /// Returns `true`, once, for a poll that has lasted since the previous call of this method.
    /// That finds an `async fn` which blocks its thread without reading a clock at each poll.
    pub(crate) fn detect_long_poll(&self) -> bool {
        let advance =
            |status| matches!(status, POLLING | POLLING_AT_LAST_CHECK).then(|| status + 1);
        self.poll_status.fetch_update(Relaxed, Relaxed, advance) == Ok(POLLING_AT_LAST_CHECK)
    }
}
