//! Keeps tokio's paused clock from jumping, except to one timer at a time.

use std::future::poll_fn;
use std::sync::mpsc;
use std::task::{Poll, Waker};

use tokio::runtime::Handle;
use tokio::time::Instant;

use crate::sync::Mutex;

#[derive(Default)]
pub(super) struct ManualClock(Mutex<State>);

#[derive(Default)]
struct State {
    /// Dropping this ends the blocking task that stops the clock.
    inhibitor: Option<mpsc::Sender<()>>,
    /// When the current step began, and what waits for its end.
    step: Option<(Instant, Waker)>,
}

impl ManualClock {
    /// Stops the clock of the current tokio runtime.
    pub(super) fn stop(&self) {
        let mut state = self.0.lock();
        state.inhibitor.get_or_insert_with(|| {
            let (inhibitor, released) = mpsc::channel();
            Handle::current().spawn_blocking(move || released.recv());
            inhibitor
        });
        state.step.take().inspect(|(_, waker)| waker.wake_by_ref());
    }

    /// Lets the clock run like a virtual one.
    pub(super) fn release(&self) {
        *self.0.lock() = State::default();
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.0.lock().inhibitor.is_some()
    }

    /// Lets the clock jump once, to tokio's next timer.
    pub(super) async fn step(&self) {
        struct StopOnDrop<'a>(&'a ManualClock);
        impl Drop for StopOnDrop<'_> {
            fn drop(&mut self) {
                self.0.stop();
            }
        }

        let (_stop, start) = (StopOnDrop(self), Instant::now());
        poll_fn(|cx| {
            if Instant::now() > start {
                return Poll::Ready(());
            }
            *self.0.lock() = State { inhibitor: None, step: Some((start, cx.waker().clone())) };
            Poll::Pending
        })
        .await;
    }

    /// tokio has woken, perhaps from a jump. No task has run since, so none has started I/O yet.
    pub(super) fn handle_unpark(&self) {
        let has_jumped = self.0.lock().step.as_ref().is_some_and(|it| Instant::now() > it.0);
        if has_jumped {
            self.stop();
        }
    }
}
