//! What calls and runs allocate and retain. There is one test, because the counts are process-wide.

use std::alloc::System;
use std::time::Duration;

use springtide::trigger::FixedRate;
use springtide::{JobOptions, Pool, Runtime, TaskHandle, async_task};
use springtide_tests::Log;
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

const CALLS: usize = 10_000;

#[async_task("one")]
fn blocking(n: usize) -> usize {
    n
}

#[async_task("one")]
async fn suspending(n: usize) -> usize {
    tokio::task::yield_now().await;
    n
}

#[async_task("one", retry = 3)]
fn retrying(n: usize) -> usize {
    n
}

fn with_callback(n: usize) -> TaskHandle<usize> {
    blocking(n).on_complete(|_| ())
}

fn start_runtime(max_size: usize) -> Runtime {
    // With a `queue_capacity`, the executor does not read the process's memory usage.
    let pool = Pool::new().max_size(max_size).queue_capacity(100 * CALLS);
    springtide_tests::builder().executor("one", pool).start().unwrap()
}

#[test]
fn allocations_are_as_documented() {
    assert_allocations_per_call(2, blocking);
    assert_allocations_per_call(2, retrying);
    assert_allocations_per_call(3, suspending);
    assert_allocations_per_run(2);
    for call in [blocking, suspending, with_callback] {
        assert_burst_is_freed(call);
    }
    assert_transfers_retain_no_finished_call();
}

fn assert_allocations_per_call(expected: usize, call: fn(usize) -> TaskHandle<usize>) {
    let (_runtime, mut handles) = (start_runtime(1), Vec::with_capacity(CALLS));
    call(0).join().unwrap();
    let region = Region::new(ALLOCATOR);
    handles.extend((0..CALLS).map(call));
    // Only the first `join` blocks, which allocates.
    for handle in handles.into_iter().rev() {
        handle.join().unwrap();
    }
    assert_about(region.change().allocations, expected * CALLS);
}

fn assert_allocations_per_run(expected: usize) {
    // Few enough that no run waits so long for the executor that a warning is formatted.
    const JOB_COUNT: usize = 1_000;
    let runtime = start_runtime(1);
    let scheduler = runtime.scheduler().with_options(JobOptions::new().executor("one")).unwrap();
    let (runs, hour) = (Log::default(), Duration::from_hours(1));
    let add = |number: usize| {
        let (runs, later) = (runs.clone(), FixedRate::new(hour).initial_delay(hour));
        scheduler.schedule_blocking(number.to_string(), later, move |_| runs.push(())).unwrap()
    };
    let jobs: Vec<_> = (0..JOB_COUNT).map(add).collect();
    let run_all = |round: usize| {
        for job in &jobs {
            job.run_now().unwrap();
        }
        runs.wait_for_len_blocking(round * JOB_COUNT);
        blocking(0).join().unwrap();
    };
    // A job's first run also allocates its list of active runs.
    run_all(1);
    let region = Region::new(ALLOCATOR);
    run_all(2);
    assert_about(region.change().allocations, expected * JOB_COUNT);
}

fn assert_burst_is_freed(call: fn(usize) -> TaskHandle<usize>) {
    let _runtime = start_runtime(1);
    call(0).join().unwrap();
    let region = Region::new(ALLOCATOR);
    (0..10 * CALLS).for_each(|n| drop(call(n)));
    call(0).join().unwrap();
    let retained = count_retained_bytes(&region);
    assert!(retained < 256 << 10, "{retained}");
}

/// The rest is the queue growing and the test harness.
#[track_caller]
fn assert_about(allocations: usize, expected: usize) {
    assert!((expected..expected + 50).contains(&allocations), "{allocations}, not {expected}");
}

fn count_retained_bytes(region: &Region<'_, System>) -> usize {
    region.change().bytes_allocated.saturating_sub(region.change().bytes_deallocated)
}

fn assert_transfers_retain_no_finished_call() {
    let runtime = start_runtime(2);
    let pool = runtime.executor("one").unwrap();
    let own = pool.clone();
    let kept = pool.spawn(async move {
        let mut long = own.spawn(std::future::pending::<()>());
        assert!(futures_util::poll!(&mut long).is_pending());
        let region = Region::new(ALLOCATOR);
        for n in 0..CALLS {
            blocking(n).await.unwrap();
        }
        long.cancel();
        count_retained_bytes(&region)
    });
    assert!(kept.join().unwrap() < 64 << 10);
}
