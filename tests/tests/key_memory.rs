//! Idle keys take no memory. This counts every allocation of the process, so it is alone in it.

use std::alloc::System;
use std::time::Duration;

use springtide::async_task;
use springtide::testing::TestRuntime;
use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

#[async_task(key = key, max_concurrency = 1, rate_limit = "1/s", debounce = "10ms")]
async fn call_with_key(key: u32) {}

fn count_live_bytes() -> usize {
    let stats = ALLOCATOR.stats();
    stats.bytes_allocated - stats.bytes_deallocated
}

#[springtide::test]
async fn memory_does_not_grow_with_the_number_of_keys(test: TestRuntime) {
    // One key stays in use, so the tables are never empty.
    let mut sizes = Vec::new();
    for round in 0..50 {
        (1..=1000).for_each(|index| drop(call_with_key(round * 1000 + index)));
        call_with_key(0);
        test.advance(Duration::from_millis(500)).await;
        sizes.push(count_live_bytes());
    }
    let (early, late) = (sizes[5..15].iter().max().unwrap(), sizes[40..].iter().max().unwrap());
    assert!(*late < early + 256 * 1024, "{sizes:?}");
    assert_eq!(test.executor("default").unwrap().stats().failed, 0);
}
