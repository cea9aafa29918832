//! Runs that end, or get stuck, before they first suspend.

use std::future::poll_fn;
use std::task::Poll;
use std::time::Duration;

use springtide::jiff::{SignedDuration, Timestamp};
use springtide::testing::TestRuntime;
use springtide::trigger::{FixedRate, Trigger, TriggerContext};
use springtide::{
    Builder, CancelToken, Cause, CustomExecutor, Failure, Job, JobOptions, Pool, Run, RunOutcome,
    Task,
};
use springtide_tests::{Latch, Log, builder, get_failures};

use crate::{HOUR, SECOND};

fn configure_single_permit() -> Builder {
    builder().executor("one", Pool::new().max_size(1))
}

/// Schedules an async or blocking job on `one`, whose runs never suspend.
fn add_job(
    test: &TestRuntime,
    (name, is_async): (&str, bool),
    trigger: impl Trigger,
    body: impl Fn(Run) + Clone + Send + Sync + 'static,
) -> Job {
    let scheduler = test.scheduler().with_options(JobOptions::new().executor("one")).unwrap();
    let added = if is_async {
        scheduler.schedule(name, trigger, move |run| {
            let body = body.clone();
            async move { body(run) }
        })
    } else {
        scheduler.schedule_blocking(name, trigger, body)
    };
    added.unwrap()
}

async fn assert_shutdown_reports_and_signals_stuck_run(test: TestRuntime, is_async: bool) {
    let (latch, observed) = (Latch::default(), Log::default());
    let (stuck, log) = (latch.clone(), observed.clone());
    let job = add_job(&test, ("stuck", is_async), FixedRate::new(HOUR), move |_| {
        stuck.wait_blocking();
        log.push(CancelToken::current().is_cancelled());
    });
    latch.wait_for_arrivals(1).await;
    job.cancel();

    let report = test.shutdown().await;
    let aborted: Vec<_> =
        report.cut_off().iter().map(|call| (call.function(), call.was_running())).collect();
    assert_eq!(aborted, [("stuck", true)]);
    latch.open();
    assert_eq!(observed.wait_for_len(1).await, [true]);
}

#[springtide::test(clock = "real", runtime = configure_single_permit().shutdown_grace(Duration::ZERO))]
async fn shutdown_reports_cancelled_fn_job_that_never_read_its_token(test: TestRuntime) {
    assert_shutdown_reports_and_signals_stuck_run(test, false).await;
}

#[springtide::test(clock = "real", runtime = configure_single_permit().shutdown_grace(Duration::ZERO))]
async fn shutdown_reports_cancelled_async_job_that_blocks_its_thread(test: TestRuntime) {
    assert_shutdown_reports_and_signals_stuck_run(test, true).await;
}

#[springtide::test(runtime = configure_single_permit())]
async fn counts_run_once_whether_it_returns_panics_or_reads_its_token(test: TestRuntime) {
    for (name, is_async) in [("blocking", false), ("async", true)] {
        let (pool, origin) = (test.executor("one").unwrap(), test.now());
        let (before, reported) = (pool.stats(), get_failures(&test).items().len());
        let job = add_job(&test, (name, is_async), FixedRate::new(SECOND), move |run| {
            match run.planned().duration_since(origin).as_secs() % 3 {
                0 => {}
                1 => assert!(!run.is_cancelled()),
                _ => panic!("the third"),
            }
        });
        test.advance(5 * SECOND).await;
        job.cancel();

        let (job, after) = (job.snapshot(), pool.stats());
        assert_eq!((job.runs, job.successes, job.failures, job.running), (6, 4, 2, 0));
        let counts =
            (after.completed - before.completed, after.failed - before.failed, after.active);
        assert_eq!(counts, (6, 2, 0));
        assert_eq!(after.run_time.samples(), after.queue_wait.samples());
        assert!(after.run_time.samples() > before.run_time.samples());
        assert!(matches!(
            job.last_failure.unwrap().outcome,
            RunOutcome::Failed(Cause::Task(error)) if error.is_panic()
        ));
        let reports = get_failures(&test).items().split_off(reported);
        assert_eq!(reports.iter().map(Failure::function).collect::<Vec<_>>(), [name; 2]);
    }
}

