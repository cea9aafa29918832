//! Jobs, on the virtual clock.

mod annotated;
mod clock_changes;
mod configuration;
mod control;
mod interruptions;
mod many_jobs;
mod policies;
mod queued;
mod runs;
mod triggers;

use std::time::Duration;

use springtide::jiff::Timestamp;
use springtide::testing::TestRuntime;
use springtide::trigger::{CronTrigger, Trigger};
use springtide::{Job, JobOptions, Run, parse_zone};
use springtide_tests::Log;

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_mins(1);
const HOUR: Duration = Duration::from_hours(1);
const DAY: Duration = Duration::from_hours(24);

/// A job that records its runs.
struct RecordingJob {
    job: Job,
    origin: Timestamp,
    runs: Log<Run>,
}

impl RecordingJob {
    fn new(test: &TestRuntime, trigger: impl Trigger) -> Self {
        Self::with_options(test, trigger, JobOptions::new(), Duration::ZERO)
    }

    /// Each run lasts `duration`.
    fn with_options(
        test: &TestRuntime,
        trigger: impl Trigger,
        options: JobOptions,
        duration: Duration,
    ) -> Self {
        let runs = Log::default();
        let log = runs.clone();
        let body = move |run| {
            log.push(run);
            tokio::time::sleep(duration)
        };
        let name = format!("job {}", fastrand::u64(..));
        let job =
            test.scheduler().with_options(options).unwrap().schedule(name, trigger, body).unwrap();
        Self { job, origin: test.now(), runs }
    }

    fn planned(&self) -> Vec<Timestamp> {
        self.runs.items().iter().map(Run::planned).collect()
    }

    /// The planned times, in seconds since the job was scheduled.
    fn get_planned_offsets(&self) -> Vec<i64> {
        self.planned().iter().map(|planned| planned.duration_since(self.origin).as_secs()).collect()
    }

    fn get_start_offsets(&self) -> Vec<i64> {
        self.runs
            .items()
            .iter()
            .map(|run| run.started().duration_since(self.origin).as_secs())
            .collect()
    }
}

fn create_cron_trigger(expression: &str, zone: &str) -> CronTrigger {
    CronTrigger::parse(expression).unwrap().in_zone(parse_zone(zone).unwrap())
}
