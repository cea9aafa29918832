//! `SseEmitter` and the encoding of events.

use std::future::ready;
use std::thread;
use std::time::Duration;

use springtide::Builder;
use springtide::web::{Event, SseEmitter, SseGroup, StreamError, WebOptions};

use crate::client::Response;
use crate::event_log::{EventLog, get_error_kind};
use crate::handlers::{SECRET, SHORT_TIMEOUT};
use crate::server::TestServer;

pub(crate) fn create_recording_emitter(log: &EventLog) -> SseEmitter {
    let errors = log.clone();
    SseEmitter::new()
        .on_timeout(log.create_recorder("timeout"))
        .on_error(move |cause| errors.record(format!("error: {}", get_error_kind(cause))))
        .on_completion(log.create_recorder("completed"))
}

fn set_short_timeout(builder: Builder) -> Builder {
    builder.web(WebOptions::new().timeout(SHORT_TIMEOUT))
}

fn limit_parked_to_one(builder: Builder) -> Builder {
    builder.web(WebOptions::new().max_parked(1))
}

test_on_both_frameworks! {
    sends_events_before_response_and_from_any_thread,
    error_ends_stream,
    sender_panic_ends_stream,
    timeout_ends_stream,
    stream_above_max_parked_ends_with_retry with limit_parked_to_one,
    sends_keep_alives_and_removes_disconnected_client_from_group,
    disconnect_during_writes_completes_once,
    send_to_stalled_client_times_out with set_short_timeout,
    emitter_serves_only_one_request,
    stream_that_times_out_before_response_ends_with_retry with set_short_timeout,
}

async fn sends_events_before_response_and_from_any_thread(server: &TestServer) {
    let emitter = create_recording_emitter(&server.log);
    let first = Event::new("early").id("1").name("hello").retry(Duration::from_secs(2));
    emitter.send(first).await.unwrap();
    let mut response = server.serve(ready(emitter.clone())).await.read_response().await;
    assert_eq!(
        (response.status, response.get_header("content-type")),
        (200, vec!["text/event-stream"])
    );
    assert_eq!(
        response.read_chunk().await.unwrap(),
        "event: hello\nid: 1\nretry: 2000\ndata: early\n\n"
    );

    thread::spawn(move || (emitter.send_blocking("late"), emitter.complete()));
    assert_eq!(response.read_body().await.unwrap(), "data: late\n\n");
    assert_eq!(server.log.wait_for_entry("completed").await, ["completed"]);
}

async fn error_ends_stream(server: &TestServer) {
    let emitter = SseEmitter::new();
    let mut response = server.serve(ready(emitter.clone())).await.read_response().await;
    emitter.try_send("last").unwrap();
    assert!(emitter.complete_with_error("no feed"));
    assert_eq!(response.read_body().await.unwrap(), "data: last\n\n");
    assert_eq!(server.reports.get_entries(), ["no feed"]);

    let emitter = create_recording_emitter(&server.log);
    emitter.complete_with_error("no feed");
    assert_eq!(server.serve(ready(emitter)).await.read_status_and_body().await.0, 500);
    assert_eq!(server.log.get_entries(), ["error: no feed", "completed"]);
}

async fn sender_panic_ends_stream(server: &TestServer) {
    let emitter = create_recording_emitter(&server.log);
    let mut response = server.serve(ready(emitter.clone())).await.read_response().await;
    server.runtime.executor("pool").unwrap().spawn_blocking(move || {
        emitter.send_blocking("last").unwrap();
        panic!("{SECRET}");
    });
    assert_eq!(response.read_body().await.unwrap(), "data: last\n\n");
    server.log.wait_for_entry("completed").await;
    server
        .reports
        .wait_for_entry(&format!("`closure` on executor `pool` panicked: {SECRET}"))
        .await;
}

async fn timeout_ends_stream(server: &TestServer) {
    let emitter = create_recording_emitter(&server.log).timeout(SHORT_TIMEOUT);
    assert_eq!(
        server.serve(ready(emitter.clone())).await.read_status_and_body().await,
        (200, String::new())
    );
    assert_eq!(server.log.wait_for_entry("completed").await, ["timeout", "completed"]);
    assert_eq!(emitter.send("late").await, Err(StreamError::Closed));
}

async fn stream_above_max_parked_ends_with_retry(server: &TestServer) {
    let (first, second) = (SseEmitter::new(), create_recording_emitter(&server.log));
    let open = server.serve(ready(first.clone())).await.read_response().await;
    second.send("early").await.unwrap();
    let rejected = server.serve(ready(second.clone())).await.read_response().await;
    assert_ends_with_retry(rejected, "data: early\n\n").await;
    assert_eq!((open.status, first.is_closed(), server.runtime.parked_requests()), (200, false, 1));
    assert_eq!(server.log.get_entries(), ["error: rejected", "completed"]);
}

