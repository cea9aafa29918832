//! Controlling a job, from other code and from its own runs.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use springtide::jiff::Timestamp;
use springtide::testing::TestRuntime;
use springtide::trigger::{FixedDelay, FixedRate, Once, Trigger, TriggerContext};
use springtide::{Job, JobOptions, JobStatus, Run, RunOutcome, ScheduleError};
use springtide_tests::Log;

use crate::{HOUR, MINUTE, RecordingJob, SECOND, create_cron_trigger};

#[springtide::test]
async fn pause_skips_due_occurrences_and_keeps_phase(test: TestRuntime) {
    let recorders = [
        RecordingJob::new(&test, FixedRate::new(10 * SECOND)),
        RecordingJob::new(&test, create_cron_trigger("*/10 * * * * *", "UTC")),
        RecordingJob::new(&test, FixedDelay::new(10 * SECOND)),
        RecordingJob::new(&test, Once::after(20 * SECOND)),
    ];
    test.advance(15 * SECOND).await;
    for recorder in &recorders {
        recorder.job.pause();
        assert_eq!(
            (recorder.job.next_run(), recorder.job.snapshot().status),
            (None, JobStatus::Paused)
        );
    }
    test.advance(20 * SECOND).await;
    for recorder in &recorders {
        recorder.job.resume();
    }
    test.advance(10 * SECOND).await;
    assert_eq!(
        recorders.each_ref().map(RecordingJob::get_start_offsets),
        [vec![0, 10, 40], vec![10, 40], vec![0, 10, 35, 45], vec![35]]
    );
    assert!(recorders.iter().all(|recorder| recorder.job.snapshot().missed == 0));
}

#[springtide::test]
async fn run_now_works_while_paused_and_never_overlaps(test: TestRuntime) {
    let recorder = RecordingJob::with_options(
        &test,
        create_cron_trigger("@yearly", "UTC"),
        JobOptions::new(),
        5 * SECOND,
    );
    recorder.job.pause();
    for _ in 0..3 {
        recorder.job.run_now().unwrap();
    }
    test.settle().await;
    assert!(matches!(recorder.job.last_run().unwrap().outcome, RunOutcome::Running));
    test.advance(MINUTE).await;
    assert_eq!(recorder.get_start_offsets(), [0, 5]);
}

#[springtide::test]
async fn reschedule_counts_from_last_run(test: TestRuntime) {
    let recorder = RecordingJob::new(&test, FixedRate::new(HOUR));
    test.advance(10 * SECOND).await;
    recorder.job.reschedule(FixedRate::new(MINUTE)).unwrap();
    assert!(recorder.job.reschedule(FixedRate::new(Duration::ZERO)).is_err());
    assert_eq!(
        recorder.job.upcoming(test.now() + HOUR, 2),
        [recorder.origin + MINUTE, recorder.origin + 2 * MINUTE]
    );
    test.advance(MINUTE).await;
    recorder.job.reschedule(create_cron_trigger("0 30 * * * *", "UTC")).unwrap();
    test.advance(HOUR).await;
    assert_eq!(recorder.get_start_offsets(), [0, 60, 1800]);
}

#[springtide::test]
async fn run_can_control_its_own_job(test: TestRuntime) {
    let (starts, origin) = (Log::default(), test.now());
    let log = starts.clone();
    let body = move |run: Run| {
        log.push(run.started().duration_since(origin).as_secs());
        let job = run.job().unwrap();
        match log.items().len() {
            1 => job.reschedule(FixedDelay::new(7 * SECOND)).unwrap(),
            2 => job.run_now().unwrap(),
            3 => job.pause(),
            _ => job.cancel(),
        }
    };
    let job =
        test.scheduler().schedule_blocking("self-controlling", Once::after(SECOND), body).unwrap();
    test.advance(MINUTE).await;
    job.resume();
    test.advance(HOUR).await;
    assert_eq!((starts.items(), job.snapshot().status), (vec![1, 8, 8, 60], JobStatus::Cancelled));
}

