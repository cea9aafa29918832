//! The state machine of a response that is written while it is read.
//!
//! Any number of [`Writer`]s fill a bounded buffer, and the server's single [`Reader`] drains it.
//! The thread that moves the stream out of [`Phase::Open`] is the only one that runs its listeners.

mod backlog;
mod reader;
mod writer;

use std::mem;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::task::{Wake, Waker};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::Instant;

use self::backlog::Backlog;
pub(super) use self::reader::{Reader, Truncated};
pub(super) use self::writer::Writer;
use super::{Event, Reply};
use crate::report::{Cause, Reason};
use crate::sync::{Mutex, MutexGuard};
use crate::task::TaskHandle;
use crate::web::error::is_hidden_from_client;
use crate::web::exchange::CompletionCallback;
use crate::web::timeout::DurationSetting;
use crate::web::{Exchange, Form, Outcome};

/// The range of a rejected event stream's `retry` field. A random value spreads out reconnections.
const RETRY_MILLIS: RangeInclusive<u64> = 1000..=5000;

type Listener = Box<dyn FnOnce(&Cause, &mut Reply) + Send>;

pub(super) struct Stream {
    pub(super) exchange: Exchange,
    state: Mutex<State>,
    /// Wakes the writers when the buffer has capacity or the stream has ended.
    capacity_available: Notify,
}

#[derive(Default)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts, not one state")]
pub(super) struct State {
    phase: Phase,
    has_failed: bool,
    /// The status and the headers. Its body is the write buffer.
    reply: Reply,
    /// The events that follow the write buffer.
    backlog: Backlog,
    /// Whether the reader should take the write buffer.
    is_flushed: bool,
    /// Whether the reader has taken the head.
    is_head_sent: bool,
    /// When the reader last restarted the timeout, until its timer task takes the value.
    timeout_restart: Option<Instant>,
    writer_count: usize,
    has_reader: bool,
    reader: Option<Waker>,
    /// The number of unfinished calls that the request started.
    pub(super) running_call_count: usize,
    calls: Vec<TaskHandle<Option<Cause>>>,
    pub(super) options: Options,
}

#[derive(Default)]
pub(super) struct Options {
    pub(super) timeout: DurationSetting,
    pub(super) keep_alive: DurationSetting,
    pub(super) buffer: Option<usize>,
    pub(super) executor: Option<String>,
    pub(super) on_start: Vec<CompletionCallback>,
    pub(super) on_timeout: Vec<Listener>,
    pub(super) on_error: Vec<Listener>,
    on_completion: Vec<CompletionCallback>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Phase {
    #[default]
    Open,
    /// The stream has failed, and the listeners are writing the response.
    Failing,
    /// The stream was completed, and the reader has not taken all of it yet.
    Draining,
    /// The completion callbacks have been taken. The reader may still have bytes to take.
    Ended { is_truncated: bool },
}

impl Stream {
    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub(super) fn is_closed(&self) -> bool {
        self.lock().phase != Phase::Open
    }

    fn get_capacity(&self, state: &State) -> usize {
        state.options.buffer.unwrap_or(self.exchange.get_defaults().stream_buffer)
    }

    pub(super) fn on_completion(&self, callback: CompletionCallback) {
        let mut state = self.lock();
        if matches!(state.phase, Phase::Ended { .. }) {
            drop(state);
            self.exchange.run_callback(callback);
        } else {
            state.options.on_completion.push(callback);
        }
    }

    /// Runs the start listeners, if they have not run.
    pub(super) fn run_start_listeners(&self) {
        let listeners = mem::take(&mut self.lock().options.on_start);
        for listener in listeners {
            self.exchange.run_callback(listener);
        }
    }

    /// Stores `call` so that a failure can cancel it.
    pub(super) fn track_call(&self, call: TaskHandle<Option<Cause>>) {
        let mut state = self.lock();
        if state.phase == Phase::Open {
            // A callback consumed their results, so no user value is dropped under the lock.
            state.calls.retain(|call| !call.is_finished());
            state.calls.push(call);
        } else if state.has_failed {
            drop(state);
            call.cancel();
        }
    }

    /// Ends the stream successfully. Returns `false` if it had already ended.
    pub(super) fn complete(&self) -> bool {
        let state = self.lock();
        let is_open = state.phase == Phase::Open;
        if is_open {
            self.complete_locked(state);
        }
        is_open
    }

    fn complete_locked(&self, mut state: MutexGuard<'_, State>) {
        state.phase = Phase::Draining;
        wake_reader(state);
        self.capacity_available.notify_waiters();
    }

    /// Runs the completion callbacks of a completed stream whose reader has finished.
    fn finish_draining(&self) {
        let mut state = self.lock();
        if state.phase == Phase::Draining {
            state.phase = Phase::Ended { is_truncated: false };
            let (options, _calls) = (mem::take(&mut state.options), mem::take(&mut state.calls));
            drop(state);
            self.exchange.get_defaults().parked.unregister(self.exchange.id());
            self.exchange.complete(options.on_completion, Outcome::Success);
        }
    }

