//! Cluster jobs and durable calls under a test's clock.

use std::sync::Mutex;
use std::time::Duration;

use springtide::cluster::{Batch, CallFilter, CallState, ClusterError};
use springtide::jiff::tz::TimeZone;
use springtide::jiff::{SignedDuration, Timestamp};
use springtide::testing::TestRuntime;
use springtide::trigger::CronTrigger;
use springtide::{
    Builder, CallContext, Cause, Handle, Pool, Run, Runtime, ScheduleError, State, async_task,
    scheduled,
};
use springtide_cluster::sqlx::{self, SqlitePool};
use springtide_cluster::{Cluster, StoreIn};
use tempfile::TempDir;

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_mins(1);
const HOUR: Duration = Duration::from_hours(1);
const DAY: Duration = Duration::from_hours(24);

/// The times of events, in milliseconds since the test's start.
#[derive(Default)]
struct Times(Mutex<Vec<i64>>);

impl Times {
    fn record(&self, time: Timestamp) {
        let start: Timestamp = "2000-01-01T00:00:00Z".parse().unwrap();
        self.0.lock().unwrap().push(time.as_millisecond() - start.as_millisecond());
    }

    fn record_now(&self) {
        self.record(Handle::current().unwrap().now());
    }
}

fn list_times(test: &TestRuntime) -> Vec<i64> {
    test.state::<Times>().unwrap().0.lock().unwrap().clone()
}

async fn create_builder() -> Builder {
    Runtime::builder().state(Times::default()).cluster(Cluster::create_in_memory().await)
}

#[scheduled(cron = "0 0 2 * * *", zone = "UTC", cluster)]
fn bill(times: State<Times>, run: Run) {
    assert_eq!(run.started(), run.planned());
    times.record(run.planned());
}

#[scheduled(fixed_delay = "1h", cluster)]
async fn export(times: State<Times>) {
    times.record_now();
    tokio::time::sleep(5 * HOUR).await;
}

#[async_task(durable)]
fn record(number: u32, #[inject] times: State<Times>) -> u32 {
    times.record_now();
    number
}

#[async_task(durable)]
async fn record_async(#[inject] times: State<Times>) {
    times.record_now();
    tokio::time::sleep(SECOND).await;
}

#[async_task(durable)]
async fn record_other_async(#[inject] times: State<Times>) {
    times.record_now();
    tokio::time::sleep(SECOND).await;
}

#[springtide::test(runtime = create_builder().await.executor("default", Pool::new().max_size(4).queue_capacity(0)))]
async fn functions_share_the_capacity_of_one_claim(test: TestRuntime) {
    for count in 0..=6 {
        for index in 0..6 {
            let call = if index < count { record_async() } else { record_other_async() };
            call.delay(SECOND).await.unwrap();
        }
        test.advance(MINUTE).await;
        let start = count * 60_000 + 1000;
        let expected = [start, start, start, start, start + 1000, start + 1000];
        assert_eq!(list_times(&test).last_chunk(), Some(&expected), "{count}");
    }
    assert_eq!(
        (list_times(&test).len(), test.executor("default").unwrap().stats().rejected),
        (42, 0)
    );
    assert!(test.shutdown().await.is_clean());
}

#[springtide::test(jobs = ["bill"], runtime = create_builder().await)]
async fn runs_daily_job_for_a_year(test: TestRuntime) {
    test.advance(365 * DAY).await;
    let expected: Vec<_> = (0..365).map(|day| (24 * day + 2) * 3_600_000).collect();
    assert_eq!(list_times(&test), expected);
    assert_eq!(test.cluster().unwrap().problem(), None);
}

#[springtide::test(jobs = ["export"], runtime = create_builder().await)]
async fn keeps_lease_during_long_run(test: TestRuntime) {
    test.advance(DAY).await;
    assert_eq!(list_times(&test), [0, 6, 12, 18, 24].map(|hour| hour * 3_600_000));
}

