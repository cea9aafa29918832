//! `retry` and `backoff`.

use std::time::Duration;

use springtide::jiff::Timestamp;
use springtide::testing::TestRuntime;
use springtide::{CancelToken, Handle, Pool, async_task};
use springtide_tests::{Gauge, Latch, Log, builder, get_failures};

use crate::spawn_latched;

fn record_attempt(attempts: &Log<Timestamp>) -> usize {
    attempts.push(Handle::current().unwrap().now());
    attempts.items().len()
}

#[async_task("retries", retry = 3, backoff = "1s")]
async fn succeed_at(successful_attempt: usize, attempts: Log<Timestamp>) -> Result<usize, String> {
    match record_attempt(&attempts) {
        2 => panic!("a panic is retried too"),
        number if number < successful_attempt => Err(format!("attempt {number}")),
        number => Ok(number),
    }
}

fn configure_runtime() -> springtide::Builder {
    builder().executor("retries", Pool::new().max_size(1).queue_capacity(1))
}

#[springtide::test(runtime = configure_runtime())]
async fn delays_double_with_jitter() {
    let attempts = Log::default();
    assert_eq!(succeed_at(4, attempts.clone()).await.unwrap(), Ok(4));
    let times = attempts.items();
    for (pair, min_delay) in times.windows(2).zip([1.0, 2.0, 4.0]) {
        let delay = pair[1].duration_since(pair[0]).as_secs_f64();
        assert!((min_delay..=2.0 * min_delay + 0.002).contains(&delay), "{delay} s");
    }
}

#[springtide::test(runtime = configure_runtime())]
async fn reports_only_last_failure(test: TestRuntime) {
    succeed_at(9, Log::default());
    test.advance(Duration::from_mins(1)).await;
    let causes: Vec<_> =
        get_failures(&test).items().iter().map(|failure| failure.cause().to_string()).collect();
    assert_eq!(causes, ["attempt 4"]);
}

#[springtide::test(runtime = configure_runtime())]
async fn backoff_holds_no_permit_and_can_be_cancelled(test: TestRuntime) {
    let attempts = Log::default();
    let waiting = succeed_at(9, attempts.clone());
    test.settle().await;
    assert_eq!(test.executor("retries").unwrap().stats().active, 0);
    assert!(waiting.cancel());
    assert!(waiting.await.unwrap_err().is_cancelled());
    test.advance(Duration::from_mins(1)).await;
    assert_eq!(attempts.items().len(), 1);
}

#[springtide::test(runtime = configure_runtime())]
async fn does_not_retry_rejected_first_attempt(test: TestRuntime) {
    let latch = Latch::default();
    for _ in 0..2 {
        spawn_latched(&test.executor("retries").unwrap(), true, &latch);
    }
    assert!(succeed_at(1, Log::default()).is_finished());
}

#[springtide::test(runtime = configure_runtime())]
async fn shutdown_waits_for_retry(test: TestRuntime) {
    let retried = succeed_at(3, Log::default());
    assert!(test.shutdown().await.is_clean());
    assert_eq!(retried.await.unwrap(), Ok(3));
}

#[async_task(timeout = "1s", retry = 2)]
fn ignore_timeout(attempts: Log<Timestamp>, running: Gauge) {
    let _running = running.enter();
    record_attempt(&attempts);
    CancelToken::current().sleep(Duration::from_hours(1));
    // Another call is not stopped by this one's timeout.
    let sleep_call = Handle::current()
        .unwrap()
        .executor("default")
        .unwrap()
        .spawn(async { tokio::time::sleep(Duration::from_mins(1)).await });
    sleep_call.join().unwrap();
}

#[springtide::test(runtime = builder())]
async fn retry_waits_until_timed_out_fn_returns(test: TestRuntime) {
    let (attempts, running) = (Log::default(), Gauge::default());
    assert!(ignore_timeout(attempts.clone(), running.clone()).await.unwrap_err().is_timeout());
    let times = attempts.items();
    assert_eq!((times.len(), running.peak()), (3, 1));
    assert_eq!(
        test.now(),
        times[2] + Duration::from_secs(1),
        "the last timeout resolves the handle immediately"
    );
}