    pub(super) fn stop(&self, reason: Reason) -> bool {
        self.fail(&Cause::Task(self.exchange.create_error(reason)))
    }

    /// Ends the stream with a failure. Returns `false` if it had ended.
    pub(super) fn fail(&self, cause: &Cause) -> bool {
        self.fail_with_outcome(Outcome::from_cause(cause), cause)
    }

    fn disconnect(&self) {
        self.fail_with_outcome(
            Outcome::Disconnect,
            &Cause::Task(self.exchange.create_error(Reason::Cancelled)),
        );
    }

    fn fail_with_outcome(&self, outcome: Outcome, cause: &Cause) -> bool {
        let mut state = self.lock();
        if state.phase != Phase::Open {
            return false;
        }
        (state.phase, state.has_failed) = (Phase::Failing, true);
        let Options { on_timeout, on_error, .. } = &mut state.options;
        let listeners = mem::take(if outcome == Outcome::Timeout { on_timeout } else { on_error });
        let calls = mem::take(&mut state.calls);
        // An event stream's head is immutable from the start, so only sending it commits it.
        let is_event_stream = self.exchange.form() == Form::SseEmitter;
        let is_committed =
            if is_event_stream { state.is_head_sent } else { state.reply.is_committed };
        let mut reply = Reply { is_committed, ..Reply::default() };
        drop(state);

        self.capacity_available.notify_waiters();
        self.exchange.get_defaults().parked.unregister(self.exchange.id());
        for call in calls {
            call.cancel();
        }
        let mut is_handled = !listeners.is_empty();
        for listener in listeners {
            let result = self.exchange.catch_and_report_panic(|| listener(cause, &mut reply));
            is_handled &= result.is_ok();
        }
        if !is_handled && needs_report(cause) {
            self.exchange.report(cause.clone());
        }
        self.exchange.notify_interceptors(cause);
        let written = Some(reply).filter(|reply| is_handled && reply.is_modified);
        self.finish_failure(written, is_committed, cause, outcome);
        true
    }

    /// Writes the end of a failed stream. `written` is the listeners' response, if any.
    fn finish_failure(
        &self,
        written: Option<Reply>,
        is_committed: bool,
        cause: &Cause,
        outcome: Outcome,
    ) {
        let mut state = self.lock();
        let is_committed = is_committed || state.is_head_sent;
        // Events are written atomically, so only other bodies need to signal truncation.
        let is_event_stream = self.exchange.form() == Form::SseEmitter;
        let is_truncated = is_committed && written.is_none() && !is_event_stream;
        let is_overloaded =
            matches!(cause, Cause::Task(error) if error.is_rejected() || error.is_timeout());
        if is_overloaded {
            // A stalled client can keep its connection open indefinitely.
            let (capacity, buffered_len) = (self.get_capacity(&state), state.reply.body.len());
            state.backlog.truncate(buffered_len, capacity);
        }
        if is_committed {
            state.reply.body.extend(written.unwrap_or_default().body);
        } else if is_event_stream && (is_overloaded || outcome == Outcome::Shutdown) {
            // `EventSource` reconnects when a stream ends, but not after an error status.
            let retry = Event::default().retry(Duration::from_millis(fastrand::u64(RETRY_MILLIS)));
            state.backlog.push(Arc::new(retry.to_string().into()));
        } else {
            state.backlog = Backlog::default();
            state.reply = written.unwrap_or_else(|| Reply::from_failure(cause));
        }
        state.phase = Phase::Ended { is_truncated };
        let options = mem::take(&mut state.options);
        wake_reader(state);
        self.exchange.complete(options.on_completion, outcome);
    }

    /// Fails the stream at shutdown, unless it is uncommitted and has running work, which may
    /// finish.
    fn shut_down(&self) {
        let state = self.lock();
        let may_finish = state.running_call_count > 0 && !state.reply.is_committed;
        drop(state);
        if !may_finish {
            self.stop(Reason::Shutdown);
        }
    }

    /// Records the end of a call that the request started.
    pub(super) fn on_call_finished(&self, failure: Option<Cause>) {
        if let Some(cause) = failure.filter(|cause| !self.fail(cause) && needs_report(cause)) {
            self.exchange.report(cause);
        }
        let mut state = self.lock();
        state.running_call_count -= 1;
        wake_reader(state);
    }
}

/// Woken by `ParkedRequests` when shutdown begins. The reader cannot detect shutdown, because a
/// server does not poll it while the client is stalled.
impl Wake for Stream {
    fn wake(self: Arc<Self>) {
        self.shut_down();
    }
}

/// Runs the completion callbacks of a completed stream that never had a reader.
impl Drop for Stream {
    fn drop(&mut self) {
        self.finish_draining();
    }
}

fn wake_reader(mut state: MutexGuard<'_, State>) {
    let reader = state.reader.take();
    drop(state);
    if let Some(reader) = reader {
        reader.wake();
    }
}

fn needs_report(cause: &Cause) -> bool {
    match cause {
        Cause::Task(error) => is_hidden_from_client(error),
        Cause::Returned { .. } | Cause::Cluster(_) | Cause::Stalled(_) => true,
    }
}
