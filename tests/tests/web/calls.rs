//! `#[async_task(web)]` and `WebTask`.

use springtide::web::{WebError, WebOptions, WebTask};
use springtide::{Builder, Cause, TaskError};

use crate::event_log::{EventLog, get_error_kind};
use crate::handlers::{
    SECRET, SHORT_TIMEOUT, Teapot, block_until_cancelled, get_thread_name, wait_until_aborted,
};
use crate::server::TestServer;

/// Records the task's error and completion. The fallback returns the error's kind.
fn record_callbacks(task: WebTask<String>, log: &EventLog) -> WebTask<String> {
    let errors = log.clone();
    let on_error = move |error: TaskError| {
        let kind = get_error_kind(&Cause::Task(error));
        errors.record(format!("error: {kind}"));
        kind
    };
    task.on_error(on_error).on_completion(log.create_recorder("completed"))
}

fn set_short_timeout(builder: Builder) -> Builder {
    builder.web(WebOptions::new().timeout(SHORT_TIMEOUT))
}

test_on_both_frameworks! {
    runs_handler_on_its_pool,
    passes_extractors_to_handler,
    converts_handler_error_into_response,
    hides_handler_panic_from_client_and_reports_it_once,
    reports_panic_of_task_handle_used_as_response,
    applies_default_timeout_to_handler with set_short_timeout,
    full_pool_rejects_without_delaying_other_pools,
    disconnect_cancels_blocking_handler,
    disconnect_aborts_async_handler,
    runs_task_on_named_executor,
    passes_task_error_to_fallback_or_client,
    reports_task_panic_unless_fallback_handles_it,
    task_timeout_returns_503_or_fallback,
    disconnect_cancels_task,
    reports_unknown_executor_with_closest_name,
}

async fn runs_handler_on_its_pool(server: &TestServer) {
    for path in ["/blocking", "/asynchronous"] {
        let (status, thread) = server.get(path).await.read_status_and_body().await;
        assert_eq!(status, 200);
        assert!(thread.starts_with("pool-"), "{thread}");
    }
}

async fn passes_extractors_to_handler(server: &TestServer) {
    assert_eq!(server.get("/square/12").await.read_status_and_body().await, (200, "144".into()));
}

async fn converts_handler_error_into_response(server: &TestServer) {
    assert_eq!(server.get("/fails").await.read_status_and_body().await, (418, "teapot".into()));
    assert!(server.reports.get_entries().is_empty());
}

async fn hides_handler_panic_from_client_and_reports_it_once(server: &TestServer) {
    assert_eq!(
        server.get("/panics").await.read_status_and_body().await,
        (500, "The request failed.\n".into())
    );
    assert_eq!(
        server.reports.get_entries(),
        [format!("`panics` on executor `pool` panicked: {SECRET}")]
    );
}

async fn reports_panic_of_task_handle_used_as_response(server: &TestServer) {
    let call = server
        .runtime
        .executor("pool")
        .unwrap()
        .spawn_blocking(|| -> String { panic!("{SECRET}") });
    assert_eq!(
        server.serve(call).await.read_status_and_body().await,
        (500, "The request failed.\n".into())
    );
    assert_eq!(
        server.reports.get_entries(),
        [format!("`closure` on executor `pool` panicked: {SECRET}")]
    );
}

async fn applies_default_timeout_to_handler(server: &TestServer) {
    for path in ["/blocks", "/hangs"] {
        let response = server.get(path).await.read_response().await;
        assert_eq!((response.status, response.get_header("retry-after")), (503, vec![]));
    }
    assert!(server.reports.get_entries().is_empty());
}

