//! Springtide, with its default settings.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Result, ensure};
use springtide::cluster::{Batch, DurableCall};
use springtide::{Builder, Pool, Runtime, async_task};
use springtide_cluster::{Cluster, StoreIn, sqlx};

use super::{CONCURRENCY, Queue};
use crate::database::{ApplicationPool, INSERT_ORDER, TestDatabase, with_pool};
use crate::probe::{self, Payload};

type Function = fn(u64, String) -> DurableCall<u64>;

macro_rules! define_functions {
    ($($name:ident)*) => { define_functions! { @all double $($name)* } };
    (@all $($name:ident)*) => {
        $(
            #[async_task("benchmark", durable)]
            pub(crate) async fn $name(number: u64, text: String) -> u64 {
                probe::handle(&Payload { number, text })
            }
        )*
        /// `double`, and as many copies as make `FUNCTION_COUNT` functions.
        pub(crate) static FUNCTIONS: &[Function] = &[$($name),*];
    };
}
include!(concat!(env!("OUT_DIR"), "/functions.rs"));

const KEY_COUNT: u64 = 10_000;
const BACKLOG_COUNT: u64 = 100_000;

/// Key 0 has the backlog, whose calls are slow enough to keep it.
#[async_task("benchmark", durable, key = key, max_concurrency = 2)]
async fn double_by_key(key: u64, number: u64, text: String) -> u64 {
    if key == 0 {
        tokio::time::sleep(Duration::from_millis(100)).await;
        return 0;
    }
    probe::handle(&Payload { number, text })
}

/// Stores the backlog, and then `count` calls of the other keys.
pub(crate) async fn add_limited_calls(count: u64) -> Result<()> {
    let backlog = (0..BACKLOG_COUNT).map(|number| (0, number));
    let others = (0..count).map(|number| (1 + number % (KEY_COUNT - 1), number));
    for (index, (key, number)) in backlog.chain(others).enumerate() {
        let call = double_by_key(key, number, Payload::new(number).text);
        if index % 10_000 == 9_999 {
            call.await?;
        }
    }
    Ok(())
}

pub(crate) struct Springtide {
    url: String,
    pool: ApplicationPool,
    runtime: Option<Runtime>,
    /// `enqueue` and `enqueue_all` call this many of `FUNCTIONS`, round-robin.
    pub(crate) function_count: usize,
    call_count: AtomicUsize,
}

impl Springtide {
    fn call_next_function(&self, payload: Payload) -> DurableCall<u64> {
        let index = self.call_count.fetch_add(1, Relaxed) % self.function_count;
        FUNCTIONS[index](payload.number, payload.text)
    }
}

pub(crate) async fn create_builder(url: &str) -> Result<Builder> {
    let builder = Runtime::builder().executor("benchmark", Pool::new().max_size(CONCURRENCY));
    Ok(builder.cluster(Cluster::connect(url).await?))
}

pub(crate) fn get_table_prefix(database: &TestDatabase) -> &'static str {
    if database.is_postgres() { "springtide.springtide_" } else { "springtide_" }
}

/// Adds `count` finished calls of the last day, and as many that are due tomorrow.
pub(crate) async fn add_other_calls(database: &TestDatabase, count: u64) -> Result<()> {
    let numbers = format!(
        "WITH RECURSIVE numbers (n) AS (SELECT 1000000 UNION ALL SELECT n + 1 FROM numbers WHERE n < 999999 + {count})"
    );
    let prefix = get_table_prefix(database);
    let arguments = serde_json::to_string(&Payload::new(0))?;
    let now = std::time::UNIX_EPOCH.elapsed()?.as_millis();
    let script = format!(
        "{numbers} INSERT INTO {prefix}finished_calls
             (id, function_name, state, finished_at, failure_count, interruption_count, result, arguments)
         SELECT '0000000000000000000' || n, 'double', 'succeeded', {now} - 2000000 + n, 0, 0, '0', '{arguments}'
         FROM numbers;
         {numbers} INSERT INTO {prefix}calls (id, function_name, state, run_at, arguments)
         SELECT '0000000000000000001' || n, 'double', 'delayed', {now} + 86400000 + n, '{arguments}'
         FROM numbers"
    );
    database.execute(&script).await
}

