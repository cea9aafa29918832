//! `key`, `max_concurrency`, `rate_limit` and `limit_group`.

use std::time::Duration;

use fastrand::Rng;
use springtide::testing::TestRuntime;
use springtide::{Cause, OnFull, Pool, async_task, wait_for_room};
use springtide_tests::{Gauge, Latch, Log, builder, get_failures};

use crate::{create_builder, read_elapsed, sleep_millis};

#[async_task("single", key = name, max_concurrency = 1, timeout = "1500ms")]
async fn sleep_by_key(name: &str, millis: u64) {
    sleep_millis(millis).await;
}

fn create_wide_builder(on_full: OnFull) -> springtide::Builder {
    builder().executor("single", Pool::new().max_size(2).queue_capacity(2).on_full(on_full))
}

#[springtide::test(runtime = create_wide_builder(OnFull::Reject))]
async fn waiting_call_takes_capacity_but_no_permit_or_timeout(test: TestRuntime) {
    let calls = [(); 3].map(|()| sleep_by_key("a", 1000));
    assert!(sleep_by_key("a", 1000).await.unwrap_err().is_rejected());
    let stats = test.executor("single").unwrap().stats();
    assert_eq!((stats.active, stats.queued, stats.limited), (1, 0, 2));
    sleep_by_key("b", 0).await.unwrap();
    assert!(read_elapsed() < Duration::from_millis(10));
    for call in calls {
        call.await.unwrap();
    }
    assert!(sleep_by_key("a", 2000).await.unwrap_err().is_timeout());
}

#[springtide::test(runtime = create_wide_builder(OnFull::DiscardOldest))]
async fn oldest_waiting_call_is_displaced() {
    let calls = [(); 4].map(|()| sleep_by_key("a", 10));
    let results = futures_util::future::join_all(calls).await;
    assert_eq!(results.iter().map(Result::is_ok).collect::<Vec<_>>(), [true, false, true, true]);
}

#[springtide::test(runtime = create_wide_builder(OnFull::Reject))]
async fn producer_waits_for_room_behind_a_limit(test: TestRuntime) {
    for _ in 0..10 {
        wait_for_room(|| sleep_by_key("a", 1000)).await;
    }
    assert_eq!(read_elapsed().as_secs(), 7);
    assert!(test.shutdown().await.is_clean());
    assert_eq!(test.executor("single").unwrap().stats().completed, 10);
}

#[springtide::test(runtime = create_builder())]
async fn key_over_512_bytes_is_refused() {
    sleep_by_key(&"é".repeat(256), 0).await.unwrap();
    let error = sleep_by_key(&"x".repeat(513), 0).await.unwrap_err();
    assert!(error.is_rejected() && error.to_string().contains("513 bytes"), "{error}");
}

#[async_task("single", rate_limit = "1/h")]
async fn read_start_hourly() -> Duration {
    read_elapsed()
}

#[springtide::test(runtime = create_builder())]
async fn window_begins_at_the_start_and_not_in_the_queue(test: TestRuntime) {
    test.executor("single").unwrap().spawn(sleep_millis(7_200_000));
    let (first, second) = (read_start_hourly(), read_start_hourly());
    assert!(second.await.unwrap() >= first.await.unwrap() + Duration::from_hours(1));
}

#[springtide::test(runtime = create_builder())]
async fn shutdown_stops_a_call_that_waits_for_a_limit(test: TestRuntime) {
    let (_, waiting) = (read_start_hourly(), read_start_hourly());
    assert!(!test.shutdown().await.is_clean());
    assert!(waiting.await.unwrap_err().is_shutdown());
}

#[async_task(rate_limit = "10/s")]
async fn start_ten_a_second() {}

#[springtide::test(runtime = create_builder())]
async fn backlog_reaches_80_percent_of_the_rate() {
    futures_util::future::try_join_all((0..510).map(|_| start_ten_a_second())).await.unwrap();
    assert!((50.0..=62.5).contains(&read_elapsed().as_secs_f64()), "{:?}", read_elapsed());
}

#[async_task("single")]
async fn await_two_limited_calls() {
    let calls = [read_start_hourly(), read_start_hourly()];
    futures_util::future::try_join_all(calls).await.unwrap();
}

#[springtide::test(runtime = create_builder())]
async fn permit_is_transferred_to_a_call_that_has_waited_for_a_limit() {
    await_two_limited_calls().await.unwrap();
}

#[async_task("single", max_concurrency = 1)]
async fn run_alone() {
    sleep_millis(5).await;
}

#[async_task("single", debounce = "1s")]
async fn run_debounced() {}

#[springtide::test(runtime = create_builder())]
async fn permit_is_transferred_to_calls_ahead_of_the_awaited_one(test: TestRuntime) {
    let parent = test.executor("single").unwrap().spawn(async {
        for count in [1, 20] {
            (0..count).for_each(|_| drop(run_alone()));
            run_alone().await.unwrap();
        }
        read_start_hourly();
        read_start_hourly().await.unwrap();
        run_debounced();
        sleep_millis(2000).await;
        run_debounced().await.unwrap();
    });
    test.advance(Duration::from_hours(2)).await;
    assert!(parent.is_finished());
}

#[async_task(max_concurrency = 2)]
async fn recurse_after_delay(depth: u32) {
    sleep_millis(5).await;
    if depth > 0 {
        drop(recurse_after_delay(depth - 1).await);
    }
}

#[async_task(debounce = "1s")]
async fn recurse_debounced() {
    drop(recurse_debounced().await);
}

