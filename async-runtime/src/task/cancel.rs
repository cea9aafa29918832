//! How a running `fn` learns that it should stop.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;
use std::{fmt, thread};

use super::{Call, block_on};

/// Tells a running `fn` that it was cancelled, timed out, or exceeded the shutdown's grace period.
///
/// A thread cannot be aborted, so long blocking work checks the token between steps. An
/// `async fn` needs none: it is dropped at its next `.await`.
///
/// ```
/// use springtide::CancelToken;
/// use std::time::Duration;
///
/// # let runtime = springtide::Runtime::builder().start()?;
/// # let executor = runtime.executor("default").unwrap();
/// let export = executor.spawn_blocking(|| {
///     let token = CancelToken::current();
///     while !token.is_cancelled() {
///         // Write one page, then pause.
///         token.sleep(Duration::from_secs(1));
///     }
/// });
/// export.cancel();
/// # Ok::<(), anyhow::Error>(())
/// ```
#[derive(Clone)]
pub struct CancelToken(Option<(Arc<Call>, u32)>);

impl CancelToken {
    /// The token of the call or job that is running here. Outside one, a token that is never
    /// cancelled, so that a job can still be called directly.
    pub fn current() -> Self {
        Self(Call::current().map(|call| {
            let attempt = call.state.lock().attempt;
            (call, attempt)
        }))
    }

    /// Whether the attempt that this token belongs to has been stopped. It works on any thread.
    pub fn is_cancelled(&self) -> bool {
        self.0.as_ref().is_some_and(|(call, attempt)| call.is_attempt_stopped(*attempt))
    }

    /// Blocks for `duration` on the runtime's clock, which in a test is the virtual one. Returns
    /// `false` if the call is cancelled; on the call's own thread that ends the sleep early.
    pub fn sleep(&self, duration: Duration) -> bool {
        let Some((call, _)) = &self.0 else {
            thread::sleep(duration);
            return true;
        };
        // A call stores one waker, which belongs to its own thread.
        let is_own_thread = Call::current().is_some_and(|current| current.id == call.id);
        let mut sleep = pin!(call.services().timer.sleep(duration));
        let wait = poll_fn(|cx| {
            if is_own_thread && self.poll_cancelled(cx).is_ready() {
                return Poll::Ready(());
            }
            sleep.as_mut().poll(cx)
        });
        block_on(None, wait);
        !self.is_cancelled()
    }

    pub(super) fn poll_cancelled(&self, cx: &Context<'_>) -> Poll<()> {
        if let Some((call, _)) = &self.0 {
            call.state.lock().set_runner(cx.waker());
        }
        if self.is_cancelled() { Poll::Ready(()) } else { Poll::Pending }
    }
}

impl fmt::Debug for CancelToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CancelToken").field("is_cancelled", &self.is_cancelled()).finish()
    }
}