/// Adds cron schedules whose occurrence is after `delay`, with the numbers `0..count`.
pub(crate) async fn add_schedules(
    database: &TestDatabase,
    count: u64,
    delay: Duration,
) -> Result<()> {
    let (prefix, text) = (get_table_prefix(database), Payload::new(0).text);
    let text_type = if database.is_postgres() { "bytea" } else { "text" };
    let now = std::time::UNIX_EPOCH.elapsed()?.as_millis();
    let due_at = now + delay.as_millis();
    let script = format!(
        r#"WITH RECURSIVE numbers (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < {count})
         INSERT INTO {prefix}schedules (id, arguments, trigger_text, function_name, missed, overlap,
             jitter, priority, debounce, created_at, max_seen_at, due_at, next_planned_at)
         SELECT CAST('report/' || n AS {text_type}),
             CAST('{{"number":' || n || ',"text":"{text}"}}' AS {text_type}),
             'cron spring Europe/Berlin 0 0 8 1 1 *', 'double', 'run_once', 'skip', 0, 0, 0,
             {now}, {now}, {due_at}, {due_at}
         FROM numbers"#
    );
    database.execute(&script).await
}

impl Queue for Springtide {
    const IS_PEER: bool = false;

    async fn open(database: &TestDatabase) -> Result<Self> {
        let runtime = create_builder(&database.url).await?.start()?;
        // From here on it stores calls, but claims none.
        runtime.begin_shutdown();
        Ok(Self {
            url: database.url.clone(),
            pool: database.pool.clone(),
            runtime: Some(runtime),
            function_count: 1,
            call_count: AtomicUsize::new(0),
        })
    }

    async fn start_consumer(&mut self) -> Result<()> {
        if let Some(producer) = self.runtime.take() {
            producer.shutdown().await;
        }
        self.runtime = Some(create_builder(&self.url).await?.start()?);
        Ok(())
    }

    async fn enqueue_all(&self, mut payloads: Vec<Payload>) -> Result<()> {
        let Some(last) = payloads.pop() else { return Ok(()) };
        payloads.into_iter().for_each(|payload| drop(self.call_next_function(payload)));
        self.enqueue(last).await
    }

    async fn enqueue_batch(&self, payloads: Vec<Payload>) -> Result<()> {
        let members = payloads.into_iter().map(|payload| double(payload.number, payload.text));
        Batch::new().add_calls(members).set_continuation(double(0, String::new())).await?;
        Ok(())
    }

    async fn check_members(database: &TestDatabase, member_count: u64) -> Result<()> {
        let prefix = get_table_prefix(database);
        let sql = format!("SELECT count(*) FROM {prefix}calls WHERE batch_id <> id");
        let stored_count = database.fetch_number(&sql).await?.unsigned_abs();
        ensure!(
            stored_count == member_count,
            "{stored_count} of {member_count} members are stored"
        );
        Ok(())
    }

    async fn enqueue(&self, payload: Payload) -> Result<()> {
        Ok(self.call_next_function(payload).await.map(drop)?)
    }

    async fn enqueue_in_transaction(&self, payload: Payload) -> Result<()> {
        with_pool!(&self.pool, pool => {
            let mut transaction = pool.begin().await?;
            sqlx::query(INSERT_ORDER).bind(payload.number.cast_signed()).execute(&mut *transaction).await?;
            double(payload.number, payload.text).store_in(&mut transaction).await?;
            Ok(transaction.commit().await?)
        })
    }

    fn get_unacknowledged_query(database: &TestDatabase) -> Option<String> {
        let prefix = get_table_prefix(database);
        Some(format!("SELECT 1 FROM {prefix}calls WHERE state = 'running' ORDER BY claimed_by"))
    }

    async fn check_results(database: &TestDatabase, call_count: u64) -> Result<()> {
        let result = if database.is_postgres() { "convert_from(result, 'UTF8')" } else { "result" };
        let prefix = get_table_prefix(database);
        let sql = format!(
            "SELECT CAST(sum(CAST({result} AS bigint)) AS bigint) FROM {prefix}finished_calls"
        );
        let sum = database.fetch_number(&sql).await?.unsigned_abs();
        ensure!(sum == call_count * (call_count - 1), "the stored results are wrong");
        Ok(())
    }

    async fn close(self) -> Result<()> {
        if let Some(runtime) = self.runtime {
            runtime.shutdown().await;
        }
        Ok(())
    }
}