#[springtide::test(runtime = create_builder())]
async fn deadlock_of_several_holders_or_of_a_debounced_call_is_reported(test: TestRuntime) {
    recurse_after_delay(1).await.unwrap();
    assert!(get_failures(&test).items().is_empty());
    drop([recurse_after_delay(1), recurse_after_delay(1), recurse_debounced()]);
    test.advance(Duration::from_secs(5)).await;
    let failures = get_failures(&test).items();
    let functions: Vec<_> = failures.iter().map(springtide::Failure::function).collect();
    assert_eq!(functions, ["recurse_after_delay", "recurse_debounced"]);
}

#[async_task(max_concurrency = 1, retry = 1000, backoff = "1us", multiplier = 1)]
fn fail_unless(succeeds: bool) -> Result<(), ()> {
    succeeds.then_some(()).ok_or(())
}

#[springtide::test(runtime = create_builder(), clock = "real")]
async fn cancellation_during_a_retry_frees_the_key() {
    let mut random = Rng::with_seed(1);
    for _ in 0..300 {
        let call = fail_unless(false);
        (0..random.usize(..200)).for_each(|_| std::thread::yield_now());
        call.cancel();
        let next = tokio::time::timeout(springtide_tests::WAIT_TIMEOUT, fail_unless(true));
        assert_eq!(next.await.unwrap().unwrap(), Ok(()));
    }
}

#[async_task(max_concurrency = 1)]
async fn recurse(depth: u32) -> Option<springtide::TaskErrorKind> {
    if depth > 0 { recurse(depth - 1).await.err().map(|error| error.kind()) } else { None }
}

#[springtide::test(runtime = create_builder())]
async fn awaited_call_with_the_same_key_fails_and_is_reported(test: TestRuntime) {
    assert_eq!(recurse(1).await.unwrap(), Some(springtide::TaskErrorKind::Deadlock));
    assert_eq!(recurse(0).await.unwrap(), None);
    let reported = get_failures(&test).wait_for_len(1).await;
    assert!(
        matches!(reported[0].cause(), Cause::Task(error) if error.to_string().contains("deadlock"))
    );
}

#[async_task(max_concurrency = 1)]
fn block_alone(latch: Latch, running: Gauge) {
    let _running = running.enter();
    latch.wait_blocking();
}

#[springtide::test(runtime = create_builder(), clock = "real")]
async fn cancelled_fn_keeps_its_limit_until_it_returns(test: TestRuntime) {
    let (latch, running) = (Latch::default(), Gauge::default());
    let [first, second] = [(); 2].map(|()| block_alone(latch.clone(), running.clone()));
    latch.wait_for_arrivals(1).await;
    assert!(first.cancel());
    assert_eq!(test.executor("default").unwrap().stats().limited, 1);
    latch.open();
    second.await.unwrap();
    assert_eq!(running.peak(), 1);
}

#[derive(Clone, Default)]
struct Record {
    running: Gauge,
    starts: Log<Duration>,
}

async fn record_attempt(record: &Record, millis: u64) -> Result<(), ()> {
    let _running = record.running.enter();
    record.starts.push(read_elapsed());
    sleep_millis(millis).await;
    if millis.is_multiple_of(4) { Err(()) } else { Ok(()) }
}

#[async_task("narrow", key = key, limit_group = "api", max_concurrency = 2, rate_limit = "5/s", retry = 2, timeout = "300ms")]
async fn call_api_a(key: usize, record: Record, millis: u64) -> Result<(), ()> {
    record_attempt(&record, millis).await
}

#[async_task(key = format!("{key}"), limit_group = "api", priority = millis % 3)]
async fn call_api_b(key: usize, record: Record, millis: u64) -> Result<(), ()> {
    record_attempt(&record, millis).await
}

#[springtide::test(runtime = builder().executor("narrow", Pool::new().max_size(2).queue_capacity(30)))]
async fn group_keeps_its_limits_through_retries_timeouts_and_cancellations(test: TestRuntime) {
    for seed in 0..20 {
        let mut random = Rng::with_seed(seed);
        let (records, mut calls) = ([(); 3].map(|()| Record::default()), Vec::new());
        for _ in 0..120 {
            let (key, function) = (random.usize(..3), [call_api_a, call_api_b][random.usize(..2)]);
            calls.push(function(key, records[key].clone(), random.u64(..400)));
            match random.u8(..8) {
                0 => _ = calls[random.usize(..calls.len())].cancel(),
                1 => sleep_millis(random.u64(..600)).await,
                _ => {}
            }
        }
        futures_util::future::join_all(calls).await;
        for Record { running, starts } in records {
            assert_eq!(running.peak(), 2, "{seed}");
            let is_spaced = |it: &[Duration]| it[5] >= it[0] + Duration::from_secs(1);
            assert!(starts.items().windows(6).all(is_spaced), "{seed}");
        }
        assert!(test.executors().iter().all(|executor| executor.stats().limited == 0));
    }
}

#[async_task(key = key, max_concurrency = 1)]
fn count_alone(key: usize, running: Gauge, order: Log<usize>, index: usize) {
    let _running = running.enter();
    order.push(index);
}

#[springtide::test(runtime = create_builder(), clock = "real")]
async fn threads_start_each_key_in_call_order() {
    let (mut random, mut calls) = (Rng::with_seed(1), Vec::new());
    let records = [(); 3].map(|()| (Gauge::default(), Log::default()));
    for index in 0..3000 {
        let key = random.usize(..3);
        calls.push(count_alone(key, records[key].0.clone(), records[key].1.clone(), index));
        if random.u8(..10) == 0 {
            calls[index - random.usize(..=index.min(5))].cancel();
        }
    }
    futures_util::future::join_all(calls).await;
    for (running, order) in records {
        assert!(running.peak() == 1 && order.items().is_sorted());
    }
}
