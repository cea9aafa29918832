//! Defaults from code and from the configuration, and interceptors.

use std::time::Duration;

use springtide::web::{DeferredResult, Exchange, Interceptor, WebOptions, WebTask};
use springtide::{Builder, Runtime};

use crate::event_log::{EventLog, RecordingInterceptor};
use crate::handlers::{self, SECRET, SHORT_TIMEOUT, get_thread_name, wait_until_aborted};
use crate::server::{RUNTIME_LOCK, TestServer};

fn configure_pool_executor(builder: Builder) -> Builder {
    builder.web(WebOptions::new().executor("single")).property("web.executor", "Pool")
}

test_on_both_frameworks! {
    runs_work_on_configured_default_executor with configure_pool_executor,
}

async fn runs_work_on_configured_default_executor(server: &TestServer) {
    assert!(server.get("/unnamed").await.read_status_and_body().await.1.starts_with("pool-"));
    assert!(
        server
            .serve(WebTask::blocking(get_thread_name))
            .await
            .read_status_and_body()
            .await
            .1
            .starts_with("pool-")
    );
}

async fn run_with_options(options: WebOptions, test: impl AsyncFnOnce(EventLog)) {
    let _runtime_guard = RUNTIME_LOCK.lock().await;
    let reports = EventLog::default();
    let reported = reports.clone();
    let builder = Runtime::builder().on_error(move |failure| reported.record(failure.to_string()));
    let runtime = builder.web(options).start().unwrap();
    test(reports).await;
    runtime.shutdown().await;
}

#[tokio::test]
async fn runs_interceptors_around_work_on_its_thread() {
    for (name, handler) in
        [("blocking", handlers::blocking as fn() -> _), ("asynchronous", handlers::asynchronous)]
    {
        let log = EventLog::default();
        let [outer, inner] = ["outer", "inner"].map(|name| RecordingInterceptor(name, log.clone()));
        run_with_options(WebOptions::new().interceptor(outer).interceptor(inner), async |_| {
            handler().on_completion(log.create_recorder("completed")).await.unwrap();
        })
        .await;
        let expected = [
            "outer before, on the pool: true",
            "inner before, on the pool: true",
            "inner after",
            "outer after",
            "completed",
            &format!("inner {name} Success"),
            &format!("outer {name} Success"),
        ];
        assert_eq!(log.get_entries(), expected);
    }
}

#[tokio::test]
async fn notifies_interceptors_of_every_outcome() {
    let log = EventLog::default();
    run_with_options(
        WebOptions::new().interceptor(RecordingInterceptor("recorder", log.clone())),
        async |_| {
            handlers::panics().await.unwrap_err();
            DeferredResult::<()>::new().timeout(SHORT_TIMEOUT).await.unwrap_err();
            drop(WebTask::future(wait_until_aborted(EventLog::default())));
        },
    )
    .await;
    let expected = [
        "recorder before, on the pool: true",
        "recorder after",
        "recorder error: panic",
        "recorder panics Error",
        "recorder timeout",
        "recorder DeferredResult Timeout",
        "recorder error: cancelled",
        "recorder WebTask Disconnect",
    ];
    assert_eq!(log.get_entries(), expected);
}

#[tokio::test]
async fn interceptor_panic_prevents_work() {
    struct PanickingInterceptor;
    impl Interceptor for PanickingInterceptor {
        fn before(&self, _: &Exchange) {
            panic!("{SECRET}");
        }
    }

    let log = EventLog::default();
    let options = WebOptions::new()
        .interceptor(RecordingInterceptor("outer", log.clone()))
        .interceptor(PanickingInterceptor);
    run_with_options(options, async |reports| {
        assert!(WebTask::blocking(log.create_recorder("ran")).await.unwrap_err().is_panic());
        assert!(reports.get_entries()[0].contains("defaults.rs"), "{:?}", reports.get_entries());
    })
    .await;
    assert_eq!(
        log.get_entries()[1..],
        ["outer after", "outer error: panic", "outer WebTask Error"]
    );
}

#[tokio::test]
async fn startup_reports_every_invalid_setting() {
    let _runtime_guard = RUNTIME_LOCK.lock().await;
    let builder = Runtime::builder()
        .web(WebOptions::new().executor("pol").keep_alive(Duration::ZERO))
        .property("web.timeout", "0")
        .property("web.max-parked", "lots")
        .property("web.stream_bufer", "1");
    let error = builder.start().unwrap_err().to_string();
    for expected in [
        "`pool`",
        "`keep_alive` is 0",
        "`none` disables it",
        "`lots` is not a count",
        "`stream_buffer`",
    ] {
        assert!(error.contains(expected), "{expected} is not in {error}");
    }
}
