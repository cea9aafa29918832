use std::time::Duration;

use jiff::Timestamp;
use springtide::cluster::backend::JobOptions;
use springtide_schedule::Overlap;

use super::*;
use crate::store::shedlock::ForeignLock;

const SECOND: i64 = 1000;
const MINUTE: i64 = 60 * SECOND;
const DAY: i64 = 24 * 60 * MINUTE;

#[derive(Default)]
struct TestJob {
    rate: Option<i64>,
    delay: Option<i64>,
    /// The initial delay of a single run.
    once: Option<i64>,
    /// Like a cron trigger with a fixed time of day, after a small step of the clock.
    resumes_late: bool,
    options: JobOptions,
}

impl JobSchedule for TestJob {
    fn get_name(&self) -> &'static str {
        "job"
    }

    fn get_options(&self) -> &JobOptions {
        &self.options
    }

    fn find_next(&self, after: Timestamp, _: Timestamp) -> Option<Timestamp> {
        let rate = self.rate?;
        Some(millis_to_timestamp((after.as_millisecond().div_euclid(rate) + 1) * rate))
    }

    fn find_next_after_run(&self, last: Option<Timestamp>, origin: Timestamp) -> Option<Timestamp> {
        let add = |time: Timestamp, millis| millis_to_timestamp(time.as_millisecond() + millis);
        let once = self.once.map(|delay| add(origin, delay)).filter(|start| last < Some(*start));
        self.delay.map(|delay| last.map_or(origin, |end| add(end, delay))).or(once)
    }

    fn find_resume_time(&self, latest: Timestamp, now: Timestamp) -> Timestamp {
        if self.resumes_late { latest } else { now }
    }
}

impl TestJob {
    fn create_minutely(options: JobOptions) -> Self {
        Self { rate: Some(MINUTE), options, ..Self::default() }
    }

    fn create_planner<'a>(&'a self, record: &'a JobRecord) -> Planner<'a> {
        Planner { job: self, record }
    }

    fn plan_step(&self, record: &JobRecord) -> Step {
        self.create_planner(record).plan_step(true)
    }

    fn plan_run(&self, record: &JobRecord) -> Option<i64> {
        match self.plan_step(record) {
            Step::Update(update) => update.run,
            Step::Wait(_) => None,
        }
    }

    /// The run, `last_planned_at`, and the numbers of skipped and of missed occurrences.
    fn plan_update(&self, record: &JobRecord) -> (Option<i64>, i64, u64, u64) {
        let Step::Update(update) = self.plan_step(record) else { panic!("expected an update") };
        let (skipped, missed) = match update.event {
            Some(JobEvent::Skipped { count, .. }) => (count, 0),
            Some(JobEvent::Missed { count, .. }) => (0, count),
            _ => (0, 0),
        };
        (update.run, update.record.last_planned_at.unwrap(), skipped, missed)
    }
}

/// The occurrence at 0 has been claimed.
fn create_record(now: i64) -> JobRecord {
    JobRecord { now, last_planned_at: Some(0), ..JobRecord::default() }
}

fn create_leased_record(now: i64, since: i64, until: i64) -> JobRecord {
    JobRecord { claimed_as_of: Some(since), lease_expires_at: Some(until), ..create_record(now) }
}

fn create_foreign_record(now: i64, until: i64) -> JobRecord {
    let lock = ForeignLock { until, ..ForeignLock::default() };
    JobRecord { foreign_lock: Some(lock), ..create_record(now) }
}

fn create_options(overlap: Overlap, missed: Missed) -> JobOptions {
    JobOptions { overlap, missed, ..JobOptions::default() }
}

#[test]
fn runs_occurrence_when_due_and_not_before() {
    let job = TestJob::create_minutely(JobOptions::default());
    assert_eq!(job.plan_step(&create_record(MINUTE - 1)), Step::Wait(Some(MINUTE)));
    assert_eq!(job.plan_update(&create_record(MINUTE)), (Some(MINUTE), MINUTE, 0, 0));
}

#[test]
fn does_not_repeat_occurrence_after_its_lease_ends() {
    let leased = create_leased_record(MINUTE + 300, MINUTE, MINUTE + 5);
    let record = JobRecord { last_planned_at: Some(MINUTE), ..leased };
    assert_eq!(TestJob::create_minutely(JobOptions::default()).plan_run(&record), None);
}

#[test]
fn applies_missed_policy() {
    let late = 10 * MINUTE + 30 * SECOND;
    for (missed, now, runs, minute, missed_count) in [
        (Missed::RunOnce, late, true, 10, 9),
        (Missed::RunAll, late, true, 1, 0),
        (Missed::RunAll, 150 * MINUTE, true, 51, 50),
        (Missed::Skip, MINUTE + 30 * SECOND, true, 1, 0),
        (Missed::Skip, late, false, 10, 10),
        (Missed::Skip, 10 * MINUTE + 2 * SECOND, true, 10, 9),
    ] {
        let job = TestJob::create_minutely(create_options(Overlap::Skip, missed));
        let expected = (runs.then_some(minute * MINUTE), minute * MINUTE, 0, missed_count);
        assert_eq!(job.plan_update(&create_record(now)), expected, "{missed} at {now}");
    }
}

