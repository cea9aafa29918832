//! How many calls run, in which order, and on which threads.

use std::collections::HashSet;
use std::sync::LazyLock;
use std::time::Duration;

use springtide::testing::TestRuntime;
use springtide::{Limits, LimitsError, Pool, TokioRuntime};
use springtide_tests::{Gauge, Latch, Log, builder, get_thread_name};

use crate::{join_calls, spawn_call, spawn_latched};

#[springtide::test(clock = "real", runtime = builder()
    .executor("core", Pool::new().core_size(3))
    .executor("max", Pool::new().max_size(3))
    .executor("core and max", Pool::new().core_size(1).max_size(3))
    .executor("max and queue", Pool::new().max_size(3).queue_capacity(9))
    .executor("all three", Pool::new().core_size(3).queue_capacity(9).max_size(8)))]
async fn every_configuration_of_three_permits_runs_three_calls(test: TestRuntime) {
    for name in ["core", "max", "core and max", "max and queue", "all three"] {
        for kinds in [[false, false], [true, true], [false, true]] {
            let (pool, latch) = (test.executor(name).unwrap(), Latch::default());
            let calls: Vec<_> =
                (0..7).map(|n| spawn_latched(&pool, kinds[n % 2], &latch)).collect();
            latch.wait_for_arrivals(3).await;
            let stats = pool.stats();
            assert_eq!((stats.active, stats.queued), (3, 4), "{name}");
            latch.open();
            join_calls(calls).await;
        }
    }
}

#[springtide::test(clock = "real", runtime = builder().executor("pool", Pool::new().core_size(1).queue_capacity(1).max_size(3)))]
async fn pool_queues_then_grows_then_rejects(test: TestRuntime) {
    let pool = test.executor("pool").unwrap();
    for is_async in [false, true, false] {
        let (started, latch) = (Log::default(), Latch::default());
        let spawn_numbered = |number| {
            let (started, latch) = (started.clone(), latch.clone());
            if is_async {
                pool.spawn(async move {
                    started.push(number);
                    latch.wait().await;
                })
            } else {
                pool.spawn_blocking(move || {
                    started.push(number);
                    latch.wait_blocking();
                })
            }
        };
        let calls: Vec<_> = (1..=4).map(spawn_numbered).collect();
        assert!(spawn_numbered(5).await.unwrap_err().is_rejected());
        let mut running = started.wait_for_len(3).await;
        running.sort_unstable();
        assert_eq!(running, [1, 3, 4]);
        latch.open();
        join_calls(calls).await;
        assert_eq!(started.items()[3], 2);
    }
}

#[springtide::test(clock = "real", runtime = builder().executor("one", Pool::new().max_size(1).queue_capacity(0)))]
async fn releases_permit_before_handle_resolves(test: TestRuntime) {
    let one = test.executor("one").unwrap();
    let mut threads = HashSet::new();
    for round in 0..5000 {
        let is_async = round % 3 == 0;
        threads.insert((is_async, spawn_call(&one, is_async, get_thread_name).await.unwrap()));
    }
    assert_eq!(threads.len(), 2, "one thread of each kind: {threads:?}");
}

#[springtide::test(clock = "real", runtime = builder().executor("one", Pool::new().max_size(1)))]
async fn single_permit_runs_both_kinds_in_order(test: TestRuntime) {
    let (one, order) = (test.executor("one").unwrap(), Log::default());
    let mut random = fastrand::Rng::with_seed(1);
    let calls = (0..3000).map(|number| {
        let order = order.clone();
        spawn_call(&one, random.u8(..) < 100, move || order.push(number))
    });
    join_calls(calls.collect::<Vec<_>>()).await;
    assert_eq!(order.items(), (0..3000).collect::<Vec<_>>());
}

#[springtide::test(clock = "real", runtime = builder())]
async fn unsized_pool_runs_512_fns_and_10_000_futures(test: TestRuntime) {
    let (pool, latch) = (test.executor("default").unwrap(), Latch::default());
    let calls: Vec<_> = (0..10_520).map(|n| spawn_latched(&pool, n >= 520, &latch)).collect();
    latch.wait_for_arrivals(10_512).await;
    let stats = pool.stats();
    assert_eq!((stats.active, stats.queued), (10_512, 8));
    assert!(stats.threads <= 512 + std::thread::available_parallelism().unwrap().get());
    latch.open();
    join_calls(calls).await;
}

#[springtide::test(clock = "real", runtime = builder().executor("two", Pool::new().max_size(2)))]
async fn long_call_after_burst_does_not_delay_next_call(test: TestRuntime) {
    let two = test.executor("two").unwrap();
    let has_two_threads = std::thread::available_parallelism().unwrap().get() > 1;
    for is_async in [false, has_two_threads].repeat(10) {
        let mut calls: Vec<_> = (0..5000).map(|_| spawn_call(&two, is_async, || ())).collect();
        let latch = Latch::default();
        let blocked = latch.clone();
        // Even the future blocks its thread, as one that computes would.
        calls.push(spawn_call(&two, is_async, move || blocked.wait_blocking()));
        calls.push(spawn_call(&two, is_async, move || latch.open()));
        join_calls(calls).await;
    }
}

