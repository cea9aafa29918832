//! What an application writes on tokio to get the behaviour of `#[async_task]`.

use std::io;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tracing::Instrument;

pub(crate) const TOKIO_SPAWN: &str = "`tokio::spawn`";
pub(crate) const SPAWN_BLOCKING: &str = "`spawn_blocking`";
pub(crate) const BOUNDED_SPAWN_BLOCKING: &str = "`spawn_blocking` on 2 threads";

/// The default executor's limit on `async fn` calls. A static saves each call an `Arc` clone.
pub(crate) static DEFAULT_PERMITS: Semaphore = Semaphore::const_new(65_536);

/// Spawns the future of `create_future` under a permit, in the caller's span.
pub(crate) fn spawn_with_permit<F: Future<Output: Send + 'static> + Send>(
    permits: &'static Semaphore,
    create_future: impl FnOnce() -> F + Send + 'static,
) -> JoinHandle<F::Output> {
    let task = async move {
        let _permit = permits.acquire().await.unwrap();
        create_future().await
    };
    tokio::spawn(task.in_current_span())
}

/// The equivalent of `timeout = "5s", retry = 3`. The timeout includes the wait for a permit, and
/// the permit is released between attempts.
pub(crate) fn spawn_with_retry<F: Future<Output = io::Result<u64>> + Send>(
    create_future: impl Fn() -> F + Copy + Send + 'static,
) -> JoinHandle<io::Result<u64>> {
    let task = async move {
        let mut retry_count = 0;
        loop {
            let attempt = async move {
                let _permit = DEFAULT_PERMITS.acquire().await.unwrap();
                create_future().await
            };
            match timeout(Duration::from_secs(5), attempt).await {
                Ok(Ok(value)) => return Ok(value),
                failure if retry_count == 3 => return failure?,
                _ => {}
            }
            sleep(Duration::from_millis(100 << retry_count)).await;
            retry_count += 1;
        }
    };
    tokio::spawn(task.in_current_span())
}
