//! Overlap, timeouts, retries, jitter and executors.

use std::time::Duration;

use springtide::testing::TestRuntime;
use springtide::trigger::{FixedDelay, FixedRate};
use springtide::{CancelToken, Handle, Inline, JobOptions, OnFull, Overlap, Pool, RunOutcome};
use springtide_tests::{Gauge, Latch, Log, builder, get_failures};

use crate::{HOUR, MINUTE, RecordingJob, SECOND};

#[springtide::test]
async fn overlapping_run_is_skipped_queued_once_or_allowed(test: TestRuntime) {
    let [skip, queue, allow] = [Overlap::Skip, Overlap::Queue, Overlap::Allow].map(|policy| {
        RecordingJob::with_options(
            &test,
            FixedRate::new(10 * SECOND),
            JobOptions::new().overlap(policy),
            27 * SECOND,
        )
    });
    test.advance(MINUTE).await;
    assert_eq!((skip.get_start_offsets(), skip.job.snapshot().skipped), (vec![0, 30, 60], 4));
    assert_eq!(
        (queue.get_start_offsets(), queue.get_planned_offsets()),
        (vec![0, 27, 54], vec![0, 10, 30])
    );
    assert_eq!(allow.get_start_offsets(), [0, 10, 20, 30, 40, 50, 60]);
}

#[springtide::test(runtime = builder())]
async fn timeout_ends_hung_run_and_unblocks_later_runs(test: TestRuntime) {
    let hung =
        RecordingJob::with_options(&test, FixedRate::new(10 * SECOND), JobOptions::new(), HOUR);
    let timed = RecordingJob::with_options(
        &test,
        FixedRate::new(10 * SECOND),
        JobOptions::new().timeout(15 * SECOND),
        HOUR,
    );
    test.advance(40 * SECOND).await;
    assert_eq!(hung.job.snapshot().skips_in_a_row, 4);
    assert_eq!((timed.get_start_offsets(), timed.job.snapshot().failures), (vec![0, 20, 40], 2));
    assert_eq!(get_failures(&test).items().len(), 2);
}

/// Blocks for `duration` of virtual time, ignoring cancellation.
fn sleep_ignoring_cancellation(duration: Duration) {
    let default = Handle::current().unwrap().executor("default").unwrap();
    default.spawn(async move { tokio::time::sleep(duration).await }).join().unwrap();
}

#[springtide::test(runtime = builder())]
async fn timed_out_fn_is_reported_immediately_and_keeps_overlap_guard(test: TestRuntime) {
    let (running, signalled) = (Gauge::default(), Log::default());
    let (gauge, log) = (running.clone(), signalled.clone());
    let body = move |run: springtide::Run| {
        let _running = gauge.enter();
        sleep_ignoring_cancellation(25 * SECOND);
        log.push(run.is_cancelled());
    };
    let scheduler = test.scheduler().with_options(JobOptions::new().timeout(5 * SECOND)).unwrap();
    let job =
        scheduler.schedule_blocking("uncancellable", FixedRate::new(10 * SECOND), body).unwrap();
    test.advance(5 * SECOND).await;
    assert_eq!(get_failures(&test).items()[0].function(), "uncancellable");
    test.advance(24 * SECOND).await;
    assert_eq!((signalled.items(), running.peak(), job.snapshot().skipped), (vec![true], 1, 2));
    assert_eq!(get_failures(&test).items().len(), 1);
}

#[springtide::test(runtime = builder())]
async fn run_is_active_until_returned_call_ends(test: TestRuntime) {
    let timed_executor = test.executor("default").unwrap().with_timeout(5 * SECOND);
    let body = move |_| timed_executor.spawn_blocking(|| sleep_ignoring_cancellation(25 * SECOND));
    let job =
        test.scheduler().schedule_blocking("delegates", FixedRate::new(10 * SECOND), body).unwrap();
    test.advance(29 * SECOND).await;
    assert_eq!(
        (job.snapshot().failures, job.snapshot().skipped, get_failures(&test).items().len()),
        (1, 2, 1)
    );
}

#[springtide::test(runtime = builder())]
async fn job_timeout_cancels_returned_call(test: TestRuntime) {
    let (default, sleep_results) = (test.executor("default").unwrap(), Log::default());
    let log = sleep_results.clone();
    let call = move || {
        let log = log.clone();
        default.spawn_blocking(move || log.push(CancelToken::current().sleep(HOUR)))
    };
    let scheduler = test.scheduler().with_options(JobOptions::new().timeout(SECOND)).unwrap();
    let second_call = call.clone();
    scheduler.schedule_blocking("fn", FixedRate::new(HOUR), move |_| call()).unwrap();
    scheduler
        .schedule("async", FixedRate::new(HOUR), move |_| std::future::ready(second_call()))
        .unwrap();
    test.advance(2 * SECOND).await;
    assert_eq!(sleep_results.items(), [false, false]);
}

#[springtide::test(runtime = builder())]
async fn job_continues_after_err_or_panic(test: TestRuntime) {
    let attempts = Log::default();
    let body = move |_| {
        attempts.push(());
        match attempts.items().len() {
            1 => Err("first"),
            2 => panic!("second"),
            _ => Ok(()),
        }
    };
    let job = test.scheduler().schedule_blocking("flaky", FixedDelay::new(SECOND), body).unwrap();
    test.advance(SECOND).await;
    assert!(matches!(job.last_run().unwrap().outcome, RunOutcome::Failed(_)));
    assert_eq!((job.snapshot().failures_in_a_row, job.snapshot().last_success), (2, None));
    test.advance(SECOND).await;
    assert_eq!(
        (job.snapshot().failures_in_a_row, job.snapshot().last_success),
        (0, Some(test.now()))
    );
    assert_eq!(get_failures(&test).items().len(), 2);
}

