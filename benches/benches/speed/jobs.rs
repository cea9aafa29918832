//! The lateness of scheduled jobs, against one tokio task with an interval for each job.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock, mpsc};
use std::time::{Duration, Instant};

use springtide::jiff::Timestamp;
use springtide::trigger::FixedRate;
use springtide::{Job, Scheduler};
use springtide_benches::{SPRINGTIDE, Suite, Target, compute_percentile};
use tokio::task::JoinHandle;

use crate::application::Application;

/// Long enough that each job runs once in a round.
const PERIOD: Duration = Duration::from_hours(1);

#[derive(Clone, Copy)]
struct Workload {
    description: &'static str,
    job_count: u32,
    /// The time between the due times of consecutive jobs.
    spacing: Duration,
    metric: &'static str,
    percentile: usize,
    target: Target,
}

const SIMULTANEOUS: Workload = Workload {
    description: "100,000 jobs due at once",
    job_count: 100_000,
    spacing: Duration::ZERO,
    metric: "p99 lateness",
    percentile: 99,
    target: Target::Speedup { floor: 1.0, goal: 5.0 },
};

const SPREAD: Workload = Workload {
    description: "1,000 jobs spread over a second",
    job_count: 1000,
    // With exactly 1 ms, every job would have the same phase relative to tokio's timer tick.
    spacing: Duration::from_micros(999),
    metric: "p50 lateness",
    percentile: 50,
    target: Target::Speedup { floor: 5.0, goal: 25.0 },
};

type ScheduleJob = fn(&Scheduler, Arc<Round>, u32) -> Job;

pub(crate) fn compare_all(suite: &mut Suite) {
    let rows: [(_, _, _, ScheduleJob); 3] = [
        ("jobs-at-once-async", SIMULTANEOUS, "`async fn`", schedule_async),
        ("jobs-at-once-fn", SIMULTANEOUS, "`fn`", schedule_blocking),
        ("jobs-spread", SPREAD, "`async fn`", schedule_async),
    ];
    for (name, workload, variant, schedule_job) in rows {
        let metrics = [(workload.metric, workload.target)];
        let Some(comparison) = suite.select(name, workload.description, metrics) else { continue };
        let Application { springtide, tokio } = &Application::start();
        let _context = tokio.enter();
        let schedule = |round, index| schedule_job(springtide.scheduler(), round, index);
        comparison
            .set_variant(variant)
            .add_side(SPRINGTIDE, || run_round(workload, schedule, Job::cancel))
            .add_side("tokio intervals", || run_round(workload, spawn_interval, JoinHandle::abort))
            .run(Duration::from_secs(7));
    }
}

fn schedule_async(scheduler: &Scheduler, round: Arc<Round>, index: u32) -> Job {
    let trigger = round.create_trigger(index);
    let run_job = move |_| {
        let round = Arc::clone(&round);
        async move { round.record_run(index) }
    };
    scheduler.schedule(index.to_string(), trigger, run_job).unwrap()
}

fn schedule_blocking(scheduler: &Scheduler, round: Arc<Round>, index: u32) -> Job {
    let trigger = round.create_trigger(index);
    scheduler
        .schedule_blocking(index.to_string(), trigger, move |_| round.record_run(index))
        .unwrap()
}

fn spawn_interval(round: Arc<Round>, index: u32) -> JoinHandle<()> {
    tokio::spawn(async move {
        let mut interval = tokio::time::interval_at(round.get_due_time(index).into(), PERIOD);
        loop {
            interval.tick().await;
            round.record_run(index);
        }
    })
}

/// The state that the jobs of one round share.
struct Round {
    first_due_time: Instant,
    first_due_timestamp: Timestamp,
    spacing: Duration,
    start_times: Vec<OnceLock<Instant>>,
    remaining_count: AtomicU32,
    completion: mpsc::Sender<()>,
}

impl Round {
    fn get_due_time(&self, index: u32) -> Instant {
        self.first_due_time + self.spacing * index
    }

    fn create_trigger(&self, index: u32) -> FixedRate {
        FixedRate::new(PERIOD).starting_at(self.first_due_timestamp + self.spacing * index)
    }

    fn record_run(&self, index: u32) {
        // A repeated run is counted too, which ends the round with a start time missing.
        self.start_times[index as usize].get_or_init(Instant::now);
        if self.remaining_count.fetch_sub(1, Ordering::AcqRel) == 1 {
            self.completion.send(()).unwrap();
        }
    }

    /// An early start counts as lateness of the same size.
    fn compute_lateness(&self, index: u32) -> f64 {
        let start_time = *self.start_times[index as usize].get().expect("a job did not run");
        let due_time = self.get_due_time(index);
        (start_time.max(due_time) - start_time.min(due_time)).as_secs_f64()
    }
}

fn run_round<H>(
    workload: Workload,
    add_job: impl Fn(Arc<Round>, u32) -> H,
    cancel_job: fn(&H),
) -> [f64; 1] {
    let Workload { job_count, spacing, percentile, .. } = workload;
    let registration_time = Duration::from_millis(50) + Duration::from_micros(5) * job_count;
    let (completion, completed) = mpsc::channel();
    let round = Arc::new(Round {
        first_due_time: Instant::now() + registration_time,
        first_due_timestamp: Timestamp::now() + registration_time,
        spacing,
        start_times: (0..job_count).map(|_| OnceLock::new()).collect(),
        remaining_count: job_count.into(),
        completion,
    });
    let jobs: Vec<_> = (0..job_count).map(|index| add_job(Arc::clone(&round), index)).collect();
    assert!(
        Instant::now() < round.first_due_time,
        "registering {job_count} jobs took more than {registration_time:?}"
    );
    completed.recv_timeout(Duration::from_secs(30)).expect("not every job ran within 30 s");
    jobs.iter().for_each(cancel_job);

    let lateness: Vec<_> = (0..job_count).map(|index| round.compute_lateness(index)).collect();
    [compute_percentile(&lateness, percentile)]
}