#[test]
fn does_not_iterate_over_years_of_downtime() {
    let job = TestJob { rate: Some(1), ..TestJob::default() };
    assert_eq!(job.plan_run(&create_record(3650 * DAY)), Some(3650 * DAY));
}

#[test]
fn replays_missed_occurrences_one_at_a_time() {
    let job = TestJob::create_minutely(create_options(Overlap::Skip, Missed::RunAll));
    let now = 10 * MINUTE + SECOND;
    assert!(matches!(job.plan_step(&create_leased_record(now, now - 1, now + 9)), Step::Wait(_)));
    assert_eq!(job.plan_run(&create_leased_record(now, now - 9, now - 1)), Some(MINUTE));
}

#[test]
fn skips_overlapped_occurrences() {
    let job = TestJob::create_minutely(JobOptions::default());
    for (now, until) in [(2 * MINUTE, 3 * MINUTE), (170 * SECOND, 169 * SECOND)] {
        assert_eq!(job.plan_update(&create_leased_record(now, 0, until)), (None, 2 * MINUTE, 2, 0));
    }
}

#[test]
fn queues_first_overlapped_occurrence() {
    let job = TestJob::create_minutely(create_options(Overlap::Queue, Missed::Skip));
    let during_run = create_leased_record(2 * MINUTE, 0, 3 * MINUTE);
    assert_eq!(job.plan_step(&during_run), Step::Wait(Some(3 * MINUTE)));
    let after_run = create_leased_record(200 * SECOND, 0, 199 * SECOND);
    assert_eq!(job.plan_update(&after_run), (Some(MINUTE), 3 * MINUTE, 2, 0));
}

#[test]
fn counts_java_run_as_the_occurrence() {
    let job = TestJob::create_minutely(create_options(Overlap::Queue, Missed::RunOnce));
    for until in [MINUTE + 5000, MINUTE + 9] {
        assert_eq!(
            job.plan_update(&create_foreign_record(MINUTE + 10, until)),
            (None, MINUTE, 1, 0)
        );
    }
    assert_eq!(job.plan_run(&create_foreign_record(MINUTE, 5000)), Some(MINUTE));
}

#[test]
fn counts_fixed_delay_from_end_of_any_run() {
    let job = TestJob { delay: Some(MINUTE), ..TestJob::default() };
    let plan_run = |record| job.plan_run(&JobRecord { last_finished_at: Some(SECOND), ..record });
    assert_eq!(job.plan_run(&JobRecord::default()), Some(0));
    assert_eq!(plan_run(create_record(MINUTE)), None);
    assert_eq!(plan_run(create_record(MINUTE + SECOND)), Some(MINUTE + SECOND));
    assert_eq!(plan_run(create_foreign_record(MINUTE + SECOND, 2 * SECOND)), None);
}

fn create_expired_record() -> JobRecord {
    JobRecord {
        active_run_planned_at: Some(0),
        ..create_leased_record(20 * SECOND, 0, 10 * SECOND)
    }
}

#[test]
fn reruns_aborted_run_only_with_rerun_and_up_to_the_limit() {
    let runs = [(false, 0), (true, 0), (true, 2), (true, 3)].map(|(rerun, rerun_count)| {
        let job = TestJob::create_minutely(JobOptions { rerun, ..JobOptions::default() });
        let step = job.plan_step(&JobRecord { rerun_count, ..create_expired_record() });
        let Step::Update(update) = step else { panic!("expected an update") };
        assert_eq!(update.aborted_run, Some(0));
        update.run
    });
    assert_eq!(runs, [None, Some(0), Some(0), None]);
}

#[test]
fn leaves_expired_lease_to_its_holder_after_outage() {
    let job = TestJob::create_minutely(JobOptions::default());
    let expired = JobRecord { now: 5 * MINUTE, ..create_expired_record() };
    assert_eq!(job.create_planner(&expired).plan_step(false), Step::Wait(None));
    assert_eq!(job.create_planner(&expired).plan_manual_run(), None);

    let released = JobRecord { is_lease_released: true, ..expired };
    assert!(matches!(job.create_planner(&released).plan_step(false), Step::Update(_)));
}

