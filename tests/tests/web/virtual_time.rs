//! Exact timeouts and unobserved failures, under the virtual clock.

use std::sync::Arc;
use std::time::Duration;

use futures_util::poll;
use springtide::testing::TestRuntime;
use springtide::web::{AsyncContext, DeferredResult, WebOptions, WebTask};
use springtide::{Builder, Runtime, TaskError};
use tokio::time::{Instant, sleep, timeout};

use crate::event_log::EventLog;
use crate::handlers::{self, SECRET, Teapot, block_until_cancelled, wait_until_aborted};

const MINUTE: Duration = Duration::from_mins(1);

async fn measure_timeout<T>(request: impl Future<Output = Result<T, TaskError>>) -> Duration {
    let start_time = Instant::now();
    assert!(request.await.is_err_and(|error| error.is_timeout()));
    start_time.elapsed()
}

/// Returns a builder whose `on_error` handler writes to an `EventLog` in the runtime's state.
fn build_recording_runtime() -> Builder {
    let reports = EventLog::default();
    let builder = Runtime::builder().state(reports.clone());
    builder.on_error(move |failure| reports.record(failure.cause().to_string()))
}

fn get_reports(test: &TestRuntime) -> Vec<String> {
    test.state::<EventLog>().unwrap().get_entries()
}

#[springtide::test]
async fn default_timeout_is_thirty_seconds() {
    assert_eq!(measure_timeout(DeferredResult::<()>::new()).await, MINUTE / 2);
    assert_eq!(
        measure_timeout(WebTask::future(wait_until_aborted(EventLog::default()))).await,
        MINUTE / 2
    );
}

#[springtide::test(runtime = Runtime::builder()
    .web(WebOptions::new().timeout(MINUTE))
    .environment([("SPRINGTIDE__WEB__REQUEST_TIMEOUT", " 10S ")]))]
async fn request_timeout_overrides_configuration_which_overrides_code() {
    assert_eq!(measure_timeout(DeferredResult::<()>::new()).await, MINUTE / 6);
    assert_eq!(measure_timeout(DeferredResult::<()>::new().timeout(MINUTE * 2)).await, MINUTE * 2);
    assert_eq!(measure_timeout(handlers::has_long_timeout()).await, MINUTE * 60);
    assert!(timeout(MINUTE * 60, DeferredResult::<()>::new().no_timeout()).await.is_err());
}

#[springtide::test(runtime = Runtime::builder().property("web.timeout", "None"))]
async fn default_timeout_can_be_disabled() {
    assert!(timeout(MINUTE * 60, DeferredResult::<()>::new()).await.is_err());
}

#[springtide::test(runtime = build_recording_runtime())]
async fn timeout_cancels_work_and_is_not_reported(test: TestRuntime) {
    let logs = [(); 2].map(|()| EventLog::default());
    let ([blocked, hung], executor) = (logs.clone(), test.executor("pool").unwrap());
    for call in [
        executor.spawn_blocking(move || block_until_cancelled(&blocked)),
        executor.spawn(wait_until_aborted(hung)),
    ] {
        let task = WebTask::new(call).timeout(MINUTE).on_timeout(|| "later".into());
        assert_eq!(task.await.unwrap(), "later");
    }
    test.settle().await;
    assert_eq!(logs.map(|log| log.get_entries()), [["started", "stopped"]; 2]);
    assert!(get_reports(&test).is_empty());
}

#[springtide::test]
async fn call_timeout_runs_timeout_fallback() {
    assert_eq!(handlers::has_long_timeout().on_timeout(|| "later".into()).await.unwrap(), "later");
}

#[springtide::test]
async fn retries_handler() {
    assert_eq!(handlers::succeed_on_third_attempt(Arc::default()).await.unwrap().unwrap(), 3);
}

#[springtide::test(runtime = build_recording_runtime())]
async fn reports_failure_unobserved_after_disconnect(test: TestRuntime) {
    let mut failed = WebTask::try_future(async { Err::<(), _>(Teapot) });
    assert!(poll!(&mut failed).is_pending());
    let panicked = handlers::panics();
    test.settle().await;
    drop((failed, panicked));
    let panic = format!("`panics` on executor `pool` panicked: {SECRET}");
    assert_eq!(get_reports(&test), ["Teapot", &panic]);
}

#[springtide::test(runtime = build_recording_runtime())]
async fn reports_both_work_panic_and_fallback_panic(test: TestRuntime) {
    assert!(handlers::panics().on_error(|_| panic!("again")).await.unwrap_err().is_panic());
    let reports = get_reports(&test);
    assert!(reports[0].ends_with("again") && reports[1].ends_with(SECRET), "{reports:?}");
}

#[springtide::test(runtime = build_recording_runtime())]
async fn runs_all_completion_callbacks_despite_panic(test: TestRuntime) {
    let log = EventLog::default();
    let result = DeferredResult::new()
        .on_completion(log.create_recorder("first"))
        .on_completion(|| panic!("second"))
        .on_completion(log.create_recorder("third"));
    result.set_result(());
    result.clone().await.unwrap();
    drop(result.on_completion(log.create_recorder("late")));
    assert_eq!(log.get_entries(), ["first", "third", "late"]);
    assert_eq!(get_reports(&test), ["`DeferredResult` panicked: second"]);
}

#[springtide::test]
async fn each_chunk_restarts_only_the_default_timeout() {
    for (context, expected_seconds) in
        [(AsyncContext::new(), 80 + 30), (AsyncContext::new().timeout(MINUTE / 2), 30)]
    {
        context.start(async |context| {
            for _ in 0..5 {
                context.write("row").await?;
                context.flush()?;
                sleep(MINUTE / 3).await;
            }
            std::future::pending().await
        });
        let start_time = Instant::now();
        let body = axum::response::IntoResponse::into_response(context.await).into_body();
        assert!(axum::body::to_bytes(body, usize::MAX).await.is_err());
        assert_eq!(start_time.elapsed().as_secs(), expected_seconds);
    }
}

#[springtide::test(runtime = Runtime::builder().on_error(|_| ()))]
async fn handler_writes_up_to_32_mib_without_waiting() {
    let (start_time, chunk) = (Instant::now(), vec![b'x'; 1 << 20]);
    for exceeds_limit in [false, true] {
        let context = AsyncContext::new();
        for _ in 0..32 {
            context.write(&chunk).await.unwrap();
        }
        if exceeds_limit {
            assert_eq!(context.write("x").await, Err(springtide::web::StreamError::Closed));
        }
        context.complete();
        let body = axum::response::IntoResponse::into_response(context.await).into_body();
        let body_len = axum::body::to_bytes(body, usize::MAX).await.ok().map(|body| body.len());
        assert_eq!(body_len, (!exceeds_limit).then_some(32 << 20));
    }
    assert_eq!(start_time.elapsed(), Duration::ZERO);
}
