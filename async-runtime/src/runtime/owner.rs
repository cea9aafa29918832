//! The value that owns a runtime.

use std::ops::Deref;
use std::thread;

use super::{Builder, ShutdownReport};
use crate::context::Handle;
use crate::task::block_on;

/// Owns the executors and the scheduler. A process has one at a time, and it derefs to a
/// [`Handle`].
///
/// Dropping it shuts it down, and blocks until that is done. Inside one of its own calls, the
/// shutdown runs in the background instead.
///
/// ```standalone_crate
/// use springtide::{Pool, Runtime, async_task};
///
/// #[async_task("mail")]
/// fn send(to: &str) {
///     println!("writing to {to}");
/// }
///
/// let runtime = Runtime::builder().executor("mail", Pool::new().max_size(4)).start()?;
/// send("a@example.com");
/// assert!(runtime.shutdown_blocking().is_clean()); // the mail has been sent
/// # Ok::<(), springtide::StartError>(())
/// ```
#[derive(Debug)]
#[must_use = "dropping the `Runtime` shuts it down; keep it in a variable"]
pub struct Runtime(pub(super) Handle);

impl Runtime {
    /// A builder with nothing set.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// A handle to this runtime.
    pub fn handle(&self) -> Handle {
        self.0.clone()
    }

    /// Stops the jobs' triggers, waits up to the grace period for queued and running calls and
    /// the calls that they make, then stops the rest. An idle runtime stops immediately.
    ///
    /// Inside a call, it neither waits for nor stops that call, or the calls that wait for it.
    pub async fn shutdown(self) -> ShutdownReport {
        self.0.shut_down(None).await
    }

    /// [`shutdown`](Self::shutdown) for blocking code.
    pub fn shutdown_blocking(self) -> ShutdownReport {
        block_on(None, self.shutdown())
    }
}

impl Deref for Runtime {
    type Target = Handle;

    fn deref(&self) -> &Handle {
        &self.0
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        let (handle, shutdown) = (self.handle(), self.get_shutdown());
        if shutdown.is_complete() {
            return;
        }
        let is_inside_call = shutdown.add_current_call(&handle);
        let run = move || drop(block_on(None, handle.shut_down(None)));
        if !is_inside_call || thread::Builder::new().spawn(run.clone()).is_err() {
            run();
        }
    }
}
