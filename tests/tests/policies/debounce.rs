//! `debounce` and `max_debounce`.

use std::time::Duration;

use springtide::async_task;
use springtide::testing::TestRuntime;
use springtide_tests::get_failures;

use crate::{create_builder, read_elapsed, sleep_millis};

#[async_task(key = document, debounce = "1s", max_debounce = "3s")]
async fn index(document: u32, millis: u64) -> (u32, u64) {
    let started = read_elapsed().as_secs();
    sleep_millis(millis).await;
    (document, started)
}

#[springtide::test(runtime = create_builder())]
async fn newer_call_replaces_the_waiting_one_and_restarts_the_delay(test: TestRuntime) {
    let (replaced, other_key) = (index(1, 0), index(2, 0));
    sleep_millis(600).await;
    index(1, 0);
    sleep_millis(600).await;
    assert_eq!(index(1, 0).await.unwrap(), (1, 2));
    assert_eq!(other_key.await.unwrap(), (2, 1));
    assert!(replaced.await.unwrap_err().is_cancelled());
    assert!(get_failures(&test).items().is_empty());
}

#[springtide::test(runtime = create_builder())]
async fn continuous_calls_start_one_at_each_max_debounce() {
    let mut calls = Vec::new();
    for _ in 0..20 {
        calls.push(index(1, 0));
        sleep_millis(350).await;
    }
    let results = futures_util::future::join_all(calls).await;
    assert_eq!(results.into_iter().flatten().map(|it| it.1).collect::<Vec<_>>(), [3, 6, 7]);
}

#[springtide::test(runtime = create_builder())]
async fn call_during_a_run_starts_after_it() {
    let running = index(1, 10_000);
    sleep_millis(2000).await;
    let replaced = index(1, 0);
    sleep_millis(5000).await;
    assert_eq!(index(1, 0).await.unwrap(), (1, 11));
    assert!(running.await.is_ok() && replaced.await.is_err());
}

#[async_task("single", key = key, debounce = "1h")]
fn save(key: u32) -> u32 {
    key
}

#[springtide::test(runtime = create_builder())]
async fn replacement_fits_a_full_queue_and_shutdown_starts_it(test: TestRuntime) {
    let _calls = [0, 1, 2, 3].map(save);
    assert!(save(4).await.unwrap_err().is_rejected());
    let replacement = save(0);
    assert!(test.shutdown().await.is_clean());
    assert_eq!(replacement.await.unwrap(), 0);
    assert!(read_elapsed() < Duration::from_secs(1));
}