#[springtide::test]
async fn polls_suspended_run_only_after_wake(test: TestRuntime) {
    let wakers = Log::default();
    let log = wakers.clone();
    let body = move |_| {
        let log = log.clone();
        poll_fn(move |cx| {
            log.push(cx.waker().clone());
            if log.items().len() < 2 { Poll::Pending } else { Poll::Ready(()) }
        })
    };
    let job = test.scheduler().schedule("job", FixedRate::new(HOUR), body).unwrap();
    test.advance(SECOND).await;
    assert_eq!((wakers.items().len(), job.snapshot().running), (1, 1));

    wakers.items()[0].wake_by_ref();
    test.settle().await;
    assert_eq!((wakers.items().len(), job.snapshot().successes), (2, 1));
}

#[springtide::test(runtime = configure_single_permit())]
async fn run_and_trigger_can_join_call_on_their_full_pool(test: TestRuntime) {
    let (pool, done) = (test.executor("one").unwrap(), Log::default());
    let log = done.clone();
    let join_nested_call =
        move |label| log.push(pool.spawn_blocking(move || label).join().unwrap());
    let in_trigger = join_nested_call.clone();
    let trigger = move |context: &TriggerContext| {
        if context.last_finished().is_some() {
            in_trigger("trigger");
            return None;
        }
        Some(context.now())
    };
    add_job(&test, ("job", false), trigger, move |_| join_nested_call("run"));
    assert_eq!(done.wait_for_len(2).await, ["run", "trigger"]);
}

/// Occupies the only permit, so that runs queue until the returned latch is opened.
async fn occupy_permit(test: &TestRuntime) -> Latch {
    let latch = Latch::default();
    let blocking_latch = latch.clone();
    test.executor("one").unwrap().spawn(async move { blocking_latch.wait().await });
    latch.wait_for_arrivals(1).await;
    latch
}

/// Spins for `duration`, and returns its start and end times.
fn spin_for(duration: SignedDuration) -> (Timestamp, Timestamp) {
    let start_time = Timestamp::now();
    while Timestamp::now() < start_time + duration {}
    (start_time, Timestamp::now())
}

#[springtide::test(clock = "real", runtime = configure_single_permit())]
async fn records_accurate_times_for_consecutive_runs(test: TestRuntime) {
    const JOB_COUNT: usize = 2000;
    for is_async in [false, true] {
        let (spans, latch) = (Log::default(), occupy_permit(&test).await);
        let mut random = fastrand::Rng::with_seed(7);
        let jobs: Vec<_> = (0..JOB_COUNT)
            .map(|number| {
                let duration =
                    SignedDuration::from_micros(if random.u8(..20) == 0 { 100 } else { 0 });
                let (spans, name) = (spans.clone(), format!("{is_async} {number}"));
                add_job(&test, (&name, is_async), FixedRate::new(HOUR), move |_| {
                    let (start_time, end_time) = spin_for(duration);
                    spans.push((number, start_time, end_time));
                })
            })
            .collect();
        latch.open();
        let spans = spans.wait_for_len(JOB_COUNT).await;
        // The worker takes this call once it has recorded the last run.
        let pool = test.executor("one").unwrap();
        if is_async { pool.spawn(async {}) } else { pool.spawn_blocking(|| ()) }.await.unwrap();

        let mut previous_end_time = Timestamp::UNIX_EPOCH;
        for (number, start_time, end_time) in spans {
            let run = jobs[number].last_run().unwrap();
            let (started, finished) = (run.started.unwrap(), run.finished.unwrap());
            assert!(
                run.planned <= started && started <= start_time && started <= finished,
                "{run:?}"
            );
            assert!(started >= previous_end_time && finished >= end_time, "{run:?}");
            previous_end_time = end_time;
        }
    }
}

#[springtide::test(clock = "real", runtime = configure_single_permit().executor("here", CustomExecutor::new(Task::run)))]
async fn job_running_on_timer_thread_can_join_calls(test: TestRuntime) {
    let (pool, done) = (test.executor("one").unwrap(), Log::default());
    let scheduler = test.scheduler().with_options(JobOptions::new().executor("here")).unwrap();
    let log = done.clone();
    let body = move |_| {
        for _ in 0..100 {
            pool.spawn_blocking(|| ()).join().unwrap();
        }
        log.push(());
    };
    scheduler.schedule_blocking("job", FixedRate::new(HOUR), body).unwrap();
    done.wait_for_len_blocking(1);
}
