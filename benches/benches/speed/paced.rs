//! 3,000 calls a second, which leaves the threads idle between calls: start latency and CPU time.

use std::fmt::Debug;
use std::time::{Duration, Instant};

use cpu_time::ProcessTime;
use springtide::async_task;
use springtide_benches::{SPRINGTIDE, Suite, Target, compute_percentile};
use tokio::runtime::Runtime;
use tokio::task::spawn_blocking;

use crate::application::{Application, run_task};
use crate::busy_process::run_with_contention;
use crate::load::{compute_result, spin_for};
use crate::peers::{DEFAULT_PERMITS, SPAWN_BLOCKING, TOKIO_SPAWN, spawn_with_permit};

/// The resolution of tokio's timer.
const TICK: Duration = Duration::from_millis(1);
const CALLS_PER_TICK: u32 = 3;
const BLOCKING_CALL_DURATION: Duration = Duration::from_micros(40);

/// A call's start latency and result.
type Output = (Duration, u64);

#[async_task]
async fn call_async(called_at: Instant, input: u64) -> Output {
    record_start(called_at, input)
}

#[async_task]
fn call_blocking(called_at: Instant, input: u64) -> Output {
    record_start_and_spin(called_at, input)
}

fn record_start(called_at: Instant, input: u64) -> Output {
    (called_at.elapsed(), compute_result(input))
}

fn record_start_and_spin(called_at: Instant, input: u64) -> Output {
    let output = record_start(called_at, input);
    spin_for(BLOCKING_CALL_DURATION);
    output
}

pub(crate) fn compare_all(suite: &mut Suite) {
    compare_calls(
        suite,
        ("async", "3,000 `async fn` calls a second", TOKIO_SPAWN),
        call_async,
        |called_at, input| {
            spawn_with_permit(
                &DEFAULT_PERMITS,
                move || async move { record_start(called_at, input) },
            )
        },
    );
    compare_calls(
        suite,
        ("fn", "3,000 `fn` calls of 40 µs a second", SPAWN_BLOCKING),
        call_blocking,
        |called_at, input| spawn_blocking(move || record_start_and_spin(called_at, input)),
    );
}

/// Starts a call, given the current time and the input.
type Call<H> = fn(Instant, u64) -> H;

/// A handle to a call of either side.
trait CallHandle: Future<Output = Result<Output, Self::Error>> + Send + 'static {
    type Error: Debug;
}

impl<E: Debug, H: Future<Output = Result<Output, E>> + Send + 'static> CallHandle for H {
    type Error = E;
}

fn compare_calls<S: CallHandle, P: CallHandle>(
    suite: &mut Suite,
    (kind, workload, peer): (&str, &str, &'static str),
    call: Call<S>,
    spawn: Call<P>,
) {
    let metrics = [
        ("p50 start latency", Target::Speedup { floor: 0.9, goal: 2.0 }),
        ("CPU per call", Target::Speedup { floor: 0.9, goal: 1.25 }),
    ];
    if let Some(comparison) = suite.select(&format!("paced-{kind}"), workload, metrics) {
        let application = Application::start();
        comparison
            .add_side(SPRINGTIDE, || run_uncontended_round(&application.tokio, call))
            .add_side(peer, || run_uncontended_round(&application.tokio, spawn))
            .run(Duration::from_secs(4));
    }

    let metrics = [("p99 start latency", Target::Speedup { floor: 0.8, goal: 2.0 })];
    let workload = format!("{workload}, on busy cores");
    if let Some(comparison) = suite.select(&format!("contended-{kind}"), &workload, metrics) {
        let application = Application::start();
        comparison
            .add_side(SPRINGTIDE, || run_contended_round(&application.tokio, call))
            .add_side(peer, || run_contended_round(&application.tokio, spawn))
            .run(Duration::from_secs(14));
    }
}

fn run_uncontended_round(tokio: &Runtime, call: Call<impl CallHandle>) -> [f64; 2] {
    let (tick_count, cpu_start) = (40, ProcessTime::now());
    let latencies = run_task(tokio, collect_latencies(tick_count, call));
    let cpu_per_call = cpu_start.elapsed().as_secs_f64() / f64::from(tick_count * CALLS_PER_TICK);
    [compute_percentile(&latencies, 50), cpu_per_call]
}

fn run_contended_round(tokio: &Runtime, call: Call<impl CallHandle>) -> [f64; 1] {
    let tick_count = 300;
    let latencies = run_with_contention(TICK * tick_count, || {
        run_task(tokio, collect_latencies(tick_count, call))
    });
    [compute_percentile(&latencies, 99)]
}

/// Makes and awaits `CALLS_PER_TICK` calls on each tick. Missed ticks are made up, which keeps the
/// rate.
async fn collect_latencies(tick_count: u32, call: Call<impl CallHandle>) -> Vec<f64> {
    let (mut interval, mut latencies) = (tokio::time::interval(TICK), Vec::new());
    let (inputs, mut handles) = (0..u64::from(CALLS_PER_TICK), Vec::new());
    for _ in 0..tick_count {
        interval.tick().await;
        handles.extend(inputs.clone().map(|input| call(Instant::now(), input)));
        for (input, handle) in inputs.clone().zip(handles.drain(..)) {
            let (latency, result) = handle.await.unwrap();
            assert_eq!(result, compute_result(input));
            latencies.push(latency.as_secs_f64());
        }
    }
    latencies
}
