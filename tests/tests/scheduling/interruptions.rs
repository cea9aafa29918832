//! Occurrences that wait behind a run, and runs that hang, block or are cancelled.

use std::time::Duration;

use springtide::testing::TestRuntime;
use springtide::trigger::{FixedDelay, FixedRate, Once, TriggerContext};
use springtide::{CustomExecutor, JobOptions, Overlap, Run, Task};
use springtide_tests::{Log, builder};

use crate::{HOUR, MINUTE, RecordingJob, SECOND};

/// Pauses `watched` at 15 s, during a manual run of a minute, and resumes it at 5 minutes.
async fn pause_behind_manual_run(test: &TestRuntime, recorder: &RecordingJob) {
    recorder.job.run_now().unwrap();
    test.advance(15 * SECOND).await;
    recorder.job.pause();
    test.advance(285 * SECOND).await;
    recorder.job.resume();
    test.advance(2 * MINUTE).await;
}

#[springtide::test]
async fn runs_waiting_single_occurrence_on_resume(test: TestRuntime) {
    let recorder =
        RecordingJob::with_options(&test, Once::after(10 * SECOND), JobOptions::new(), MINUTE);
    pause_behind_manual_run(&test, &recorder).await;
    assert_eq!(
        (recorder.get_planned_offsets(), recorder.get_start_offsets()),
        (vec![0, 10], vec![0, 300])
    );
}

#[springtide::test]
async fn runs_waiting_custom_occurrence_on_resume(test: TestRuntime) {
    let mut times = [test.now() + 10 * SECOND].into_iter();
    let trigger = move |_: &TriggerContext| times.next();
    let recorder = RecordingJob::with_options(&test, trigger, JobOptions::new(), MINUTE);
    pause_behind_manual_run(&test, &recorder).await;
    assert_eq!(
        (recorder.get_planned_offsets(), recorder.get_start_offsets()),
        (vec![0, 10], vec![0, 300])
    );
}

#[springtide::test]
async fn runs_waiting_manual_run_while_paused(test: TestRuntime) {
    let recorder =
        RecordingJob::with_options(&test, FixedRate::new(HOUR), JobOptions::new(), MINUTE);
    test.advance(SECOND).await;
    recorder.job.run_now().unwrap();
    recorder.job.pause();
    test.advance(5 * MINUTE).await;
    assert_eq!(recorder.get_start_offsets(), [0, 60]);
}

#[springtide::test]
async fn counts_queued_periodic_occurrence_as_skipped_on_pause(test: TestRuntime) {
    let options = JobOptions::new().overlap(Overlap::Queue);
    let recorder = RecordingJob::with_options(&test, FixedRate::new(40 * SECOND), options, MINUTE);
    test.advance(45 * SECOND).await;
    recorder.job.pause();
    test.advance(5 * MINUTE).await;
    assert_eq!((recorder.get_start_offsets(), recorder.job.snapshot().skipped), (vec![0], 1));
}

#[springtide::scheduled(
    name = "stacked_delay",
    fixed_delay = "1m",
    initial_delay = "10s",
    jitter = "5s"
)]
#[springtide::scheduled(initial_delay = "10s")]
fn stacked_delay() {}

#[springtide::test(jobs = ["stacked_delay"])]
async fn fixed_delay_continues_after_coinciding_with_single_run(test: TestRuntime) {
    test.advance(HOUR).await;
    let run_count = test.job("stacked_delay").snapshot().runs;
    assert!((55..=61).contains(&run_count), "{run_count}");
}

#[springtide::test]
async fn last_run_is_the_newest_active_run_or_the_last_to_finish(test: TestRuntime) {
    let scheduler = test.scheduler().with_options(JobOptions::new().overlap(Overlap::Allow));
    let origin = test.now();
    let body = move |run: Run| {
        tokio::time::sleep(if run.planned() == origin { 25 * SECOND } else { SECOND })
    };
    let job = scheduler.unwrap().schedule("job", FixedRate::new(20 * SECOND), body).unwrap();
    let get_times = || {
        let run = job.last_run().unwrap();
        [Some(run.planned), run.started, run.finished]
            .map(|time| time.map(|time| time.duration_since(origin).as_secs()))
    };
    test.advance(20 * SECOND).await;
    assert_eq!(get_times(), [Some(20), Some(20), None]);
    test.advance(2 * SECOND).await;
    assert_eq!(get_times(), [Some(0), Some(0), None]);
    test.advance(4 * SECOND).await;
    assert_eq!(get_times(), [Some(0), Some(0), Some(25)]);
}

#[springtide::test(runtime = springtide_tests::builder())]
async fn marks_run_as_hung_after_a_minute_and_ten_times_delay_and_usual_duration(
    test: TestRuntime,
) {
    for (delay, usual, expected) in [(1, 1, 60), (30, 1, 300), (1, 20, 200)] {
        let runs = Log::default();
        let log = runs.clone();
        let body = move |run: Run| {
            log.push(run);
            tokio::time::sleep(if log.items().len() == 1 { usual * SECOND } else { HOUR })
        };
        let name = format!("{delay} {usual}");
        let job = test.scheduler().schedule(name, FixedDelay::new(delay * SECOND), body).unwrap();
        test.advance((usual + delay + expected - 1) * SECOND).await;
        assert_eq!(job.snapshot().hung_since, None);
        test.advance(SECOND).await;
        assert_eq!(job.snapshot().hung_since, Some(runs.items()[1].started()));
        job.cancel();
        test.advance(HOUR).await;
        assert_eq!(job.snapshot().hung_since, None);
    }
    let failures = springtide_tests::get_failures(&test).items();
    assert!(failures.iter().all(|it| matches!(it.cause(), springtide::Cause::Stalled(_))));
    assert!(failures.iter().map(springtide::Failure::function).eq(["1 1", "30 1", "1 20"]));
}

#[springtide::test]
async fn run_reports_its_own_cancellation_on_any_thread(test: TestRuntime) {
    let timed = JobOptions::new().timeout(SECOND);
    let [finished, timed_out] = [Duration::ZERO, MINUTE].map(|duration| {
        RecordingJob::with_options(&test, FixedRate::new(HOUR), timed.clone(), duration)
    });
    test.advance(2 * SECOND).await;
    assert_eq!(test.take_failures().len(), 1);
    let runs = [finished, timed_out].map(|recorder| recorder.runs.items().remove(0));
    let read = move || runs.each_ref().map(Run::is_cancelled);
    assert_eq!(read(), [false, true]);
    assert_eq!(std::thread::spawn(read.clone()).join().unwrap(), [false, true]);
    assert_eq!(
        test.executor("default").unwrap().spawn_blocking(read).await.unwrap(),
        [false, true]
    );
}

#[springtide::test(
    clock = "real",
    runtime = builder().executor("panics", CustomExecutor::new(|_: Task| panic!("on the timer")))
)]
async fn timer_continues_after_a_panic_on_its_thread(test: TestRuntime) {
    let scheduler = test.scheduler().with_options(JobOptions::new().executor("panics")).unwrap();
    let millisecond = Duration::from_millis(1);
    scheduler.schedule_blocking("job", FixedRate::new(millisecond), |_| ()).unwrap();
    springtide_tests::get_failures(&test).wait_for_len(2).await;

    let pool = test.executor("default").unwrap().with_timeout(millisecond);
    assert!(pool.spawn(std::future::pending::<()>()).await.unwrap_err().is_timeout());
}
