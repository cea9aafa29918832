//! Start-up and shutdown, against tokio alone. Both sides include the tokio runtime's own, and
//! start-up includes making the calls or scheduling the jobs.

use std::sync::Arc;
use std::time::{Duration, Instant};

use springtide::async_task;
use springtide::jiff::Timestamp;
use springtide::trigger::FixedRate;
use springtide_benches::{SPRINGTIDE, Suite, Target};
use tokio::runtime::Runtime;
use tokio::sync::Semaphore;

use crate::application::{Application, CONCURRENCY_LIMIT};
use crate::peers::spawn_with_permit;

const PERIOD: Duration = Duration::from_hours(1);

static PEER_PERMITS: Semaphore = Semaphore::const_new(CONCURRENCY_LIMIT);

/// Has no permits until shutdown begins, and then one for each call. Every call and job has a
/// reference to it.
type Signal = Arc<Semaphore>;

#[derive(Clone, Copy)]
struct Workload {
    call_count: usize,
    job_count: usize,
}

pub(crate) fn compare_all(suite: &mut Suite) {
    let metrics = [("start-up", Target::None), ("shutdown", Target::None)];
    for (name, description, call_count, job_count) in [
        ("wide-lifecycle-idle", "An idle runtime", 0, 0),
        ("wide-lifecycle-calls", "10,000 queued calls, which shutdown drains", 10_000, 0),
        ("wide-lifecycle-jobs", "10,000 jobs that are not due", 0, 10_000),
    ] {
        let Some(comparison) = suite.select(name, description, metrics) else { continue };
        let workload = Workload { call_count, job_count };
        comparison
            .add_side(SPRINGTIDE, || run_round(workload, start_springtide))
            .add_side("tokio alone", || run_round(workload, start_tokio))
            .run(Duration::from_secs(2));
    }
}

/// `start` returns the function that shuts down.
fn run_round<F: FnOnce()>(workload: Workload, start: impl Fn(Workload, Signal) -> F) -> [f64; 2] {
    let signal = Arc::new(Semaphore::new(0));
    let started_at = Instant::now();
    let shut_down = start(workload, Arc::clone(&signal));
    let start_up_time = started_at.elapsed();
    assert_eq!(Arc::strong_count(&signal), 1 + workload.call_count + workload.job_count);

    let started_at = Instant::now();
    signal.add_permits(workload.call_count);
    shut_down();
    let shutdown_time = started_at.elapsed();
    assert_eq!(signal.available_permits(), 0, "a call did not run");
    assert_eq!(Arc::strong_count(&signal), 1, "a call or job was not dropped");
    [start_up_time.as_secs_f64(), shutdown_time.as_secs_f64()]
}

async fn consume_permit(signal: Signal) {
    signal.acquire().await.unwrap().forget();
}

#[async_task("limited")]
async fn call_limited(signal: Signal) {
    consume_permit(signal).await;
}

fn start_springtide(workload: Workload, signal: Signal) -> impl FnOnce() {
    let Application { springtide, tokio } = Application::start();
    let mut signals = std::iter::repeat(signal);
    tokio.block_on(async {
        signals.by_ref().take(workload.call_count).for_each(|signal| drop(call_limited(signal)));
        let first_run = Timestamp::now() + PERIOD;
        for (index, signal) in signals.take(workload.job_count).enumerate() {
            let trigger = FixedRate::new(PERIOD).starting_at(first_run);
            let run_job = move |_| consume_permit(Arc::clone(&signal));
            springtide.scheduler().schedule(index.to_string(), trigger, run_job).unwrap();
        }
    });
    move || assert!(tokio.block_on(springtide.shutdown()).is_clean())
}

fn start_tokio(workload: Workload, signal: Signal) -> impl FnOnce() {
    let tokio = Runtime::new().unwrap();
    let (mut signals, mut calls) = (std::iter::repeat(signal), Vec::new());
    tokio.block_on(async {
        let spawn = |signal| spawn_with_permit(&PEER_PERMITS, move || consume_permit(signal));
        calls.extend(signals.by_ref().take(workload.call_count).map(spawn));
        let first_run = tokio::time::Instant::now() + PERIOD;
        for signal in signals.take(workload.job_count) {
            tokio::spawn(async move {
                let mut interval = tokio::time::interval_at(first_run, PERIOD);
                loop {
                    interval.tick().await;
                    consume_permit(Arc::clone(&signal)).await;
                }
            });
        }
    });
    move || {
        tokio.block_on(async {
            for call in calls {
                call.await.unwrap();
            }
        });
    }
}
