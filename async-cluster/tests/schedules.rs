//! Stored schedules through the API of one process. `replicas` has the tests with several.

use std::time::Duration;

use futures_util::future::try_join_all;
use springtide::cluster::{ClusterErrorKind, ClusterHandle, ScheduleFilter};
use springtide::jiff::Timestamp;
use springtide::testing::TestRuntime;
use springtide::trigger::{CronTrigger, FixedRate, Once};
use springtide::{Builder, CallContext, JobStatus, Runtime, State, async_task};
use springtide_cluster::Cluster;
use springtide_cluster::sqlx::sqlite::SqliteConnectOptions;
use springtide_cluster::sqlx::{ConnectOptions, Connection, SqlitePool};
use tempfile::TempDir;
use tokio::sync::watch;

const HOUR: Duration = Duration::from_hours(1);

/// The argument, the schedule's id and the planned time of each attempt.
type Attempts = watch::Sender<Vec<(u32, Option<String>, Option<Timestamp>)>>;

#[async_task(durable, key = number, max_concurrency = 1)]
fn record_attempt(
    number: u32,
    #[inject] attempts: State<Attempts>,
    #[inject] context: CallContext,
) -> Result<(), &'static str> {
    attempts.send_modify(|attempts| attempts.push((number, context.schedule_id, context.planned)));
    if number == 0 { Err("zero") } else { Ok(()) }
}

async fn create_builder() -> Builder {
    let builder = Runtime::builder().cluster(Cluster::create_in_memory().await);
    builder.state(Attempts::default()).on_error(|_| {})
}

async fn wait_for_attempts(
    test: &TestRuntime,
    count: usize,
) -> Vec<(u32, Option<String>, Option<Timestamp>)> {
    let mut attempts = test.state::<Attempts>().unwrap().subscribe();
    let wait = attempts.wait_for(|attempts| attempts.len() >= count);
    tokio::time::timeout(Duration::from_mins(1), wait).await.unwrap().unwrap().clone()
}

async fn list_ids(cluster: &ClusterHandle, filter: ScheduleFilter) -> Vec<String> {
    cluster.list_schedules(filter).await.unwrap().into_iter().map(|it| it.id).collect()
}

#[springtide::test(runtime = create_builder().await)]
async fn bad_input_stores_neither_schedule_nor_call(test: TestRuntime) {
    let (cluster, now) = (test.cluster().unwrap(), || Once::after(Duration::ZERO));
    let calendar = CronTrigger::parse("0 0 9 5C * ?").unwrap();
    let cases = [
        (cluster.upsert_schedule("", now(), record_attempt(1)), "1 to 512 bytes"),
        (cluster.upsert_schedule("ü".repeat(257), now(), record_attempt(1)), "has 514 bytes"),
        (cluster.upsert_schedule("a\0b", now(), record_attempt(1)), "no NUL"),
        (cluster.upsert_schedule("a", FixedRate::new(Duration::ZERO), record_attempt(1)), "zero"),
        (cluster.upsert_schedule("a", calendar, record_attempt(1)), "calendar"),
        (cluster.upsert_schedule("a", now(), record_attempt(1).unique(1)), "`unique`"),
        (cluster.upsert_schedule("a", now(), record_attempt(1).delay(HOUR)), "`delay`"),
    ];
    for (upsert, expected_text) in cases {
        let error = upsert.await.unwrap_err().to_string();
        assert!(error.contains(expected_text), "{error}");
    }
    drop(cluster.upsert_schedule("dropped", now(), record_attempt(1)));
    cluster.upsert_schedule("a", Once::after(HOUR), record_attempt(1)).await.unwrap();
    assert!(!cluster.delete_schedule("a\0b").await.unwrap());
    assert!(cluster.find_schedule("a\0b").await.unwrap().is_none());

    // Calls with one key start in order, so any earlier one would have run before this.
    record_attempt(1).await.unwrap().result().await.unwrap();
    assert_eq!(wait_for_attempts(&test, 1).await, [(1, None, None)]);
    assert_eq!(list_ids(&cluster, ScheduleFilter::default()).await, ["a"]);
}