#[springtide::test(jobs = ["bill"], runtime = create_builder().await)]
async fn applies_commands_and_missed_policy(test: TestRuntime) {
    let job = test.job("bill");
    job.pause();
    test.advance(3 * DAY).await;
    assert_eq!(job.snapshot().runs, 0);
    job.resume();
    test.advance(2 * HOUR).await;
    assert_eq!(job.snapshot().runs, 1);

    test.suspend(3 * DAY).await;
    assert_eq!((job.snapshot().runs, job.snapshot().missed), (2, 2));
}

#[springtide::test(jobs = ["export"], runtime = create_builder().await)]
async fn shutdown_fails_and_reports_run_that_waits_for_lease(test: TestRuntime) {
    let job = test.job("export");
    test.settle().await;
    job.run_now().unwrap();
    let (result, _) = tokio::join!(job.wait_until_run_claimed(), test.shutdown());
    assert_eq!(result, Err(ScheduleError::ShuttingDown));
    assert!(test.take_failures().iter().any(|it| it.to_string().contains("`run_now`")));
}

#[springtide::test(runtime = create_builder().await)]
async fn settle_runs_calls_without_time_passing(test: TestRuntime) {
    let start = test.now();
    (0..100).for_each(|number| drop(record(number)));
    test.settle().await;
    assert_eq!(list_times(&test), [0; 100]);
    assert_eq!(record(7).await.unwrap().result().await.unwrap(), 7);
    assert_eq!(test.now(), start);
}

#[springtide::test(runtime = create_builder().await)]
async fn starts_delayed_calls_exactly_on_time(test: TestRuntime) {
    record(1).delay(30 * DAY).await.unwrap();
    record(2).at(test.now() + SECOND).await.unwrap();
    test.advance(30 * DAY).await;
    assert_eq!(list_times(&test), [1000, 30 * 86_400_000]);
}

#[springtide::test(runtime = create_builder().await)]
async fn follows_steps_of_the_wall_clock(test: TestRuntime) {
    record(1).at(test.now() + DAY).await.unwrap();
    test.step_wall_clock(SignedDuration::from_hours(24)).await;
    assert_eq!(list_times(&test).len(), 1);

    record(2).delay(MINUTE).await.unwrap();
    test.step_wall_clock(SignedDuration::from_hours(-24)).await;
    test.advance(MINUTE).await;
    assert_eq!(list_times(&test), [86_400_000, 60_000]);
}

#[springtide::test(runtime = create_builder().await)]
async fn frees_unique_key_after_retention(test: TestRuntime) {
    let store = async || record(1).unique("key").await.unwrap().is_new();
    assert!(store().await);
    test.advance(6 * DAY).await;
    assert!(!store().await);
    test.advance(DAY + MINUTE).await;
    assert!(store().await);
}

#[async_task(durable, retry_for = "1d", backoff = "1m", max_backoff = "1h")]
async fn deliver(#[inject] times: State<Times>) -> Result<(), String> {
    times.record_now();
    Err("the endpoint is down".into())
}

#[springtide::test(runtime = create_builder().await)]
async fn retries_for_a_day_and_reports_the_dead_call(test: TestRuntime) {
    let id = deliver().await.unwrap().id().to_owned();
    test.advance(2 * DAY).await;
    let times = list_times(&test);
    assert!(
        times.len() > 24 && (82_800_000..=86_400_000).contains(times.last().unwrap()),
        "{times:?}"
    );

    let attempts = test.cluster().unwrap().list_failed_attempts(&id).await.unwrap();
    assert_eq!(attempts[0].failed_at, test.now() - 2 * DAY);
    let [failure] = &test.take_failures()[..] else { panic!("expected one failure") };
    assert!(matches!(failure.cause(), Cause::Cluster(message) if message.contains("is down")));
}

#[async_task(durable, rate_limit = "10/m")]
async fn send_mail(#[inject] times: State<Times>) {
    times.record_now();
}

