//! Unobserved failures.

use std::time::Duration;

use springtide::testing::TestRuntime;
use springtide::{Failure, Pool, Runtime, async_task, scheduled};

const HOUR: Duration = Duration::from_hours(1);

#[async_task]
fn send() -> Result<(), &'static str> {
    Err("no mailbox")
}

#[scheduled(fixed_rate = "1h")]
fn check_totals() {
    assert_eq!(1 + 1, 3, "the totals differ");
}

#[springtide::test(jobs = ["check_totals"])]
#[should_panic(expected = "the totals differ")]
async fn failed_assertion_in_job_fails_the_test(test: TestRuntime) {
    test.settle().await;
}

#[test]
fn message_has_function_call_site_and_cause() {
    let panic = std::thread::spawn(dropped_error_fails_the_test).join().unwrap_err();
    let message = panic.downcast::<String>().unwrap();
    for expected in ["1 unobserved failure", "`send`", "harness/failures.rs:", "no mailbox"] {
        assert!(message.contains(expected), "{message}");
    }
}

#[springtide::test]
#[should_panic(expected = "no mailbox")]
async fn dropped_error_fails_the_test(test: TestRuntime) {
    send();
    test.settle().await;
}

#[springtide::test(clock = "real")]
#[should_panic(expected = "no mailbox")]
async fn dropped_error_fails_the_test_on_real_clock(test: TestRuntime) {
    send();
    test.settle().await;
}

#[springtide::test(jobs = ["check_totals"])]
async fn taken_and_observed_failures_pass(test: TestRuntime) {
    assert!(send().await.unwrap().is_err());
    test.advance(HOUR).await;
    let failures = test.take_failures();
    assert_eq!(failures.iter().map(Failure::function).collect::<Vec<_>>(), ["check_totals"; 2]);
    assert!(test.take_failures().is_empty());
}

#[springtide::test(runtime = Runtime::builder().on_error(|_| ()))]
async fn own_handler_takes_responsibility(test: TestRuntime) {
    send();
    test.settle().await;
    assert_eq!(test.take_failures().len(), 1);
    send();
    test.settle().await;
}

#[springtide::test(runtime = Runtime::builder().executor("one", Pool::new().max_size(1)))]
async fn stall_and_shutdown_are_not_failures(test: TestRuntime) {
    let pool = test.executor("one").unwrap();
    (0..2).for_each(|_| drop(pool.spawn(std::future::pending::<()>())));
    test.advance(HOUR).await;
    assert!(pool.stats().stall.is_some());
    assert_eq!(test.shutdown().await.cut_off().len(), 2);
}

#[springtide::test]
#[should_panic(expected = "the test's own panic")]
async fn own_panic_takes_precedence(test: TestRuntime) {
    send();
    test.settle().await;
    panic!("the test's own panic");
}
