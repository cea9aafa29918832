//! Cancelling, bulk changes, pausing and progress.

use std::time::Duration;

use futures_util::StreamExt;
use springtide::cluster::{Batch, CallFilter, CallState, ClusterErrorKind, ClusterHandle};
use springtide::{CancelToken, async_task};

use crate::fixture::{
    Fixture, HOUR, read_call, record_number, return_error, wait_at_barrier, wait_for_count,
};

define_tests!(
    cancels_a_waiting_call_and_frees_its_key,
    cancels_a_running_call_without_a_retry,
    signals_a_blocking_call,
    leaves_a_finished_call_as_it_is,
    changes_every_match_and_no_other_call,
    paused_function_starts_no_call,
    paused_function_does_not_block_its_limit_group,
    progress_stream_ends_with_the_last_report,
);

async fn cancels_a_waiting_call_and_frees_its_key(cluster: &ClusterHandle, fixture: &Fixture) {
    let first = record_number(1).unique("key").delay(HOUR).await.unwrap();
    assert_eq!(cluster.cancel_call(first.id()).await, Ok(true));
    assert!(first.result().await.unwrap_err().is_cancelled());
    let call = read_call(cluster, first.id()).await;
    assert_eq!((call.state, call.attempts), (CallState::Cancelled, 0));

    let second = record_number(2).unique("key").await.unwrap();
    assert_eq!(second.result().await, Ok(2));
    assert_eq!(fixture.list_started(), [2]);
}

async fn cancels_a_running_call_without_a_retry(cluster: &ClusterHandle, fixture: &Fixture) {
    let mut calls = Vec::new();
    for number in 0..3 {
        calls.push(wait_at_barrier("key", number).await.unwrap());
    }
    fixture.wait_for_starts(1).await;
    assert_eq!(cluster.cancel_call(calls[1].id()).await, Ok(true));
    assert_eq!(cluster.cancel_call(calls[0].id()).await, Ok(true));
    assert!(calls[0].result().await.unwrap_err().is_cancelled());
    let call = read_call(cluster, calls[0].id()).await;
    assert_eq!((call.attempts, call.progress.unwrap().completed), (1, 1));

    // Its permit goes to the next call of its key.
    fixture.barrier.add_permits(1);
    calls[2].result().await.unwrap();
    assert_eq!(fixture.list_started(), [0, 2]);
    assert!(fixture.failures.lock().unwrap().is_empty());
}

#[async_task(durable, retry = 3)]
fn fail_when_cancelled() -> Result<(), String> {
    record_number(0).join().unwrap();
    while !CancelToken::current().is_cancelled() {
        std::thread::sleep(Duration::from_millis(5));
    }
    Err("cancelled".into())
}

async fn signals_a_blocking_call(cluster: &ClusterHandle, fixture: &Fixture) {
    let call = fail_when_cancelled().await.unwrap();
    fixture.wait_for_starts(1).await;
    assert_eq!(cluster.cancel_call(call.id()).await, Ok(true));
    assert!(call.result().await.unwrap_err().is_cancelled());
    assert_eq!(read_call(cluster, call.id()).await.attempts, 1);
}

async fn leaves_a_finished_call_as_it_is(cluster: &ClusterHandle, _: &Fixture) {
    let (succeeded, dead) =
        (record_number(1).await.unwrap(), return_error("no".into()).await.unwrap());
    assert!(succeeded.result().await.is_ok() && dead.result().await.is_err());
    for id in [succeeded.id(), dead.id()] {
        let before = read_call(cluster, id).await;
        assert_eq!(cluster.cancel_call(id).await, Ok(false));
        assert_eq!(read_call(cluster, id).await, before);
    }
}