#[springtide::test(runtime = create_builder().await)]
async fn applies_rate_limit(test: TestRuntime) {
    (0..100).for_each(|_| drop(send_mail()));
    test.advance(11 * MINUTE).await;
    let times = list_times(&test);
    assert_eq!(times.len(), 100);
    assert!(times.windows(11).all(|window| window[10] - window[0] >= 60_000));
}

#[springtide::test(
    runtime = create_builder().await.executor("default", Pool::new().max_size(1).queue_capacity(0)),
)]
async fn starts_call_once_executor_has_capacity(test: TestRuntime) {
    test.executor("default").unwrap().spawn(tokio::time::sleep(SECOND));
    record(1).await.unwrap();
    test.advance(2 * SECOND).await;
    assert!(matches!(list_times(&test)[..], [1000..=1100]));
}

#[async_task(durable, key = key, max_concurrency = 1)]
async fn await_key(key: u8, awaited_key: Option<u8>) -> Result<(), ClusterError> {
    tokio::time::sleep(MINUTE).await;
    match awaited_key {
        Some(key) => await_key(key, None).await?.result().await,
        None => Ok(()),
    }
}

#[springtide::test(runtime = create_builder().await)]
async fn fails_deadlocked_wait_but_not_slow_wait(test: TestRuntime) {
    let start = test.now();
    let (deadlocked, slow) = (await_key(1, Some(1)).await, await_key(2, Some(1)).await);
    let error = deadlocked.unwrap().result().await.unwrap_err();
    assert!(error.to_string().contains("That is a deadlock"), "{error}");
    assert!(test.now() <= start + MINUTE + SECOND);
    assert_eq!(slow.unwrap().result().await, Ok(()));
    test.advance(2 * MINUTE).await;
    let succeeded = CallFilter::default().with_state(CallState::Succeeded);
    assert_eq!(test.cluster().unwrap().count_calls(succeeded).await, Ok(3));
    assert_eq!(test.take_failures().len(), 2, "the deadlock, and the dead call");
}

#[async_task(durable, debounce = "1m")]
async fn reindex(#[inject] times: State<Times>) {
    times.record_now();
}

#[springtide::test(runtime = create_builder().await)]
async fn applies_debounce(test: TestRuntime) {
    for _ in 0..3 {
        reindex().await.unwrap();
        test.advance(30 * SECOND).await;
    }
    test.advance(HOUR).await;
    assert_eq!(list_times(&test), [120_000]);
}

#[springtide::test(runtime = create_builder().await)]
async fn runs_stored_schedule_until_it_is_deleted(test: TestRuntime) {
    let cluster = test.cluster().unwrap();
    let trigger = CronTrigger::parse("0 0 8 * * MON").unwrap().in_zone(TimeZone::UTC);
    cluster.upsert_schedule("report", trigger, record(1)).await.unwrap();
    test.advance(14 * DAY).await;
    cluster.delete_schedule("report").await.unwrap();
    test.advance(14 * DAY).await;
    assert_eq!(list_times(&test), [2, 9].map(|day| (24 * day + 8) * 3_600_000));
}

#[springtide::test(runtime = create_builder_with_pool().await)]
async fn applies_edit_of_stored_schedule_within_a_second(test: TestRuntime) {
    let (cluster, pool) = (test.cluster().unwrap(), test.state::<SqlitePool>().unwrap());
    let upsert = |expression| {
        let trigger = CronTrigger::parse(expression).unwrap().in_zone(TimeZone::UTC);
        cluster.upsert_schedule("report", trigger, record(1))
    };
    upsert("0 0 8 * * *").await.unwrap();
    test.advance(HOUR).await;
    upsert("1 0 * * * *").await.unwrap();
    test.advance(SECOND).await;
    assert_eq!(list_times(&test), [3_601_000]);

    // An edit in the application's transaction does not wake the replica directly.
    let mut transaction = pool.begin().await.unwrap();
    upsert("2 0 1 * * *").store_in(&mut transaction).await.unwrap();
    transaction.commit().await.unwrap();
    test.advance(SECOND).await;
    assert_eq!(list_times(&test), [3_601_000, 3_602_000]);
    test.advance(12 * HOUR).await;
    assert_eq!(list_times(&test).len(), 2, "the replaced triggers store no call");
}

