//! Potential deadlocks, which are resolved, rejected or reported.

use std::time::Duration;

use springtide::testing::TestRuntime;
use springtide::{Builder, Cause, Executor, Pool, TaskErrorKind, TaskHandle};
use springtide_tests::{Latch, Log, builder, get_failures};
use tokio::sync::oneshot;
use tokio::time::sleep;

use crate::{join_calls, spawn_call};

const SECOND: Duration = Duration::from_secs(1);

fn configure_pools() -> Builder {
    ["a", "b", "c"]
        .into_iter()
        .fold(builder(), |builder, name| builder.executor(name, Pool::new().max_size(1)))
}

/// Each call waits for the next, on the next of `pools`. Returns the length of the chain.
fn spawn_chain(mut pools: Vec<(Executor, bool)>) -> TaskHandle<usize> {
    let (pool, is_async) = pools.pop().unwrap();
    match (pools.is_empty(), is_async) {
        (true, _) => spawn_call(&pool, is_async, || 1),
        (false, true) => pool.spawn(async { 1 + spawn_chain(pools).await.unwrap() }),
        (false, false) => pool.spawn_blocking(|| 1 + spawn_chain(pools).join().unwrap()),
    }
}

#[springtide::test(clock = "real", runtime = configure_pools())]
async fn permit_follows_any_chain_of_handles_across_executors(test: TestRuntime) {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..200 {
        let length = random.usize(2..8);
        let pick_pool =
            |_| (test.executor(random.choice(["a", "b", "c"]).unwrap()).unwrap(), random.bool());
        assert_eq!(spawn_chain((0..length).map(pick_pool).collect()).await.unwrap(), length);
    }
}

#[springtide::test(clock = "real", runtime = configure_pools())]
async fn permit_follows_chain_that_is_linked_from_the_bottom(test: TestRuntime) {
    let [a, b] = ["a", "b"].map(|name| test.executor(name).unwrap());
    let same_pool = a.clone();
    let outer = a.spawn(async move {
        let (sender, is_linked) = oneshot::channel();
        let middle = b.spawn(async move {
            let mut inner = same_pool.spawn(async { 7 });
            assert!(futures_util::poll!(&mut inner).is_pending());
            sender.send(()).unwrap();
            inner.await.unwrap()
        });
        is_linked.await.unwrap();
        middle.await.unwrap()
    });
    assert_eq!(outer.await.unwrap(), 7);
}

#[springtide::test(clock = "real", runtime = builder())]
async fn join_of_own_handle_is_an_error(test: TestRuntime) {
    let (sender, receiver) = std::sync::mpsc::channel::<TaskHandle<()>>();
    let errors = Log::default();
    let log = errors.clone();
    let body = move || log.push(receiver.recv().unwrap().join().unwrap_err());
    sender.send(test.executor("default").unwrap().spawn_blocking(body)).unwrap();
    let error = errors.wait_for_len(1).await.remove(0);
    assert_eq!(error.kind(), TaskErrorKind::Deadlock);
    assert!(error.to_string().contains("it is the call that joins it"), "{error}");
}

#[springtide::test(clock = "real", runtime = builder())]
async fn cycle_of_joins_is_an_error(test: TestRuntime) {
    let (pool, kinds) = (test.executor("default").unwrap(), Log::default());
    for round in 1..=50 {
        let [(first_sender, first), (other_sender, other)] = [(); 2].map(|()| {
            let (sender, receiver) = std::sync::mpsc::channel::<TaskHandle<()>>();
            let kinds = kinds.clone();
            let join =
                move || kinds.push(receiver.recv().unwrap().join().err().map(|error| error.kind()));
            (sender, pool.spawn_blocking(join))
        });
        first_sender.send(other).unwrap();
        other_sender.send(first).unwrap();
        let kinds = kinds.wait_for_len(2 * round).await;
        assert!(kinds[2 * round - 2..].contains(&Some(TaskErrorKind::Deadlock)));
    }
}

#[springtide::test(runtime = configure_pools())]
async fn reports_deadlock_through_spawned_task_once_with_running_functions(test: TestRuntime) {
    let pool = test.executor("a").unwrap();
    let child_pool = pool.with_function_name("child");
    let parent = pool.with_function_name("parent").spawn(async move {
        tokio::spawn(async move { child_pool.spawn(async {}).await }).await.unwrap().unwrap();
    });
    test.advance(9 * SECOND).await;
    assert!(get_failures(&test).items().is_empty() && pool.stats().stall.is_none());

    test.advance(6 * SECOND).await;
    assert_eq!(pool.stats().stall.unwrap().running_functions, [("parent".to_owned(), 1)]);
    test.advance(3600 * SECOND).await;
    let [failure] = &get_failures(&test).items()[..] else { panic!("expected one report") };
    assert_eq!((failure.function(), failure.executor()), ("parent", "a"));
    assert!(matches!(failure.cause(), Cause::Stalled(message) if message.contains("`parent` (1)")));

    parent.cancel();
    test.settle().await;
    assert_eq!(pool.stats().stall, None);
}

#[springtide::test(runtime = configure_pools())]
async fn reports_long_calls_once_and_a_later_deadlock_again(test: TestRuntime) {
    let pool = test.executor("a").unwrap().with_function_name("export");
    join_calls((0..20).map(|_| pool.spawn(async { sleep(30 * SECOND).await }))).await;
    assert_eq!(get_failures(&test).items().len(), 1);

    let calls = [(); 2].map(|()| pool.spawn(std::future::pending::<()>()));
    test.advance(300 * SECOND).await;
    assert_eq!(get_failures(&test).items().len(), 2);
    assert!(calls.iter().all(TaskHandle::cancel));
}

#[springtide::test(runtime = configure_pools())]
async fn does_not_report_backlog_that_makes_progress(test: TestRuntime) {
    let pool = test.executor("a").unwrap();
    join_calls((0..20).map(|_| pool.spawn(async { sleep(8 * SECOND).await }))).await;
    assert!(get_failures(&test).items().is_empty());
}

#[springtide::test(clock = "real", runtime = configure_pools())]
async fn runs_a_chain_of_four_thousand_callbacks(test: TestRuntime) {
    const CALL_COUNT: usize = 4000;
    let (pool, latch, finished) = (test.executor("a").unwrap(), Latch::default(), Log::default());
    let blocker = crate::spawn_latched(&pool, true, &latch);
    // Each callback cancels the next queued call, which runs that call's callback.
    let mut next = None::<TaskHandle<()>>;
    for _ in 0..CALL_COUNT {
        let (previous, finished) = (next.take(), finished.clone());
        next = Some(pool.spawn(async {}).on_complete(move |_| {
            previous.as_ref().map(TaskHandle::cancel);
            finished.push(());
        }));
    }
    next.unwrap().cancel();
    finished.wait_for_len(CALL_COUNT).await;
    latch.open();
    blocker.await.unwrap();
}
