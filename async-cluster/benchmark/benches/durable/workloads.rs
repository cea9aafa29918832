//! The workloads. Each returns a rate: calls a second, or the inverse of a latency.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::database::TestDatabase;
use crate::probe::{self, Payload};
use crate::queues::{Queue, add_limited_calls, add_other_calls, add_schedules};

const PRODUCER_COUNT: u64 = 24;
const CALLS_PER_PRODUCER: u64 = 200;
pub(crate) const FILL_BATCH_SIZE: u64 = 10_000;
const BATCH_SIZE: u64 = 10_000;
const BATCH_COUNT: usize = 5;
const LATENCY_SAMPLE_COUNT: usize = 100;
const IDLE_TIME: Duration = Duration::from_millis(20);
const START_UP_TIME: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug)]
pub(crate) enum Workload {
    /// Stored calls, from the start of the first until every outcome is recorded.
    Drain(u64, Background),
    /// Producers that await each enqueue, with the consumer running. Springtide is timed until
    /// every outcome is recorded, and a peer only until its last enqueue, because
    /// graphile_worker's local queue can stop fetching under concurrent inserts.
    Producers,
    /// The median time from a call to its start, when nothing else runs.
    Latency,
    /// The median rate of several bulk inserts into one queue, without a consumer. Springtide
    /// stores each as a `Batch` with a continuation.
    Batch,
    /// Concurrent transactions that each insert a row and enqueue a call, without a consumer.
    Transactions,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Background {
    None,
    /// A million finished and a million delayed calls of the same function.
    OtherCalls,
    /// A transaction whose snapshot is older than the drain.
    OldSnapshot,
    /// `max_concurrency` over 10,000 keys. One key has 100,000 older calls, which are not drained,
    /// but the time includes finding that they must wait.
    Limits,
    /// The calls come from as many stored schedules, which are due at one instant. The time counts
    /// from the start of the consumer.
    Schedules,
}

impl Workload {
    pub(crate) async fn measure<Q: Queue>(self, database: &TestDatabase) -> Result<f64> {
        let mut queue = Q::open(database).await?;
        let rate = match self {
            Self::Drain(count, Background::Limits) => {
                measure_limited_drain(&mut queue, database, count).await?
            }
            Self::Drain(count, Background::Schedules) => {
                measure_schedules(&mut queue, database, count).await?
            }
            Self::Drain(count, background) => {
                measure_drain(&mut queue, database, count, background).await?
            }
            Self::Latency => measure_latency(&mut queue).await?,
            Self::Batch => measure_batches(&queue, database).await?,
            Self::Producers | Self::Transactions => {
                let rate;
                (queue, rate) = self.measure_producers(queue, database).await?;
                rate
            }
        };
        queue.close().await?;
        Ok(rate)
    }

    pub(crate) fn format_rate(self, rate: f64) -> String {
        match self {
            Self::Latency => format!("{:.0} µs", 1e6 / rate),
            _ => format!("{rate:.0}/s"),
        }
    }

