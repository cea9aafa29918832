//! Durable calls against graphile_worker and awa on PostgreSQL, and against apalis on SQLite.
//!
//! ```sh
//! cargo bench --manifest-path async-cluster/benchmark/Cargo.toml   # SQLite
//! bash -euo pipefail .ci/steps/50-postgres.sh --bench              # both
//! ```
//!
//! Arguments select the rows whose names contain one of them. The slow rows run only when an argument
//! names them: `drain-1m`, `full-tables`, `old-snapshot`, `wide` and `steady`. Every measurement has a
//! new database, and the queues take turns within each round. It fails if a ratio is below its floor.
//!
//! | Variable | Meaning | Default |
//! |---|---|---|
//! | `ROUNDS` | The number of rounds. | 3 |
//! | `SKIP` | A peer to omit from the rows that have a floor, such as `awa`. | none |
//! | `FUNCTION_COUNT` | The number of functions that the build defines for `wide-functions`. | 1 |
//! | `STEADY_SECONDS`, `STEADY_RATE` | The duration of `steady`, and its calls a second. | 600, 2,000 |

mod database;
mod probe;
mod queues;
mod steady;
mod wide;
mod workloads;

use anyhow::{Context, Result, ensure};

use self::database::TestDatabase;
use self::queues::{Apalis, Awa, Graphile, Springtide};
use self::workloads::{Background, Workload};

#[derive(Clone, Copy, Debug)]
enum Subject {
    Springtide,
    Graphile,
    Awa,
    Apalis,
}

struct Row {
    name: &'static str,
    workload: Workload,
    floor: f64,
}

const DRAIN: Workload = Workload::Drain(40_000, Background::None);
/// Long enough for the index entries of claimed calls to accumulate.
const LONG_DRAIN_COUNT: u64 = 300_000;

const ROWS: &[Row] = &[
    Row { name: "drain-40k", workload: DRAIN, floor: 1.0 },
    Row { name: "drain-1m", workload: Workload::Drain(1_000_000, Background::None), floor: 1.0 },
    Row { name: "producers", workload: Workload::Producers, floor: 3.0 },
    Row { name: "latency", workload: Workload::Latency, floor: 1.25 },
    Row { name: "batch", workload: Workload::Batch, floor: 1.0 },
    Row { name: "transactions", workload: Workload::Transactions, floor: 1.0 },
    Row {
        name: "full-tables",
        workload: Workload::Drain(100_000, Background::OtherCalls),
        floor: 0.8,
    },
    Row {
        name: "limited-keys",
        workload: Workload::Drain(100_000, Background::Limits),
        floor: 0.4,
    },
    Row {
        name: "schedules",
        workload: Workload::Drain(100_000, Background::Schedules),
        floor: 0.4,
    },
    Row {
        name: "old-snapshot",
        workload: Workload::Drain(LONG_DRAIN_COUNT, Background::OldSnapshot),
        floor: 0.0,
    },
];

/// A row whose name contains one of these runs only for a filter that contains it too.
const OPT_IN_NAMES: &[&str] = &["drain-1m", "full-tables", "old-snapshot", "wide", "steady"];