#[springtide::test]
async fn ended_job_releases_closure_and_name(test: TestRuntime) {
    let scheduler = test.scheduler();
    for is_cancelled in [true, false] {
        // The closure holds its own job, which would be a cycle.
        let job_cell = Arc::new(OnceLock::new());
        let (captured, freed) = (Arc::clone(&job_cell), Arc::downgrade(&job_cell));
        let job = scheduler
            .schedule_blocking("single", Once::after(MINUTE), move |_| {
                assert!(captured.get().is_some());
            })
            .unwrap();
        job_cell.set(job.clone()).unwrap();
        drop(job_cell);
        let duplicate = scheduler.schedule_blocking("single", Once::after(MINUTE), |_| ());
        assert_eq!(duplicate.unwrap_err(), ScheduleError::DuplicateName("single".into()));

        if is_cancelled {
            job.cancel();
        } else {
            test.advance(MINUTE).await;
        }
        assert!(freed.upgrade().is_none() && scheduler.jobs().is_empty());
        assert_eq!(job.run_now(), Err(ScheduleError::Ended("single".into())));
    }
}

#[springtide::test]
async fn history_is_bounded(test: TestRuntime) {
    let recorder = RecordingJob::with_options(
        &test,
        FixedRate::new(SECOND),
        JobOptions::new().keep_history(),
        SECOND / 4,
    );
    test.advance(200 * SECOND).await;
    let job = recorder.job.snapshot();
    assert_eq!((job.runs, job.history.len(), job.time_succeeding), (200, 50, 50 * SECOND));
    assert_eq!(job.history[49].planned, recorder.origin + 199 * SECOND);
}

#[springtide::test]
async fn control_commands_neither_lose_nor_repeat_occurrence(test: TestRuntime) {
    // Fixed times of day, which a backward step does not repeat.
    let hourly = || create_cron_trigger("0 0 1-23 * * *", "UTC");
    let recorder = RecordingJob::with_options(
        &test,
        hourly(),
        JobOptions::new().jitter(30 * MINUTE),
        Duration::ZERO,
    );
    // The occurrence is due, and almost surely still within its jitter delay.
    test.advance(HOUR + SECOND / 1000).await;
    recorder.job.pause();
    recorder.job.resume();
    recorder.job.reschedule(hourly()).unwrap();
    test.advance(30 * MINUTE).await;

    test.step_wall_clock(springtide::jiff::SignedDuration::from_mins(-35)).await;
    recorder.job.reschedule(hourly()).unwrap();
    test.advance(HOUR).await;
    assert_eq!(recorder.get_planned_offsets(), [3600]);
}

#[springtide::test]
async fn finds_every_live_job_by_name_under_churn(test: TestRuntime) {
    let (scheduler, mut random) = (test.scheduler(), fastrand::Rng::with_seed(3));
    let mut live = std::collections::BTreeSet::new();
    // It grows to over a thousand, shrinks to a few, and grows again.
    for add_percentage in [90, 0, 60] {
        for _ in 0..8000 {
            let number = random.usize(..1500);
            let name = format!("{}{number}", "a long name ".repeat(number % 4));
            if random.u8(..100) < add_percentage {
                let added = scheduler.schedule(&name, FixedRate::new(HOUR), |_| async {});
                assert_eq!(added.is_ok(), live.insert(name));
            } else {
                let found = scheduler.job(&name).inspect(|job| assert_eq!(job.name(), name));
                assert_eq!(found.map(|job| job.cancel()).is_some(), live.remove(&name));
            }
        }
        assert!(scheduler.jobs().iter().map(springtide::Job::name).eq(&live));
    }
}

#[springtide::test]
async fn trigger_that_cancels_its_job_can_read_it_on_drop(test: TestRuntime) {
    struct CancellingTrigger(Log<Job>, Log<u64>);
    impl Trigger for CancellingTrigger {
        fn next(&mut self, context: &TriggerContext) -> Option<Timestamp> {
            self.0.items().iter().for_each(Job::cancel);
            Some(context.now() + SECOND)
        }
    }
    impl Drop for CancellingTrigger {
        fn drop(&mut self) {
            self.1.push(self.0.items()[0].snapshot().runs);
        }
    }

    let (jobs, runs_at_drop) = (Log::default(), Log::default());
    jobs.push(RecordingJob::new(&test, CancellingTrigger(jobs.clone(), runs_at_drop.clone())).job);
    test.advance(5 * SECOND).await;
    assert_eq!(runs_at_drop.items(), [1]);
}
