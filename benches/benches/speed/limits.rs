//! Calls with a rate limit and a concurrency limit for each of 10,000 keys.
//!
//! Four callers together have two calls of every key in flight, so half of the calls may wait for
//! the concurrency limit. The rate is checked for every call, but is too high to delay any.

use std::num::NonZeroU32;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use dashmap::DashMap;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use springtide::async_task;
use springtide_benches::{SPRINGTIDE, Suite, Target};
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;
use tracing::{Instrument, Span};

use crate::application::Application;
use crate::load::{Load, suspend_and_compute};

const KEY_COUNT: u64 = 10_000;
const LOAD: Load = Load { caller_count: 4, batch_size: 5000, create_span: Span::none };

static RATES: LazyLock<DefaultKeyedRateLimiter<u64>> =
    LazyLock::new(|| RateLimiter::keyed(Quota::per_second(NonZeroU32::new(10_000).unwrap())));
static SEMAPHORES: LazyLock<DashMap<u64, Arc<Semaphore>>> = LazyLock::new(DashMap::new);

#[async_task(key = input % KEY_COUNT, max_concurrency = 1, rate_limit = "10000/s")]
async fn call_limited(input: u64) -> u64 {
    suspend_and_compute(1, input).await
}

/// Unlike Springtide, this never frees an idle key.
fn spawn_limited(input: u64) -> JoinHandle<u64> {
    let key = input % KEY_COUNT;
    let semaphore = Arc::clone(&SEMAPHORES.entry(key).or_insert_with(|| Semaphore::new(1).into()));
    let task = async move {
        let _permit = semaphore.acquire().await.unwrap();
        RATES.until_key_ready(&key).await;
        suspend_and_compute(1, input).await
    };
    tokio::spawn(task.in_current_span())
}

pub(crate) fn compare_all(suite: &mut Suite) {
    let workload = "`rate_limit` and `max_concurrency` over 10,000 keys";
    let metrics = [("time per call", Target::Speedup { floor: 1.0, goal: 2.0 })];
    if let Some(comparison) = suite.select("limits-keys", workload, metrics) {
        let Application { tokio, .. } = &Application::start();
        comparison
            .add_side(SPRINGTIDE, || LOAD.run_round(tokio, call_limited))
            .add_side("`governor` and semaphores", || LOAD.run_round(tokio, spawn_limited))
            .run(Duration::from_secs(4));
    }
}
