//! `#[scheduled]` functions under `#[springtide::test]`.

use springtide::jiff::Timestamp;
use springtide::testing::TestRuntime;
use springtide::{Builder, Handle, JobStatus, Run, State, async_task, scheduled};
use springtide_tests::{Log, builder, parse_timestamp};

use crate::{DAY, HOUR, MINUTE, SECOND};

type Times = Log<Timestamp>;

fn configure_time_log() -> Builder {
    builder().state(Times::default())
}

fn get_offsets(test: &TestRuntime) -> Vec<i64> {
    let times = test.state::<Times>().unwrap().items();
    times
        .iter()
        .map(|time| time.duration_since(parse_timestamp("2000-01-01T00:00:00Z")).as_secs())
        .collect()
}

#[scheduled(cron = "0 30 2 * * *", zone = "Europe/Berlin")]
fn nightly(times: State<Times>, run: Run) {
    times.push(run.planned());
}

#[springtide::test(start = "2027-01-01T00:00:00Z", jobs = ["nightly"], runtime = configure_time_log())]
async fn daily_job_runs_365_times_per_year(test: TestRuntime) {
    test.advance(365 * DAY).await;
    assert_eq!(test.state::<Times>().unwrap().items().len(), 365);
    assert_eq!(test.scheduler().jobs().len(), 1, "only the selected job is there");
}

#[scheduled(cron = "0 15 10 ? * 5#3", dialect = "quartz", zone = "UTC")]
fn third_thursday() {}

#[springtide::test(start = "2027-01-01T00:00:00Z", jobs = ["third_thursday"])]
async fn dialect_determines_weekday(test: TestRuntime) {
    assert_eq!(
        test.job("third_thursday").next_run(),
        Some(parse_timestamp("2027-01-21T10:15:00Z"))
    );
}

#[scheduled(cron = "0 */2 * * * *", zone = "UTC")]
#[scheduled(cron = "0 */3 * * * *", zone = "UTC")]
fn stacked(times: State<Times>, run: Run) {
    times.push(run.planned());
}

#[springtide::test(jobs = ["stacked"], runtime = configure_time_log())]
async fn coinciding_triggers_start_one_run(test: TestRuntime) {
    test.advance(6 * MINUTE).await;
    assert_eq!(
        (get_offsets(&test), test.job("stacked").snapshot().skipped),
        (vec![120, 180, 240, 360], 0)
    );
}

#[scheduled(fixed_delay = "10s")]
#[scheduled(cron = "14 * * * * *", zone = "UTC")]
async fn mixed(times: State<Times>, run: Run) {
    times.push(run.planned());
    tokio::time::sleep(3 * SECOND).await;
}

#[springtide::test(jobs = ["mixed"], runtime = configure_time_log())]
async fn stacked_triggers_share_one_overlap_guard(test: TestRuntime) {
    test.advance(100 * SECOND).await;
    // The cron occurrence at 14 s overlaps the fixed-delay run; the one at 74 s does not.
    assert_eq!(get_offsets(&test), [0, 13, 26, 39, 52, 65, 74, 78, 91]);
}

#[scheduled(initial_delay = "1m")]
fn warm_up(times: State<Times>, run: Run) {
    times.push(run.planned());
}

#[scheduled(cron = "-")]
fn disabled(times: State<Times>, run: Run) {
    times.push(run.planned());
}

#[springtide::test(jobs = ["warm_up", "disabled"], runtime = configure_time_log())]
async fn finished_job_supports_run_now(test: TestRuntime) {
    test.advance(HOUR).await;
    for name in ["warm_up", "disabled"] {
        assert_eq!(test.job(name).snapshot().status, JobStatus::Finished);
        test.job(name).run_now().unwrap();
    }
    test.settle().await;
    assert_eq!(get_offsets(&test), [60, 3600, 3600]);
}

#[async_task]
async fn slow_lookup() {
    tokio::time::sleep(10 * MINUTE).await;
}

#[scheduled(fixed_delay = "1h")]
fn wait_for_call(times: State<Times>) {
    slow_lookup().join().unwrap();
    times.push(Handle::current().unwrap().now());
}

#[springtide::test(jobs = ["wait_for_call"], runtime = configure_time_log())]
async fn clock_advances_while_fn_joins_call(test: TestRuntime) {
    test.advance(3 * HOUR).await;
    assert_eq!(get_offsets(&test), [600, 4800, 9000]);
}

#[springtide::test]
async fn clock_advances_while_fn_polls_for_timeout(test: TestRuntime) {
    let timed_executor = test.executor("default").unwrap().with_timeout(SECOND / 2);
    let polling = timed_executor.spawn_blocking(|| {
        while !springtide::CancelToken::current().is_cancelled() {
            std::thread::yield_now();
        }
    });
    assert!(polling.await.unwrap_err().is_timeout());
}

#[springtide::test]
async fn test_threads_use_test_runtime(test: TestRuntime) {
    tokio::task::spawn_blocking(slow_lookup).await.unwrap().await.unwrap();
    let entered = test.clone();
    std::thread::spawn(move || entered.enter(slow_lookup)).join().unwrap().await.unwrap();
    assert!(std::thread::spawn(slow_lookup).join().unwrap().await.unwrap_err().is_not_running());
}

#[springtide::test]
#[should_panic(expected = "await it instead")]
async fn join_on_test_thread_panics() {
    let _ = slow_lookup().join();
}

#[springtide::test(jobs = ["nightlyy"])]
#[should_panic(expected = "did you mean `nightly`?")]
async fn rejects_misspelt_job_selection() {}

#[springtide::test(jobs = ["nightly"])]
#[should_panic(expected = "there is no state of type")]
async fn validates_selected_job() {}

#[springtide::test(runtime = builder().executor("one", springtide::Pool::new().max_size(1)))]
async fn clock_stays_paused_while_calls_complete(test: TestRuntime) {
    let (one, start_time) = (test.executor("one").unwrap(), test.now());
    // Real work whose total duration exceeds the virtual clock's real-time threshold for one call.
    let calls: Vec<_> =
        (0..40).map(|_| one.spawn_blocking(|| std::thread::sleep(SECOND / 10))).collect();
    test.settle().await;
    assert!(calls.iter().all(springtide::TaskHandle::is_finished));
    assert_eq!(test.now(), start_time);
}

#[springtide::test(runtime = { tokio::task::spawn_blocking(|| ()).await.unwrap(); builder() })]
async fn thread_started_by_builder_uses_test_runtime() {
    tokio::task::spawn_blocking(slow_lookup).await.unwrap().await.unwrap();
}
