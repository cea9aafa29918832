//! `retry_if`, `retry_for`, `max_backoff` and `multiplier`.

use std::time::Duration;

use springtide::testing::TestRuntime;
use springtide::{Retry, State, async_task, scheduled};
use springtide_tests::{Log, get_failures};

use crate::{create_builder, read_elapsed, sleep_millis};

fn list_seconds(starts: &Log<Duration>) -> Vec<u64> {
    starts.items().iter().map(Duration::as_secs).collect()
}

#[async_task(retry = 3, backoff = "1s", max_backoff = "1s", retry_if = |decision| *decision)]
async fn fail_with(decisions: Vec<Retry>, starts: Log<Duration>) -> Result<(), Retry> {
    starts.push(read_elapsed());
    Err(decisions[starts.items().len() - 1])?;
    Ok(())
}

#[springtide::test(runtime = create_builder())]
async fn retry_if_chooses_each_delay() {
    let (starts, after) = (Log::default(), Retry::After(Duration::from_mins(5)));
    let call = fail_with(vec![after, Retry::Backoff, Retry::Never], starts.clone());
    assert_eq!(call.await.unwrap(), Err(Retry::Never));
    assert_eq!(list_seconds(&starts), [0, 300, 301]);
}

#[springtide::test(runtime = create_builder())]
async fn retry_after_counts_as_an_attempt() {
    let starts = Log::default();
    fail_with(vec![Retry::After(Duration::ZERO); 9], starts.clone()).await.unwrap().unwrap_err();
    assert_eq!(starts.items().len(), 4);
}

#[async_task(retry = 1, retry_if = |_| false)]
fn panic_once(starts: Log<()>) -> Result<(), String> {
    starts.push(());
    assert!(starts.items().len() > 1, "the first attempt panics");
    Ok(())
}

#[springtide::test(runtime = create_builder())]
async fn retry_if_does_not_apply_to_a_panic() {
    assert_eq!(panic_once(Log::default()).await.unwrap(), Ok(()));
}

#[async_task("single", retry_for = "10s", backoff = "3s", max_backoff = "3s")]
async fn fail_always(starts: Log<Duration>) -> Result<(), usize> {
    starts.push(read_elapsed());
    Err(starts.items().len())
}

#[springtide::test(runtime = create_builder())]
async fn retry_for_ends_with_the_last_error() {
    let starts = Log::default();
    assert_eq!(fail_always(starts.clone()).await.unwrap(), Err(4));
    assert_eq!((list_seconds(&starts), read_elapsed().as_secs()), (vec![0, 3, 6, 9], 9));
}

#[springtide::test(runtime = create_builder())]
async fn retry_that_is_queued_beyond_retry_for_does_not_start(test: TestRuntime) {
    let starts = Log::default();
    let call = fail_always(starts.clone());
    test.executor("single").unwrap().spawn(sleep_millis(11_000));
    assert_eq!(call.await.unwrap(), Err(1));
    assert_eq!(list_seconds(&starts), [0]);
}

#[async_task(retry = 4, backoff = "1s", multiplier = 4.0, max_backoff = "40s")]
fn fail_with_growth(starts: Log<Duration>) -> Result<(), ()> {
    starts.push(read_elapsed());
    Err(())
}

#[springtide::test(runtime = create_builder())]
async fn delay_grows_by_the_multiplier() {
    let starts = Log::default();
    fail_with_growth(starts.clone()).await.unwrap().unwrap_err();
    let delays =
        starts.items().windows(2).map(|it| it[1].abs_diff(it[0]).as_secs()).collect::<Vec<_>>();
    let is_expected = matches!(delays[..], [1..=2, 4..=8, 16..=32, 40]);
    assert!(is_expected, "{delays:?}");
}

#[scheduled(initial_delay = "1s", retry_for = "1h", backoff = "2s", max_backoff = "2s", retry_if = |count| *count < 3)]
async fn fail_in_job(starts: State<Log<Duration>>) -> Result<(), usize> {
    starts.push(read_elapsed());
    sleep_millis(1).await;
    Err(starts.items().len())
}

#[springtide::test(runtime = create_builder().state(Log::<Duration>::default()), jobs = ["fail_in_job"])]
async fn job_applies_the_retry_options(test: TestRuntime) {
    test.advance(Duration::from_mins(1)).await;
    assert_eq!(list_seconds(&test.state().unwrap()), [1, 3, 5]);
    assert_eq!(get_failures(&test).items()[0].cause().to_string(), "3");
}