async fn full_pool_rejects_without_delaying_other_pools(server: &TestServer) {
    let blocking_request = server.get("/blocks").await;
    server.log.wait_for_entry("started").await;

    let response = server.get("/blocks").await.read_response().await;
    assert_eq!((response.status, response.get_header("retry-after")), (503, vec!["1"]));
    let task = WebTask::blocking(get_thread_name).executor("single");
    assert_eq!(
        server.serve(task).await.read_status_and_body().await,
        (503, "The server is busy.\n".into())
    );
    let task = record_callbacks(WebTask::blocking(get_thread_name).executor("single"), &server.log);
    assert_eq!(server.serve(task).await.read_status_and_body().await, (200, "rejected".into()));
    assert_eq!(server.get("/blocking").await.read_status_and_body().await.0, 200);
    drop(blocking_request);
}

async fn disconnect_cancels_blocking_handler(server: &TestServer) {
    let request = server.get("/blocks").await;
    server.log.wait_for_entry("started").await;
    drop(request);
    server.log.wait_for_entry("stopped").await;
}

async fn disconnect_aborts_async_handler(server: &TestServer) {
    let request = server.get("/hangs").await;
    server.log.wait_for_entry("started").await;
    drop(request);
    server.log.wait_for_entry("stopped").await;
}

async fn runs_task_on_named_executor(server: &TestServer) {
    let task = WebTask::future(async { get_thread_name() }).executor("POOL");
    let (status, thread) =
        server.serve(record_callbacks(task, &server.log)).await.read_status_and_body().await;
    assert_eq!((status, &thread[..5]), (200, "pool-"));
    assert_eq!(server.log.get_entries(), ["completed"]);
}

async fn passes_task_error_to_fallback_or_client(server: &TestServer) {
    let failing = || WebTask::try_blocking(|| Err::<String, _>(Teapot));
    assert_eq!(server.serve(failing()).await.read_status_and_body().await, (418, "teapot".into()));
    let task =
        failing().on_error(|error| format!("{}", matches!(error, WebError::Returned(Teapot))));
    assert_eq!(server.serve(task).await.read_status_and_body().await, (200, "true".into()));
}

async fn reports_task_panic_unless_fallback_handles_it(server: &TestServer) {
    let panicking = || WebTask::blocking(|| -> String { panic!("{SECRET}") });
    let task = record_callbacks(panicking(), &server.log);
    assert_eq!(server.serve(task).await.read_status_and_body().await, (200, "panic".into()));
    assert_eq!(server.log.get_entries(), ["error: panic", "completed"]);
    assert!(server.reports.get_entries().is_empty());

    assert_eq!(server.serve(panicking()).await.read_status_and_body().await.0, 500);
    assert_eq!(server.reports.get_entries().len(), 1);
}

async fn task_timeout_returns_503_or_fallback(server: &TestServer) {
    let slow = || WebTask::future(wait_until_aborted(EventLog::default())).timeout(SHORT_TIMEOUT);
    let response =
        server.serve(record_callbacks(slow(), &server.log)).await.read_status_and_body().await;
    assert_eq!(response, (503, "The request timed out.\n".into()));
    assert_eq!(server.log.get_entries(), ["completed"]);
    let task = slow().on_timeout(|| "later".into());
    assert_eq!(server.serve(task).await.read_status_and_body().await, (200, "later".into()));
}

async fn disconnect_cancels_task(server: &TestServer) {
    let (work, task) = (EventLog::default(), &server.log);
    let blocked = work.clone();
    let request = server
        .serve(record_callbacks(WebTask::blocking(move || block_until_cancelled(&blocked)), task))
        .await;
    work.wait_for_entry("started").await;
    drop(request);
    work.wait_for_entry("stopped").await;
    assert_eq!(task.wait_for_entry("completed").await, ["error: cancelled", "completed"]);
}

async fn reports_unknown_executor_with_closest_name(server: &TestServer) {
    let task = WebTask::blocking(get_thread_name).executor("pol");
    assert_eq!(
        server.serve(task).await.read_status_and_body().await,
        (503, "The service is not available.\n".into())
    );
    let [report] = &server.reports.get_entries()[..] else { panic!("one report") };
    assert!(report.contains("`pool`"), "{report}");
}
