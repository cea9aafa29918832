//! The durable functions and cluster jobs of a replica. Each emits its start and its end.
//!
//! Work that must last waits at a barrier: a file that the test creates when it is ready. The
//! stored names are those of the dumps in `format_1`.

use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use anyhow::anyhow;
use serde::{Deserialize, Deserializer, Serialize};
use springtide::cluster::Batch;
use springtide::{CallContext, Run, async_task, scheduled};

use crate::protocol::{Event, Phase, emit_event};

struct WorkGuard {
    name: &'static str,
    tag: i64,
    final_phase: Phase,
}

impl WorkGuard {
    fn new(name: &'static str, tag: i64) -> Self {
        emit_event(Event::Work { name: name.to_owned(), tag, phase: Phase::Started });
        Self { name, tag, final_phase: Phase::Cancelled }
    }

    fn finish(mut self) {
        self.final_phase = Phase::Finished;
    }
}

impl Drop for WorkGuard {
    fn drop(&mut self) {
        emit_event(Event::Work {
            name: self.name.to_owned(),
            tag: self.tag,
            phase: self.final_phase,
        });
    }
}

pub(crate) async fn wait_at_barrier(barrier: &str) {
    while !Path::new(barrier).exists() {
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
}

async fn record_work(name: &'static str, tag: i64, barrier: Option<&str>) {
    let guard = WorkGuard::new(name, tag);
    if let Some(barrier) = barrier {
        wait_at_barrier(barrier).await;
    }
    guard.finish();
}

async fn record_run(name: &'static str, run: &Run, barrier: Option<&str>) {
    record_work(name, run.planned().as_millisecond(), barrier).await;
}

#[async_task("narrow", durable, name = "narrow")]
pub(crate) async fn run_narrow(number: u32, gate: Option<String>) -> u32 {
    record_work("narrow", number.into(), gate.as_deref()).await;
    number
}

#[async_task(durable, name = "wide")]
pub(crate) async fn run_wide(number: u32, gate: Option<&str>) -> anyhow::Result<u32> {
    record_work("wide", number.into(), gate).await;
    Ok(number)
}

#[async_task(durable, name = "summary")]
async fn check_summary(first_number: u32, #[inject] context: CallContext) -> anyhow::Result<()> {
    record_work("summary", first_number.into(), None).await;
    let batch = context.read_batch().await?;
    anyhow::ensure!(batch.succeeded == batch.total, "{batch:?}");
    Ok(())
}

pub(crate) fn create_batch(numbers: Range<u32>, barrier: Option<&str>) -> Batch {
    let batch = Batch::new().set_continuation(check_summary(numbers.start));
    batch.add_calls(numbers.map(|number| run_wide(number, barrier)))
}

#[async_task(durable, name = "echo")]
pub(crate) fn repeat_text(text: &str, times: usize) -> String {
    text.repeat(times)
}

#[async_task(durable, name = "flaky", retry = 2, backoff = "500ms")]
pub(crate) fn fail_until_repaired() -> anyhow::Result<()> {
    let _guard = WorkGuard::new("flaky", 0);
    if Path::new("repaired").exists() {
        return Ok(());
    }
    Err(anyhow!("a \0 in the text").context("still broken"))
}

#[async_task(durable)]
pub(crate) fn return_error(message: String) -> Result<(), String> {
    Err(message)
}

#[async_task(durable)]
pub(crate) fn raise_panic() -> u8 {
    // Unlike `panic!`, this prints nothing.
    std::panic::resume_unwind(Box::new("expected panic"))
}

#[async_task(durable, timeout = "1s")]
pub(crate) async fn wait_forever() {
    std::future::pending::<()>().await;
}

#[async_task(durable, name = "crash")]
pub(crate) fn exit_process() {
    let _guard = WorkGuard::new("crash", 0);
    std::process::exit(9);
}

#[async_task(durable, name = "invert")]
pub(crate) fn invert_number(value: f64) -> f64 {
    1.0 / value
}

#[async_task(durable)]
pub(crate) fn parse_optional(value: Option<f64>, text: &str) -> Option<f64> {
    value.and(text.parse().ok())
}

#[async_task("narrow", durable)]
pub(crate) async fn await_child(number: u32) -> anyhow::Result<u32> {
    Ok(run_narrow(number, None).await?.result().await?)
}

#[async_task("narrow", durable)]
pub(crate) fn join_child(number: u32) -> anyhow::Result<usize> {
    Ok(format_number(number).join()?.result_blocking()?.len())
}

#[async_task("narrow", durable)]
fn format_number(number: u32) -> String {
    number.to_string()
}

#[async_task(durable)]
pub(crate) async fn block_thread(number: u32) {
    let guard = WorkGuard::new("block", number.into());
    std::thread::sleep(Duration::from_millis(100));
    guard.finish();
}

#[derive(Serialize)]
pub(crate) struct SlowText(pub(crate) String);

impl<'de> Deserialize<'de> for SlowText {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // The caller checks on the main thread that its argument reads back.
        if std::thread::current().name() != Some("main") {
            std::thread::sleep(Duration::from_millis(200));
        }
        String::deserialize(deserializer).map(Self)
    }
}

