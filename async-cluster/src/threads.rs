//! The two threads on which a process uses its cluster's database.
//!
//! Neither runs the application's calls, so a runtime can be shut down by blocking the
//! application's only thread. They last as long as the process, because a connection that they
//! open for the application's own pool depends on their I/O driver.

use std::sync::LazyLock;

use tokio::runtime::{Builder, Runtime};
use tokio_util::task::AbortOnDropHandle;

/// Stores, claims and acknowledges.
pub(crate) static MAIN: LazyLock<Runtime> = LazyLock::new(|| build_runtime("springtide-cluster"));

/// Sends heartbeats and renews leases, which no amount of other work may delay.
pub(crate) static HEARTBEAT: LazyLock<Runtime> =
    LazyLock::new(|| build_runtime("springtide-heartbeat"));

fn build_runtime(thread_name: &str) -> Runtime {
    Builder::new_multi_thread()
        .worker_threads(1)
        .thread_name(thread_name)
        .enable_all()
        .build()
        .expect("could not create a thread for the cluster")
}

/// Runs `future` on `runtime`, for a caller on any executor. Dropping the result aborts it.
pub(crate) async fn run_on<T: Send + 'static>(
    runtime: &Runtime,
    future: impl Future<Output = T> + Send + 'static,
) -> T {
    AbortOnDropHandle::new(runtime.spawn(future))
        .await
        .unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
