//! A drain by several replicas. A process has one runtime, so each replica is a child process.
//!
//! A child prints a line when it has connected, and starts when it reads one. At the end of its
//! input it shuts down, and prints the number of calls that it ran.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::{Measurement, Sample};
use crate::database::TestDatabase;
use crate::probe;
use crate::queues::{Queue, Springtide, create_builder, get_table_prefix};
use crate::workloads::{fill_queue, wait_until_empty};

/// Set in a child's environment, to the URL of the database.
pub(crate) const URL_VARIABLE: &str = "BENCHMARK_REPLICA_URL";
const CALL_COUNT: u64 = 40_000;
const DRAIN_TIMEOUT: Duration = Duration::from_mins(2);

pub(crate) async fn run_child(url: &str) -> Result<()> {
    let builder = create_builder(url).await?;
    println!("connected");
    io::stdin().read_line(&mut String::new())?;
    let runtime = builder.start()?;
    io::read_to_string(io::stdin())?;
    runtime.shutdown().await;
    println!("{}", probe::get_call_count());
    Ok(())
}

pub(super) async fn measure_drain(database: &TestDatabase, replica_count: usize) -> Result<Sample> {
    let producer = Springtide::open(database).await?;
    fill_queue(&producer, CALL_COUNT).await?;
    producer.close().await?;
    database.prepare_measurement().await?;

    let mut command = Command::new(std::env::current_exe()?);
    command.env(URL_VARIABLE, &database.url).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut children = Vec::new();
    for _ in 0..replica_count {
        let mut child = command.spawn()?;
        let mut lines = BufReader::new(child.stdout.take().expect("it is piped")).lines();
        lines.next().context("a replica could not connect")??;
        children.push((child, lines));
    }

    let started_at = Instant::now();
    for (child, _) in &mut children {
        writeln!(child.stdin.as_mut().expect("it is piped"))?;
    }
    let sql = format!("SELECT 1 FROM {}calls ORDER BY id DESC", get_table_prefix(database));
    let drain = tokio::time::timeout(DRAIN_TIMEOUT, wait_until_empty(database, &sql));
    drain.await.context("the replicas do not drain the queue")??;
    let rate = Measurement::from_count(CALL_COUNT, started_at);

    let mut call_counts = Vec::new();
    for (mut child, mut lines) in children {
        // `wait` closes the child's input.
        ensure!(child.wait()?.success(), "a replica failed");
        call_counts.push(lines.next().context("a replica printed no count")??.parse::<u64>()?);
    }
    println!("calls by replica: {call_counts:?}");
    ensure!(call_counts.iter().sum::<u64>() == CALL_COUNT, "a call was lost or repeated");
    Springtide::check_results(database, CALL_COUNT).await?;
    Ok(vec![("drain".into(), rate)])
}
