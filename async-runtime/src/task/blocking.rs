//! Blocks a thread without starving the work that it waits for.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Waker};

use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::task::{block_in_place, coop};

use super::attempt::{NOT_POLLING, POLLING};
use super::{Call, Kind, Services};
use crate::panic::catch_panic;
use crate::time::park_until_ready;

/// A tokio worker that blocks hands its tasks to a thread of the blocking pool, which has 512
/// unless configured otherwise. With this many blocked, calls leave that runtime well before then.
const MAX_BLOCKED_TOKIO_THREADS: usize = 32;

impl Services {
    /// Whether a tokio runtime that Springtide did not configure may run out of threads.
    pub(crate) fn is_tokio_saturated(&self) -> bool {
        self.blocked_tokio_thread_count.load(Relaxed) >= MAX_BLOCKED_TOKIO_THREADS
    }
}

/// Blocks until `future` is ready. `services` are those of the work that it waits for, if known.
pub(crate) fn block_on<F: Future>(services: Option<&Services>, future: F) -> F::Output {
    let mut future = pin!(coop::unconstrained(future));
    match future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => output,
        Poll::Pending => run_blocking(services, || park_until_ready(future)),
    }
}

/// Runs `wait`, which blocks, while other threads take over this one's work.
pub(crate) fn run_blocking<R>(services: Option<&Services>, wait: impl FnOnce() -> R) -> R {
    let call = Call::current();
    let _blocked = call.as_ref().map(BlockedWorker::new);
    let is_multi_thread = |tokio: Handle| tokio.runtime_flavor() == RuntimeFlavor::MultiThread;
    if tokio::task::try_id().is_none() || !Handle::try_current().is_ok_and(is_multi_thread) {
        return wait();
    }

    let services = services.or(call.as_deref().map(|call| &**call.services()));
    let _counted = services.map(BlockedTokioThread::new);
    // `block_in_place` panics in a `LocalSet`, before it calls `wait`, and nothing can be queried.
    let mut wait = Some(wait);
    match (catch_panic(|| block_in_place(|| wait.take().map(|wait| wait()))), wait) {
        (_, Some(wait)) => wait(),
        (Ok(output), None) => output.expect("`wait` has run"),
        (Err(message), None) => std::panic::resume_unwind(Box::new(message)),
    }
}

struct BlockedWorker<'a>(&'a Arc<Call>);

impl<'a> BlockedWorker<'a> {
    fn new(call: &'a Arc<Call>) -> Self {
        // This poll no longer delays other tasks.
        call.poll_status.store(NOT_POLLING, Relaxed);
        call.route.host.set_worker_blocked(call, true);
        Self(call)
    }
}

impl Drop for BlockedWorker<'_> {
    fn drop(&mut self) {
        self.0.route.host.set_worker_blocked(self.0, false);
        if self.0.kind == Kind::Async && self.0.is_running() {
            self.0.poll_status.store(POLLING, Relaxed);
        }
    }
}

struct BlockedTokioThread<'a>(&'a Services);

impl<'a> BlockedTokioThread<'a> {
    fn new(services: &'a Services) -> Self {
        services.blocked_tokio_thread_count.fetch_add(1, Relaxed);
        Self(services)
    }
}

impl Drop for BlockedTokioThread<'_> {
    fn drop(&mut self) {
        self.0.blocked_tokio_thread_count.fetch_sub(1, Relaxed);
    }
}
