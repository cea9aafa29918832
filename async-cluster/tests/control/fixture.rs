//! The database, the durable functions and the shared state of a test.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use springtide::cluster::{CallFilter, CallInfo, CallState, ClusterHandle};
use springtide::{Builder, CallContext, Runtime, State, async_task};
use springtide_cluster::Cluster;
use springtide_cluster::sqlx::{self, AssertSqlSafe, Connection, PgConnection};
use tempfile::TempDir;
use tokio::sync::Semaphore;

pub(crate) const TIMEOUT: Duration = Duration::from_mins(2);
pub(crate) const HOUR: Duration = Duration::from_hours(1);

pub(crate) struct Fixture {
    pub url: String,
    /// `wait_at_barrier` takes one permit.
    pub barrier: Semaphore,
    /// The number of each call of `record_number` or `wait_at_barrier` that has started.
    started: Mutex<Vec<u32>>,
    pub failures: Arc<Mutex<Vec<String>>>,
    _directory: TempDir,
}

impl Fixture {
    pub(crate) fn list_started(&self) -> Vec<u32> {
        let mut numbers = self.started.lock().unwrap().clone();
        numbers.sort_unstable();
        numbers
    }

    pub(crate) async fn wait_for_starts(&self, count: usize) {
        wait_until(async || self.list_started().len() >= count).await;
    }
}

pub(crate) async fn create_builder(is_postgres: bool) -> Builder {
    let directory = TempDir::new().unwrap();
    let mut url = format!("sqlite://{}/calls.db", directory.path().display());
    if is_postgres {
        let server = std::env::var("CLUSTER_TEST_POSTGRES").expect("run .ci/steps/50-postgres.sh");
        let name = format!("test_{}", fastrand::u64(..));
        let mut connection = PgConnection::connect(&format!("{server}/postgres")).await.unwrap();
        let create = AssertSqlSafe(format!("CREATE DATABASE {name} TEMPLATE template0"));
        sqlx::raw_sql(create).execute(&mut connection).await.unwrap();
        url = format!("{server}/{name}");
    }
    let (cluster, failures) = (Cluster::connect(&url).await.unwrap(), Arc::default());
    let fixture = Fixture {
        url,
        barrier: Semaphore::new(0),
        started: Mutex::default(),
        failures: Arc::clone(&failures),
        _directory: directory,
    };
    (Runtime::builder().cluster(cluster).state(fixture))
        .on_error(move |failure| failures.lock().unwrap().push(failure.to_string()))
}

#[async_task(durable)]
pub(crate) async fn record_number(number: u32, #[inject] fixture: State<Fixture>) -> u32 {
    fixture.started.lock().unwrap().push(number);
    number
}

#[async_task(durable, retry = 3, key = key, max_concurrency = 1)]
pub(crate) async fn wait_at_barrier(
    key: &str,
    number: u32,
    #[inject] fixture: State<Fixture>,
    #[inject] context: CallContext,
) -> Result<(), String> {
    fixture.started.lock().unwrap().push(number);
    context.report_progress(1, 2, "waiting");
    fixture.barrier.acquire().await.map_err(|error| error.to_string())?.forget();
    context.report_progress(2, 2, key);
    Ok(())
}

/// Succeeds only if the barrier has a permit.
#[async_task(durable)]
pub(crate) fn return_error(
    message: String,
    #[inject] fixture: State<Fixture>,
) -> Result<(), String> {
    fixture.barrier.try_acquire().map(drop).map_err(|_| message)
}

pub(crate) async fn wait_until(mut condition: impl AsyncFnMut() -> bool) {
    while !condition().await {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

pub(crate) async fn wait_for_count(cluster: &ClusterHandle, state: CallState, count: u64) {
    let filter = CallFilter::default().with_state(state);
    wait_until(async || cluster.count_calls(filter.clone()).await.unwrap() == count).await;
}

pub(crate) async fn read_call(cluster: &ClusterHandle, id: &str) -> CallInfo {
    cluster.find_call(id).await.unwrap().expect("the call is stored")
}