#[test]
fn finds_earliest_successor() {
    let find = |job: &TestJob, claimed_as_of, expires_at| {
        let record = create_leased_record(claimed_as_of, claimed_as_of, expires_at);
        job.create_planner(&record).find_earliest_successor(expires_at)
    };
    let skipping = TestJob::create_minutely(JobOptions::default());
    assert_eq!(find(&skipping, 0, 70 * SECOND), Some(2 * MINUTE));
    assert_eq!(find(&skipping, 5 * MINUTE, 310 * SECOND), Some(310 * SECOND), "catching up");

    let queueing = TestJob::create_minutely(create_options(Overlap::Queue, Missed::RunOnce));
    assert_eq!(find(&queueing, 0, 10 * SECOND), Some(MINUTE));
    assert_eq!(find(&queueing, 0, 70 * SECOND), Some(70 * SECOND));

    let rerunning = TestJob::create_minutely(JobOptions { rerun: true, ..JobOptions::default() });
    assert_eq!(find(&rerunning, 0, SECOND), Some(SECOND));
    assert_eq!(find(&TestJob { delay: Some(DAY), ..TestJob::default() }, 0, 1), Some(DAY + 1));
    assert_eq!(find(&TestJob { once: Some(0), ..TestJob::default() }, 0, SECOND), None);
}

#[test]
fn does_not_catch_up_after_pause() {
    let job = TestJob::create_minutely(JobOptions::default());
    let paused = JobRecord { is_paused: true, ..create_record(5 * MINUTE) };
    assert_eq!(job.plan_step(&paused), Step::Wait(None));
    let resumed = JobRecord { not_before: Some(5 * MINUTE + 1), ..create_record(5 * MINUTE + 2) };
    assert_eq!(job.plan_step(&resumed), Step::Wait(Some(6 * MINUTE)));
}

#[test]
fn catches_up_only_if_no_occurrence_was_disabled() {
    let (job, now) = (TestJob::create_minutely(JobOptions::default()), 5 * MINUTE + 9 * SECOND);
    let plan_run = |disabled_at| {
        let record = JobRecord { disabled_at: Some(disabled_at), ..create_record(now) };
        job.plan_run(&job.create_planner(&record).enable(now).unwrap())
    };
    assert_eq!(plan_run(SECOND), None);
    assert_eq!(plan_run(5 * MINUTE + SECOND), Some(5 * MINUTE));
}

#[test]
fn continues_after_clock_is_set_back() {
    let (now, ahead) = (10 * DAY + SECOND, 11 * DAY);
    let record = JobRecord {
        max_seen_at: ahead + 5,
        last_planned_at: Some(ahead),
        last_finished_at: Some(ahead + 5),
        ..create_leased_record(now, ahead, ahead + 5)
    };
    let plan_after_repair = |job: TestJob| {
        let repaired = job.create_planner(&record).repair_clock_step().unwrap();
        assert_eq!(job.create_planner(&repaired).repair_clock_step(), None);
        job.plan_step(&repaired)
    };
    let minutely = || TestJob::create_minutely(JobOptions::default());
    assert_eq!(plan_after_repair(minutely()), Step::Wait(Some(10 * DAY + MINUTE)));
    let fixed_time = TestJob { resumes_late: true, ..minutely() };
    assert_eq!(plan_after_repair(fixed_time), Step::Wait(Some(ahead + MINUTE)));
    let delayed = TestJob { delay: Some(MINUTE), ..TestJob::default() };
    assert_eq!(plan_after_repair(delayed), Step::Wait(Some(now + MINUTE)));
    let already_run = TestJob { once: Some(ahead), ..TestJob::default() };
    assert_eq!(plan_after_repair(already_run), Step::Wait(None));
}

/// Follows the plan through random gaps, run durations and options.
#[test]
fn no_occurrence_is_early_repeated_overlapping_or_uncounted() {
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let job = TestJob::create_minutely(JobOptions {
            overlap: [Overlap::Skip, Overlap::Queue][random.usize(..2)],
            missed: [Missed::RunOnce, Missed::Skip, Missed::RunAll][random.usize(..3)],
            jitter: Duration::from_secs([0, 20, 200][random.usize(..3)]),
            ..JobOptions::default()
        });
        let (mut record, mut occurrence_count) = (create_record(0), 0);
        for _ in 0..200 {
            if let Step::Wait(wake_at) = job.plan_step(&record) {
                let wake_at = wake_at.expect("a periodic job always has a wake-up time");
                assert!(wake_at > record.now, "seed {seed}");
                record.now = wake_at + [0, 0, 7, 5 * MINUTE][random.usize(..4)];
                continue;
            }
            let (run, last_planned_at, skipped, missed) = job.plan_update(&record);
            assert!(Some(last_planned_at) > record.last_planned_at, "seed {seed}");
            assert!(last_planned_at <= record.now, "seed {seed}");
            record.last_planned_at = Some(last_planned_at);
            occurrence_count += skipped + missed + u64::from(run.is_some());
            if run.is_some() {
                assert!(record.lease_expires_at <= Some(record.now), "seed {seed}");
                let duration = [1, SECOND, 150 * SECOND][random.usize(..3)];
                record.claimed_as_of = Some(record.now);
                record.lease_expires_at = Some(record.now + duration);
            }
        }
        let expected = Some(occurrence_count.cast_signed() * MINUTE);
        assert_eq!(record.last_planned_at, expected, "seed {seed}");
    }
}
