//! A cluster job through its `Job`.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use springtide::jiff::{Timestamp, civil::Weekday, tz::TimeZone};
use springtide::testing::TestRuntime;
use springtide::trigger::{FixedRate, Once, TriggerContext};
use springtide::{Builder, Calendar, Job, JobStatus, Run, RunOutcome, Runtime, State, scheduled};
use springtide_cluster::Cluster;
use tempfile::TempDir;

#[scheduled(fixed_rate = "1d", initial_delay = "1h", calendar = "weekdays", zone = "UTC", cluster)]
fn run_daily() {}

#[scheduled(initial_delay = "0s", cluster, retry = 2, backoff = "1ms")]
fn always_fail(attempts: State<mpsc::Sender<Timestamp>>, run: Run) -> Result<(), &'static str> {
    attempts.send(run.planned()).unwrap();
    Err("no")
}

#[scheduled(initial_delay = "0s", cluster)]
fn run_once() {}

async fn create_builder(url: &str) -> Builder {
    let weekdays = Calendar::new().exclude_weekdays([Weekday::Saturday, Weekday::Sunday]);
    Runtime::builder().cluster(Cluster::connect(url).await.unwrap()).calendar("weekdays", weekdays)
}

fn format_url(directory: &TempDir) -> String {
    format!("sqlite://{}/jobs.db", directory.path().display())
}

async fn create_single_builder() -> Builder {
    let directory = TempDir::new().unwrap();
    create_builder(&format_url(&directory)).await.state(directory)
}

async fn wait_until(condition: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_mins(1);
    while !condition() {
        assert!(Instant::now() < deadline, "timed out");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

#[springtide::test(runtime = create_single_builder().await, clock = "real", jobs = ["run_daily"])]
async fn next_runs_follow_rate_and_calendar(runtime: TestRuntime) {
    let job = runtime.scheduler().job("run_daily").unwrap();
    let runs = job.upcoming(Timestamp::MAX, 6);
    let days: Vec<_> = runs.iter().map(|at| TimeZone::UTC.to_datetime(*at).weekday()).collect();
    assert!(!days.contains(&Weekday::Saturday) && !days.contains(&Weekday::Sunday), "{days:?}");
    assert_eq!(runs[5].duration_since(runs[0]).as_millis(), 7 * 86_400_000);

    job.pause();
    assert_eq!((job.snapshot().status, job.next_run()), (JobStatus::Paused, None));
    job.resume();
    wait_until(|| job.next_run() == Some(runs[0])).await;

    let error = job.reschedule(|_: &TriggerContext| None).unwrap_err();
    assert!(error.to_string().contains("a custom trigger cannot be stored"), "{error}");
    // 2200-01-04 is a Saturday, and the calendar still applies.
    let trigger = FixedRate::new(Duration::from_hours(24))
        .starting_at("2200-01-04T08:00:00Z".parse().unwrap());
    let preview = job.preview(trigger, 3).unwrap();
    assert_eq!(preview[0].to_string(), "2200-01-06T08:00:00Z");
    job.reschedule(trigger).unwrap();
    wait_until(|| job.upcoming(Timestamp::MAX, 3) == preview).await;
    job.reset_schedule().unwrap();
    wait_until(|| job.next_run() == Some(runs[0])).await;

    job.cancel();
    assert_eq!((job.snapshot().status, job.next_run()), (JobStatus::Cancelled, None));
    assert!(job.run_now().is_err());
}

/// These are the process's own runtime, one after the other.
#[tokio::test]
async fn later_replica_sees_runs_of_earlier_one() {
    let directory = TempDir::new().unwrap();
    let (sender, attempts) = mpsc::channel::<Timestamp>();
    let create_replica = async || {
        create_builder(&format_url(&directory)).await.state(sender.clone()).on_error(|_| {})
    };
    let get_jobs = |runtime: &Runtime| {
        ["run_once", "always_fail"].map(|name| runtime.scheduler().job(name).unwrap())
    };
    // The status is `Finished` from the claim of the only run, which has yet to start then.
    let is_finished = |job: &Job| {
        let snapshot = job.snapshot();
        (snapshot.status, snapshot.running) == (JobStatus::Finished, 0)
            && snapshot.last_run.is_some_and(|run| run.finished.is_some())
    };

    // A replica that has a job disabled does not start its clock.
    let first = create_replica().await.property("jobs.run_once.enabled", "false").start().unwrap();
    let [run_once, always_fail] = get_jobs(&first);
    wait_until(|| is_finished(&always_fail)).await;
    assert_eq!((run_once.snapshot().status, run_once.snapshot().runs), (JobStatus::Paused, 0));
    first.shutdown().await;
    let planned: Vec<_> = attempts.try_iter().collect();
    assert_eq!(planned, [planned[0]; 3], "the retries belong to one run");

    let second = create_replica().await.start().unwrap();
    let [run_once, _] = get_jobs(&second);
    wait_until(|| is_finished(&run_once)).await;
    assert_eq!(run_once.snapshot().runs, 1);
    second.shutdown().await;

    let third = create_replica().await.start().unwrap();
    let [run_once, always_fail] = get_jobs(&third);
    wait_until(|| is_finished(&run_once) && is_finished(&always_fail)).await;
    assert_eq!((run_once.snapshot().runs, attempts.try_iter().count()), (0, 0));
    assert!(
        run_once.snapshot().last_success.is_some() && always_fail.snapshot().last_success.is_none()
    );
    let outcome = always_fail.last_run().unwrap().outcome;
    assert!(
        matches!(&outcome, RunOutcome::Failed(cause) if cause.to_string() == "no"),
        "{outcome:?}"
    );

    run_once.reschedule(Once::after(Duration::ZERO)).unwrap();
    wait_until(|| run_once.snapshot().history.len() == 2 && is_finished(&run_once)).await;
    assert_eq!(run_once.snapshot().runs, 1);
}
