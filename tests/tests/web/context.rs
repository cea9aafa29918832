//! `AsyncContext`.

use std::thread;

use springtide::web::{AsyncContext, StreamError};

use crate::client::Truncated;
use crate::event_log::{EventLog, get_error_kind};
use crate::handlers::{
    SECRET, SHORT_TIMEOUT, block_until_cancelled, get_thread_name, wait_until_aborted,
};
use crate::server::TestServer;

fn create_recording_context(log: &EventLog) -> AsyncContext {
    let errors = log.clone();
    AsyncContext::new()
        .on_error(move |cause, _| errors.record(format!("error: {}", get_error_kind(cause))))
        .on_completion(log.create_recorder("completed"))
}

test_on_both_frameworks! {
    sends_unflushed_response_with_content_length,
    sends_each_flush_from_any_thread,
    sends_body_larger_than_buffer,
    rejects_header_injection_and_invalid_status,
    failure_discards_unsent_body_and_is_reported,
    error_listener_writes_response,
    failure_after_commit_truncates_response,
    reports_failure_after_completion,
    timeout_returns_503_or_listener_response,
    rejected_work_returns_503,
    disconnect_cancels_work_before_and_after_commit,
    drop_without_complete_fails_request,
}

async fn sends_unflushed_response_with_content_length(server: &TestServer) {
    let context = create_recording_context(&server.log)
        .on_start(server.log.create_recorder("start"))
        .executor("pool");
    context.start_blocking(|context| {
        context.set_status(201)?;
        context.set_header("x-tag", "replaced")?;
        context.set_header("X-Tag", "one")?;
        context.add_header("x-tag", "two")?;
        context.write_blocking(&get_thread_name()[..5])?;
        context.complete();
        Ok(())
    });
    let mut response = server.serve(context).await.read_response().await;
    assert_eq!((response.status, response.get_header("x-tag")), (201, vec!["one", "two"]));
    assert_eq!(response.get_header("content-length"), ["5"]);
    assert_eq!(response.read_body().await.unwrap(), "pool-");
    assert_eq!(server.log.wait_for_entry("completed").await, ["start", "completed"]);
}

async fn sends_each_flush_from_any_thread(server: &TestServer) {
    let context = create_recording_context(&server.log);
    let request = server.serve(context.clone()).await;
    context.write("one").await.unwrap();
    context.flush().unwrap();
    let mut response = request.read_response().await;
    assert_eq!(response.read_chunk().await.unwrap(), "one");
    assert_eq!(context.set_status(500), Err(StreamError::Committed));

    let writer = context.clone();
    thread::spawn(move || (writer.write_blocking("two"), writer.complete()));
    assert_eq!(response.read_body().await.unwrap(), "two");
    assert_eq!(
        (context.write("three").await, context.complete()),
        (Err(StreamError::Closed), false)
    );
    assert_eq!(server.log.wait_for_entry("completed").await, ["completed"]);
}

async fn sends_body_larger_than_buffer(server: &TestServer) {
    let context = AsyncContext::new().buffer(100);
    context.start(async |context| {
        for n in 0..2000 {
            context.write(format!("{n},")).await?;
        }
        context.write("x".repeat(1000)).await?;
        context.complete();
        Ok(())
    });
    let numbers: Vec<_> = (0..2000).map(|n| n.to_string()).collect();
    let expected = format!("{},{}", numbers.join(","), "x".repeat(1000));
    assert_eq!(server.serve(context).await.read_status_and_body().await, (200, expected));
}

async fn rejects_header_injection_and_invalid_status(server: &TestServer) {
    let context = AsyncContext::new();
    let is_invalid = |result| matches!(result, Err(StreamError::Invalid(_)));
    for text in ["a\r\nset-cookie: b", "a\nb", "a\rb", "a\0b"] {
        assert!(is_invalid(context.set_header("x-name", text)));
        assert!(is_invalid(context.add_header(text, "value")));
    }
    assert!(is_invalid(context.set_header("Content-Length", "1")));
    assert!(
        [-1, 101, 600, 70_000].into_iter().all(|status| is_invalid(context.set_status(status)))
    );
    context.set_status(actix_web::http::StatusCode::GONE).unwrap();
    context.set_status(axum::http::StatusCode::ACCEPTED).unwrap();
    context.set_header("x-name", "Zoë: a; b").unwrap();
    context.complete();

    let response = server.serve(context).await.read_response().await;
    assert_eq!((response.status, response.get_header("x-name")), (202, vec!["Zoë: a; b"]));
}

