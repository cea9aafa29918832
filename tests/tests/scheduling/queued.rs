//! Runs that wait in their executor's queue, or overlap.

use std::time::Duration;

use springtide::jiff::{SignedDuration, Timestamp};
use springtide::testing::TestRuntime;
use springtide::trigger::{FixedRate, Once};
use springtide::{Builder, Cause, JobOptions, OnFull, Overlap, Pool, RunOutcome, TaskHandle};
use springtide_tests::{Gauge, Log, builder, get_failures};

use crate::{HOUR, MINUTE, RecordingJob, SECOND};

fn configure_single_permit(on_full: OnFull) -> Builder {
    builder().executor("one", Pool::new().max_size(1).queue_capacity(3).on_full(on_full))
}

fn create_job_options() -> JobOptions {
    JobOptions::new().executor("one")
}

fn occupy_permit(test: &TestRuntime, duration: Duration) -> TaskHandle<()> {
    test.executor("one").unwrap().spawn(async move { tokio::time::sleep(duration).await })
}

#[springtide::test(runtime = configure_single_permit(OnFull::Reject))]
async fn queued_run_keeps_its_order_and_records_queue_wait(test: TestRuntime) {
    occupy_permit(&test, MINUTE);
    let recorder =
        RecordingJob::with_options(&test, FixedRate::new(HOUR), create_job_options(), SECOND);
    test.advance(SECOND).await;
    let later = occupy_permit(&test, MINUTE);
    let pool = test.executor("one").unwrap();
    assert_eq!((pool.stats().queued, recorder.job.snapshot().running), (2, 1));

    later.await.unwrap();
    assert_eq!((recorder.get_planned_offsets(), recorder.get_start_offsets()), (vec![0], vec![60]));
    assert_eq!((pool.stats().completed, pool.stats().queue_wait.total()), (3, 2 * MINUTE));
}

#[springtide::test(runtime = configure_single_permit(OnFull::Reject))]
async fn queue_wait_excludes_wall_clock_step(test: TestRuntime) {
    occupy_permit(&test, MINUTE);
    RecordingJob::with_options(&test, Once::after(Duration::ZERO), create_job_options(), SECOND);
    test.advance(SECOND).await;
    test.step_wall_clock(SignedDuration::from_hours(1)).await;
    test.advance(HOUR).await;
    assert_eq!(test.executor("one").unwrap().stats().queue_wait.total(), MINUTE);
}

#[springtide::test]
async fn cancel_drops_closure_that_active_runs_wait_on(test: TestRuntime) {
    let scheduler = test.scheduler().with_options(JobOptions::new().overlap(Overlap::Allow));
    let (closure_is_alive, _) = tokio::sync::watch::channel(());
    let job = scheduler.unwrap().schedule("job", FixedRate::new(SECOND), move |_| {
        let mut closure = closure_is_alive.subscribe();
        async move { closure.changed().await.unwrap_or_default() }
    });
    let job = job.unwrap();
    test.advance(2 * SECOND).await;
    assert_eq!(job.snapshot().running, 3);
    job.cancel();
    test.advance(SECOND).await;
    assert_eq!((job.snapshot().running, job.snapshot().successes), (0, 3));
}

#[springtide::test(runtime = configure_single_permit(OnFull::Reject))]
async fn cancelled_job_keeps_closure_only_for_queued_run(test: TestRuntime) {
    occupy_permit(&test, MINUTE);
    let (closures, runs) = (Gauge::default(), Log::default());
    let (guard, log) = (closures.enter(), runs.clone());
    let scheduler = test.scheduler().with_options(create_job_options()).unwrap();
    let job = scheduler.schedule_blocking("job", FixedRate::new(HOUR), move |_| {
        let _guard = &guard;
        log.push(());
    });
    test.advance(SECOND).await;
    job.unwrap().cancel();
    assert!(scheduler.job("job").is_none());

    test.advance(2 * HOUR).await;
    assert_eq!((runs.items().len(), closures.current()), (1, 0));
}

#[springtide::test(runtime = configure_single_permit(OnFull::DiscardOldest))]
async fn evicted_run_is_counted_and_job_continues(test: TestRuntime) {
    occupy_permit(&test, MINUTE);
    let recorder = RecordingJob::with_options(
        &test,
        FixedRate::new(HOUR),
        create_job_options(),
        Duration::ZERO,
    );
    test.advance(SECOND).await;
    for _ in 0..3 {
        occupy_permit(&test, SECOND);
    }
    test.advance(HOUR).await;
    assert_eq!((recorder.get_start_offsets(), recorder.job.snapshot().rejected), (vec![3600], 1));
    let causes: Vec<_> =
        get_failures(&test).items().iter().map(|failure| failure.cause().clone()).collect();
    assert!(matches!(causes[..], [Cause::Task(_), Cause::Stalled(_)]), "{causes:?}");
}

#[springtide::test(runtime = configure_single_permit(OnFull::Reject))]
async fn shutdown_reports_run_that_is_still_queued(test: TestRuntime) {
    occupy_permit(&test, HOUR);
    let recorder =
        RecordingJob::with_options(&test, Once::after(SECOND), create_job_options(), SECOND);
    test.advance(MINUTE).await;
    let report = test.shutdown().await;
    let queued: Vec<_> = report.cut_off().iter().filter(|call| !call.was_running()).collect();
    assert_eq!(
        queued.iter().map(|call| call.function()).collect::<Vec<_>>(),
        [recorder.job.name()]
    );
}

#[springtide::test]
async fn overlapping_runs_that_end_out_of_order_keep_their_times(test: TestRuntime) {
    let options = JobOptions::new().overlap(Overlap::Allow).keep_history();
    let (scheduler, origin) = (test.scheduler().with_options(options).unwrap(), test.now());
    let offset = move |time: Timestamp| time.duration_since(origin).as_secs();
    let job = scheduler.schedule("job", FixedRate::new(10 * SECOND), move |run| {
        tokio::time::sleep(if offset(run.planned()) % 20 == 0 { 25 * SECOND } else { SECOND })
    });
    test.advance(46 * SECOND).await;

    let history = job.unwrap().snapshot().history;
    assert!(history.iter().all(|run| matches!(run.outcome, RunOutcome::Succeeded)));
    let mut times: Vec<_> = history
        .iter()
        .map(|run| [Some(run.planned), run.started, run.finished].map(|time| offset(time.unwrap())))
        .collect();
    times.sort_unstable();
    assert_eq!(times, [[0, 0, 25], [10, 10, 11], [20, 20, 45], [30, 30, 31]]);
}

#[springtide::test(runtime = configure_single_permit(OnFull::Reject))]
async fn new_rate_counts_from_queued_run(test: TestRuntime) {
    occupy_permit(&test, MINUTE);
    let recorder =
        RecordingJob::with_options(&test, FixedRate::new(HOUR), create_job_options(), SECOND);
    test.advance(SECOND).await;
    let faster = FixedRate::new(10 * MINUTE);
    assert_eq!(recorder.job.preview(faster, 1).unwrap(), [recorder.origin + 10 * MINUTE]);
    recorder.job.reschedule(faster).unwrap();
    test.advance(10 * MINUTE).await;
    assert_eq!(
        (recorder.get_planned_offsets(), recorder.job.snapshot().skipped),
        (vec![0, 600], 0)
    );
}
