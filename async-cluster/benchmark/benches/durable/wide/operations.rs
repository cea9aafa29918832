//! The methods of `ClusterHandle`, and a replica's start-up and shutdown.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use springtide::cluster::{CallFilter, CallState, ClusterHandle};
use springtide::parse_zone;
use springtide::trigger::CronTrigger;

use super::{Measurement, Sample, find_median};
use crate::database::TestDatabase;
use crate::queues::{add_other_calls, add_schedules, create_builder, double};

const REPETITION_COUNT: usize = 7;
const CALLS_PER_SCHEDULE: u64 = 50;
const DAY: Duration = Duration::from_hours(24);

pub(super) async fn measure_all(database: &TestDatabase, call_count: u64) -> Result<Sample> {
    // Connecting creates the tables.
    create_builder(&database.url).await?.start()?.shutdown().await;
    if call_count > 0 {
        add_other_calls(database, call_count).await?;
        add_schedules(database, call_count / CALLS_PER_SCHEDULE, DAY).await?;
    }
    database.prepare_measurement().await?;

    let runtime = create_builder(&database.url).await?.start()?;
    let mut sample = Sample::new();
    #[cfg(feature = "admin")]
    sample.extend(super::routes::measure_routes(&runtime, call_count).await?);
    sample.extend(measure_methods(&runtime.cluster().context("no cluster")?, call_count).await?);
    runtime.shutdown().await;
    sample.extend(measure_lifecycle(&database.url).await?);
    Ok(sample)
}

/// Returns the median time of `operation`, which takes the index of the repetition.
pub(super) async fn time_operation(
    operation: impl AsyncFn(usize) -> Result<()>,
) -> Result<Measurement> {
    let mut times = Vec::new();
    for index in 0..REPETITION_COUNT {
        let started_at = Instant::now();
        operation(index).await?;
        times.push(Measurement::Time(started_at.elapsed()));
    }
    Ok(find_median(times))
}

async fn measure_methods(cluster: &ClusterHandle, call_count: u64) -> Result<Sample> {
    let list_time = time_operation(async |_| {
        let filter = CallFilter::default().with_function("double").with_state(CallState::Succeeded);
        let count = cluster.list_calls(filter).await?.len() as u64;
        ensure!(count == call_count.min(100), "`list_calls` returned {count} calls");
        Ok(())
    })
    .await?;

    let mut calls = Vec::new();
    for _ in 0..REPETITION_COUNT {
        calls.push(double(0, String::new()).delay(DAY).await?);
    }
    let cancel_time = time_operation(async |index| {
        ensure!(cluster.cancel_call(calls[index].id()).await?, "a call was not cancelled");
        Ok(())
    })
    .await?;

    let upsert_time = time_operation(async |index| {
        let trigger = CronTrigger::parse("0 0 8 1 1 *")?.in_zone(parse_zone("Europe/Berlin")?);
        let call = double(0, String::new());
        let is_new = cluster.upsert_schedule(format!("new/{index}"), trigger, call).await?;
        ensure!(is_new, "the schedule `new/{index}` already existed");
        Ok(())
    })
    .await?;
    Ok(vec![
        ("`list_calls`".into(), list_time),
        ("`cancel_call`".into(), cancel_time),
        ("`upsert_schedule`".into(), upsert_time),
    ])
}

async fn measure_lifecycle(url: &str) -> Result<Sample> {
    let mut times = [const { Vec::new() }; 3];
    for _ in 0..REPETITION_COUNT {
        let started_at = Instant::now();
        let runtime = create_builder(url).await?.start()?;
        times[0].push(Measurement::Time(started_at.elapsed()));
        ensure!(double(21, String::new()).await?.result().await? == 42, "the result is wrong");
        times[1].push(Measurement::Time(started_at.elapsed()));

        let started_at = Instant::now();
        ensure!(runtime.shutdown().await.is_clean(), "the shutdown stopped a call");
        times[2].push(Measurement::Time(started_at.elapsed()));
    }
    let metrics = ["connect and start", "connect, start and await a result", "shutdown"];
    Ok(metrics.map(String::from).into_iter().zip(times.map(find_median)).collect())
}
