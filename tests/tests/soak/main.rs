//! A long, randomised test of all features together.
//!
//! `SOAK_CALLS` sets the number of calls and `SOAK_SEED` the seed. The seed fixes each thread's
//! choices, though not how the threads interleave. There is one test, because it measures the
//! whole process.

mod counters;
mod round;

use std::alloc::System;
use std::time::{Duration, Instant};

use springtide::trigger::FixedRate;
use springtide::{Pool, async_task};
use springtide_tests::{WAIT_TIMEOUT, builder};
use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::layer::SubscriberExt;

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

/// The memory that tokio, `tracing` and the standard library retain for the life of the process.
const RETAINED_BYTES: usize = 16 << 10;

#[test]
fn loses_no_call_and_leaks_no_memory() {
    let read_setting =
        |name, default| std::env::var(name).map_or(default, |value| value.parse().unwrap());
    let (target_call_count, seed): (u64, u64) =
        (read_setting("SOAK_CALLS", 150_000), read_setting("SOAK_SEED", 1));
    let default_hook = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if panic.payload_as_str() != Some(counters::INTENTIONAL_PANIC) {
            default_hook(panic);
        }
    }));

    // Without a subscriber, the lines that the harness captures would count as a leak. So would
    // the slots that a `Registry` keeps for spans.
    let subscriber = tracing_subscriber::registry().with(LevelFilter::OFF);
    tracing::subscriber::set_global_default(subscriber).unwrap();
    let (mut random, thread_count) = (fastrand::Rng::with_seed(seed), count_threads());
    grow_parking_lot_table();
    let mut call_count = round::run(&mut random);
    let bytes = measure_heap_at_thread_count(thread_count);
    while call_count < target_call_count {
        call_count += round::run(&mut random);
    }
    let after_soak = measure_heap_at_thread_count(thread_count);
    (0..1000).for_each(|_| start_and_stop());
    let after_restarts = measure_heap_at_thread_count(thread_count);

    println!(
        "{call_count} calls; heap {bytes} B, then {after_soak} B, and {after_restarts} B after 1,000 runtimes"
    );
    assert!(
        after_soak <= bytes + RETAINED_BYTES && after_restarts <= after_soak + RETAINED_BYTES / 4
    );
}

#[async_task("pool", timeout = "1h")]
async fn nested() {
    leaf().await.unwrap();
}

#[async_task("pool", retry = 1)]
fn leaf() {}

fn start_and_stop() {
    let runtime = builder().executor("pool", Pool::new().max_size(1)).start().unwrap();
    runtime
        .scheduler()
        .schedule_blocking("job", FixedRate::new(Duration::from_secs(1)), |_| nested())
        .unwrap();
    nested().join().unwrap();
    assert!(runtime.shutdown_blocking().is_clean());
}

/// `parking_lot` keeps a table that is sized for the peak number of threads.
fn grow_parking_lot_table() {
    const THREAD_COUNT: usize = 1000;

    let all_alive = std::sync::Barrier::new(THREAD_COUNT);
    std::thread::scope(|scope| {
        for _ in 0..THREAD_COUNT {
            scope.spawn(|| {
                let lock = parking_lot::Mutex::new(());
                parking_lot::Condvar::new().wait_for(&mut lock.lock(), Duration::from_millis(1));
                all_alive.wait();
            });
        }
    });
}

/// Returns `None` except on Linux.
fn count_threads() -> Option<usize> {
    Some(std::fs::read_dir("/proc/self/task").ok()?.count())
}

fn measure_heap_at_thread_count(expected: Option<usize>) -> usize {
    let start_time = Instant::now();
    while count_threads() != expected {
        assert!(
            start_time.elapsed() < WAIT_TIMEOUT,
            "{:?} threads, not {expected:?}",
            count_threads()
        );
        std::thread::yield_now();
    }
    let heap = ALLOCATOR.stats();
    heap.bytes_allocated - heap.bytes_deallocated
}
