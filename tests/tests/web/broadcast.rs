//! `SseGroup`: bursts, stalled clients and the limits of the backlog.

use std::future::ready;
use std::time::Duration;

use axum::body::{BodyDataStream, Bytes};
use axum::response::IntoResponse;
use futures_util::{FutureExt, StreamExt};
use springtide::web::{Event, SseEmitter, SseGroup, StreamError};
use tokio::time::sleep;

use crate::event_log::EventLog;
use crate::server::TestServer;
use crate::sse::{assert_ends_with_retry, create_recording_emitter};

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

test_on_both_frameworks! {
    delivers_burst_over_socket,
    client_removed_before_response_gets_retry,
}

/// Returns an event whose encoded length is `length`.
fn create_event(index: usize, length: usize) -> Event {
    let index = index.to_string();
    Event::new(".".repeat(length - "data: \n\n".len() - index.len()) + &index)
}

/// Broadcasts `count` events of 1 KiB to one member without yielding, and returns their encoding.
fn broadcast_burst(group: &SseGroup, count: usize) -> String {
    let mut encoded = String::new();
    for index in 0..count {
        let event = create_event(index, KIB);
        encoded += &event.to_string();
        assert_eq!(group.broadcast(event), 1, "event {index}");
    }
    encoded
}

fn open_body(emitter: SseEmitter) -> BodyDataStream {
    emitter.no_keep_alive().into_response().into_body().into_data_stream()
}

fn try_read_chunk(body: &mut BodyDataStream) -> Option<Bytes> {
    body.next().now_or_never().flatten().map(Result::unwrap)
}

fn read_available(body: &mut BodyDataStream) -> String {
    String::from_utf8(std::iter::from_fn(|| try_read_chunk(body)).flatten().collect()).unwrap()
}

async fn delivers_burst_over_socket(server: &TestServer) {
    let group = SseGroup::new();
    let emitter = group.add(SseEmitter::new());
    let mut response = server.serve(ready(emitter.clone())).await.read_response().await;
    let expected = broadcast_burst(&group, 10_000);
    emitter.complete();
    assert!(response.read_body().await.unwrap() == expected);
}

async fn client_removed_before_response_gets_retry(server: &TestServer) {
    let group = SseGroup::new();
    let emitter = group.add(SseEmitter::new().buffer(1));
    assert_eq!([group.broadcast("first"), group.broadcast(create_event(0, 32 * MIB))], [1, 0]);
    let response = server.serve(ready(emitter)).await.read_response().await;
    assert_ends_with_retry(response, "data: first\n\n").await;
}

#[springtide::test]
async fn delivers_burst_to_reader_that_cannot_run_during_it() {
    let group = SseGroup::new();
    let mut body = open_body(group.add(SseEmitter::new()));
    for _ in 0..3 {
        let expected = broadcast_burst(&group, 1000);
        assert!(read_available(&mut body) == expected);
        sleep(Duration::from_hours(1)).await;
    }
}

#[springtide::test]
async fn keeps_slow_reader_and_removes_stalled_reader() {
    let (group, log) = (SseGroup::new(), EventLog::default());
    let mut slow = open_body(group.add(SseEmitter::new()));
    let mut stalled = open_body(group.add(create_recording_emitter(&log)));
    for index in 0..2000 {
        assert_eq!(group.broadcast(create_event(index, KIB)), 2);
    }
    for (seconds, expected_count) in [(29, 2), (1, 1), (29, 1), (29, 1)] {
        sleep(Duration::from_secs(seconds)).await;
        try_read_chunk(&mut slow).unwrap();
        assert_eq!(group.broadcast("next"), expected_count);
    }
    assert_eq!(log.get_entries(), ["error: rejected", "completed"]);
    // The removed client retains one buffer of events, with no gap.
    let expected: String = (0..256).map(|index| create_event(index, KIB).to_string()).collect();
    assert!(read_available(&mut stalled) == expected);
    assert!(stalled.next().await.is_none());
}

#[springtide::test]
async fn limits_backlog_by_bytes_and_by_event_count() {
    for (length, limit) in [(MIB, 32), (16, 100_000)] {
        let (group, log) = (SseGroup::new(), EventLog::default());
        let _body = open_body(group.add(create_recording_emitter(&log)));
        let results = (0..=limit).map(|index| group.broadcast(create_event(index, length)));
        assert_eq!(results.sum::<usize>(), limit);
        assert_eq!(log.get_entries(), ["error: rejected", "completed"]);
        assert!(group.is_empty());
    }
}

#[springtide::test]
async fn members_share_encoded_event() {
    let group = SseGroup::new();
    let bodies = [(); 2].map(|()| open_body(group.add(SseEmitter::new())));
    group.broadcast(create_event(0, MIB));
    let [first, second] = bodies.map(|mut body| try_read_chunk(&mut body).unwrap());
    assert_eq!((first.as_ptr(), first.len()), (second.as_ptr(), MIB));
}

#[springtide::test]
async fn broadcast_events_count_towards_send_buffer() {
    let group = SseGroup::new();
    let emitter = group.add(SseEmitter::new().buffer(2 * "data: 1\n\n".len()));
    assert_eq!([group.broadcast("1"), group.broadcast("2")], [1, 1]);
    assert_eq!(emitter.try_send("3"), Err(StreamError::Full));
}

#[springtide::test]
async fn preserves_order_of_sends_and_broadcasts() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let group = SseGroup::new();
        let emitter = group.add(SseEmitter::new().buffer(random.usize(1..400)));
        let mut body = open_body(emitter.clone());
        let (mut expected, mut received) = (String::new(), Vec::new());
        for index in 0..100 {
            let event = create_event(index, random.usize(16..100));
            match random.u8(..3) {
                0 => received.extend(try_read_chunk(&mut body).unwrap_or_default()),
                1 if emitter.try_send(event.clone()).is_ok() => expected += &event.to_string(),
                _ => {
                    expected += &event.to_string();
                    assert_eq!(group.broadcast(event), 1);
                }
            }
        }
        let received = String::from_utf8(received).unwrap() + &read_available(&mut body);
        assert_eq!(received, expected, "seed {seed}");
    }
}
