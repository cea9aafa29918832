//! The policies of in-memory calls, and the retry options of jobs.

mod configuration;
mod debounce;
mod injection;
mod limits;
mod priorities;
mod retries;
mod spans;
mod statistics;

use std::time::Duration;

use springtide::jiff::Timestamp;
use springtide::{Handle, Pool};

/// A builder with the executor `single`, which runs one call and queues four.
fn create_builder() -> springtide::Builder {
    springtide_tests::builder().executor("single", Pool::new().max_size(1).queue_capacity(4))
}

/// The time since the virtual clock started.
fn read_elapsed() -> Duration {
    let now = Handle::current().unwrap().now();
    let midnight = Timestamp::from_second(now.as_second() / 86_400 * 86_400).unwrap();
    now.duration_since(midnight).unsigned_abs()
}

async fn sleep_millis(millis: u64) {
    tokio::time::sleep(Duration::from_millis(millis)).await;
}