async fn failure_discards_unsent_body_and_is_reported(server: &TestServer) {
    let context = AsyncContext::new();
    context.start_blocking(|context| {
        context.write_blocking("half")?;
        Err("no database".into())
    });
    assert_eq!(
        server.serve(context).await.read_status_and_body().await,
        (500, "The request failed.\n".into())
    );

    let context = AsyncContext::new();
    context.start(async |_| panic!("{SECRET}"));
    assert_eq!(
        server.serve(context).await.read_status_and_body().await,
        (500, "The request failed.\n".into())
    );
    let panic = format!("`AsyncContext` on executor `default` panicked: {SECRET}");
    assert_eq!(server.reports.get_entries(), ["no database", &panic]);
}

async fn error_listener_writes_response(server: &TestServer) {
    let context = AsyncContext::new().on_error(|cause, reply| {
        reply.set_status(502).unwrap();
        reply.write(cause.to_string());
    });
    context.start_blocking(|_| Err("no database".into()));
    assert_eq!(
        server.serve(context).await.read_status_and_body().await,
        (502, "no database".into())
    );
    assert!(server.reports.get_entries().is_empty());
}

async fn failure_after_commit_truncates_response(server: &TestServer) {
    let context = create_recording_context(&server.log);
    let request = server.serve(context.clone()).await;
    context.write("half").await.unwrap();
    context.flush().unwrap();
    let mut response = request.read_response().await;
    context.start_blocking(|_| Err("no database".into()));
    assert_eq!(response.read_chunk().await.unwrap(), "half");
    assert_eq!(response.read_body().await, Err(Truncated));
    assert_eq!(server.log.wait_for_entry("completed").await, ["error: no database", "completed"]);
}

async fn reports_failure_after_completion(server: &TestServer) {
    let context = create_recording_context(&server.log);
    context.start_blocking(|context| {
        context.complete();
        Err("no audit trail".into())
    });
    assert_eq!(server.serve(context).await.read_status_and_body().await, (200, String::new()));
    server.reports.wait_for_entry("no audit trail").await;
}

async fn timeout_returns_503_or_listener_response(server: &TestServer) {
    let context = AsyncContext::new().timeout(SHORT_TIMEOUT);
    context.start(async |_| Err(wait_until_aborted(EventLog::default()).await.into()));
    assert_eq!(server.serve(context).await.read_status_and_body().await.0, 503);

    let context = AsyncContext::new().timeout(SHORT_TIMEOUT).on_timeout(|reply| {
        let _ = reply.set_status(504);
        reply.write("late");
    });
    context.write("unsent ").await.unwrap();
    assert_eq!(
        server.serve(context.clone()).await.read_status_and_body().await,
        (504, "late".into())
    );

    let context = AsyncContext::new().timeout(SHORT_TIMEOUT).on_timeout(|reply| {
        assert_eq!(reply.set_status(504), Err(StreamError::Committed));
        reply.write("late");
    });
    context.write("sent ").await.unwrap();
    context.flush().unwrap();
    assert_eq!(
        server.serve(context.clone()).await.read_status_and_body().await,
        (200, "sent late".into())
    );
    assert!(server.reports.get_entries().is_empty());
}

async fn rejected_work_returns_503(server: &TestServer) {
    let blocking_request = server.get("/blocks").await;
    server.log.wait_for_entry("started").await;
    let context = AsyncContext::new().executor("single");
    context.start_blocking(|_| Ok(()));
    let response = server.serve(context).await.read_response().await;
    assert_eq!((response.status, response.get_header("retry-after")), (503, vec!["1"]));
    drop(blocking_request);
}

async fn disconnect_cancels_work_before_and_after_commit(server: &TestServer) {
    for is_committed in [false, true] {
        let (log, work) = (EventLog::default(), EventLog::default());
        let (context, blocked) = (create_recording_context(&log), work.clone());
        context.start_blocking(move |context| {
            Ok(context.write_blocking(block_until_cancelled(&blocked))?)
        });
        work.wait_for_entry("started").await;
        let request = server.serve(context.clone()).await;
        if is_committed {
            context.flush().unwrap();
            drop(request.read_response().await);
        } else {
            drop(request);
        }
        work.wait_for_entry("stopped").await;
        assert_eq!(log.wait_for_entry("completed").await, ["error: cancelled", "completed"]);
    }
    assert_eq!((server.reports.get_entries().len(), server.runtime.parked_requests()), (0, 0));
}

async fn drop_without_complete_fails_request(server: &TestServer) {
    let context = AsyncContext::new();
    let request = server.serve(context.clone()).await;
    drop(context);
    assert_eq!(request.read_status_and_body().await.0, 500);
    assert!(server.reports.get_entries()[0].contains("without `complete()`"));
}
