//! Statuses and methods whose responses have no body (RFC 9110, sections 6.4.1 and 15.3.6).

use std::future::ready;

use springtide::web::{AsyncContext, SseEmitter, StreamError};

use crate::client::Response;
use crate::event_log::EventLog;
use crate::server::TestServer;

const BODILESS_STATUSES: [u16; 3] = [204, 205, 304];

test_on_both_frameworks! {
    flush_completes_response_with_bodiless_status,
    omits_unflushed_body_for_bodiless_status,
    omits_listener_body_for_bodiless_status,
    head_request_ends_open_streams,
    head_request_keeps_content_length,
    successful_connect_has_no_body,
}

/// Asserts that the next bytes on the connection are the response to the next request.
async fn assert_no_body(response: Response, expected_status: u16) {
    assert_eq!(response.status, expected_status);
    let request = response.send_next_request("/square/3").await;
    assert_eq!(request.read_status_and_body().await, (200, "9".into()));
}

async fn flush_completes_response_with_bodiless_status(server: &TestServer) {
    for status in BODILESS_STATUSES {
        let log = EventLog::default();
        let error_log = log.clone();
        let context = AsyncContext::new()
            .on_error(move |cause, _| error_log.record(cause.to_string()))
            .on_completion(log.create_recorder("completed"));
        let request = server.serve(context.clone()).await;
        context.set_status(status).unwrap();
        context.write("body").await.unwrap();
        context.flush().unwrap();
        assert_no_body(request.read_response().await, status).await;
        assert_eq!(context.write("more").await, Err(StreamError::Closed));
        assert_eq!(log.wait_for_entry("completed").await, ["completed"]);
    }
}

async fn omits_unflushed_body_for_bodiless_status(server: &TestServer) {
    for status in BODILESS_STATUSES {
        let context = AsyncContext::new();
        context.write("body").await.unwrap();
        context.set_status(status).unwrap();
        context.complete();
        assert_no_body(server.serve(context).await.read_response().await, status).await;
    }
}

async fn omits_listener_body_for_bodiless_status(server: &TestServer) {
    for status in BODILESS_STATUSES {
        let context = AsyncContext::new().on_error(move |_, reply| {
            reply.set_status(status).unwrap();
            reply.write("body");
        });
        context.start_blocking(|_| Err("failed".into()));
        assert_no_body(server.serve(context).await.read_response().await, status).await;
    }
}

async fn head_request_ends_open_streams(server: &TestServer) {
    let emitter = SseEmitter::new().on_completion(server.log.create_recorder("emitter"));
    emitter.send("event").await.unwrap();
    let request = server.serve_method("HEAD", ready(emitter.clone())).await;
    assert_no_body(request.read_response().await, 200).await;
    server.log.wait_for_entry("emitter").await;

    let context = AsyncContext::new().on_completion(server.log.create_recorder("context"));
    context.write("body").await.unwrap();
    context.flush().unwrap();
    let request = server.serve_method("HEAD", context.clone()).await;
    assert_no_body(request.read_response().await, 200).await;
    server.log.wait_for_entry("context").await;
    assert_eq!(server.runtime.parked_requests(), 0);
}

async fn head_request_keeps_content_length(server: &TestServer) {
    let context = AsyncContext::new();
    context.write("body").await.unwrap();
    context.complete();
    let response = server.serve_method("HEAD", context).await.read_response().await;
    assert_eq!(response.get_header("content-length"), ["4"]);
    assert_no_body(response, 200).await;
}

async fn successful_connect_has_no_body(server: &TestServer) {
    for is_complete in [false, true] {
        let context = AsyncContext::new();
        context.write("body").await.unwrap();
        context.flush().unwrap();
        if is_complete {
            context.complete();
        }
        let response = server.serve_method("CONNECT", context.clone()).await.read_response().await;
        assert_eq!(response.status, 200);
        for name in ["content-length", "transfer-encoding"] {
            assert!(response.get_header(name).is_empty(), "{name} is set");
        }
        assert!(context.is_closed());
    }
}
