//! Starting, finding and dropping the runtime.

use std::sync::Arc;

use springtide::{Decorator, Handle, Pool, async_task};
use springtide_tests::{Latch, Log, builder};

use crate::lock_runtime;

#[async_task]
fn record(log: Log<usize>, number: usize) {
    log.push(number);
}

#[test]
fn call_without_runtime_explains_how_to_start_one() {
    let _runtime_guard = lock_runtime();
    for _ in 0..2 {
        let error = record(Log::default(), 0).join().unwrap_err();
        assert!(
            error.is_not_running() && error.to_string().contains("#[springtide::main]"),
            "{error}"
        );
        let _runtime = builder().start().unwrap();
        record(Log::default(), 0).join().unwrap();
    }
}

#[test]
fn rejects_second_runtime_and_keeps_first() {
    let _runtime_guard = lock_runtime();
    let _first = builder().start().unwrap();
    assert!(builder().start().unwrap_err().to_string().contains("another runtime is running"));
    record(Log::default(), 0).join().unwrap();
}

fn assert_drop_finishes_queued_calls() {
    let (runtime, log) =
        (builder().executor("default", Pool::new().max_size(1)).start().unwrap(), Log::default());
    for number in 0..1000 {
        record(log.clone(), number);
    }
    drop(runtime);
    assert_eq!(log.items(), (0..1000).collect::<Vec<_>>());
    assert!(Handle::current().is_none());
}

#[test]
fn drop_drains_in_blocking_and_async_code() {
    let _runtime_guard = lock_runtime();
    assert_drop_finishes_queued_calls();
    let tokio = tokio::runtime::Builder::new_current_thread().build().unwrap();
    tokio.block_on(async {
        assert_drop_finishes_queued_calls();
        let runtime = builder().start().unwrap();
        runtime.executor("default").unwrap().spawn(async {}).await.unwrap();
    });
}

#[test]
fn call_can_drop_runtime() {
    let _runtime_guard = lock_runtime();
    let runtime = builder().shutdown_grace(std::time::Duration::from_hours(1)).start().unwrap();
    runtime.executor("default").unwrap().spawn_blocking(move || drop(runtime)).join().unwrap();
    while Handle::current().is_some() {
        std::thread::yield_now();
    }
}

#[test]
fn shutdown_drops_user_values() {
    let _runtime_guard = lock_runtime();
    let value = Arc::new(Latch::default());
    let (in_handler, in_job) = (Arc::clone(&value), Arc::clone(&value));
    let runtime = builder()
        .shared_state(Arc::clone(&value))
        .on_error(move |_| in_handler.open())
        .start()
        .unwrap();
    let hourly = springtide::trigger::CronTrigger::parse("@hourly").unwrap();
    runtime.scheduler().schedule_blocking("job", hourly, move |_| in_job.open()).unwrap();
    record(Log::default(), 0);
    runtime.shutdown_blocking();
    assert_eq!(Arc::strong_count(&value), 1);
}

#[test]
fn thread_uses_new_runtime_after_restart() {
    let _runtime_guard = lock_runtime();
    for _ in 0..2 {
        // Another thread shuts it down, so any thread-local state of this one remains.
        let runtime = builder().start().unwrap();
        let calls: Vec<_> = (0..10).map(|number| record(Log::default(), number)).collect();
        assert!(calls.into_iter().all(|call| call.join().is_ok()));
        assert_eq!(runtime.executor("default").unwrap().stats().completed, 10);
        std::thread::spawn(move || drop(runtime)).join().unwrap();
    }
    assert!(record(Log::default(), 0).join().unwrap_err().is_not_running());
}

#[test]
fn handle_dropped_during_or_after_shutdown_leaks_no_runtime_state() {
    struct RetainingDecorator(#[expect(dead_code, reason = "it is only dropped")] Arc<()>);
    impl Decorator for RetainingDecorator {
        type Context = ();

        fn capture(&self) {}

        fn scope(&self, (): &(), call: &mut dyn FnMut()) {
            call();
        }
    }

    let (_runtime_guard, counter) = (lock_runtime(), Arc::new(()));
    let runtime = builder().decorator(RetainingDecorator(Arc::clone(&counter))).start().unwrap();
    let (call, in_job) = (record(Log::default(), 0), record(Log::default(), 1));
    let hourly = springtide::trigger::CronTrigger::parse("@hourly").unwrap();
    runtime.scheduler().schedule_blocking("job", hourly, move |_| _ = in_job.cancel()).unwrap();
    drop(runtime);
    call.join().unwrap();
    assert_eq!(Arc::strong_count(&counter), 1);
}
