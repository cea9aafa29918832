//! Durable calls that wait for a call which their own limits hold back.

use springtide::cluster::{CallState, ClusterErrorKind, ClusterHandle, DurableCall};
use springtide::{State, async_task};

use crate::fixture::{Fixture, wait_for_count, wait_until};

define_tests!(
    fails_one_wait_when_every_permit_waits,
    follows_waits_through_other_calls,
    fails_wait_for_next_debounced_call,
);

/// Returns the number of deadlocks: the call's own count, or 1 if the wait failed.
async fn count_deadlocks(call: DurableCall<u32>) -> u32 {
    call.await.unwrap().result().await.unwrap_or_else(|error| {
        assert_eq!(error.kind(), ClusterErrorKind::Deadlock, "{error}");
        1
    })
}

async fn assert_one_report(fixture: &Fixture, cause: &str) {
    wait_until(async || !fixture.failures.lock().unwrap().is_empty()).await;
    let failures = fixture.failures.lock().unwrap();
    assert!(matches!(&failures[..], [failure] if failure.contains(cause)), "{failures:?}");
}

#[async_task(durable, limit_group = "parents", max_concurrency = 2)]
async fn await_child(#[inject] fixture: State<Fixture>) -> u32 {
    fixture.barrier.acquire().await.unwrap().forget();
    count_deadlocks(return_zero()).await
}

#[async_task(durable, limit_group = "parents")]
async fn return_zero() -> u32 {
    0
}

async fn fails_one_wait_when_every_permit_waits(cluster: &ClusterHandle, fixture: &Fixture) {
    let parents = [await_child().await.unwrap(), await_child().await.unwrap()];
    wait_for_count(cluster, CallState::Running, 2).await;
    fixture.barrier.add_permits(2);
    assert_eq!([parents[0].result().await, parents[1].result().await], [Ok(0), Ok(1)]);
    wait_for_count(cluster, CallState::Succeeded, 4).await;
    assert_one_report(fixture, "`max_concurrency` = 2").await;
}

#[async_task(durable, max_concurrency = 1)]
async fn start_chain(is_first: bool) -> u32 {
    if is_first { count_deadlocks(continue_chain()).await } else { 0 }
}

#[async_task(durable)]
async fn continue_chain() -> u32 {
    end_chain_in_memory().await.unwrap()
}

#[async_task]
async fn end_chain_in_memory() -> u32 {
    count_deadlocks(start_chain(false)).await
}

async fn follows_waits_through_other_calls(cluster: &ClusterHandle, fixture: &Fixture) {
    assert_eq!(start_chain(true).await.unwrap().result().await, Ok(1));
    wait_for_count(cluster, CallState::Succeeded, 3).await;
    assert_one_report(fixture, "`continue_chain`").await;
}

#[async_task(durable, debounce = "10ms")]
async fn await_successor(is_first: bool) -> u32 {
    if is_first { count_deadlocks(await_successor(false)).await } else { 0 }
}

async fn fails_wait_for_next_debounced_call(cluster: &ClusterHandle, fixture: &Fixture) {
    assert_eq!(await_successor(true).await.unwrap().result().await, Ok(1));
    wait_for_count(cluster, CallState::Succeeded, 2).await;
    assert_one_report(fixture, "`debounce` key").await;
}
