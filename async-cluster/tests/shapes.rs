//! Durable functions of every shape, on one replica.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use springtide::cluster::{ClusterErrorKind, DurableCall};
use springtide::jiff::Timestamp;
use springtide::testing::TestRuntime;
use springtide::{Builder, Handle, Pool, Runtime, State, TaskHandle, async_task, scheduled};
use springtide_cluster::sqlx::SqlitePool;
use springtide_cluster::{Cluster, StoreIn};
use tempfile::TempDir;
use tokio::sync::{Mutex, Semaphore, mpsc};

struct Url(String);

/// What has reached `on_error`.
struct Failures(Mutex<mpsc::UnboundedReceiver<String>>);

async fn create_builder() -> Builder {
    let directory = TempDir::new().unwrap();
    let url = format!("sqlite://{}/jobs.db", directory.path().display());
    let (sender, failures) = mpsc::unbounded_channel();
    Runtime::builder()
        .cluster(Cluster::connect(&url).await.unwrap())
        .executor("unqueued", Pool::new().max_size(1).queue_capacity(0))
        .executor("single", Pool::new().max_size(1))
        .on_error(move |failure| drop(sender.send(failure.to_string())))
        .state(Failures(Mutex::new(failures)))
        .state(Url(url))
        .state(Semaphore::new(0))
        .state(directory)
}

async fn receive_failure(runtime: &Handle) -> String {
    runtime.state::<Failures>().unwrap().0.lock().await.recv().await.unwrap()
}

async fn run_call<T: springtide::cluster::Storable>(call: DurableCall<T>) -> T {
    call.await.unwrap().result().await.unwrap()
}

/// Not `Clone`, which `retry` requires of the arguments of other calls.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Order {
    id: u128,
    lines: BTreeMap<u8, f64>,
}

/// Has no serde, and needs none.
#[derive(Debug)]
struct Declined;

type Charged = Result<Order, Declined>;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct SearchResult<T>(T);

#[async_task(durable, retry = 1, backoff = "1ms")]
fn charge(order: Order) -> Charged {
    if order.id == 0 { Err(Declined) } else { Ok(order) }
}

#[async_task(durable)]
async fn search(
    r#type: &str,
    path: &Path,
    weights: &[u8],
    note: Option<&str>,
) -> SearchResult<(String, PathBuf)> {
    SearchResult((format!("{type} {weights:?} {note:?}"), path.join("x")))
}

#[async_task(durable)]
fn destructure_arguments(
    (a, b): (u8, u8),
    _: bool,
    mut arguments: u8,
    #[cfg(false)] absent: Missing,
) -> u8 {
    arguments += a * b;
    arguments
}

#[async_task(durable)]
async fn compute_factorial(n: u64) -> anyhow::Result<u64> {
    Ok(if n == 0 { 1 } else { n * compute_factorial(n - 1).await?.result().await? })
}

struct Orders;

impl Orders {
    #[async_task(durable)]
    #[tracing::instrument]
    fn create_empty(id: u8) -> Order {
        Order { id: id.into(), lines: BTreeMap::new() }
    }
}

#[async_task(durable)]
fn accept_nested(levels: serde_json::Value) -> bool {
    levels.is_array()
}

#[springtide::test(runtime = create_builder().await, clock = "real")]
async fn arguments_and_results_arrive_unchanged() {
    let order = || Order { id: u128::MAX, lines: [(1, 0.1 + 0.2), (2, f64::MIN_POSITIVE)].into() };
    assert_eq!(run_call(charge(order())).await, order());
    let found = run_call(search("a", Path::new("/b"), &[1, 2], Some("c"))).await;
    assert_eq!(found, SearchResult(("a [1, 2] Some(\"c\")".into(), "/b/x".into())));
    assert_eq!(run_call(destructure_arguments((2, 3), true, 4)).await, 10);
    assert_eq!(run_call(compute_factorial(4)).await, 24);
    assert_eq!(run_call(Orders::create_empty(7)).await.id, 7);
}

