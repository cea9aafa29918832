//! Calls that wait for calls on their own busy pool.

use futures_util::future::join_all;
use springtide::testing::TestRuntime;
use springtide::{Builder, ExecutorSpec, Pool, TaskHandle, ThreadPerCall, async_task};
use springtide_tests::{Gauge, Latch, builder};

use crate::join_calls;

fn configure_executor(executor: impl Into<ExecutorSpec>) -> Builder {
    builder().executor("nested", executor)
}

/// Counts the nodes of a tree. The bits of `kinds` select which levels are async, and `working`
/// counts the calls that are not waiting.
fn spawn_tree(depth: u32, width: usize, kinds: u64, working: Gauge) -> TaskHandle<usize> {
    if kinds & 1 == 1 {
        async_node(depth, width, kinds, working)
    } else {
        blocking_node(depth, width, kinds, working)
    }
}

fn spawn_children(depth: u32, width: usize, kinds: u64, working: &Gauge) -> Vec<TaskHandle<usize>> {
    let _working = working.enter();
    let width = if depth == 0 { 0 } else { width };
    (0..width)
        .map(|_| spawn_tree(depth - 1, width, kinds.rotate_right(1), working.clone()))
        .collect()
}

#[async_task("nested")]
fn blocking_node(depth: u32, width: usize, kinds: u64, working: Gauge) -> usize {
    1 + spawn_children(depth, width, kinds, &working)
        .into_iter()
        .map(|child| child.join().unwrap())
        .sum::<usize>()
}

#[async_task("nested")]
async fn async_node(depth: u32, width: usize, kinds: u64, working: Gauge) -> usize {
    1 + join_all(spawn_children(depth, width, kinds, &working))
        .await
        .into_iter()
        .map(Result::unwrap)
        .sum::<usize>()
}

const KIND_PATTERNS: [u64; 4] = [0, u64::MAX, 0x5555_5555_5555_5555, 0x1234_5678_9abc_def0];

#[springtide::test(clock = "real", runtime = configure_executor(Pool::new().max_size(1).queue_capacity(1)))]
async fn chain_of_any_kinds_finishes_with_one_permit() {
    for kinds in KIND_PATTERNS {
        let working = Gauge::default();
        assert_eq!(spawn_tree(300, 1, kinds, working.clone()).await.unwrap(), 301);
        assert_eq!(working.peak(), 1);
    }
}

#[springtide::test(clock = "real", runtime = configure_executor(Pool::new().max_size(2)))]
async fn wide_trees_finish_within_the_limit() {
    for kinds in KIND_PATTERNS {
        let working = Gauge::default();
        // Above 30 futures, `join_all` polls only those that were woken.
        assert_eq!(
            join_calls((0..3).map(|_| spawn_tree(2, 35, kinds, working.clone()))).await,
            [1 + 35 + 35 * 35; 3]
        );
        assert!(working.peak() <= 2, "{} calls ran concurrently", working.peak());
    }
}

#[springtide::test(clock = "real", runtime = configure_executor(ThreadPerCall::new().max_size(1)))]
async fn thread_per_call_transfers_permits() {
    for kinds in KIND_PATTERNS {
        assert_eq!(spawn_tree(3, 3, kinds, Gauge::default()).await.unwrap(), 40);
    }
}

#[springtide::test(runtime = configure_executor(Pool::new().max_size(1)))]
async fn nesting_works_under_the_virtual_clock() {
    for kinds in KIND_PATTERNS {
        assert_eq!(spawn_tree(3, 3, kinds, Gauge::default()).await.unwrap(), 40);
    }
}

#[springtide::test(clock = "real", runtime = configure_executor(Pool::new().core_size(5)))]
async fn five_parents_on_five_threads_join_their_children(test: TestRuntime) {
    let (pool, latch) = (test.executor("nested").unwrap(), Latch::default());
    let parents = (0..5).map(|n| {
        let (same_pool, latch) = (pool.clone(), latch.clone());
        pool.spawn_blocking(move || {
            latch.wait_blocking();
            same_pool.spawn_blocking(move || n).on_complete(|_| ()).join().unwrap()
        })
    });
    let parents: Vec<_> = parents.collect();
    latch.wait_for_arrivals(5).await;
    latch.open();
    assert_eq!(join_calls(parents).await, [0, 1, 2, 3, 4]);
}

#[springtide::test(clock = "real", runtime = configure_executor(Pool::new().max_size(1)))]
async fn joining_future_does_not_starve_its_child(test: TestRuntime) {
    let pool = test.executor("nested").unwrap();
    let same_pool = pool.clone();
    assert_eq!(
        pool.spawn(async move { same_pool.spawn(async { 7 }).join().unwrap() }).await.unwrap(),
        7
    );
}

#[async_task("nested", retry = 2, backoff = "1ms")]
fn fail_twice(attempts: springtide_tests::Log<()>) -> Result<(), &'static str> {
    attempts.push(());
    if attempts.items().len() < 3 { Err("not yet") } else { Ok(()) }
}

#[springtide::test(clock = "real", runtime = configure_executor(Pool::new().max_size(1)))]
async fn transfers_permit_to_every_attempt_of_child(test: TestRuntime) {
    let parent = test
        .executor("nested")
        .unwrap()
        .spawn_blocking(|| fail_twice(springtide_tests::Log::default()).join());
    assert_eq!(parent.await.unwrap().unwrap(), Ok(()));
}

#[springtide::test(clock = "real", runtime = builder())]
async fn awaiting_future_does_not_raise_thread_limit(test: TestRuntime) {
    let (pool, latch, running) =
        (test.executor("default").unwrap(), Latch::default(), Gauge::default());
    let submitted = springtide_tests::Log::default();
    let parents = (0..700).map(|_| {
        let (same_pool, latch, running, submitted) =
            (pool.clone(), latch.clone(), running.clone(), submitted.clone());
        pool.spawn(async move {
            let mut child =
                same_pool.spawn_blocking(move || drop((running.enter(), latch.wait_blocking())));
            assert!(futures_util::poll!(&mut child).is_pending());
            submitted.push(());
            child.await.unwrap();
        })
    });
    let parents: Vec<_> = parents.collect();
    submitted.wait_for_len(700).await;
    latch.wait_for_arrivals(512).await;
    assert!(pool.stats().threads < 600, "{:?}", pool.stats());
    latch.open();
    join_calls(parents).await;
    assert_eq!(running.peak(), 512);
}

#[springtide::test(clock = "real", runtime = builder())]
async fn fns_that_fill_an_unsized_pool_can_wait_for_fns_through_futures(test: TestRuntime) {
    let (pool, latch) = (test.executor("default").unwrap(), Latch::default());
    let parents = (0..600).map(|_| {
        let (same_pool, latch) = (pool.clone(), latch.clone());
        pool.spawn_blocking(move || {
            let (inner, started) = (same_pool.clone(), latch.clone());
            let child = same_pool.spawn(async move {
                started.wait().await;
                inner.spawn_blocking(|| ()).await.unwrap();
            });
            // The child is running by the time that it is joined, so no permit is transferred.
            latch.wait_blocking();
            child.join().unwrap();
        })
    });
    let parents: Vec<_> = parents.collect();
    latch.wait_for_arrivals(2 * 512).await;
    latch.open();
    join_calls(parents).await;
}
