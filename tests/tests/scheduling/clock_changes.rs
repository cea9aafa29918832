//! Daylight saving, steps of the wall clock, and suspends.

use std::time::Duration;

use springtide::jiff::SignedDuration;
use springtide::testing::TestRuntime;
use springtide::trigger::{FixedDelay, FixedRate, Trigger};
use springtide::{JobOptions, Missed, RunOutcome};
use springtide_tests::parse_timestamp;

use crate::{DAY, HOUR, MINUTE, RecordingJob, SECOND, create_cron_trigger};

fn schedule_with_missed_policy(
    test: &TestRuntime,
    trigger: impl Trigger,
    missed: Missed,
) -> RecordingJob {
    RecordingJob::with_options(test, trigger, JobOptions::new().missed(missed), Duration::ZERO)
}

#[springtide::test(start = "2027-10-30T00:00:00Z")]
async fn keeps_local_time_across_autumn_transition(test: TestRuntime) {
    let berlin = RecordingJob::new(&test, create_cron_trigger("0 0 10 * * *", "Europe/Berlin"));
    test.advance(2 * DAY).await;
    assert_eq!(
        berlin.planned(),
        [parse_timestamp("2027-10-30T08:00:00Z"), parse_timestamp("2027-10-31T09:00:00Z")]
    );
}

#[springtide::test(start = "2027-06-01T01:00:00Z")]
async fn computes_first_run_in_job_zone(test: TestRuntime) {
    let shanghai = RecordingJob::new(&test, create_cron_trigger("0 0 8 * * *", "Asia/Shanghai"));
    test.advance(DAY).await;
    assert_eq!(shanghai.planned(), [parse_timestamp("2027-06-02T00:00:00Z")]);
}

#[springtide::test(start = "2027-03-27T12:00:00Z")]
async fn runs_skipped_time_at_end_of_spring_gap(test: TestRuntime) {
    let zurich = RecordingJob::new(&test, create_cron_trigger("0 30 2 * * *", "Europe/Zurich"));
    test.advance(2 * DAY).await;
    assert_eq!(
        zurich.planned(),
        [parse_timestamp("2027-03-28T01:00:00Z"), parse_timestamp("2027-03-29T00:30:00Z")]
    );
}

#[springtide::test(start = "2027-10-30T23:30:00Z")]
async fn frequent_job_fires_in_both_passes_of_repeated_hour(test: TestRuntime) {
    let frequent = RecordingJob::new(&test, create_cron_trigger("*/15 * * * * *", "Europe/Berlin"));
    let nightly = RecordingJob::new(&test, create_cron_trigger("0 30 2 * * *", "Europe/Berlin"));
    test.advance(3 * HOUR).await;
    assert_eq!(frequent.get_planned_offsets(), (1..=720).map(|step| 15 * step).collect::<Vec<_>>());
    assert_eq!(nightly.planned(), [parse_timestamp("2027-10-31T00:30:00Z")]);
}

#[springtide::test]
async fn forward_step_applies_missed_policy(test: TestRuntime) {
    let [once, skip, all] = [Missed::RunOnce, Missed::Skip, Missed::RunAll].map(|policy| {
        schedule_with_missed_policy(&test, create_cron_trigger("*/5 * * * * *", "UTC"), policy)
    });
    test.step_wall_clock(SignedDuration::from_secs(3602)).await;
    assert_eq!((once.get_planned_offsets(), once.job.snapshot().missed), (vec![3600], 719));
    assert_eq!((skip.get_planned_offsets(), skip.job.snapshot().missed), (vec![], 720));
    assert_eq!(
        (all.get_planned_offsets(), all.job.snapshot().missed),
        ((621..=720).map(|step| 5 * step).collect::<Vec<_>>(), 620)
    );

    test.advance(3 * SECOND).await;
    for recorder in [once, skip, all] {
        assert_eq!(recorder.get_planned_offsets().last(), Some(&3605));
    }
}

#[springtide::test]
async fn forward_step_of_decades_starts_one_run(test: TestRuntime) {
    let recorder = RecordingJob::new(&test, create_cron_trigger("* * * * * *", "America/New_York"));
    test.step_wall_clock(SignedDuration::from_hours(24 * 365 * 30)).await;
    assert_eq!(recorder.planned(), [test.now()]);
}

#[springtide::test]
async fn backward_step_under_three_hours_repeats_no_fixed_time(test: TestRuntime) {
    let fixed = RecordingJob::new(&test, create_cron_trigger("0 0 1,2,3 * * *", "UTC"));
    test.advance(2 * HOUR + MINUTE).await;
    test.step_wall_clock(SignedDuration::from_hours(-2)).await;
    test.advance(3 * HOUR).await;
    assert_eq!(fixed.get_start_offsets(), [3600, 7200, 10_800]);
}

#[springtide::test]
async fn wildcard_schedule_continues_immediately_after_backward_step(test: TestRuntime) {
    let wildcard = RecordingJob::new(&test, create_cron_trigger("0 */20 * * * *", "UTC"));
    test.advance(HOUR + MINUTE).await;
    test.step_wall_clock(SignedDuration::from_hours(-1)).await;
    test.advance(40 * MINUTE).await;
    assert_eq!(wildcard.get_start_offsets(), [1200, 2400, 3600, 1200, 2400]);
}

