//! Calls with large arguments, results or futures behave as any other.

use std::hint::black_box;

use springtide::testing::TestRuntime;
use springtide::{Executor, Pool, TaskHandle, async_task};
use springtide_tests::{Gauge, Latch, builder, get_failures};

use crate::{spawn_call, spawn_latched};

const LARGE: usize = 4096;

/// A debug build that copied this at every step would overflow a thread's 2 MiB of stack.
const HUGE: usize = 64 * 1024;

type Huge = [u8; HUGE];

fn reverse_bytes(mut bytes: Huge) -> Huge {
    bytes.reverse();
    bytes
}

#[async_task(retry = 1)]
#[expect(clippy::large_types_passed_by_value, reason = "that is what is tested")]
fn reverse_bytes_with_retry(bytes: Huge) -> Huge {
    reverse_bytes(bytes)
}

#[springtide::test(clock = "real")]
async fn passes_huge_values_intact(test: TestRuntime) {
    let spawners: [fn(&Executor, &Huge) -> TaskHandle<Huge>; 4] = [
        |pool, &bytes| pool.spawn_blocking(move || reverse_bytes(bytes)),
        |pool, &bytes| pool.spawn(async move { reverse_bytes(bytes) }),
        |pool, &bytes| pool.spawn_blocking(move || reverse_bytes(bytes)).on_complete(|_| ()),
        |_, &bytes| reverse_bytes_with_retry(bytes),
    ];
    let (pool, mut bytes) = (test.executor("default").unwrap(), vec![0; HUGE]);
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    for spawn in spawners {
        let call = spawn(&pool, bytes.as_array().unwrap());
        assert!(call.join().unwrap().iter().eq(bytes.iter().rev()));
    }
}

#[springtide::test(runtime = builder())]
async fn reports_error_and_resolves_panic_with_large_result_type(test: TestRuntime) {
    let pool = test.executor("default").unwrap();
    drop(pool.try_spawn_blocking(|| Err::<[u8; LARGE], _>("test failure")));
    assert!(get_failures(&test).wait_for_len(1).await[0].to_string().contains("test failure"));

    for is_async in [false, true] {
        let panicking = spawn_call::<[u8; LARGE]>(&pool, is_async, || panic!("test failure"));
        assert!(panicking.await.unwrap_err().is_panic());
    }
}

#[springtide::test(runtime = builder().executor("one", Pool::new().max_size(1)))]
async fn large_call_supports_cancellation_and_permit_transfer(test: TestRuntime) {
    let pool = test.executor("one").unwrap();
    for is_async in [false, true] {
        let (latch, arguments) = (Latch::default(), Gauge::default());
        let blocker = spawn_latched(&pool, is_async, &latch);
        let argument = ([1_u8; LARGE], arguments.enter());
        let queued = spawn_call(&pool, is_async, move || drop(black_box(argument)));
        assert!(queued.cancel());
        assert_eq!(arguments.current(), 0);
        assert!(queued.await.unwrap_err().is_cancelled());
        latch.open();
        blocker.await.unwrap();

        let same_pool = pool.clone();
        let nested =
            pool.spawn(async move { spawn_call(&same_pool, is_async, || [7_u8; LARGE]).await });
        assert_eq!(nested.await.unwrap().unwrap(), [7; LARGE]);
    }
}
