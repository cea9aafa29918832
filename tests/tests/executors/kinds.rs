//! Every kind of executor provides the same guarantees.

use std::iter::repeat_with;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use springtide::testing::TestRuntime;
use springtide::{
    Builder, CustomExecutor, Executor, Inline, Limits, Pool, Task, ThreadPerCall, TokioRuntime,
    async_task,
};
use springtide_tests::{Latch, Log, builder, get_failures, get_thread_name};
use tokio::runtime::Runtime;

use crate::{join_calls, spawn_call, spawn_latched};

fn build_application_runtime() -> Runtime {
    tokio::runtime::Builder::new_multi_thread()
        .thread_name("application")
        .enable_all()
        .build()
        .unwrap()
}

static APPLICATION: LazyLock<Runtime> = LazyLock::new(build_application_runtime);

const QUEUEING: [&str; 4] = ["pool", "each", "tokio", "custom"];

fn configure_every_kind() -> Builder {
    let own_thread = |task: Task| {
        drop(std::thread::Builder::new().name("custom-thread".into()).spawn(|| task.run()));
    };
    builder()
        .executor("pool", Pool::new().max_size(2).queue_capacity(1))
        .executor("each", ThreadPerCall::new().max_size(2).queue_capacity(1))
        .executor(
            "tokio",
            TokioRuntime::new(APPLICATION.handle().clone()).max_size(2).queue_capacity(1),
        )
        .executor("custom", CustomExecutor::new(own_thread).max_size(2).queue_capacity(1))
        .executor("inline", Inline)
}

#[springtide::test(clock = "real", runtime = configure_every_kind())]
async fn every_kind_has_same_limits_and_statistics(test: TestRuntime) {
    for name in QUEUEING {
        let (executor, latch) = (test.executor(name).unwrap(), Latch::default());
        let calls = [true, false, true].map(|is_async| spawn_latched(&executor, is_async, &latch));
        assert!(spawn_call(&executor, false, || ()).await.unwrap_err().is_rejected(), "{name}");
        latch.wait_for_arrivals(2).await;
        assert_eq!((executor.stats().active, executor.stats().queued), (2, 1), "{name}");
        latch.open();
        join_calls(calls).await;
        assert_eq!((executor.stats().completed, executor.stats().rejected), (3, 1), "{name}");
    }
}

async fn assert_failures_timers_and_cancellation(test: &TestRuntime) {
    for (index, name) in QUEUEING.into_iter().chain(["inline"]).enumerate() {
        let executor = test.executor(name).unwrap();
        executor.spawn(async { tokio::time::sleep(Duration::from_millis(1)).await }).await.unwrap();
        assert!(spawn_call(&executor, false, || panic!("blocking")).await.unwrap_err().is_panic());
        assert!(spawn_call(&executor, true, || panic!("async")).await.unwrap_err().is_panic());

        let latch = Latch::default();
        let waiting = spawn_latched(&executor, true, &latch);
        latch.wait_for_arrivals(1).await;
        waiting.cancel();
        assert!(waiting.await.unwrap_err().is_cancelled());

        executor.try_spawn_blocking(|| Err::<(), _>("unobserved"));
        assert_eq!(get_failures(test).wait_for_len(index + 1).await[index].executor(), name);
    }
    assert!(test.shutdown().await.is_clean());
}

#[springtide::test(clock = "real", runtime = configure_every_kind())]
async fn every_kind_has_same_call_behaviour(test: TestRuntime) {
    assert_failures_timers_and_cancellation(&test).await;
}

#[springtide::test(runtime = configure_every_kind())]
async fn every_kind_has_same_call_behaviour_under_virtual_clock(test: TestRuntime) {
    assert_failures_timers_and_cancellation(&test).await;
}

#[async_task("${where}")]
fn get_blocking_thread_name() -> String {
    get_thread_name()
}

#[async_task("${where}")]
async fn get_async_thread_name() -> String {
    get_thread_name()
}

macro_rules! test_runs_on {
    ($test:ident, $executor:literal, $threads:expr) => {
        #[springtide::test(clock = "real", runtime = configure_every_kind().property("where", $executor))]
        async fn $test() {
            assert_eq!([get_blocking_thread_name().await.unwrap(), get_async_thread_name().await.unwrap()], $threads);
        }
    };
}

test_runs_on!(runs_function_on_thread_per_call, "each", ["each-1", "each-2"]);
test_runs_on!(runs_function_on_application_runtime, "tokio", ["application"; 2]);
test_runs_on!(runs_function_on_custom_executor, "custom", ["custom-thread"; 2]);
test_runs_on!(runs_function_inline, "inline", [get_thread_name(), get_thread_name()]);

#[springtide::test(clock = "real", runtime = builder()
    .executor("drops", CustomExecutor::new(drop::<Task>).max_size(1))
    .executor("panics", CustomExecutor::new(|_| panic!("in the executor")))
    .executor("immediate", CustomExecutor::new(Task::run).max_size(1)))]
async fn resolves_calls_that_custom_executor_drops_or_runs_inline(test: TestRuntime) {
    for name in ["drops", "panics", "drops"] {
        assert!(
            spawn_call(&test.executor(name).unwrap(), false, || ())
                .await
                .unwrap_err()
                .is_rejected()
        );
    }
    let immediate = test.executor("immediate").unwrap();
    let same_pool = immediate.clone();
    assert_eq!(
        immediate
            .spawn_blocking(move || same_pool.spawn_blocking(|| 7).join().unwrap())
            .await
            .unwrap(),
        7
    );
    assert!(test.shutdown().await.is_clean());
}

