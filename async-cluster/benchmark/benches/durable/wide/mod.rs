//! Rows without a floor, which vary one parameter each: the size of arguments, and the number of
//! functions, replicas and stored calls.

mod operations;
pub(crate) mod replicas;
#[cfg(feature = "admin")]
mod routes;

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::database::TestDatabase;
use crate::probe::{self, Payload};
use crate::queues::{Apalis, FUNCTIONS, Graphile, Queue, Springtide};
use crate::workloads::{FILL_BATCH_SIZE, fill_queue, measure_latency, wait_until_drained};

/// With the parameters' names and `number`, the arguments are just within `max_call_size`.
const MAX_TEXT_SIZE: usize = (1 << 20) - 32;
const MAX_BULK_INSERT_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Case {
    Springtide(Input),
    /// graphile_worker on PostgreSQL, and apalis on SQLite.
    Peer(Input),
    /// The calls are spread over this many of the registered functions.
    Functions(usize),
    Replicas(usize),
    /// The database has this many finished calls, and as many delayed ones.
    StoredCalls(u64),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Input {
    /// In addition to `number`, which has 8 B.
    text_size: usize,
    call_count: u64,
}

#[derive(Clone, Copy)]
enum Measurement {
    /// Calls a second.
    Rate(f64),
    Time(Duration),
}

/// The measurements of one round, by name.
type Sample = Vec<(String, Measurement)>;

pub(crate) fn list_rows() -> Vec<(&'static str, Vec<Case>)> {
    let compare_size = |text_size, call_count| {
        let input = Input { text_size, call_count };
        vec![Case::Springtide(input), Case::Peer(input)]
    };
    let mut function_counts = vec![FUNCTIONS.len(), 1];
    function_counts.dedup();
    vec![
        ("wide-size-8b", compare_size(0, 20_000)),
        ("wide-size-4kib", compare_size(4096, 5000)),
        ("wide-size-1mib", compare_size(MAX_TEXT_SIZE, 50)),
        ("wide-functions", function_counts.into_iter().map(Case::Functions).collect()),
        ("wide-replicas", vec![Case::Replicas(3), Case::Replicas(1)]),
        ("wide-operations", vec![Case::StoredCalls(500_000), Case::StoredCalls(0)]),
    ]
}

/// Prints a table of medians. Above 1×, the first case is faster than the last.
pub(crate) async fn compare(
    name: &str,
    cases: &[Case],
    server: Option<&str>,
    round_count: usize,
) -> Result<()> {
    // It repeats each operation itself, so that the database is filled only once.
    let round_count = if matches!(cases[0], Case::StoredCalls(_)) { 1 } else { round_count };
    let mut samples = vec![Vec::new(); cases.len()];
    for _ in 0..round_count {
        for (case, samples) in cases.iter().zip(&mut samples) {
            let database = TestDatabase::create(server).await?;
            samples.push(case.measure(&database).await?);
            database.delete().await?;
        }
    }
    let headers: Vec<_> = cases.iter().map(|case| format!("{case:?}")).collect();
    println!("| {name} | {} | Ratio |\n|{}", headers.join(" | "), "---|".repeat(cases.len() + 2));
    for (index, (metric, _)) in samples[0][0].iter().enumerate() {
        let find_case_median =
            |rounds: &Vec<Sample>| find_median(rounds.iter().map(|it| it[index].1).collect());
        let medians: Vec<_> = samples.iter().map(find_case_median).collect();
        let cells: Vec<_> = medians.iter().map(|median| median.format_value()).collect();
        let ratio = match medians[..] {
            [first, last] => format!("{:.3}×", first.to_rate() / last.to_rate()),
            _ => String::new(),
        };
        println!("| {metric} | {} | {ratio} |", cells.join(" | "));
    }
    println!();
    Ok(())
}

fn find_median(mut measurements: Vec<Measurement>) -> Measurement {
    measurements.sort_by(|left, right| left.to_rate().total_cmp(&right.to_rate()));
    measurements[measurements.len() / 2]
}

impl Measurement {
    fn from_count(call_count: u64, started_at: Instant) -> Self {
        Self::Rate(call_count as f64 / started_at.elapsed().as_secs_f64())
    }

    fn to_rate(self) -> f64 {
        match self {
            Self::Rate(rate) => rate,
            Self::Time(time) => 1.0 / time.as_secs_f64(),
        }
    }

    fn format_value(self) -> String {
        match self {
            Self::Rate(rate) => format!("{rate:.0}/s"),
            Self::Time(time) => format!("{time:.2?}"),
        }
    }
}

impl Case {
    async fn measure(self, database: &TestDatabase) -> Result<Sample> {
        match self {
            Self::Springtide(input) => measure_size::<Springtide>(database, input).await,
            Self::Peer(input) if database.is_postgres() => {
                measure_size::<Graphile>(database, input).await
            }
            Self::Peer(input) => measure_size::<Apalis>(database, input).await,
            Self::Functions(count) => measure_functions(database, count).await,
            Self::Replicas(count) => replicas::measure_drain(database, count).await,
            Self::StoredCalls(count) => operations::measure_all(database, count).await,
        }
    }
}

async fn measure_size<Q: Queue>(database: &TestDatabase, input: Input) -> Result<Sample> {
    let Input { text_size, call_count } = input;
    // Random, because PostgreSQL compresses large values.
    let mut random = fastrand::Rng::with_seed(1);
    let text: String = (0..text_size).map(|_| random.alphanumeric()).collect();
    let create_payload = |number| Payload { number, text: text.clone() };

    let (mut queue, started_at) = (Q::open(database).await?, Instant::now());
    let numbers: Vec<_> = (0..call_count).collect();
    let chunk_size = (MAX_BULK_INSERT_BYTES / text_size.max(1)).min(FILL_BATCH_SIZE as usize);
    for chunk in numbers.chunks(chunk_size) {
        queue.enqueue_all(chunk.iter().copied().map(create_payload).collect()).await?;
    }
    let enqueue_rate = Measurement::from_count(call_count, started_at);
    let drain_rate = measure_drain(&mut queue, database, call_count).await?;
    ensure!(probe::get_text_size_sum() == text_size as u64 * call_count, "a text was truncated");
    queue.close().await?;
    Ok(vec![("enqueue".into(), enqueue_rate), ("drain".into(), drain_rate)])
}

async fn measure_functions(database: &TestDatabase, function_count: usize) -> Result<Sample> {
    const CALL_COUNT: u64 = 10_000;
    let mut queue = Springtide::open(database).await?;
    queue.function_count = function_count;
    fill_queue(&queue, CALL_COUNT).await?;
    let drain_rate = measure_drain(&mut queue, database, CALL_COUNT).await?;
    let latency = Duration::from_secs_f64(1.0 / measure_latency(&mut queue).await?);
    queue.close().await?;
    Ok(vec![("drain".into(), drain_rate), ("idle latency, p50".into(), Measurement::Time(latency))])
}

/// From the start of the consumer, since its first fetch can be most of a short drain.
async fn measure_drain<Q: Queue>(
    queue: &mut Q,
    database: &TestDatabase,
    call_count: u64,
) -> Result<Measurement> {
    database.prepare_measurement().await?;
    probe::expect_calls(call_count);
    queue.start_consumer().await?;
    let started_at = Instant::now();
    wait_until_drained::<Q>(database).await?;
    let rate = Measurement::from_count(call_count, started_at);
    Q::check_results(database, call_count).await?;
    Ok(rate)
}
