//! The policies that apply when an executor is full.

use futures_util::FutureExt;
use springtide::testing::TestRuntime;
use springtide::{Builder, OnFull, Pool, wait_for_room, wait_for_room_blocking};
use springtide_tests::{Gauge, Latch, Log, builder, get_failures, get_thread_name};

use crate::{join_calls, spawn_call, spawn_latched};

fn configure_small_pool(policy: OnFull) -> Builder {
    builder().executor("small", Pool::new().max_size(1).queue_capacity(2).on_full(policy))
}

/// Fills the pool, makes one more call, and returns which of the four were rejected.
async fn overflow_pool(test: &TestRuntime, is_async: bool) -> Vec<bool> {
    let (small, latch) = (test.executor("small").unwrap(), Latch::default());
    let calls: Vec<_> = (0..4).map(|_| spawn_latched(&small, is_async, &latch)).collect();
    latch.open();
    let results = futures_util::future::join_all(calls).await;
    results.into_iter().map(|result| result.is_err_and(|error| error.is_rejected())).collect()
}

#[springtide::test(clock = "real", runtime = configure_small_pool(OnFull::Reject))]
async fn reject_policy_rejects_new_call(test: TestRuntime) {
    assert_eq!(overflow_pool(&test, false).await, [false, false, false, true]);
    assert_eq!(overflow_pool(&test, true).await, [false, false, false, true]);
    let stats = test.executor("small").unwrap().stats();
    assert_eq!((stats.completed, stats.rejected), (6, 2));
}

#[springtide::test(clock = "real", runtime = configure_small_pool(OnFull::Discard))]
async fn discard_policy_resolves_handle(test: TestRuntime) {
    assert_eq!(overflow_pool(&test, false).await, [false, false, false, true]);
}

#[springtide::test(clock = "real", runtime = configure_small_pool(OnFull::DiscardOldest))]
async fn discard_oldest_keeps_call_that_has_permit(test: TestRuntime) {
    for round in 0..200 {
        assert_eq!(overflow_pool(&test, round % 2 == 0).await, [false, true, false, false]);
    }
}

#[springtide::test(clock = "real", runtime = configure_small_pool(OnFull::CallerRuns))]
async fn caller_runs_executes_fn_on_caller_and_rejects_future(test: TestRuntime) {
    let (small, latch) = (test.executor("small").unwrap(), Latch::default());
    let calls: Vec<_> = (0..3).map(|_| spawn_latched(&small, false, &latch)).collect();
    let caller_run = spawn_call(&small, false, get_thread_name);
    assert!(caller_run.is_finished());
    assert_eq!(caller_run.await.unwrap(), get_thread_name());
    assert!(spawn_call(&small, false, || panic!("contained")).await.unwrap_err().is_panic());
    assert!(spawn_call(&small, true, || ()).await.unwrap_err().is_rejected());
    latch.open();
    join_calls(calls).await;
    assert_eq!(small.stats().completed, 5);
}

#[springtide::test(clock = "real", runtime = configure_small_pool(OnFull::Reject))]
async fn wait_for_room_loses_no_call(test: TestRuntime) {
    let (small, done) = (test.executor("small").unwrap(), Log::default());
    // Counts the calls that exist, which is what back-pressure bounds.
    let alive = Gauge::default();
    let submit = {
        let (done, alive) = (done.clone(), alive.clone());
        move |number: usize| {
            let (done, alive) = (done.clone(), alive.enter());
            spawn_call(&small, number.is_multiple_of(2), move || {
                done.push(number);
                drop(alive);
            })
        }
    };
    let blocking = std::thread::spawn({
        let submit = submit.clone();
        move || (0..1000).for_each(|number| drop(wait_for_room_blocking(|| submit(number))))
    });
    for number in 1000..2000 {
        wait_for_room(|| submit(number)).await;
    }
    assert_eq!(done.wait_for_len(2000).await.len(), 2000);
    blocking.join().unwrap();
    assert!(alive.peak() <= 1 + 2 + 2, "one running, two queued and one from each producer");
    assert!(get_failures(&test).items().is_empty());
}

#[springtide::test(clock = "real", runtime = configure_small_pool(OnFull::Reject))]
async fn dropping_wait_for_room_withdraws_call(test: TestRuntime) {
    let (small, latch) = (test.executor("small").unwrap(), Latch::default());
    let calls: Vec<_> = (0..3).map(|_| spawn_latched(&small, false, &latch)).collect();
    assert!(
        wait_for_room(|| spawn_call(&small, false, || panic!("it ran"))).now_or_never().is_none()
    );
    latch.open();
    join_calls(calls).await;
    assert!(test.shutdown().await.is_clean());
    assert_eq!((small.stats().completed, get_failures(&test).items().len()), (3, 0));
}

#[springtide::test(clock = "real", runtime = configure_small_pool(OnFull::Reject))]
async fn wait_for_room_on_same_pool_does_not_deadlock(test: TestRuntime) {
    let (small, done) = (test.executor("small").unwrap(), Log::default());
    let (same_pool, log) = (small.clone(), done.clone());
    small.spawn(async move {
        for number in 0..100 {
            let log = log.clone();
            wait_for_room(|| spawn_call(&same_pool, number % 2 == 0, move || log.push(number)))
                .await;
        }
    });
    assert_eq!(done.wait_for_len(100).await.len(), 100);
}
