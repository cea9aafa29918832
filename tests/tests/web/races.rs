//! Concurrent attempts to end a request: exactly one succeeds, and completion callbacks run once.

use std::sync::Barrier;
use std::thread;
use std::time::Duration;

use futures_util::{FutureExt, poll};
use springtide::Cause;
use springtide::testing::TestRuntime;
use springtide::web::{AsyncContext, Waiters, WebTask};

use crate::event_log::{EventLog, get_error_kind};

const ROUND_COUNT: usize = 300;

/// Runs `actions` concurrently, spawning their threads in an order seeded by `round`.
fn run_concurrently(
    test: &TestRuntime,
    round: usize,
    mut actions: Vec<Box<dyn FnOnce() + Send + '_>>,
) {
    fastrand::Rng::with_seed(round as u64).shuffle(&mut actions);
    let start = &Barrier::new(actions.len());
    thread::scope(|scope| {
        for action in actions {
            scope.spawn(move || {
                start.wait();
                test.enter(action);
            });
        }
    });
}

#[track_caller]
fn assert_single_outcome(log: &EventLog) {
    let (completions, outcomes): (Vec<_>, Vec<_>) =
        log.get_entries().into_iter().partition(|entry| entry == "completed");
    assert_eq!((outcomes.len(), completions.len()), (1, 1), "{:?}", log.get_entries());
}

/// Advances the clock so that the next poll finds a 1 ms timeout expired.
async fn wait_for_expiry() {
    tokio::time::sleep(Duration::from_millis(1)).await;
}

#[springtide::test]
async fn deferred_result_ends_once(test: TestRuntime) {
    let waiters = Waiters::new();
    for round in 0..ROUND_COUNT {
        let log = EventLog::default();
        let errors = log.clone();
        let mut request = (waiters.wait(round).timeout(Duration::from_millis(1)))
            .on_timeout(log.create_recorder("timeout"))
            .on_error(move |error| errors.record(get_error_kind(&Cause::Task(error))))
            .on_completion(log.create_recorder("completed"));
        assert!(poll!(&mut request).is_pending());
        wait_for_expiry().await;

        let setter = request.clone();
        let record_if = |succeeded: bool, entry| _ = succeeded.then(|| log.record(entry));
        let is_last = round == ROUND_COUNT - 1;
        run_concurrently(
            &test,
            round,
            vec![
                Box::new(|| record_if(setter.set_result(()), "set")),
                Box::new(|| record_if(waiters.publish(&round, ()) == 1, "published")),
                Box::new(
                    || if round % 2 == 0 { drop(request) } else { drop(request.now_or_never()) },
                ),
                Box::new(|| _ = is_last.then(|| test.begin_shutdown())),
            ],
        );
        assert_single_outcome(&log);
        assert_eq!((waiters.len(), test.parked_requests()), (0, 0));
    }
}

#[springtide::test(clock = "real")]
async fn task_ends_once() {
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..ROUND_COUNT {
        let log = EventLog::default();
        let [work, timeout, disconnect_after] =
            [(); 3].map(|()| Duration::from_micros(random.u64(..2000)));
        let (timeouts, errors) = (log.clone(), log.clone());
        let record_failure = |log: EventLog, entry| {
            log.record(entry);
            false
        };
        let task = WebTask::blocking(move || (thread::sleep(work), true).1)
            .timeout(timeout)
            .on_timeout(move || record_failure(timeouts, "timeout"))
            .on_error(move |_| record_failure(errors, "disconnect"))
            .on_completion(log.create_recorder("completed"));
        if let Ok(Ok(true)) = tokio::time::timeout(disconnect_after, task).await {
            log.record("result");
        }
        assert_single_outcome(&log);
    }
}

#[springtide::test(clock = "real", runtime = springtide::Runtime::builder().on_error(|_| ()))]
async fn stream_ends_once(test: TestRuntime) {
    for round in 0..ROUND_COUNT {
        let log = EventLog::default();
        let errors = log.clone();
        let context = AsyncContext::new()
            .on_error(move |cause, _| errors.record(get_error_kind(cause)))
            .on_completion(log.create_recorder("completed"));
        let request = context.clone().into_future();

        let complete = || _ = context.complete().then(|| log.record("complete"));
        let is_last = round == ROUND_COUNT - 1;
        run_concurrently(
            &test,
            round,
            vec![
                Box::new(complete),
                Box::new(complete),
                Box::new(|| context.start_blocking(|_| Err("failed".into()))),
                Box::new(|| drop(request)),
                Box::new(|| _ = is_last.then(|| test.begin_shutdown())),
            ],
        );
        log.wait_for_entry("completed").await;
        assert_single_outcome(&log);
        assert_eq!(test.parked_requests(), 0);
    }
}
