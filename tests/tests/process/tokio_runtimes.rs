//! Which tokio runtime runs an `async fn` call, and what happens when that runtime blocks or ends.

use std::future::pending;
use std::thread;
use std::time::Duration;

use springtide::trigger::FixedRate;
use springtide::{Builder, Limits, Pool, Runtime, TaskErrorKind, TokioRuntime};
use springtide_tests::{Latch, Log, builder, get_thread_name};

use crate::lock_runtime;

const WORKER_COUNT: usize = 2;

fn build_tokio() -> tokio::runtime::Runtime {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.worker_threads(WORKER_COUNT).thread_name("application").enable_all().build().unwrap()
}

fn start_inside(tokio: &tokio::runtime::Runtime, builder: Builder) -> Runtime {
    let _context = tokio.enter();
    builder.start().unwrap()
}

fn get_async_thread_name(runtime: &Runtime, executor: &str) -> String {
    runtime.executor(executor).unwrap().spawn(async { get_thread_name() }).join().unwrap()
}

#[test]
fn runs_async_calls_on_application_runtime_unless_pool_has_own_threads() {
    let (_runtime_guard, tokio) = (lock_runtime(), build_tokio());
    let pools = builder()
        .executor("sized", Pool::new().max_size(2))
        .executor("dedicated", Pool::new().dedicate_threads(1))
        .executor("prefixed", Pool::new().thread_name_prefix("mail-"))
        .executor("stack", Pool::new().stack_size(1 << 20));
    let runtime = start_inside(&tokio, pools);
    for (executor, expected) in [
        ("default", "application"),
        ("sized", "application"),
        ("dedicated", "dedicated-"),
        ("prefixed", "mail-"),
        ("stack", "stack-"),
        ("scheduling", "scheduling-"),
    ] {
        let name = get_async_thread_name(&runtime, executor);
        assert!(name.starts_with(expected), "`{executor}` ran on `{name}`");
    }
}

#[test]
fn shares_one_runtime_among_fifty_pools() {
    let _runtime_guard = lock_runtime();
    let names: Vec<_> = (0..50).map(|index| format!("pool {index}")).collect();
    let add_pool = |builder: Builder, name: &String| builder.executor(name, Pool::new());
    let runtime = names.iter().fold(builder(), add_pool).start().unwrap();
    let get_runtime_id = |name: &String| {
        let call =
            runtime.executor(name).unwrap().spawn(async { tokio::runtime::Handle::current() });
        call.join().unwrap().id()
    };
    let ids: std::collections::HashSet<_> = names.iter().map(get_runtime_id).collect();
    assert_eq!(ids.len(), 1);
    assert!(runtime.executors().iter().all(|executor| executor.stats().threads == 0));
}

#[test]
fn adds_dedicated_threads_after_resize() {
    let _runtime_guard = lock_runtime();
    let pool = Pool::new().thread_name_prefix("mail-").max_size(1);
    let runtime = builder().executor("mail", pool).start().unwrap();
    let pool = runtime.executor("mail").unwrap();
    let count_workers = || {
        let call = pool.spawn(async { tokio::runtime::Handle::current().metrics().num_workers() });
        call.join().unwrap()
    };
    assert_eq!(count_workers(), 1);
    pool.resize(Limits { max_size: Some(2), ..Limits::default() }).unwrap();
    assert_eq!(count_workers(), thread::available_parallelism().unwrap().get().min(2));
}

#[test]
fn resolves_calls_whose_runtime_ends_first_and_moves_later_ones() {
    let (_runtime_guard, tokio, latch) = (lock_runtime(), build_tokio(), Latch::default());
    let runtime = start_inside(&tokio, builder().executor("default", Pool::new().max_size(1)));
    let (pool, started) = (runtime.executor("default").unwrap(), latch.clone());
    let running = pool.spawn(async move { started.wait().await });
    let queued = pool.spawn(async { get_thread_name() });
    tokio.block_on(latch.wait_for_arrivals(1));
    drop(tokio);

    assert_eq!(running.join().unwrap_err().kind(), TaskErrorKind::Shutdown);
    assert_eq!(queued.join().unwrap(), "springtide-worker");
    assert_eq!(get_async_thread_name(&runtime, "default"), "springtide-worker");
    assert!(runtime.shutdown_blocking().is_clean());
}

#[test]
fn fn_call_spawns_on_shared_runtime_once_the_first_has_ended() {
    let (_lock, tokio) = (lock_runtime(), build_tokio());
    let runtime = start_inside(&tokio, builder().executor("default", Pool::new().max_size(1)));
    let spawn_task = || {
        let tokio = tokio::runtime::Handle::current();
        tokio.block_on(tokio.spawn(async { get_thread_name() })).unwrap()
    };
    let pool = runtime.executor("default").unwrap();
    assert_eq!(pool.spawn_blocking(spawn_task).join().unwrap(), "application");
    drop(tokio);
    assert_eq!(pool.spawn_blocking(spawn_task).join().unwrap(), "springtide-worker");
}

#[springtide::async_task(max_concurrency = 1)]
async fn wait_alone() {
    pending::<()>().await;
}

