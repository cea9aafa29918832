//! Cancelling and timing out, in every state of a call.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use springtide::testing::TestRuntime;
use springtide::{Builder, CancelToken, Pool, async_task};
use springtide_tests::{Gauge, Latch, Log, builder, get_failures};

use crate::{spawn_call, spawn_latched};

fn configure_single_permit() -> Builder {
    builder().executor("one", Pool::new().max_size(1).queue_capacity(1))
}

#[springtide::test(clock = "real", runtime = configure_single_permit())]
async fn cancel_removes_queued_call_and_drops_its_arguments(test: TestRuntime) {
    let (one, latch, argument) = (test.executor("one").unwrap(), Latch::default(), Arc::new(()));
    let running = spawn_latched(&one, false, &latch);
    for round in 0..20_000 {
        let argument = Arc::clone(&argument);
        let queued = spawn_call(&one, round % 2 == 0, move || drop(argument));
        assert!(queued.cancel() && !queued.cancel());
        assert!(queued.is_finished());
        assert!(queued.await.unwrap_err().is_cancelled());
    }
    assert_eq!((Arc::strong_count(&argument), one.stats().cancelled), (1, 20_000));
    latch.open();
    running.await.unwrap();
}

#[springtide::test(clock = "real", runtime = configure_single_permit())]
async fn drops_running_future_before_handle_resolves(test: TestRuntime) {
    let (one, alive, latch) = (test.executor("one").unwrap(), Gauge::default(), Latch::default());
    let (guard, waiting) = (alive.enter(), latch.clone());
    let running = one.spawn(async move {
        let _guard = guard;
        waiting.wait().await;
    });
    latch.wait_for_arrivals(1).await;
    assert!(running.cancel());
    assert!(running.await.unwrap_err().is_cancelled());
    assert_eq!((alive.current(), one.stats().active), (0, 0));
}

#[springtide::test(clock = "real", runtime = configure_single_permit())]
async fn cancelled_fn_is_signalled_and_keeps_its_permit(test: TestRuntime) {
    let (one, latch, observed) = (test.executor("one").unwrap(), Latch::default(), Log::default());
    let (waiting, log) = (latch.clone(), observed.clone());
    let running = one.spawn_blocking(move || {
        log.push(CancelToken::current().is_cancelled());
        waiting.wait_blocking();
        log.push(CancelToken::current().is_cancelled());
    });
    latch.wait_for_arrivals(1).await;
    assert!(running.cancel());
    assert!(running.await.unwrap_err().is_cancelled());

    let next = one.spawn_blocking(|| CancelToken::current().is_cancelled());
    assert_eq!(one.stats().queued, 1);
    latch.open();
    assert!(!next.await.unwrap(), "the signal does not reach the next call on the thread");
    assert_eq!(observed.items(), [false, true]);
}

#[springtide::test(runtime = builder())]
async fn cancel_keeps_result_of_finished_call(test: TestRuntime) {
    let ended = test.executor("default").unwrap().spawn_blocking(|| 7);
    test.settle().await;
    assert!(!ended.cancel());
    assert_eq!(ended.await.unwrap(), 7);
}

#[async_task("one", timeout = "10s")]
async fn wait_indefinitely() {
    pending::<()>().await;
}

#[async_task("one", timeout = "10s")]
fn sleep_until_cancelled(sleep_results: Log<bool>) {
    sleep_results.push(CancelToken::current().sleep(Duration::from_hours(1)));
}

#[springtide::test(runtime = configure_single_permit())]
async fn timeout_starts_at_submission_and_removes_queued_call(test: TestRuntime) {
    let (start_time, sleep_results) = (test.now(), Log::default());
    test.executor("one").unwrap().spawn(pending::<()>());
    let error = sleep_until_cancelled(sleep_results.clone()).await.unwrap_err();
    assert_eq!(error.to_string(), "`sleep_until_cancelled` on executor `one` timed out after 10s");
    assert_eq!((test.now(), sleep_results.items()), (start_time + Duration::from_secs(10), vec![]));
}

#[springtide::test(runtime = configure_single_permit())]
async fn timeout_aborts_future_and_signals_fn(test: TestRuntime) {
    let (start_time, sleep_results) = (test.now(), Log::default());
    assert!(wait_indefinitely().await.unwrap_err().is_timeout());
    assert!(sleep_until_cancelled(sleep_results.clone()).await.unwrap_err().is_timeout());
    assert_eq!(sleep_results.wait_for_len(1).await, [false]);
    assert_eq!(test.now(), start_time + Duration::from_secs(20));
    assert_eq!(test.executor("one").unwrap().stats().timed_out, 2);
}

#[springtide::test(runtime = configure_single_permit())]
async fn reports_unobserved_timeout_but_not_cancellation(test: TestRuntime) {
    wait_indefinitely();
    wait_indefinitely().cancel();
    test.advance(Duration::from_mins(1)).await;
    let reported = get_failures(&test).items();
    assert_eq!(reported.len(), 1);
    assert!(reported[0].to_string().contains("timed out"));
}

#[springtide::test(runtime = builder())]
async fn callback_receives_each_outcome_once_and_preserves_result(test: TestRuntime) {
    let (pool, observed) = (test.executor("default").unwrap(), Log::default());
    let record_result = |call: springtide::TaskHandle<u8>| {
        let observed = observed.clone();
        call.on_complete(move |result| observed.push(result.as_ref().ok().copied()))
    };
    assert_eq!(record_result(record_result(pool.spawn(async { 1 }))).await.unwrap(), 1);

    let ended = pool.spawn_blocking(|| 2);
    test.settle().await;
    assert!(record_result(ended).is_finished());

    let cancelled = record_result(pool.spawn(pending()));
    assert!(cancelled.cancel());
    assert!(cancelled.await.unwrap_err().is_cancelled());
    assert_eq!(observed.items(), [Some(1), Some(1), Some(2), None]);
}
