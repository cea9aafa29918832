//! Shutdown from inside a call, and what outlives a shutdown.

use std::sync::Arc;
use std::time::{Duration, Instant};

use springtide::{CancelToken, Handle, Pool, TaskErrorKind, async_task};
use springtide_tests::{Latch, Log, builder};

use crate::lock_runtime;

/// A test that waited for this would not finish.
const LONG_GRACE: Duration = Duration::from_hours(1);

#[test]
fn shutdown_inside_a_call_drains_its_pool_and_does_not_wait_for_its_callers() {
    let _runtime_guard = lock_runtime();
    let pools = builder().executor("one", Pool::new().max_size(1)).shutdown_grace(LONG_GRACE);
    let (runtime, events) = (pools.start().unwrap(), Log::default());
    let (outer, one) = (runtime.executor("default").unwrap(), runtime.executor("one").unwrap());
    let log = events.clone();
    let call = outer.spawn(async move {
        let same_pool = one.clone();
        let inner = one.spawn(async move {
            let queued_log = log.clone();
            same_pool.spawn(async move { queued_log.push("queued call") });
            let report = runtime.shutdown().await;
            log.push("shut down");
            report
        });
        inner.await.unwrap()
    });
    assert!(call.join().unwrap().is_clean());
    assert_eq!(events.items(), ["queued call", "shut down"]);
}

#[test]
fn dropping_runtime_in_a_call_blocks_no_tokio_worker() {
    let _runtime_guard = lock_runtime();
    let pool = Pool::new().dedicate_threads(1);
    let runtime = builder().executor("one", pool).shutdown_grace(LONG_GRACE).start().unwrap();
    let (pool, latch) = (runtime.executor("one").unwrap(), Latch::default());
    let waiting = latch.clone();
    let other = pool.spawn(async move { waiting.wait().await });
    pool.spawn(async move { drop(runtime) }).join().unwrap();
    latch.open();
    other.join().unwrap();
    while Handle::current().is_some() {
        std::thread::yield_now();
    }
}

#[test]
fn drops_state_that_holds_a_handle() {
    struct Service(Log<Handle>, #[expect(dead_code, reason = "it is only dropped")] Arc<()>);

    let (_runtime_guard, counter) = (lock_runtime(), Arc::new(()));
    let runtime = builder().state(Service(Log::default(), Arc::clone(&counter))).start().unwrap();
    runtime.state::<Service>().unwrap().0.push(runtime.handle());
    runtime.shutdown_blocking();
    assert_eq!(Arc::strong_count(&counter), 1);
}

#[async_task(timeout = "1ms", retry = 3, backoff = "1ms")]
fn ignore_timeout(latch: Latch) {
    while !CancelToken::current().is_cancelled() {
        std::thread::yield_now();
    }
    latch.wait_blocking();
}

#[test]
fn resolves_timed_out_retrying_fn_that_exceeds_grace_period() {
    let (_runtime_guard, latch) = (lock_runtime(), Latch::default());
    let runtime = builder().shutdown_grace(Duration::ZERO).start().unwrap();
    // An attempt can also time out in the queue, so the pool's thread is started first.
    runtime.executor("default").unwrap().spawn_blocking(|| ()).join().unwrap();
    let call = ignore_timeout(latch.clone());
    latch.wait_for_arrivals_blocking(1);
    assert_eq!(runtime.shutdown_blocking().cut_off().len(), 1);
    assert_eq!(call.join().unwrap_err().kind(), TaskErrorKind::Shutdown);
    latch.open();
}

#[test]
fn token_sleeps_for_whole_duration_after_shutdown() {
    const DURATION: Duration = Duration::from_millis(20);
    let _runtime_guard = lock_runtime();
    let runtime = builder().start().unwrap();
    let token = runtime.executor("default").unwrap().spawn_blocking(CancelToken::current);
    let token = token.join().unwrap();
    runtime.shutdown_blocking();
    for _ in 0..2 {
        let start = Instant::now();
        assert!(token.sleep(DURATION) && start.elapsed() >= DURATION);
    }
}
