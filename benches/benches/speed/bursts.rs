//! One task makes 1,000 calls and then awaits them, which measures the overhead of a call.

use std::time::Duration;

use springtide::async_task;
use springtide_benches::{Metric, SPRINGTIDE, Suite, Target};
use tokio::sync::Semaphore;
use tokio::task::{JoinHandle, spawn_blocking};
use tracing::Span;

use crate::application::{Application, CONCURRENCY_LIMIT, start_bounded_tokio};
use crate::load::{Load, compute_result, suspend_and_compute};
use crate::peers::{BOUNDED_SPAWN_BLOCKING, SPAWN_BLOCKING, TOKIO_SPAWN, spawn_with_permit};
use crate::spring::SpringPeer;

const LOAD: Load = Load { caller_count: 1, batch_size: 1000, create_span: Span::none };
const ROW_DURATION: Duration = Duration::from_secs(2);

static PERMITS: Semaphore = Semaphore::const_new(CONCURRENCY_LIMIT);

#[async_task("limited")]
async fn call_suspending(input: u64) -> u64 {
    suspend_and_compute(1, input).await
}

#[async_task]
async fn call_empty(input: u64) -> u64 {
    compute_result(input)
}

#[async_task("threads")]
fn call_on_two_threads(input: u64) -> u64 {
    compute_result(input)
}

#[async_task]
fn call_unconfigured(input: u64) -> u64 {
    compute_result(input)
}

fn spawn_blocking_call(input: u64) -> JoinHandle<u64> {
    spawn_blocking(move || compute_result(input))
}

fn define_metrics(floor: f64, goal: f64) -> [Metric; 1] {
    [("time per call", Target::Speedup { floor, goal })]
}

pub(crate) fn compare_all(suite: &mut Suite) {
    let workload = "Bursts of `async fn` calls that suspend, limit 64";
    if let Some(comparison) = suite.select("burst-suspend", workload, define_metrics(1.25, 2.0)) {
        let Application { tokio, .. } = &Application::start();
        let spawn = |input| spawn_with_permit(&PERMITS, move || suspend_and_compute(1, input));
        comparison
            .add_side(SPRINGTIDE, || LOAD.run_round(tokio, call_suspending))
            .add_side(TOKIO_SPAWN, || LOAD.run_round(tokio, spawn))
            .run(ROW_DURATION);
    }

    let workload = "Bursts of empty `async fn` calls";
    if let Some(comparison) = suite.select("burst-empty", workload, define_metrics(1.0, 3.0)) {
        let Application { tokio, .. } = &Application::start();
        let spawn = |input| tokio::spawn(async move { compute_result(input) });
        comparison
            .add_side(SPRINGTIDE, || LOAD.run_round(tokio, call_empty))
            .add_side("bare `tokio::spawn`", || LOAD.run_round(tokio, spawn))
            .run(ROW_DURATION);
    }

    let workload = "Bursts of empty `fn` calls on 2 threads";
    if let Some(comparison) = suite.select("burst-fn-tokio", workload, define_metrics(1.5, 4.0)) {
        let (Application { tokio, .. }, bounded) = (&Application::start(), start_bounded_tokio());
        comparison
            .add_side(SPRINGTIDE, || LOAD.run_round(tokio, call_on_two_threads))
            .add_side(BOUNDED_SPAWN_BLOCKING, || LOAD.run_round(&bounded, spawn_blocking_call))
            .run(ROW_DURATION);
    }
    if let Some(comparison) = suite.select("burst-fn-spring", workload, define_metrics(1.5, 4.0)) {
        let (Application { tokio, .. }, mut spring) =
            (&Application::start(), SpringPeer::start(LOAD));
        comparison
            .add_side(SPRINGTIDE, || LOAD.run_round(tokio, call_on_two_threads))
            .add_side("Spring's `@Async`", || spring.run_round())
            .run(ROW_DURATION);
    }

    let workload = "Bursts of empty `fn` calls, nothing configured";
    if let Some(comparison) = suite.select("burst-fn-default", workload, define_metrics(2.0, 50.0))
    {
        let Application { tokio, .. } = &Application::start();
        comparison
            .add_side(SPRINGTIDE, || LOAD.run_round(tokio, call_unconfigured))
            .add_side(SPAWN_BLOCKING, || LOAD.run_round(tokio, spawn_blocking_call))
            .run(ROW_DURATION);
    }
}
