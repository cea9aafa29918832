//! A sleep on Springtide's timer, which needs no tokio runtime.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use super::{Now, Timer, TimerKey, TimerTarget};
use crate::sync::Mutex;

#[must_use]
pub(crate) struct Sleep {
    timer: Arc<Timer>,
    key: TimerKey,
    waker: Arc<SleepWaker>,
}

/// `None` once the deadline has passed.
struct SleepWaker(Mutex<Option<Waker>>);

impl Timer {
    pub(crate) fn sleep(self: &Arc<Self>, duration: Duration) -> Sleep {
        let waker = Arc::new(SleepWaker(Mutex::new(Some(Waker::noop().clone()))));
        let key = self.insert_after(duration, Arc::clone(&waker) as _);
        Sleep { timer: Arc::clone(self), key, waker }
    }
}

impl Future for Sleep {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let mut waker = self.waker.0.lock();
        let Some(waker) = waker.as_mut() else { return Poll::Ready(()) };
        waker.clone_from(cx.waker());
        Poll::Pending
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        self.timer.remove(self.key);
    }
}

impl TimerTarget for SleepWaker {
    fn fire(self: Arc<Self>, _: TimerKey, _: Now) {
        let waker = self.0.lock().take();
        if let Some(waker) = waker {
            waker.wake();
        }
    }
}
