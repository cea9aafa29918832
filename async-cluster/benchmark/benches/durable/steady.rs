//! Calls at a fixed rate beside a transaction whose snapshot stops PostgreSQL from vacuuming.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tokio::time::{sleep, sleep_until, timeout};

use crate::database::TestDatabase;
use crate::probe::{self, Payload};
use crate::queues::{Queue, Springtide, double, get_table_prefix};
use crate::workloads::wait_until_drained;

const REPORT_INTERVAL_SECONDS: usize = 60;
const DRAIN_TIMEOUT: Duration = Duration::from_mins(2);

/// When each call was made, by its number.
type CallTimes = RefCell<Vec<Instant>>;

pub(crate) async fn run_load(server: &str, calls_per_second: u64, seconds: u64) -> Result<()> {
    let database = TestDatabase::create(Some(server)).await?;
    let mut queue = Springtide::open(&database).await?;
    queue.start_consumer().await?;
    let call_count = calls_per_second * seconds;
    probe::expect_calls(call_count);
    probe::begin_recording_starts();

    let call_times = CallTimes::default();
    let load = async {
        let calls = make_calls(&call_times, calls_per_second, call_count);
        tokio::try_join!(calls, print_reports(&database, &call_times, seconds))
    };
    database.run_beside_snapshot(load).await?;
    let drain = timeout(DRAIN_TIMEOUT, wait_until_drained::<Springtide>(&database));
    drain.await.context("the backlog does not drain, or a call was not stored")??;
    Springtide::check_results(&database, call_count).await?;
    queue.close().await?;
    database.delete().await
}

/// No call is awaited, so a slow database does not reduce the rate.
async fn make_calls(call_times: &CallTimes, calls_per_second: u64, call_count: u64) -> Result<()> {
    let started_at = Instant::now();
    for number in 0..call_count {
        let offset = Duration::from_secs_f64(number as f64 / calls_per_second as f64);
        if let Some(delay) = offset.checked_sub(started_at.elapsed()) {
            sleep(delay).await;
        }
        call_times.borrow_mut().push(Instant::now());
        drop(double(number, Payload::new(number).text));
    }
    Ok(())
}

/// The backlog is of the calls that were made and have no recorded outcome. The latencies are of
/// those that started in the interval.
async fn print_reports(
    database: &TestDatabase,
    call_times: &CallTimes,
    seconds: u64,
) -> Result<()> {
    println!("| postgres/steady | Completed | Backlog | Call to start, p50 | p99 |");
    println!("|---|---|---|---|---|");
    let sql = format!("SELECT count(*) FROM {}finished_calls", get_table_prefix(database));
    let (started_at, mut previous_count) = (Instant::now(), 0);
    for first_second in (0..seconds).step_by(REPORT_INTERVAL_SECONDS) {
        let last_second = seconds.min(first_second + REPORT_INTERVAL_SECONDS as u64);
        sleep_until((started_at + Duration::from_secs(last_second)).into()).await;
        let (call_count, starts) = (call_times.borrow().len() as u64, probe::take_starts());
        let completed_count = database.fetch_number(&sql).await?.unsigned_abs();

        let compute_latency =
            |(number, start): (u64, Instant)| start - call_times.borrow()[number as usize];
        let mut latencies: Vec<Duration> = starts.into_iter().map(compute_latency).collect();
        ensure!(!latencies.is_empty(), "no call started in seconds {first_second}–{last_second}");
        let [p50, p99] = [50, 99].map(|percent| {
            let index = latencies.len() * percent / 100;
            *latencies.select_nth_unstable(index).1
        });
        let rate = (completed_count - previous_count) / (last_second - first_second);
        let backlog = call_count.saturating_sub(completed_count);
        println!("| {last_second} s | {rate}/s | {backlog} | {p50:.2?} | {p99:.2?} |");
        previous_count = completed_count;
    }
    Ok(())
}
