//! The runtimes of the application under test.

use springtide::Pool;
use tokio::runtime::{Builder, Runtime};

/// The size of the executor `threads`, and of the blocking pool that it is compared with.
pub(crate) const THREAD_COUNT: usize = 2;
/// The size of the executor `limited`, and of the semaphore that it is compared with.
pub(crate) const CONCURRENCY_LIMIT: usize = 64;

/// Springtide, started inside a default multi-thread tokio runtime. Each comparison starts its own,
/// so that its result does not depend on which others ran.
pub(crate) struct Application {
    // Declared first, so that it shuts down while `tokio` still runs.
    pub(crate) springtide: springtide::Runtime,
    pub(crate) tokio: Runtime,
}

impl Application {
    pub(crate) fn start() -> Self {
        let tokio = Runtime::new().unwrap();
        let builder = springtide::Runtime::builder()
            .executor("threads", Pool::new().max_size(THREAD_COUNT))
            .executor("limited", Pool::new().max_size(CONCURRENCY_LIMIT));
        Self { springtide: tokio.block_on(async { builder.start().unwrap() }), tokio }
    }
}

/// Starts a multi-thread tokio runtime with at most `THREAD_COUNT` blocking threads.
pub(crate) fn start_bounded_tokio() -> Runtime {
    Builder::new_multi_thread().max_blocking_threads(THREAD_COUNT).enable_all().build().unwrap()
}

/// Runs `future` as a task, since `block_on` alone would poll it outside the worker threads.
pub(crate) fn run_task<T: Send + 'static>(
    tokio: &Runtime,
    future: impl Future<Output = T> + Send + 'static,
) -> T {
    tokio.block_on(tokio.spawn(future)).unwrap()
}
