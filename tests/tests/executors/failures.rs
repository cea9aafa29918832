//! Every failure is observed or reported, exactly once.

use springtide::testing::TestRuntime;
use springtide::{Cause, Pool, async_task};
use springtide_tests::{Latch, builder, get_failures, get_thread_name};

use crate::{spawn_call, spawn_latched};

#[async_task]
fn charge_declined_card() -> anyhow::Result<()> {
    Err(anyhow::anyhow!("card declined").context("charging"))
}

#[springtide::test(runtime = builder())]
async fn reports_unobserved_err_once_with_call_site(test: TestRuntime) {
    let line = line!() + 1;
    charge_declined_card();
    let dropped_after_completion = charge_declined_card();
    assert!(charge_declined_card().await.unwrap().is_err());
    test.settle().await;
    assert_eq!(get_failures(&test).items().len(), 1);
    drop(dropped_after_completion);

    let reported = get_failures(&test).items();
    assert_eq!(reported.len(), 2);
    let first = &reported[0];
    assert_eq!(
        (first.function(), first.executor(), first.file(), first.line()),
        ("charge_declined_card", "default", file!(), line)
    );
    assert!(
        matches!(first.cause(), Cause::Returned { message, .. } if message == "charging: card declined")
    );
}

#[springtide::test(runtime = builder())]
async fn reports_err_behind_type_parameter(test: TestRuntime) {
    #[async_task]
    fn return_argument<T>(value: T) -> T {
        value
    }
    let pool = test.executor("default").unwrap();
    pool.spawn_blocking(|| Ok::<_, &str>(1));
    pool.spawn_blocking(|| Err::<(), _>("observed")).on_complete(|_| ());
    pool.spawn_blocking(|| Err::<(), _>("blocking"));
    pool.spawn(async { Err::<(), _>("async") });
    return_argument(Err::<(), _>("generic"));
    pool.try_spawn_blocking(|| Err::<(), _>("blocking"));
    pool.try_spawn(async { Err::<(), _>("async") });
    test.settle().await;
    let failures = get_failures(&test).items();
    let mut messages: Vec<_> = failures.iter().map(|it| it.cause().to_string()).collect();
    messages.sort();
    assert!(messages[..3].iter().all(|it| it.contains("Result<(), &str>")), "{messages:?}");
    assert_eq!(messages[3..], ["async", "blocking"]);
    assert_eq!(pool.stats().failed, 6);
}

#[springtide::test(runtime = builder().executor("no queue", Pool::new().max_size(1).queue_capacity(0)))]
async fn reports_unobserved_rejection(test: TestRuntime) {
    let (pool, latch) = (test.executor("no queue").unwrap(), Latch::default());
    spawn_latched(&pool, true, &latch);
    spawn_latched(&pool, true, &latch);
    assert!(
        matches!(get_failures(&test).items()[..], [ref only] if only.to_string().contains("was rejected"))
    );
}

struct PanicOnDrop;

impl Drop for PanicOnDrop {
    fn drop(&mut self) {
        panic!("in a drop");
    }
}

#[springtide::test(clock = "real", runtime = builder().executor("one", Pool::new().max_size(1)))]
async fn worker_survives_every_panic(test: TestRuntime) {
    let one = test.executor("one").unwrap();
    for is_async in [false, true] {
        let worker = spawn_call(&one, is_async, get_thread_name).await.unwrap();
        let error = spawn_call(&one, is_async, || panic!("in the {}", "body")).await.unwrap_err();
        assert_eq!(error.panic_message(), Some("in the body"));
        assert!(
            spawn_call(&one, is_async, || std::panic::panic_any(PanicOnDrop))
                .await
                .unwrap_err()
                .is_panic()
        );

        let latch = Latch::default();
        spawn_latched(&one, is_async, &latch);
        spawn_call(&one, is_async, || PanicOnDrop);
        let argument = PanicOnDrop;
        spawn_call(&one, is_async, move || drop(argument)).cancel();
        let with_callback =
            spawn_call(&one, is_async, || 7).on_complete(|_| panic!("in a callback"));
        latch.open();
        assert_eq!(with_callback.await.unwrap(), 7);
        assert_eq!(spawn_call(&one, is_async, get_thread_name).await.unwrap(), worker);
    }
    assert_eq!(
        get_failures(&test).items().len(),
        6,
        "the result's, the argument's and the callback's"
    );
}

#[springtide::test(clock = "real", runtime = builder().on_error(|_| panic!("in the handler")).executor("one", Pool::new().max_size(1)))]
async fn worker_survives_error_handler_panic(test: TestRuntime) {
    let one = test.executor("one").unwrap();
    one.try_spawn_blocking(|| Err::<(), _>("unobserved"));
    assert_eq!(one.spawn_blocking(get_thread_name).await.unwrap(), "one-1");
}

#[async_task("undeclared")]
fn call_undeclared_executor() {}

#[springtide::test]
async fn missing_executor_fails_only_its_calls_in_tests() {
    let error = call_undeclared_executor().await.unwrap_err();
    assert!(
        error.is_not_running() && error.to_string().contains("there is no executor `undeclared`"),
        "{error}"
    );
}

#[springtide::test]
async fn catches_future_panic_in_poll_and_in_drop(test: TestRuntime) {
    struct PanickingFuture<const SIZE: usize>([u8; SIZE]);
    impl<const SIZE: usize> Future for PanickingFuture<SIZE> {
        type Output = ();

        fn poll(
            self: std::pin::Pin<&mut Self>,
            _: &mut std::task::Context<'_>,
        ) -> std::task::Poll<()> {
            panic!("in poll")
        }
    }
    impl<const SIZE: usize> Drop for PanickingFuture<SIZE> {
        fn drop(&mut self) {
            panic!("in drop")
        }
    }
    let pool = test.executor("default").unwrap();
    for call in [pool.spawn(PanickingFuture([0; 8])), pool.spawn(PanickingFuture([0; 4096]))] {
        assert!(call.await.unwrap_err().to_string().contains("in poll"));
    }
}