static TWO_THREADS: LazyLock<tokio::runtime::Runtime> = LazyLock::new(|| {
    tokio::runtime::Builder::new_multi_thread().worker_threads(2).build().unwrap()
});

#[springtide::test(clock = "real", runtime = builder()
    .executor("one", TokioRuntime::new(TWO_THREADS.handle().clone()).max_size(1)))]
async fn worker_migrates_from_blocked_thread_after_yield(test: TestRuntime) {
    let (one, latch) = (test.executor("one").unwrap(), Latch::default());
    let (same_executor, blocked) = (one.clone(), latch.clone());
    // The task runs on the worker's thread as soon as that yields, with the next call queued.
    let first = one.spawn(async move {
        (
            tokio::spawn(async move { blocked.wait_blocking() }),
            spawn_call(&same_executor, true, move || latch.open()),
        )
    });
    let (task, next) = first.await.unwrap();
    task.await.unwrap();
    next.await.unwrap();
}

#[springtide::test(clock = "real", runtime = builder()
    .executor("full", Pool::new().max_size(1))
    .executor("free", Pool::new().max_size(1).thread_name_prefix("other#")))]
async fn saturated_pool_does_not_delay_other_pools(test: TestRuntime) {
    let latch = Latch::default();
    let blocked_calls = [false, true, false]
        .map(|is_async| spawn_latched(&test.executor("full").unwrap(), is_async, &latch));
    let free = test.executor("free").unwrap();
    assert_eq!(spawn_call(&free, false, get_thread_name).await.unwrap(), "other#1");
    assert_eq!(spawn_call(&free, true, get_thread_name).await.unwrap(), "other#2");
    latch.open();
    join_calls(blocked_calls).await;
}

#[springtide::test(clock = "real", runtime = builder().executor("pool", Pool::new().core_size(2).max_size(6)))]
async fn starts_threads_on_demand_and_shrinks_to_core_size(test: TestRuntime) {
    let (pool, latch) = (test.executor("pool").unwrap(), Latch::default());
    assert_eq!(pool.stats().threads, 0);
    let calls: Vec<_> = (0..6).map(|_| spawn_latched(&pool, false, &latch)).collect();
    latch.wait_for_arrivals(6).await;
    latch.open();
    join_calls(calls).await;
    assert_eq!(pool.stats().threads, 6);

    pool.resize(Limits { keep_alive: Some(Duration::from_millis(1)), ..Limits::default() })
        .unwrap();
    while pool.stats().threads > 2 {
        tokio::task::yield_now().await;
    }
    let names =
        join_calls((0..50).map(|_| spawn_call(&pool, false, get_thread_name)).take(1)).await;
    assert!(names[0].as_str() <= "pool-6", "a core thread took the call");
    assert_eq!(pool.stats().threads, 2);
}

#[springtide::test(clock = "real", runtime = builder().executor("pool", Pool::new().max_size(1).queue_capacity(4)))]
async fn resize_applies_immediately_and_loses_no_call(test: TestRuntime) {
    let (pool, latch) = (test.executor("pool").unwrap(), Latch::default());
    let calls: Vec<_> = (0..5).map(|n| spawn_latched(&pool, n % 2 == 0, &latch)).collect();
    pool.resize(Limits { max_size: Some(3), ..Limits::default() }).unwrap();
    latch.wait_for_arrivals(3).await;

    pool.resize(Limits { max_size: Some(1), queue_capacity: Some(0), ..Limits::default() })
        .unwrap();
    assert!(spawn_call(&pool, false, || ()).await.unwrap_err().is_rejected());
    let invalid_resize = pool.resize(Limits { core_size: Some(2), ..Limits::default() });
    assert_eq!(invalid_resize, Err(LimitsError::CoreAboveMax { core_size: 2, max_size: 1 }));
    assert_eq!(pool.limits().core_size, None);
    latch.open();
    join_calls(calls).await;

    pool.resize(Limits { queue_capacity: Some(1000), ..Limits::default() }).unwrap();
    let gauge = Gauge::default();
    let measured = (0..1000).map(|n| {
        let gauge = gauge.clone();
        spawn_call(&pool, n % 7 == 0, move || drop(gauge.enter()))
    });
    join_calls(measured.collect::<Vec<_>>()).await;
    assert_eq!(gauge.peak(), 1);
}

/// No system can allocate a stack of this size.
const OVERSIZED_STACK: usize = usize::MAX / 4;

#[springtide::test(clock = "real", runtime = builder()
    .executor("pool", Pool::new().stack_size(OVERSIZED_STACK))
    .executor("each", springtide::ThreadPerCall::new().stack_size(OVERSIZED_STACK)))]
async fn thread_spawn_failure_rejects_call(test: TestRuntime) {
    for (name, is_async) in [("pool", false), ("pool", true), ("each", false), ("each", true)] {
        let executor = test.executor(name).unwrap();
        for _ in 0..3 {
            let error = spawn_call(&executor, is_async, || ()).await.unwrap_err();
            assert!(error.is_rejected(), "{error}");
        }
        assert_eq!(executor.stats().active, 0);
    }
    assert!(test.shutdown().await.is_clean());
}