async fn sends_keep_alives_and_removes_disconnected_client_from_group(server: &TestServer) {
    let group = SseGroup::new();
    let emitter = group
        .add(SseEmitter::new().keep_alive(SHORT_TIMEOUT))
        .on_completion(server.log.create_recorder("removed"));
    let mut response = server.serve(ready(emitter)).await.read_response().await;
    for _ in 0..2 {
        assert_eq!(response.read_chunk().await.unwrap(), ":\n\n");
    }
    assert_eq!(group.len(), 1);
    drop(response);
    server.log.wait_for_entry("removed").await;
    assert_eq!(
        (group.len(), group.broadcast("unreceived"), server.runtime.parked_requests()),
        (0, 0, 0)
    );
}

async fn disconnect_during_writes_completes_once(server: &TestServer) {
    for _ in 0..20 {
        let log = EventLog::default();
        let emitter = create_recording_emitter(&log).buffer(64);
        let mut response = server.serve(ready(emitter.clone())).await.read_response().await;
        let senders = [(); 2].map(|()| {
            let emitter = emitter.clone();
            tokio::task::spawn_blocking(move || {
                while emitter.send_blocking("more").is_ok() {}
                emitter.complete()
            })
        });
        response.read_chunk().await.unwrap();
        drop(response);
        for sender in senders {
            assert!(!sender.await.unwrap());
        }
        assert_eq!(log.wait_for_entry("completed").await, ["error: cancelled", "completed"]);
    }
}

async fn send_to_stalled_client_times_out(server: &TestServer) {
    for is_blocking in [false, true] {
        let log = EventLog::default();
        let emitter = create_recording_emitter(&log);
        let _unread = server.serve(ready(emitter.clone())).await.read_response().await;
        let large = "x".repeat(100_000);
        if is_blocking {
            let send = move || while emitter.send_blocking(&*large).is_ok() {};
            tokio::task::spawn_blocking(send).await.unwrap();
        } else {
            while emitter.send(&*large).await.is_ok() {}
        }
        assert_eq!(log.get_entries(), ["timeout", "completed"]);
    }
}

async fn emitter_serves_only_one_request(server: &TestServer) {
    let emitter = SseEmitter::new();
    let first = server.serve(ready(emitter.clone())).await.read_response().await;
    assert_eq!(
        (first.status, server.serve(ready(emitter)).await.read_status_and_body().await.0),
        (200, 500)
    );
    assert!(server.reports.get_entries()[0].contains("create a new one"));
}

async fn stream_that_times_out_before_response_ends_with_retry(server: &TestServer) {
    let emitter = SseEmitter::new().buffer(1);
    let producer = emitter.clone();
    producer.send("first").await.unwrap();
    assert_eq!(producer.send("second").await, Err(StreamError::Closed));
    let response = server.serve(ready(emitter)).await.read_response().await;
    assert_ends_with_retry(response, "data: first\n\n").await;
}

/// Asserts that `EventSource` reconnects after `response`, having received `expected_events`.
pub(crate) async fn assert_ends_with_retry(mut response: Response, expected_events: &str) {
    assert_eq!(response.status, 200);
    assert_eq!(response.get_header("content-type"), ["text/event-stream"]);
    let body = response.read_body().await.unwrap();
    let (events, delay) = body.split_once("retry: ").unwrap();
    assert_eq!(events, expected_events);
    let delay_millis: u32 = delay.strip_suffix("\n\n").unwrap().parse().unwrap();
    assert!((1000..=5000).contains(&delay_millis), "{delay_millis}");
}

/// Parses `stream` as the HTML standard specifies, and returns each event's name, id and data.
fn parse_events(stream: &str) -> Vec<[String; 3]> {
    let (mut events, mut event) = (Vec::new(), <[String; 3]>::default());
    for line in stream.replace("\r\n", "\n").split_terminator(['\n', '\r']) {
        let (field, value) = line.split_once(':').unwrap_or((line, ""));
        let value = value.strip_prefix(' ').unwrap_or(value);
        match field {
            "event" => event[0] = value.into(),
            "id" if !value.contains('\0') => event[1] = value.into(),
            "data" => event[2].extend([value, "\n"]),
            "" if line.is_empty() => {
                let mut ended = std::mem::take(&mut event);
                events.extend(ended[2].pop().map(|_| ended));
            }
            other => assert_eq!(other, "", "only a comment has no known field"),
        }
    }
    events
}

#[test]
fn text_cannot_inject_field_or_event() {
    let pieces = ["\n", "\r", "\r\n", "\0", " ", ":", "data: x", "id: 1", "event", "retry: 1", "é"];
    let mut random = fastrand::Rng::with_seed(5);
    for _ in 0..5000 {
        let [name, id, data, comment] = [(); 4].map(|()| {
            (0..random.usize(..6)).map(|_| random.choice(pieces).unwrap()).collect::<String>()
        });
        let event = Event::new(&data).name(&name).id(&id).comment(comment);
        let [name, id] = [name, id].map(|text| text.replace(['\r', '\n', '\0'], "\u{FFFD}"));
        let data = data.replace("\r\n", "\n").replace('\r', "\n");
        assert_eq!(parse_events(&event.to_string()), [[name, id, data]], "{event:?}");
    }
}