#[springtide::test(runtime = create_builder().await, clock = "real")]
async fn treats_error_of_aliased_result_as_failure(runtime: TestRuntime) {
    let stored = charge(Order { id: 0, lines: BTreeMap::new() }).await.unwrap();
    let error = stored.result().await.unwrap_err();
    assert_eq!(error.kind(), ClusterErrorKind::Dead);
    assert!(error.to_string().ends_with("Declined"), "{error}");
    assert!(receive_failure(&runtime).await.contains(stored.id()));
    assert_eq!(runtime.executor("default").unwrap().stats().failed, 2);
}

#[springtide::test(runtime = create_builder().await, clock = "real")]
async fn blocking_code_can_store_and_wait(runtime: TestRuntime) {
    let caller = runtime.executor("single").unwrap();
    let id = caller
        .spawn_blocking(|| Orders::create_empty(3).at(Timestamp::MIN).join()?.result_blocking());
    assert_eq!(id.await.unwrap().unwrap().id, 3);

    let far = Orders::create_empty(4).at(Timestamp::MAX).await.unwrap();
    let error =
        runtime.cluster().unwrap().result::<u8>(Orders::create_empty(5).await.unwrap().id()).await;
    assert!(error.unwrap_err().to_string().contains("its result is not a `u8`"));
    assert!(tokio::time::timeout(Duration::from_millis(50), far.result()).await.is_err());
}

#[springtide::test(runtime = create_builder().await, clock = "real")]
async fn reports_unawaited_call_that_cannot_be_stored(runtime: TestRuntime) {
    let deep = (0..200).fold(serde_json::Value::Null, |inner, _| vec![inner].into());
    let ((), line) = (drop(accept_nested(deep)), line!());
    let failure = receive_failure(&runtime).await;
    assert!(failure.contains("argument `levels` could not be read back"), "{failure}");
    assert!(failure.ends_with(&format!("shapes.rs:{line})")), "{failure}");
}

#[springtide::test(runtime = create_builder().await, clock = "real")]
async fn dropped_store_in_future_stores_nothing(runtime: TestRuntime) {
    let pool = SqlitePool::connect(&runtime.state::<Url>().unwrap().0).await.unwrap();
    let mut connection = pool.acquire().await.unwrap();
    drop(Orders::create_empty(1).unique("k").store_in(&mut connection));
    // Calls with a key are written in order, so the first would be there by now.
    assert!(Orders::create_empty(2).unique("k").await.unwrap().is_new());
}

#[async_task("unqueued", durable)]
async fn run_without_queue() {}

#[async_task("single", durable, timeout = "1s")]
async fn run_with_timeout() {}