#[tokio::main]
async fn main() -> Result<()> {
    if let Ok(url) = std::env::var(wide::replicas::URL_VARIABLE) {
        return wide::replicas::run_child(&url).await;
    }
    let filters: Vec<_> = std::env::args().skip(1).filter(|text| !text.starts_with('-')).collect();
    let round_count = usize::try_from(read_count("ROUNDS", 3)?)?;
    let postgres = std::env::var("CLUSTER_TEST_POSTGRES").ok();

    let mut missed_rows = Vec::new();
    for server in postgres.as_deref().map(Some).into_iter().chain([None]) {
        let select_row = |row_name: &str| {
            let name =
                format!("{}/{row_name}", if server.is_some() { "postgres" } else { "sqlite" });
            is_selected(&name, &filters).then_some(name)
        };
        for row in ROWS {
            let Some(name) = select_row(row.name) else { continue };
            let ratio = compare(&name, row.workload, server, round_count).await?;
            println!("{name}: {ratio:.2}× (floor {}×)\n", row.floor);
            missed_rows.extend((ratio < row.floor).then_some(name));
        }
        for (row_name, cases) in wide::list_rows() {
            let Some(name) = select_row(row_name) else { continue };
            wide::compare(&name, &cases, server, round_count).await?;
        }
    }
    // Last, because it leaves the probe recording every start.
    if is_selected("postgres/steady", &filters) {
        let server = postgres.context("the row `steady` needs PostgreSQL")?;
        let (rate, seconds) =
            (read_count("STEADY_RATE", 2000)?, read_count("STEADY_SECONDS", 600)?);
        steady::run_load(&server, rate, seconds).await?;
    }
    ensure!(missed_rows.is_empty(), "below the floor: {}", missed_rows.join(", "));
    Ok(())
}

fn read_count(variable: &str, default: u64) -> Result<u64> {
    let count = std::env::var(variable).map_or(Some(default), |text| text.parse().ok());
    count
        .filter(|count| *count > 0)
        .with_context(|| format!("{variable} must be a positive integer"))
}

fn is_selected(name: &str, filters: &[String]) -> bool {
    let mut matches = filters.iter().filter(|filter| name.contains(*filter));
    match OPT_IN_NAMES.iter().find(|opt_in_name| name.contains(*opt_in_name)) {
        Some(opt_in_name) => matches.any(|filter| filter.contains(opt_in_name)),
        None => filters.is_empty() || matches.next().is_some(),
    }
}

/// Returns the ratio of Springtide's median to the best median of the others.
async fn compare(
    name: &str,
    workload: Workload,
    server: Option<&str>,
    round_count: usize,
) -> Result<f64> {
    let mut cases = vec![(Subject::Springtide, workload)];
    match (workload, server) {
        (
            Workload::Drain(
                count,
                Background::OtherCalls
                | Background::Limits
                | Background::Schedules
                | Background::OldSnapshot,
            ),
            _,
        ) => {
            cases.push((Subject::Springtide, Workload::Drain(count, Background::None)));
        }
        // awa, at a tenth of graphile_worker's rate, would take minutes.
        (Workload::Drain(1_000_000.., _), Some(_)) => cases.push((Subject::Graphile, workload)),
        (_, Some(_)) => cases.extend([(Subject::Graphile, workload), (Subject::Awa, workload)]),
        (_, None) => cases.push((Subject::Apalis, workload)),
    }
    let skipped = std::env::var("SKIP").unwrap_or_default();
    cases.retain(|(subject, _)| !format!("{subject:?}").eq_ignore_ascii_case(&skipped));
    let mut rates = vec![Vec::new(); cases.len()];
    for _ in 0..round_count {
        for (&(subject, workload), rates) in cases.iter().zip(&mut rates) {
            let database = TestDatabase::create(server).await?;
            rates.push(match subject {
                Subject::Springtide => workload.measure::<Springtide>(&database).await?,
                Subject::Graphile => workload.measure::<Graphile>(&database).await?,
                Subject::Awa => workload.measure::<Awa>(&database).await?,
                Subject::Apalis => workload.measure::<Apalis>(&database).await?,
            });
            database.delete().await?;
        }
    }
    let mut medians = Vec::new();
    for ((subject, workload), rates) in cases.into_iter().zip(&mut rates) {
        rates.sort_by(f64::total_cmp);
        medians.push(rates[rates.len() / 2]);
        let samples: Vec<_> = rates.iter().map(|rate| workload.format_rate(*rate)).collect();
        println!("{name}: {subject:?} {workload:?}: {}", samples.join(", "));
    }
    Ok(medians[0] / medians[1..].iter().copied().fold(0.0, f64::max))
}