fn configure_external_runtime() -> Builder {
    let tokio =
        tokio::runtime::Builder::new_multi_thread().max_blocking_threads(1).build().unwrap();
    builder()
        .executor("external", TokioRuntime::new(tokio.handle().clone()).max_size(1))
        .state(Mutex::new(Some(tokio)))
}

/// Blocks tokio's only blocking thread on a latch, and sets the executor's `max_size`.
async fn block_tokio_thread(test: &TestRuntime, max_size: usize) -> (Executor, Runtime, Latch) {
    let (external, tokio, latch) =
        (test.executor("external").unwrap(), take_tokio(test), Latch::default());
    external.resize(Limits { max_size: Some(max_size), ..Limits::default() }).unwrap();
    let backlog = latch.clone();
    tokio.spawn_blocking(move || backlog.wait_blocking());
    latch.wait_for_arrivals(1).await;
    (external, tokio, latch)
}

fn take_tokio(test: &TestRuntime) -> Runtime {
    test.state::<Mutex<Option<Runtime>>>().unwrap().lock().unwrap().take().unwrap()
}

#[springtide::test(clock = "real", runtime = configure_external_runtime())]
async fn resolves_handles_when_application_runtime_shuts_down(test: TestRuntime) {
    let (external, latch) = (test.executor("external").unwrap(), Latch::default());
    let calls: Vec<_> = (0..10_000).map(|_| spawn_latched(&external, true, &latch)).collect();
    latch.wait_for_arrivals(1).await;
    take_tokio(&test).shutdown_background();
    for call in calls {
        assert!(call.await.is_err());
    }
    for is_async in [true, false].repeat(100) {
        // Its blocking threads may run one more call before they observe the shutdown.
        assert!(spawn_call(&external, is_async, || ()).await.is_err() || !is_async);
    }
    assert!(test.shutdown().await.is_clean());
}

#[springtide::test(clock = "real", runtime = configure_external_runtime())]
async fn rejects_blocking_calls_after_application_runtime_shuts_down(test: TestRuntime) {
    let (external, latch) = (test.executor("external").unwrap(), Latch::default());
    let running = spawn_latched(&external, false, &latch);
    latch.wait_for_arrivals(1).await;
    take_tokio(&test).shutdown_background();
    latch.open();
    running.await.unwrap();
    let error =
        repeat_with(|| external.spawn_blocking(|| ()).join()).find_map(Result::err).unwrap();
    assert!(error.to_string().contains("its tokio runtime has shut down"), "{error}");
}

#[springtide::test(clock = "real", runtime = configure_external_runtime())]
async fn busy_executor_does_not_starve_application_blocking_tasks(test: TestRuntime) {
    fn respawn_until_stopped(executor: Executor, should_stop: Arc<AtomicBool>) {
        if !should_stop.load(SeqCst) {
            executor.clone().spawn_blocking(|| respawn_until_stopped(executor, should_stop));
        }
    }

    let (external, tokio, has_run) =
        (test.executor("external").unwrap(), take_tokio(&test), Arc::default());
    (0..100).for_each(|_| respawn_until_stopped(external.clone(), Arc::clone(&has_run)));
    external.spawn_blocking(|| ()).await.unwrap();
    assert!(!tokio.spawn_blocking(move || has_run.swap(true, SeqCst)).await.unwrap());
    assert!(test.shutdown().await.is_clean());
    tokio.shutdown_background();
}

#[springtide::test(clock = "real", runtime = configure_external_runtime())]
async fn preserves_call_order_in_backlogged_blocking_queue(test: TestRuntime) {
    // Real delays, so that the calls queue up on tokio.
    let sleep_briefly = || std::thread::sleep(Duration::from_millis(3));
    let ((external, tokio, latch), order) = (block_tokio_thread(&test, 10).await, Log::default());
    for number in 0..5 {
        let order = order.clone();
        external.spawn_blocking(move || {
            let same_pool = order.clone();
            tokio::task::spawn_blocking(move || same_pool.push(None));
            sleep_briefly();
            order.push(Some(number));
        });
    }
    sleep_briefly();
    latch.open();
    assert_eq!(order.wait_for_len(10).await[..5], [0, 1, 2, 3, 4].map(Some));

    tokio.shutdown_background();
    let error =
        repeat_with(|| external.spawn_blocking(|| ()).join()).find_map(Result::err).unwrap();
    assert!(error.to_string().contains("its tokio runtime has shut down"), "{error}");
}

#[springtide::test(clock = "real", runtime = configure_external_runtime())]
async fn runs_all_calls_of_large_blocking_backlog(test: TestRuntime) {
    let (external, tokio, latch) = block_tokio_thread(&test, 10_000).await;
    let calls: Vec<_> = (0..2000).map(|number| external.spawn_blocking(move || number)).collect();
    std::thread::sleep(Duration::from_millis(3));
    latch.open();
    assert!(join_calls(calls).await.into_iter().eq(0..2000));
    assert!(test.shutdown().await.is_clean());
    tokio.shutdown_background();
}
