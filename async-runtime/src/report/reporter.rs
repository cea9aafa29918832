//! Passes failures to the `on_error` handler, and rate-limits the log.

use std::cmp::Ordering;
use std::fmt::Display;
use std::sync::{Arc, OnceLock};
use std::{mem, thread};

use super::log::{LineCounts, WINDOW};
use super::{Failure, Severity};
use crate::panic::catch_panic;
use crate::sync::Mutex;
use crate::time::{Nanos, Now, Timer, TimerKey, TimerTarget};

pub(crate) type ErrorHandler = Arc<dyn Fn(&Failure) + Send + Sync>;

pub(crate) struct Reporter {
    timer: Arc<Timer>,
    state: Mutex<State>,
    /// A test's, which sees each failure before the handler or the log does.
    pub(crate) recorder: OnceLock<ErrorHandler>,
}

struct State {
    handler: Option<ErrorHandler>,
    line_counts: LineCounts,
    /// The monotonic time at which the current window ends.
    window_end: Nanos,
}

impl Reporter {
    pub(crate) fn new(timer: Arc<Timer>, handler: Option<ErrorHandler>) -> Arc<Self> {
        let state = State { handler, line_counts: LineCounts::default(), window_end: 0 };
        Arc::new(Self { timer, state: Mutex::new(state), recorder: OnceLock::new() })
    }

    /// Passes an unobserved failure to the `on_error` handler, or else logs it.
    pub(crate) fn report(self: &Arc<Self>, failure: &Failure) {
        self.recorder.get().inspect(|record| record(failure));
        let handler = self.state.lock().handler.clone();
        match handler.map(|handler| catch_panic(|| handler(failure))) {
            Some(Ok(())) => {}
            None => self.log(Severity::Error, &failure.function, failure),
            Some(Err(panic)) => self.log(
                Severity::Error,
                &failure.function,
                &format_args!("{failure}; the `on_error` handler then panicked: {panic}"),
            ),
        }
    }

    /// Writes `message`, unless `subject` has exceeded its rate limit.
    pub(crate) fn log(
        self: &Arc<Self>,
        severity: Severity,
        subject: &Arc<str>,
        message: &dyn Display,
    ) {
        let mut state = self.state.lock();
        let has_expired = state.window_end <= self.timer.clock.read_monotonic();
        let expired = has_expired.then(|| mem::take(&mut state.line_counts));
        if state.line_counts.is_empty() {
            state.window_end = self.timer.clock.compute_deadline(WINDOW);
            self.timer.insert_after(WINDOW, Arc::clone(self) as _);
        }
        let ordering = state.line_counts.count_line(severity, subject);
        drop(state);
        expired.unwrap_or_default().write_summary();
        match ordering {
            Ordering::Less => severity.write(message),
            // Without a timer, no summary is sure to follow.
            Ordering::Equal if !self.timer.is_running() => {
                severity.write(&format_args!("further lines about `{subject}` are suppressed"));
            }
            _ => {}
        }
    }

    pub(crate) fn replace_handler(&self, handler: Option<ErrorHandler>) {
        let replaced = mem::replace(&mut self.state.lock().handler, handler);
        drop(replaced);
    }

    /// Ends the current window, and writes how many lines it suppressed.
    pub(crate) fn flush_log(&self) {
        let line_counts = mem::take(&mut self.state.lock().line_counts);
        line_counts.write_summary();
    }
}

/// The end of a window.
impl TimerTarget for Reporter {
    fn fire(self: Arc<Self>, _: TimerKey, now: Now) {
        let state = self.state.lock();
        if state.window_end <= now.monotonic && state.line_counts.has_suppressed_lines() {
            drop(state);
            // A subscriber is user code. If this fails, the next line or shutdown writes the summary.
            let _ = thread::Builder::new().spawn(move || self.flush_log());
        }
    }

    fn is_dropped_at_close(&self) -> bool {
        true
    }
}