#[async_task(durable)]
pub(crate) fn measure_text(text: SlowText) -> usize {
    text.0.into_bytes().len()
}

// Unless the configuration says otherwise, no job is due for a thousand days.

#[scheduled(cron = "${cron:-}", zone = "UTC", cluster, name = "by_cron")]
async fn run_by_cron(run: Run) {
    record_run("by_cron", &run, None).await;
}

#[scheduled(
    fixed_rate = "200ms",
    initial_delay = "${by_rate:1000d}",
    min_hold = "${min_hold:0s}",
    cluster,
    name = "by_rate"
)]
async fn run_by_rate(run: Run) {
    record_run("by_rate", &run, None).await;
}

#[scheduled(fixed_delay = "200ms", initial_delay = "${by_delay:1000d}", cluster, name = "by_delay")]
async fn run_by_delay(run: Run) {
    record_run("by_delay", &run, None).await;
}

#[scheduled(fixed_rate = "200ms", initial_delay = "${slow:1000d}", cluster, name = "slow")]
async fn run_slowly(run: Run) {
    record_run("slow", &run, Some("slow")).await;
}

#[scheduled(initial_delay = "${once:1000d}", cluster, rerun, name = "rerun")]
async fn run_with_rerun(run: Run) {
    record_run("rerun", &run, Some("rerun")).await;
}

#[scheduled(initial_delay = "${once:1000d}", cluster, name = "no_rerun")]
async fn run_without_rerun(run: Run) {
    record_run("no_rerun", &run, Some("no_rerun")).await;
}

#[scheduled(fixed_rate = "1h", initial_delay = "${hourly:1000d}", cluster, name = "run_once")]
async fn catch_up_once(run: Run) {
    record_run("run_once", &run, None).await;
}

#[scheduled(
    fixed_rate = "1h",
    initial_delay = "${hourly:1000d}",
    missed = "run_all",
    cluster,
    name = "run_all"
)]
async fn catch_up_all(run: Run) {
    record_run("run_all", &run, None).await;
}

#[scheduled(
    fixed_rate = "1h",
    initial_delay = "${hourly:1000d}",
    missed = "skip",
    cluster,
    name = "skip"
)]
async fn skip_missed(run: Run) {
    record_run("skip", &run, None).await;
}

#[scheduled(cron = "${zoneless:-}", cluster, name = "zoneless")]
fn run_in_default_zone() {}

#[scheduled(fixed_rate = "1d", initial_delay = "${once:1000d}", cluster, name = "daily")]
async fn run_daily(run: Run) {
    record_run("daily", &run, Some("daily")).await;
}

#[scheduled(
    fixed_rate = "200ms",
    initial_delay = "${queued:1000d}",
    overlap = "queue",
    cluster,
    name = "queued"
)]
async fn run_queued(run: Run) {
    record_run("queued", &run, Some("queued")).await;
}

/// Ends with an error, because its last call is due in an hour.
#[scheduled(initial_delay = "${fan_out:1000d}", cluster, name = "fan_out")]
async fn await_many_results() -> anyhow::Result<()> {
    let guard = WorkGuard::new("fan_out", 0);
    let mut calls = Vec::new();
    for number in 0..6 {
        calls.push(run_narrow(number, Some("go".into())).await?);
    }
    for call in calls {
        call.result().await?;
    }
    guard.finish();
    run_wide(0, None).delay(Duration::from_hours(1)).await?.result().await?;
    Ok(())
}