#[springtide::test(runtime = builder())]
async fn retries_belong_to_one_run(test: TestRuntime) {
    let planned = Log::default();
    let log = planned.clone();
    let body = move |run: springtide::Run| {
        log.push(run.planned());
        std::future::ready(Err::<(), _>("down"))
    };
    let scheduler =
        test.scheduler().with_options(JobOptions::new().retry(2).backoff(SECOND)).unwrap();
    let (origin, job) =
        (test.now(), scheduler.schedule("retried", FixedRate::new(HOUR), body).unwrap());
    test.advance(MINUTE).await;
    assert_eq!(planned.items(), [origin; 3]);
    assert_eq!((job.snapshot().runs, get_failures(&test).items().len()), (1, 1));
}

#[springtide::test]
async fn jitter_delays_starts_and_keeps_planned_times(test: TestRuntime) {
    let recorder = RecordingJob::with_options(
        &test,
        FixedRate::new(MINUTE),
        JobOptions::new().jitter(30 * SECOND),
        Duration::ZERO,
    );
    test.advance(99 * MINUTE + 30 * SECOND).await;
    assert_eq!(recorder.get_planned_offsets(), (0..100).map(|step| 60 * step).collect::<Vec<_>>());
    let delays: Vec<_> = recorder.get_start_offsets().iter().map(|start| start % 60).collect();
    assert!(
        delays.iter().all(|&delay| delay < 30) && delays.iter().any(|&delay| delay != delays[0])
    );
}

#[springtide::test(runtime = builder().executor("shared", Pool::new().max_size(1).queue_capacity(0)))]
async fn rejected_run_is_counted_and_reported_and_job_continues(test: TestRuntime) {
    let latch = Latch::default();
    let waiting = latch.clone();
    test.executor("shared").unwrap().spawn(async move { waiting.wait().await });
    let recorder = RecordingJob::with_options(
        &test,
        FixedDelay::new(SECOND),
        JobOptions::new().executor("shared"),
        Duration::ZERO,
    );
    test.advance(SECOND).await;
    latch.open();
    test.advance(SECOND).await;
    assert_eq!((recorder.get_start_offsets(), recorder.job.snapshot().rejected), (vec![2], 2));
    assert_eq!(get_failures(&test).items().len(), 2);
}

#[springtide::test(clock = "real")]
async fn slow_job_does_not_delay_other_jobs(test: TestRuntime) {
    let latch = Latch::default();
    for slow in 0..20 {
        let latch = latch.clone();
        test.scheduler()
            .schedule_blocking(format!("slow {slow}"), FixedRate::new(HOUR), move |_| {
                latch.wait_blocking();
            })
            .unwrap();
    }
    latch.wait_for_arrivals(20).await;
    RecordingJob::new(&test, FixedRate::new(SECOND / 1000)).runs.wait_for_len(5).await;
    latch.open();
}

#[springtide::test(runtime = builder().executor("inline", Inline).executor("caller", Pool::new().on_full(OnFull::CallerRuns)))]
async fn rejects_executors_that_would_run_job_on_timer_thread(test: TestRuntime) {
    for (executor, expected) in [("inline", "give it a pool"), ("caller", "wait_for_room")] {
        let scheduler =
            test.scheduler().with_options(JobOptions::new().executor(executor)).unwrap();
        let error = scheduler.schedule_blocking("job", FixedRate::new(SECOND), |_| ()).unwrap_err();
        assert!(error.to_string().contains(expected), "{error}");
    }
}

#[springtide::test(runtime = builder())]
async fn fn_that_outlives_aborted_run_keeps_overlap_guard(test: TestRuntime) {
    let (default, running) = (test.executor("default").unwrap(), Gauge::default());
    let gauge = running.clone();
    let body = move |_| {
        let gauge = gauge.clone();
        std::future::ready(default.spawn_blocking(move || {
            drop((gauge.enter(), sleep_ignoring_cancellation(25 * SECOND)));
        }))
    };
    let scheduler =
        test.scheduler().with_options(JobOptions::new().timeout(SECOND).retry(2)).unwrap();
    let job = scheduler.schedule("delegates", FixedRate::new(10 * SECOND), body).unwrap();
    test.advance(59 * SECOND).await;
    assert_eq!((running.peak(), job.snapshot().failures, job.snapshot().skipped), (1, 2, 4));
}

#[springtide::test(runtime = builder())]
async fn does_not_retry_cancelled_job(test: TestRuntime) {
    let options = JobOptions::new().timeout(SECOND).retry(5).backoff(10 * SECOND);
    let recorder = RecordingJob::with_options(&test, FixedRate::new(HOUR), options, HOUR);
    test.advance(2 * SECOND).await;
    recorder.job.cancel();
    test.advance(HOUR).await;
    assert_eq!(recorder.planned().len(), 1);
}

#[springtide::test(clock = "real", runtime = builder().executor("small", Pool::new().max_size(1).queue_capacity(1).on_full(OnFull::DiscardOldest)))]
async fn call_evicted_by_run_completes_off_timer_thread(test: TestRuntime) {
    let (small, ended_on) = (test.executor("small").unwrap(), Log::default());
    let log = ended_on.clone();
    small.spawn(std::future::pending::<()>());
    small.spawn(async {}).on_complete(move |_| log.push(springtide_tests::get_thread_name()));
    RecordingJob::with_options(
        &test,
        FixedRate::new(HOUR),
        JobOptions::new().executor("small"),
        Duration::ZERO,
    );
    assert_ne!(ended_on.wait_for_len(1).await, ["springtide-timer"]);
}