#[springtide::test(runtime = create_builder().await, start = "2027-01-01T00:00:00Z")]
async fn single_run_keeps_its_planned_time_and_is_not_repeated(test: TestRuntime) {
    let (cluster, planned) = (test.cluster().unwrap(), "2020-02-29T12:00:00Z".parse().unwrap());
    let upsert =
        |number| cluster.upsert_schedule("once", Once::at(planned), record_attempt(number));
    assert!(upsert(0).await.unwrap());
    wait_for_attempts(&test, 1).await;
    assert!(!upsert(5).await.unwrap());
    let schedule = cluster.find_schedule("once").await.unwrap().unwrap();
    assert_eq!((schedule.status, schedule.call_count), (JobStatus::Finished, 1));
    assert_eq!((&*schedule.function, &schedule.arguments["number"]), ("record_attempt", &5.into()));

    let call_id = schedule.last_call_id.unwrap();
    cluster.result::<()>(&call_id).await.unwrap_err();
    assert!(cluster.requeue(&call_id).await.unwrap());
    assert_eq!(wait_for_attempts(&test, 2).await, vec![(0, Some("once".into()), Some(planned)); 2]);

    assert!(cluster.run_schedule_now("once").await.unwrap());
    assert_eq!(wait_for_attempts(&test, 3).await[2].0, 5);
}

#[springtide::test(runtime = create_builder().await)]
async fn lists_concurrent_upserts_by_page(test: TestRuntime) {
    let cluster = test.cluster().unwrap();
    let mut ids: Vec<_> = (0..120).map(|it| format!("{}/{it}", ["a", "b%", "ü"][it % 3])).collect();
    let upsert = |id| cluster.upsert_schedule(id, Once::after(HOUR), record_attempt(1));
    let results = try_join_all(ids.iter().chain(&ids).cloned().map(upsert)).await.unwrap();
    assert_eq!(results.into_iter().filter(|is_new| *is_new).count(), ids.len());
    ids.sort();

    assert_eq!(list_ids(&cluster, ScheduleFilter::default()).await, ids[..100]);
    let (mut filter, mut listed) = (ScheduleFilter::default().id_prefix("b%").limit(7), Vec::new());
    while let page @ [.., last] = &list_ids(&cluster, filter.clone()).await[..] {
        filter = filter.after(last);
        listed.extend_from_slice(page);
    }
    assert_eq!(listed, ids[40..80]);
    assert!(cluster.find_schedule("a/").await.unwrap().is_none());
}

#[springtide::test(runtime = create_builder().await)]
async fn refuses_page_size_over_the_limit(test: TestRuntime) {
    let cluster = test.cluster().unwrap();
    let list = async |limit| cluster.list_schedules(ScheduleFilter::default().limit(limit)).await;
    assert!(list(1000).await.unwrap().is_empty());
    let error = list(1001).await.unwrap_err();
    assert_eq!(error.kind(), ClusterErrorKind::InvalidInput);
    assert!(error.to_string().contains("`limit` is 1001"), "{error}");
}

/// The cluster's connections wait only briefly for the write lock.
async fn create_file_builder() -> Builder {
    let directory = TempDir::new().unwrap();
    let options = SqliteConnectOptions::new()
        .filename(directory.path().join("jobs.db"))
        .create_if_missing(true);
    let pool =
        SqlitePool::connect_lazy_with(options.clone().busy_timeout(Duration::from_millis(50)));
    let builder = Runtime::builder().cluster(Cluster::from_pool(&pool).await.unwrap());
    builder.state(Attempts::default()).state(options).state(directory)
}

#[springtide::test(runtime = create_file_builder().await, clock = "real")]
async fn change_inside_write_transaction_points_to_store_in(test: TestRuntime) {
    let (cluster, options) =
        (test.cluster().unwrap(), test.state::<SqliteConnectOptions>().unwrap());
    let mut connection = options.connect().await.unwrap();
    let transaction = connection.begin_with("BEGIN IMMEDIATE").await.unwrap();
    let errors = [
        cluster.upsert_schedule("a", Once::after(HOUR), record_attempt(1)).await.unwrap_err(),
        cluster.delete_schedule("a").await.unwrap_err(),
        cluster.pause_function("record_attempt").await.unwrap_err(),
    ];
    transaction.rollback().await.unwrap();
    for error in errors {
        assert_eq!(error.kind(), ClusterErrorKind::Database);
        assert!(error.to_string().contains("`store_in(&mut transaction)`"), "{error}");
    }
}