#[springtide::test]
async fn every_schedule_restarts_after_backward_step_of_one_day(test: TestRuntime) {
    test.step_wall_clock(SignedDuration::from_hours(24)).await;
    let jobs = ["0 0 1 * * *", "0 0 * * * *"]
        .map(|expression| RecordingJob::new(&test, create_cron_trigger(expression, "UTC")));
    test.advance(HOUR + MINUTE).await;
    test.step_wall_clock(SignedDuration::from_hours(-25)).await;
    test.advance(HOUR).await;
    for job in jobs {
        assert_eq!(job.get_start_offsets(), [3600, 3600 - 86_400]);
    }
}

#[springtide::test]
async fn backward_step_of_seconds_repeats_no_occurrence(test: TestRuntime) {
    let wildcard = RecordingJob::new(&test, create_cron_trigger("0 * * * * *", "UTC"));
    test.advance(MINUTE + SECOND).await;
    test.step_wall_clock(SignedDuration::from_secs(-5)).await;
    test.advance(70 * SECOND).await;
    assert_eq!(wildcard.get_start_offsets(), [60, 120]);
}

#[springtide::test]
async fn rates_and_delays_ignore_the_wall_clock(test: TestRuntime) {
    let recorder = [
        RecordingJob::new(&test, FixedRate::new(MINUTE)),
        RecordingJob::new(&test, FixedDelay::new(MINUTE)),
    ];
    for hours in [5, -9] {
        test.advance(90 * SECOND).await;
        test.step_wall_clock(SignedDuration::from_hours(hours)).await;
    }
    test.advance(MINUTE).await;
    for recorder in recorder {
        assert_eq!((recorder.planned().len(), recorder.job.snapshot().missed), (5, 0));
        assert!(recorder.runs.items().iter().all(|run| run.started() == run.planned()));
    }
}

#[springtide::test]
async fn fixed_rate_applies_missed_policy_and_keeps_phase_after_suspend(test: TestRuntime) {
    let [once, skip, all] = [Missed::RunOnce, Missed::Skip, Missed::RunAll]
        .map(|policy| schedule_with_missed_policy(&test, FixedRate::new(10 * SECOND), policy));
    test.suspend(35 * SECOND).await;
    test.advance(15 * SECOND).await;
    assert_eq!((once.get_start_offsets(), once.job.snapshot().missed), (vec![0, 35, 40, 50], 2));
    assert_eq!((skip.get_start_offsets(), skip.job.snapshot().missed), (vec![0, 40, 50], 3));
    assert_eq!(
        (all.get_planned_offsets(), all.job.snapshot().missed),
        (vec![0, 10, 20, 30, 40, 50], 0)
    );
}

#[springtide::test]
async fn runs_missed_hourly_job_on_host_resume(test: TestRuntime) {
    let hourly = RecordingJob::new(&test, create_cron_trigger("0 0 * * * *", "UTC"));
    // The monotonic clock does not advance while the host is suspended.
    test.step_wall_clock(SignedDuration::from_mins(70)).await;
    assert_eq!(
        (hourly.get_planned_offsets(), hourly.get_start_offsets()),
        (vec![3600], vec![4200])
    );
}

#[springtide::test]
async fn skip_policy_tolerates_small_delay_and_records_missed_run(test: TestRuntime) {
    let options = JobOptions::new().missed(Missed::Skip).keep_history();
    let recorder = RecordingJob::with_options(
        &test,
        FixedRate::new(3 * DAY).initial_delay(3 * DAY),
        options,
        Duration::ZERO,
    );
    test.suspend(3 * DAY + 2 * SECOND).await;
    test.suspend(3 * DAY + HOUR).await;
    let outcomes: Vec<_> =
        recorder.job.snapshot().history.into_iter().map(|run| run.outcome).collect();
    assert!(matches!(outcomes[..], [RunOutcome::Succeeded, RunOutcome::Missed(1)]), "{outcomes:?}");
}

#[springtide::test]
async fn random_clock_changes_cause_no_early_repeated_or_uncounted_run(test: TestRuntime) {
    let mut random = fastrand::Rng::with_seed(3);
    // Nearly every minute, as fixed times. A wildcard schedule would repeat after a backward step.
    let recorder = [Missed::RunOnce, Missed::Skip, Missed::RunAll].map(|policy| {
        schedule_with_missed_policy(&test, create_cron_trigger("0 0-58 0-22 * * *", "UTC"), policy)
    });
    let mut latest_time = test.now();
    for _ in 0..200 {
        let span = SECOND * random.u32(..600);
        match random.u8(..4) {
            0 => test.suspend(span).await,
            1 => test.step_wall_clock(SignedDuration::from_secs(random.i64(-900..9000))).await,
            _ => test.advance(span).await,
        }
        latest_time = latest_time.max(test.now());
    }
    for recorder in recorder {
        assert!(recorder.planned().is_sorted_by(|a, b| a < b));
        assert!(recorder.runs.items().iter().all(|run| run.started() >= run.planned()));
        let job = recorder.job.snapshot();
        let minutes = 1..=latest_time.duration_since(recorder.origin).as_mins();
        let expected = minutes.filter(|minute| minute % 60 < 59 && minute / 60 % 24 < 23).count();
        assert_eq!(job.runs + job.missed + job.skipped, expected as u64);
    }
}
