//! Executors and calls, each test on a runtime of its own.

mod cancellation;
mod context;
mod deadlocks;
mod failures;
mod isolation;
mod kinds;
mod large;
mod limits;
mod nesting;
mod policies;
mod retries;
mod shutdown;

use springtide::{Executor, TaskHandle};
use springtide_tests::Latch;

/// Spawns an async or blocking call that waits on `latch`.
fn spawn_latched(executor: &Executor, is_async: bool, latch: &Latch) -> TaskHandle<()> {
    let latch = latch.clone();
    if is_async {
        executor.spawn(async move { latch.wait().await })
    } else {
        executor.spawn_blocking(move || latch.wait_blocking())
    }
}

/// Spawns an async or blocking call that runs `work`.
fn spawn_call<T: Send + 'static>(
    executor: &Executor,
    is_async: bool,
    work: impl FnOnce() -> T + Send + 'static,
) -> TaskHandle<T> {
    if is_async { executor.spawn(async { work() }) } else { executor.spawn_blocking(work) }
}

async fn join_calls<T>(calls: impl IntoIterator<Item = TaskHandle<T>>) -> Vec<T> {
    futures_util::future::try_join_all(calls).await.unwrap()
}