#[springtide::test(runtime = create_builder().await)]
async fn runs_continuation_after_last_member(test: TestRuntime) {
    let members = [record(1).delay(HOUR), record(2).delay(DAY)];
    Batch::new().add_calls(members).set_continuation(record(3)).await.unwrap();
    test.advance(DAY).await;
    assert_eq!(list_times(&test), [3_600_000, 86_400_000, 86_400_000]);
}

#[springtide::test(runtime = create_builder().await)]
async fn lists_calls_of_paused_function_and_then_runs_them(test: TestRuntime) {
    let cluster = test.cluster().unwrap();
    cluster.pause_function("record").await.unwrap();
    record(7);
    test.advance(DAY).await;
    let filter = CallFilter::default().with_created_before(test.now());
    let [call] = &cluster.list_calls(filter).await.unwrap()[..] else {
        panic!("expected one call")
    };
    assert_eq!((&call.arguments["number"], call.created_at), (&7.into(), test.now() - DAY));
    assert!(list_times(&test).is_empty());

    cluster.resume_function("record").await.unwrap();
    test.settle().await;
    assert_eq!(list_times(&test), [86_400_000]);
}

#[async_task(durable)]
async fn report_and_sleep(#[inject] context: CallContext) {
    context.report_progress(1, 2, "sleeping");
    tokio::time::sleep(HOUR).await;
}

#[springtide::test(runtime = create_builder().await)]
async fn streams_progress_and_cancels_running_call(test: TestRuntime) {
    let call = report_and_sleep().await.unwrap();
    assert_eq!(call.watch_progress().next().await.unwrap().unwrap().completed, 1);
    let time = test.now();
    test.cluster().unwrap().cancel_call(call.id()).await.unwrap();
    assert!(call.result().await.unwrap_err().is_cancelled());
    assert_eq!(test.now(), time);
}

#[springtide::test(runtime = create_builder().await)]
async fn shares_nothing_with_another_cluster(test: TestRuntime) {
    record(1).delay(HOUR).await.unwrap();
    let other_test = std::thread::spawn(start_with_no_stored_call);
    other_test.join().unwrap();
    assert_eq!(test.cluster().unwrap().status().await.unwrap().replicas.len(), 1);
}

#[springtide::test(runtime = create_builder().await)]
async fn start_with_no_stored_call(test: TestRuntime) {
    test.advance(DAY).await;
    assert!(list_times(&test).is_empty());
}

async fn create_builder_with_pool() -> Builder {
    let cluster = Cluster::create_in_memory().await;
    let pool = cluster.get_test_pool();
    sqlx::query("CREATE TABLE rows (value INTEGER)").execute(&pool).await.unwrap();
    Runtime::builder().state(Times::default()).state(pool).cluster(cluster)
}

#[springtide::test(jobs = ["insert_row"], runtime = create_builder_with_pool().await)]
async fn test_pool_stops_virtual_clock_and_supports_store_in(test: TestRuntime) {
    let (pool, start) = (test.state::<SqlitePool>().unwrap(), test.now());
    test.advance(HOUR).await;
    for is_committed in [false, true] {
        let mut transaction = pool.begin().await.unwrap();
        record(1).delay(SECOND).store_in(&mut transaction).await.unwrap();
        if is_committed {
            transaction.commit().await.unwrap();
        }
    }
    let count = sqlx::query_scalar::<_, i64>("SELECT count(*) FROM rows").fetch_one(&*pool).await;
    assert_eq!((count.unwrap(), test.now()), (61, start + HOUR));
    test.advance(SECOND).await;
    assert_eq!(list_times(&test), [3_601_000]);
}