#[springtide::test(runtime = create_builder().await, clock = "real")]
async fn busy_executor_uses_no_attempt(runtime: TestRuntime) {
    let barrier = runtime.state::<Semaphore>().unwrap();
    let [unqueued, single] = ["unqueued", "single"].map(|name| runtime.executor(name).unwrap());
    for executor in [&unqueued, &single] {
        let barrier = barrier.clone();
        executor.spawn(async move { drop(barrier.acquire().await) });
    }
    let stored = [run_without_queue().await.unwrap(), run_with_timeout().await.unwrap()];
    while unqueued.stats().rejected == 0 || single.stats().timed_out == 0 {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    barrier.close();
    for call in stored {
        call.result().await.unwrap();
    }
}

static CALL_COUNT: AtomicUsize = AtomicUsize::new(0);

#[async_task("single", durable)]
fn count_call() -> usize {
    CALL_COUNT.fetch_add(1, SeqCst)
}

#[async_task("single", durable)]
fn read_call_count() -> usize {
    CALL_COUNT.load(SeqCst)
}

#[springtide::test(runtime = create_builder().await, clock = "real")]
async fn backlog_of_one_function_does_not_starve_another(runtime: TestRuntime) {
    let pool = SqlitePool::connect(&runtime.state::<Url>().unwrap().0).await.unwrap();
    let mut transaction = pool.begin_with("BEGIN IMMEDIATE").await.unwrap();
    for _ in 0..1000 {
        count_call().store_in(&mut transaction).await.unwrap();
    }
    let last = read_call_count().store_in(&mut transaction).await.unwrap();
    transaction.commit().await.unwrap();
    assert!(last.result().await.unwrap() < 500);
}

#[scheduled(initial_delay = "0s", cluster)]
#[async_task(durable)]
fn signal_run() {
    Handle::current().unwrap().state::<Semaphore>().unwrap().add_permits(1);
}

#[springtide::test(runtime = create_builder().await, clock = "real", jobs = ["signal_run"])]
async fn runs_job_that_is_also_durable(runtime: TestRuntime) {
    runtime.state::<Semaphore>().unwrap().acquire().await.unwrap().forget();
}

#[async_task]
fn ignore_cancellation(barrier: State<Semaphore>) {
    barrier.add_permits(1);
    while !barrier.is_closed() {
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[scheduled(initial_delay = "0s", cluster, timeout = "2s")]
#[expect(clippy::unused_async, reason = "only an `async fn` is aborted before its call ends")]
async fn return_handle(barrier: State<Semaphore>) -> TaskHandle<()> {
    ignore_cancellation(barrier)
}

#[springtide::test(runtime = create_builder().await, clock = "real", jobs = ["return_handle"])]
async fn call_that_ends_after_its_run_keeps_the_lease(runtime: TestRuntime) {
    let (barrier, cluster) = (runtime.state::<Semaphore>().unwrap(), runtime.cluster().unwrap());
    barrier.acquire().await.unwrap().forget();
    assert!(receive_failure(&runtime).await.contains("timed out"));
    tokio::time::sleep(Duration::from_millis(300)).await;
    let lease_count = cluster.status().await.unwrap().leases.len();
    barrier.close();
    assert_eq!(lease_count, 1);
    while !cluster.status().await.unwrap().leases.is_empty() {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

#[springtide::test]
async fn call_without_cluster_names_the_fix() {
    let error = compute_factorial(1).await.unwrap_err();
    assert_eq!(error.kind(), ClusterErrorKind::NotRunning);
    assert!(error.to_string().contains("add `.cluster(..)`"), "{error}");
}

#[async_task(durable)]
#[allow(clippy::option_option, reason = "the type under test")]
fn flatten_option(value: Option<Option<u8>>) -> Option<u8> {
    value.flatten()
}

#[springtide::test(runtime = create_builder().await, clock = "real")]
async fn refuses_argument_that_would_arrive_as_none() {
    let error = flatten_option(Some(None)).await.unwrap_err();
    assert_eq!(error.kind(), ClusterErrorKind::Unstorable);
    assert_eq!(run_call(flatten_option(Some(Some(1)))).await, Some(1));
    assert_eq!(run_call(flatten_option(None)).await, None);
}

static ACTIVE_COUNT: AtomicUsize = AtomicUsize::new(0);

/// Returns whether another call on the executor was running at the same time.
async fn detect_overlap() -> bool {
    let overlaps = ACTIVE_COUNT.fetch_add(1, SeqCst) > 0;
    tokio::time::sleep(Duration::from_millis(2)).await;
    ACTIVE_COUNT.fetch_sub(1, SeqCst);
    overlaps
}

#[async_task("single", durable)]
async fn run_child() -> bool {
    detect_overlap().await
}

#[async_task("single", durable)]
async fn run_parent() -> bool {
    let (first, second) = tokio::join!(run_call(run_child()), run_call(run_child()));
    detect_overlap().await || first || second
}

#[springtide::test(runtime = create_builder().await, clock = "real")]
async fn parent_reacquires_its_permit_after_awaiting_results() {
    let mut parents = Vec::new();
    for _ in 0..30 {
        parents.push(run_parent().await.unwrap());
    }
    for parent in parents {
        assert!(!parent.result().await.unwrap(), "two calls ran at once with `max_size` = 1");
    }
}

#[async_task]
async fn await_durable_child() -> usize {
    run_call(count_children()).await
}

#[async_task("single", durable)]
fn count_children() -> usize {
    1
}

#[async_task("single", durable)]
async fn await_through_helper() -> usize {
    await_durable_child().await.unwrap()
}

#[springtide::test(runtime = create_builder().await, clock = "real")]
async fn permit_is_released_along_chain_of_handles() {
    assert_eq!(run_call(await_through_helper()).await, 1);
}