#[test]
fn resolves_many_parked_calls_whose_required_runtime_ends() {
    let (_lock, tokio) = (lock_runtime(), build_tokio());
    let executor = TokioRuntime::new(tokio.handle().clone());
    let _runtime = builder().executor("default", executor).start().unwrap();
    let calls: Vec<_> = (0..20_000).map(|_| wait_alone()).collect();
    drop(tokio);
    assert!(calls.into_iter().all(|call| call.join().is_err()));
}

#[test]
fn finishes_more_joining_calls_than_tokio_has_threads() {
    const CALL_COUNT: usize = 600;
    let (_runtime_guard, tokio) = (lock_runtime(), build_tokio());
    let runtime = start_inside(&tokio, builder());
    let (pool, latch, results) =
        (runtime.executor("default").unwrap(), Latch::default(), Log::default());
    for index in 0..CALL_COUNT {
        let (same_pool, latch, results) = (pool.clone(), latch.clone(), results.clone());
        pool.spawn(async move {
            let child = same_pool.spawn(async move { latch.wait().await });
            results.push(child.join().map(|()| index).is_ok());
        });
    }
    // All calls block concurrently.
    latch.wait_for_arrivals_blocking(CALL_COUNT);
    latch.open();
    assert_eq!(results.wait_for_len_blocking(CALL_COUNT), [true; CALL_COUNT]);
}

#[test]
fn finishes_more_joining_callbacks_than_tokio_has_threads() {
    const CALL_COUNT: usize = 2000;
    let (_runtime_guard, tokio) = (lock_runtime(), build_tokio());
    let runtime = start_inside(&tokio, builder());
    let (pool, results) = (runtime.executor("default").unwrap(), Log::default());
    let (parents, children) = (Latch::default(), Latch::default());
    for _ in 0..CALL_COUNT {
        let (same_pool, results) = (pool.clone(), results.clone());
        let (parents, children) = (parents.clone(), children.clone());
        pool.spawn(async move { parents.wait().await }).on_complete(move |_| {
            results.push(same_pool.spawn(async move { children.wait().await }).join().is_ok());
        });
    }
    parents.open();
    children.wait_for_arrivals_blocking(CALL_COUNT);
    children.open();
    assert_eq!(results.wait_for_len_blocking(CALL_COUNT), [true; CALL_COUNT]);
}

#[test]
fn join_on_every_worker_returns_when_its_fn_uses_tokio() {
    let (_runtime_guard, tokio) = (lock_runtime(), build_tokio());
    let runtime = start_inside(&tokio, builder());
    let (latch, results) = (Latch::default(), Log::default());
    for _ in 0..WORKER_COUNT {
        let (pool, latch, results) =
            (runtime.executor("default").unwrap(), latch.clone(), results.clone());
        tokio.spawn(async move {
            let call = pool.spawn_blocking(move || {
                latch.wait_blocking();
                let tokio = tokio::runtime::Handle::current();
                tokio.block_on(tokio.spawn(tokio::time::sleep(Duration::from_millis(1)))).is_ok()
            });
            results.push(call.join().unwrap());
        });
    }
    latch.wait_for_arrivals_blocking(WORKER_COUNT);
    latch.open();
    assert_eq!(results.wait_for_len_blocking(WORKER_COUNT), [true; WORKER_COUNT]);
}

#[test]
fn join_on_current_thread_runtime_returns_or_reports_deadlock() {
    let _runtime_guard = lock_runtime();
    let tokio = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    tokio.block_on(async {
        let here = TokioRuntime::new(tokio::runtime::Handle::current());
        let runtime = builder().executor("here", here).start().unwrap();
        let pool = runtime.executor("default").unwrap();
        let sleep = || tokio::time::sleep(Duration::from_millis(1));
        pool.spawn(async move { sleep().await }).join().unwrap();
        pool.spawn_blocking(move || tokio::runtime::Handle::current().block_on(sleep()))
            .join()
            .unwrap();

        let error = runtime.executor("here").unwrap().spawn(async {}).join().unwrap_err();
        assert_eq!(error.kind(), TaskErrorKind::Deadlock);
        assert!(error.to_string().contains("current-thread tokio runtime; await it"), "{error}");
        assert!(runtime.shutdown().await.is_clean());
    });
}

#[test]
fn timeouts_and_jobs_are_not_delayed_while_every_worker_is_blocked() {
    let (_runtime_guard, tokio, latch) = (lock_runtime(), build_tokio(), Latch::default());
    let runtime = start_inside(&tokio, builder());
    let pool = runtime.executor("default").unwrap();
    let timed_pool = pool.with_timeout(Duration::from_millis(200));
    let mut calls = Vec::new();
    for count in 1..=WORKER_COUNT {
        let blocking = latch.clone();
        calls.push(timed_pool.spawn(async move { blocking.wait_blocking() }));
        latch.wait_for_arrivals_blocking(count);
    }
    calls.push(timed_pool.spawn(pending()));

    // The workers stay blocked until after these assertions.
    let (runs, period) = (Log::default(), Duration::from_millis(10));
    let log = runs.clone();
    let body = move |_| {
        log.push(());
        async {}
    };
    runtime.scheduler().schedule("tick", FixedRate::new(period), body).unwrap();
    runs.wait_for_len_blocking(3);
    assert!(calls.into_iter().all(|call| call.join().unwrap_err().is_timeout()));
    latch.open();
}