    async fn measure_producers<Q: Queue>(
        self,
        mut queue: Q,
        database: &TestDatabase,
    ) -> Result<(Q, f64)> {
        let (count, has_consumer) =
            (PRODUCER_COUNT * CALLS_PER_PRODUCER, matches!(self, Self::Producers));
        probe::expect_calls(count);
        if has_consumer {
            queue.start_consumer().await?;
            sleep(START_UP_TIME).await;
        }
        let (queue, started_at, mut producers) = (Arc::new(queue), Instant::now(), JoinSet::new());
        for producer in 0..PRODUCER_COUNT {
            let queue = Arc::clone(&queue);
            producers.spawn(async move {
                for index in 0..CALLS_PER_PRODUCER {
                    let payload = Payload::new(index * PRODUCER_COUNT + producer);
                    if has_consumer {
                        queue.enqueue(payload).await?;
                    } else {
                        queue.enqueue_in_transaction(payload).await?;
                    }
                }
                anyhow::Ok(())
            });
        }
        producers.join_all().await.into_iter().collect::<Result<()>>()?;
        if has_consumer && !Q::IS_PEER {
            wait_until_drained::<Q>(database).await?;
        }
        let rate = count as f64 / started_at.elapsed().as_secs_f64();
        if !has_consumer {
            let order_count = database.fetch_number("SELECT count(*) FROM orders").await?;
            ensure!(order_count.unsigned_abs() == count, "a transaction was lost");
        }
        Ok((Arc::into_inner(queue).expect("the producers have ended"), rate))
    }
}

/// Stores the calls with the numbers `0..count`.
pub(crate) async fn fill_queue(queue: &impl Queue, count: u64) -> Result<()> {
    for first in (0..count).step_by(FILL_BATCH_SIZE as usize) {
        queue
            .enqueue_all((first..count.min(first + FILL_BATCH_SIZE)).map(Payload::new).collect())
            .await?;
    }
    Ok(())
}

async fn measure_drain<Q: Queue>(
    queue: &mut Q,
    database: &TestDatabase,
    count: u64,
    background: Background,
) -> Result<f64> {
    if background == Background::OtherCalls {
        add_other_calls(database, 1_000_000).await?;
    }
    fill_queue(queue, count).await?;
    database.prepare_measurement().await?;
    let drain = async {
        probe::expect_calls(count);
        queue.start_consumer().await?;
        anyhow::Ok(wait_until_drained::<Q>(database).await?.elapsed())
    };
    let elapsed = if background == Background::OldSnapshot {
        database.run_beside_snapshot(drain).await?
    } else {
        drain.await?
    };
    Q::check_results(database, count).await?;
    Ok(count as f64 / elapsed.as_secs_f64())
}

/// From the start of the consumer until the last handler. The backlog's outcomes never end.
async fn measure_limited_drain(
    queue: &mut impl Queue,
    database: &TestDatabase,
    count: u64,
) -> Result<f64> {
    add_limited_calls(count).await?;
    database.prepare_measurement().await?;
    probe::expect_calls(count);
    queue.start_consumer().await?;
    let started_at = Instant::now();
    probe::wait_for_calls().await?;
    Ok(count as f64 / started_at.elapsed().as_secs_f64())
}

async fn measure_schedules<Q: Queue>(
    queue: &mut Q,
    database: &TestDatabase,
    count: u64,
) -> Result<f64> {
    add_schedules(database, count, Duration::ZERO).await?;
    database.prepare_measurement().await?;
    probe::expect_calls(count);
    queue.start_consumer().await?;
    let started_at = Instant::now();
    wait_until_drained::<Q>(database).await?;
    let elapsed = started_at.elapsed();
    Q::check_results(database, count).await?;
    Ok(count as f64 / elapsed.as_secs_f64())
}

/// Returns when the first call started.
pub(crate) async fn wait_until_drained<Q: Queue>(database: &TestDatabase) -> Result<Instant> {
    let first_start = probe::wait_for_calls().await?;
    if let Some(sql) = Q::get_unacknowledged_query(database) {
        wait_until_empty(database, &sql).await?;
    }
    Ok(first_start)
}

/// Waits until the query `sql` returns no row.
pub(crate) async fn wait_until_empty(database: &TestDatabase, sql: &str) -> Result<()> {
    let sql = format!("SELECT count(*) FROM ({sql} LIMIT 1) AS first");
    while database.fetch_number(&sql).await? > 0 {
        sleep(Duration::from_millis(2)).await;
    }
    Ok(())
}

async fn measure_batches<Q: Queue>(queue: &Q, database: &TestDatabase) -> Result<f64> {
    let mut durations = Vec::new();
    for _ in 0..BATCH_COUNT {
        let payloads = (0..BATCH_SIZE).map(Payload::new).collect();
        let started_at = Instant::now();
        queue.enqueue_batch(payloads).await?;
        durations.push(started_at.elapsed());
    }
    Q::check_members(database, BATCH_SIZE * BATCH_COUNT as u64).await?;
    durations.sort();
    Ok(BATCH_SIZE as f64 / durations[BATCH_COUNT / 2].as_secs_f64())
}

pub(crate) async fn measure_latency(queue: &mut impl Queue) -> Result<f64> {
    queue.start_consumer().await?;
    sleep(START_UP_TIME).await;
    let mut latencies = Vec::new();
    for _ in 0..LATENCY_SAMPLE_COUNT {
        sleep(IDLE_TIME).await;
        probe::expect_calls(1);
        let called_at = Instant::now();
        queue.enqueue(Payload::new(0)).await?;
        latencies.push(probe::wait_for_calls().await? - called_at);
    }
    latencies.sort();
    Ok(1.0 / latencies[latencies.len() / 2].as_secs_f64())
}
