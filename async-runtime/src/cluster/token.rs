//! The state that the back end shares with one attempt or run.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio_util::sync::CancellationToken;

use crate::report::Reason;
use crate::sync::Mutex;
use crate::task::{Call, Progress};

/// Called with true when an attempt starts to wait for a stored result, and with false afterwards.
pub type SuspensionCallback = Arc<dyn Fn(bool) + Send + Sync>;

/// Lets the back end withdraw or cancel one attempt or run. Clones are equal.
#[derive(Clone, Default)]
pub struct AttemptToken(Arc<TokenState>);

#[derive(Default)]
struct TokenState {
    /// Set by whichever comes first, the start of the body or a withdrawal.
    is_taken: AtomicBool,
    is_suspended: AtomicBool,
    on_suspension: Option<SuspensionCallback>,
    cancellation: CancellationToken,
    progress: Mutex<Option<Box<Progress>>>,
}

impl AttemptToken {
    /// A token for an attempt at a durable call.
    pub fn new(on_suspension: SuspensionCallback) -> Self {
        Self(Arc::new(TokenState { on_suspension: Some(on_suspension), ..TokenState::default() }))
    }

    /// Stops the work.
    pub fn cancel(&self) {
        self.0.cancellation.cancel();
    }

    /// Whether [`cancel`](Self::cancel) has been called.
    pub fn is_cancelled(&self) -> bool {
        self.0.cancellation.is_cancelled()
    }

    /// Whether it is too late to [`withdraw`](Self::withdraw).
    pub fn has_started(&self) -> bool {
        self.0.is_taken.load(Ordering::Acquire)
    }

    /// Whether the body is waiting for a stored result.
    pub fn is_suspended(&self) -> bool {
        self.0.is_suspended.load(Ordering::Acquire)
    }

    /// Stops the work unless it has started, and returns whether it did.
    pub fn withdraw(&self) -> bool {
        let is_withdrawn = self.try_take();
        if is_withdrawn {
            self.cancel();
        }
        is_withdrawn
    }

    /// What the body last reported.
    pub fn get_progress(&self) -> Option<Progress> {
        self.0.progress.lock().as_deref().cloned()
    }

    pub(super) fn set_progress(&self, progress: Progress) {
        *self.0.progress.lock() = Some(Box::new(progress));
    }

    /// True for the first caller.
    pub(super) fn try_take(&self) -> bool {
        !self.0.is_taken.swap(true, Ordering::AcqRel)
    }

    /// While it is suspended, the attempt does not count against the number of claimed calls.
    pub(super) fn set_suspended(&self, is_suspended: bool) {
        if self.0.is_suspended.swap(is_suspended, Ordering::AcqRel) != is_suspended {
            self.0.on_suspension.as_ref().inspect(|callback| callback(is_suspended));
        }
    }

    /// Waits for `exit`, and stops `call` if the token is cancelled before that.
    pub(super) async fn supervise<T>(
        &self,
        mut exit: impl Future<Output = T> + Unpin,
        call: &Arc<Call>,
    ) -> T {
        if let Some(result) = self.0.cancellation.run_until_cancelled(&mut exit).await {
            return result;
        }
        call.stop(Reason::Cancelled);
        exit.await
    }
}

impl PartialEq for AttemptToken {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl fmt::Debug for AttemptToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AttemptToken").field("has_started", &self.has_started()).finish()
    }
}