#[springtide::test(runtime = create_builder_with_pool().await)]
async fn keeps_undecodable_call_for_a_day_from_first_failure(test: TestRuntime) {
    let (cluster, pool) = (test.cluster().unwrap(), test.state::<SqlitePool>().unwrap());
    let id = record(1).delay(2 * DAY).await.unwrap().id().to_owned();
    let read_call = async || cluster.find_call(&id).await.unwrap().unwrap();
    sqlx::query("UPDATE springtide_calls SET arguments = '{}'").execute(&*pool).await.unwrap();

    test.advance(2 * DAY + 5 * SECOND).await;
    let call = read_call().await;
    assert_eq!((call.state, call.attempts), (CallState::Delayed, 0));
    assert!(call.error.unwrap().contains("cannot decode") && call.failed_attempts.is_empty());
    let read_row = sqlx::query_as("SELECT undecodable_since, history FROM springtide_calls");
    let row: (i64, Option<String>) = read_row.fetch_one(&*pool).await.unwrap();
    assert_eq!(row, ((test.now() - 5 * SECOND).as_millisecond(), None));

    test.step_wall_clock(SignedDuration::from_hours(24)).await;
    test.advance(SECOND).await;
    assert_eq!(read_call().await.state, CallState::Dead);

    assert!(cluster.requeue(&id).await.unwrap());
    test.advance(5 * SECOND).await;
    assert_eq!(read_call().await.state, CallState::Delayed);

    assert!(cluster.cancel_call(&id).await.unwrap());
    let failures = test.take_failures();
    assert_eq!(failures.iter().filter(|it| it.to_string().contains("is dead")).count(), 1);
}

#[springtide::test(clock = "manual", runtime = create_builder().await)]
async fn follows_manual_clock(test: TestRuntime) {
    assert_eq!(record(7).await.unwrap().result().await.unwrap(), 7);
    record(1).delay(HOUR).await.unwrap();
    test.advance(HOUR).await;
    assert_eq!(list_times(&test), [0, 3_600_000]);
    assert!(test.shutdown().await.is_clean());
}

#[springtide::test(clock = "real", runtime = create_builder().await)]
async fn settle_waits_for_cluster_on_real_clock(test: TestRuntime) {
    drop(record(1));
    test.settle().await;
    assert_eq!(list_times(&test).len(), 1);
}

async fn create_file_builder() -> Builder {
    let directory = TempDir::new().unwrap();
    let url = format!("sqlite://{}/shop.db?mode=rwc", directory.path().display());
    let cluster = Cluster::connect(url).await.unwrap();
    Runtime::builder().state(Times::default()).cluster(cluster).state(directory)
}

#[springtide::test(runtime = create_file_builder().await)]
#[should_panic(expected = "use `Cluster::create_in_memory().await`")]
async fn refuses_real_database_under_virtual_clock() {}

#[springtide::test(clock = "manual", runtime = create_file_builder().await)]
async fn accepts_real_database_under_manual_clock(test: TestRuntime) {
    drop(record(1));
    test.settle().await;
    assert_eq!(list_times(&test), [0]);
}

#[scheduled(fixed_rate = "1m")]
async fn insert_row(pool: State<SqlitePool>) -> sqlx::Result<()> {
    sqlx::query("INSERT INTO rows VALUES (1)").execute(&*pool).await.map(drop)
}

async fn create_pool() -> SqlitePool {
    let pool = SqlitePool::connect("sqlite::memory:").await.unwrap();
    sqlx::query("CREATE TABLE rows (value INTEGER)").execute(&pool).await.unwrap();
    pool
}

#[springtide::test(
    clock = "manual",
    jobs = ["insert_row"],
    runtime = create_builder().await.state(create_pool().await),
)]
async fn manual_clock_waits_for_database_of_the_application(test: TestRuntime) {
    test.advance(HOUR).await;
    let pool = test.state::<SqlitePool>().unwrap();
    let count = sqlx::query_scalar::<_, i64>("SELECT count(*) FROM rows").fetch_one(&*pool).await;
    assert_eq!(count.unwrap(), 61);
}
