//! How a result reaches its callbacks, and then its handle, its observer or `on_error`.

use std::cell::Cell;
use std::sync::Arc;
use std::task::Waker;

use tracing::Span;

use super::state::Delivery;
use super::{Call, Outcome, Progress, Work};
use crate::report::{Cause, TaskError};
use crate::sync::const_thread_local;

/// A callback can resolve another call, whose callbacks then run inside it. At this depth they move
/// to another thread, so that a chain of any length fits the stack.
const MAX_CALLBACK_DEPTH: u32 = 16;

const_thread_local! {
    static CALLBACK_DEPTH: Cell<u32> = Cell::new(0);
}

/// Receives the result of a call that has no handle.
pub(crate) trait Observer: Send + Sync {
    /// The call's name, if that is not its route's.
    fn get_name(&self) -> Option<Arc<str>> {
        None
    }

    /// The id and the attempt number of a call that is an attempt of a durable call.
    fn get_stored_attempt(&self) -> Option<(String, u32)> {
        None
    }

    /// The id of the stored schedule that made the call, and the planned time.
    fn get_occurrence(&self) -> Option<(String, jiff::Timestamp)> {
        None
    }

    /// The span of an attempt, if it has one of its own.
    fn create_span(&self, _call_id: u64, _attempt: u32) -> Span {
        Span::none()
    }

    fn on_progress(&self, _progress: Progress) {}

    fn allows_retry(&self) -> bool {
        true
    }

    /// See [`Call::set_suspended`].
    fn on_suspension(&self, _is_suspended: bool) {}

    /// The call was stopped, but its body runs on. This can race with `on_exit`.
    fn on_abandon(self: Arc<Self>, _error: TaskError) {}

    /// Is called exactly once. If the call `was_abandoned`, `on_abandon` gets the same error.
    fn on_exit(self: Arc<Self>, tag: u32, outcome: Outcome, was_abandoned: bool);
}

impl Call {
    pub(super) fn deliver(self: &Arc<Self>, mut delivery: Delivery) {
        while let Delivery::RunCallbacks(callbacks, mut outcome) = delivery {
            let depth = CALLBACK_DEPTH.with(Cell::get);
            if depth >= MAX_CALLBACK_DEPTH {
                let call = Arc::clone(self);
                return self.services().spawn_internal(move || {
                    // Without an internal executor this is still the same thread.
                    let depth = CALLBACK_DEPTH.with(Cell::take);
                    call.deliver(Delivery::RunCallbacks(callbacks, outcome));
                    CALLBACK_DEPTH.with(|cell| cell.set(depth));
                });
            }
            CALLBACK_DEPTH.with(|cell| cell.set(depth + 1));
            for callback in callbacks {
                self.run_user_code(|| callback(&mut outcome));
            }
            CALLBACK_DEPTH.with(|cell| cell.set(depth));
            delivery = self.state.lock().publish(outcome);
        }
        match delivery {
            Delivery::RunCallbacks(..) => unreachable!("the loop has run them"),
            Delivery::Wake(waker) => self.wake(waker),
            Delivery::Discard { outcome, is_observed } => self.discard(outcome, is_observed),
            Delivery::NotifyAbandon(observer, error) => {
                self.run_user_code(|| {
                    self.get_failure_span().in_scope(|| observer.on_abandon(error));
                });
            }
            Delivery::NotifyExit { observer, tag, outcome, was_abandoned } => {
                let notify = || observer.on_exit(tag, outcome, was_abandoned);
                self.run_user_code(|| self.get_failure_span().in_scope(notify));
            }
        }
    }

    /// Keeps the span of `work`, because a failure is reported after the work has been dropped.
    pub(super) fn keep_failure_span(&self, work: &Work) {
        let span = work.context.get_span();
        if !span.is_none() {
            let span = Box::new(span.clone());
            let replaced = self.state.lock().links.get_or_insert_default().span.replace(span);
            drop(replaced);
        }
    }

    pub(super) fn get_failure_span(&self) -> Span {
        let state = self.state.lock();
        state
            .links
            .as_ref()
            .and_then(|links| links.span.as_deref().cloned())
            .unwrap_or_else(Span::none)
    }

    pub(super) fn wake(&self, waker: Option<Waker>) {
        if let Some(waker) = waker {
            self.run_user_code(|| waker.wake());
        }
    }

    fn discard(&self, outcome: Outcome, is_observed: bool) {
        if !is_observed {
            self.run_user_code(|| {
                let cause = match &outcome {
                    Ok(work) => work.get_cause(),
                    // The code that cancelled the call knows of it.
                    Err(error) => (!error.is_cancelled()).then(|| Cause::Task(error.clone())),
                };
                if let Some(cause) = cause {
                    self.report(cause);
                }
            });
        }
        self.run_user_code(|| drop(outcome));
    }
}