/// Each change takes several transactions.
async fn changes_every_match_and_no_other_call(cluster: &ClusterHandle, fixture: &Fixture) {
    let failing = (0..1100).map(|number| return_error("no".into()).unique(number));
    let delayed = (0..1100).map(|number| record_number(number).delay(HOUR));
    Batch::new().add_calls(failing).add_calls(delayed).await.unwrap();
    let running = wait_at_barrier("key", 0).await.unwrap();
    wait_for_count(cluster, CallState::Dead, 1100).await;
    fixture.wait_for_starts(1).await;

    let all = || CallFilter::default().with_limit(1);
    assert_eq!(cluster.cancel_calls(all().with_state(CallState::Delayed)).await, Ok(1100));
    assert_eq!(cluster.discard_calls(all().with_key(7)).await, Ok(1));
    assert_eq!(cluster.requeue_calls(all().with_function("record_number")).await, Ok(0));
    // They die again meanwhile, and are requeued only once.
    assert_eq!(cluster.requeue_calls(all()).await, Ok(1099));
    wait_for_count(cluster, CallState::Dead, 1099).await;
    assert_eq!(cluster.discard_calls(all()).await, Ok(1099));
    assert_eq!(cluster.count_calls(all()).await, Ok(1101));

    fixture.barrier.add_permits(1);
    running.result().await.unwrap();
    assert!(return_error("no".into()).unique(8).await.unwrap().is_new());
}

async fn paused_function_starts_no_call(cluster: &ClusterHandle, fixture: &Fixture) {
    let running = wait_at_barrier("first", 1).await.unwrap();
    fixture.wait_for_starts(1).await;
    for name in ["wait_at_barrier", "record_number", "record_number"] {
        cluster.pause_function(name).await.unwrap();
    }
    let (limited, plain) =
        (wait_at_barrier("second", 2).await.unwrap(), record_number(3).await.unwrap());
    fixture.barrier.add_permits(3);
    running.result().await.unwrap();
    return_error("no".into()).await.unwrap().result().await.unwrap();
    assert_eq!(
        cluster.list_paused_functions().await.unwrap(),
        ["record_number", "wait_at_barrier"]
    );
    assert_eq!(read_call(cluster, plain.id()).await.state, CallState::Ready);
    assert_eq!(fixture.list_started(), [1]);

    for name in ["wait_at_barrier", "record_number"] {
        assert_eq!(cluster.resume_function(name).await, Ok(true));
        assert_eq!(cluster.resume_function(name).await, Ok(false));
    }
    assert_eq!((limited.result().await, plain.result().await), (Ok(()), Ok(3)));
    let error = cluster.pause_function("record_numbers").await.unwrap_err();
    assert_eq!(error.kind(), ClusterErrorKind::NotFound);
    assert!(error.to_string().contains("\"record_number\""), "{error}");
    assert!(cluster.resume_function("record_numbers").await.is_err());
}

#[async_task(durable, limit_group = "mail", max_concurrency = 1)]
async fn send_newsletter() {}

#[async_task(durable, limit_group = "mail", max_concurrency = 1)]
async fn send_receipt(#[inject] fixture: springtide::State<Fixture>) {
    drop(fixture.barrier.acquire().await);
}

async fn paused_function_does_not_block_its_limit_group(
    cluster: &ClusterHandle,
    fixture: &Fixture,
) {
    send_receipt().await.unwrap();
    wait_for_count(cluster, CallState::Running, 1).await;
    Batch::new().add_calls((0..5).map(|_| send_newsletter())).await.unwrap();
    let last = send_receipt().await.unwrap();
    wait_for_count(cluster, CallState::Blocked, 6).await;
    cluster.pause_function("send_newsletter").await.unwrap();
    fixture.barrier.add_permits(1);
    last.result().await.unwrap();
    assert_eq!(
        cluster.count_calls(CallFilter::default().with_state(CallState::Succeeded)).await,
        Ok(2)
    );
}

async fn progress_stream_ends_with_the_last_report(cluster: &ClusterHandle, fixture: &Fixture) {
    let call = wait_at_barrier("done", 0).await.unwrap();
    let mut reports = call.watch_progress();
    assert_eq!(reports.next().await.unwrap().unwrap().message, "waiting");
    fixture.barrier.add_permits(1);
    for reports in [reports, cluster.watch_progress(call.id())] {
        let messages: Vec<_> = reports.map(|progress| progress.unwrap().message).collect().await;
        assert_eq!(messages, ["done"]);
    }
    assert_eq!(cluster.get_progress(call.id()).await.unwrap().unwrap().completed, 2);

    let mut reports = cluster.watch_progress("0".repeat(26));
    assert_eq!(reports.next().await.unwrap().unwrap_err().kind(), ClusterErrorKind::NotFound);
    assert_eq!(reports.next().await, None);
}
