//! Batches and their continuations.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use springtide::cluster::{
    Batch, CallFilter, CallState, ClusterError, ClusterErrorKind, ClusterHandle,
};
use springtide::{CallContext, State, async_task};
use springtide_cluster::StoreIn;
use springtide_cluster::sqlx::{Connection, PgConnection, SqliteConnection};

use crate::fixture::{
    Fixture, HOUR, read_call, record_number, return_error, wait_at_barrier, wait_for_count,
    wait_until,
};

define_tests!(
    continuation_follows_the_last_member_and_reads_the_counts,
    empty_batch_continues_at_once,
    continuation_precedes_calls_stored_after_its_batch,
    running_members_add_members,
    repeated_attempt_adds_only_new_members,
    cancelled_batch_continues_and_refuses_members,
    requeued_member_is_counted_once,
    replaced_member_counts_as_cancelled,
    taken_keys_leave_out_a_member_or_the_whole_batch,
    invalid_batch_stores_nothing,
    dropped_batch_is_stored_whole,
    stores_in_a_transaction_or_not_at_all,
    lists_batches_by_page,
);

/// Returns the counts: total, succeeded, dead, cancelled.
#[async_task(durable)]
fn summarize(#[inject] context: CallContext) -> Result<[u64; 4], ClusterError> {
    let batch = context.read_batch_blocking()?;
    Ok([batch.total, batch.succeeded, batch.dead, batch.cancelled])
}

async fn wait_for_summary(cluster: &ClusterHandle, batch_id: &str) -> [u64; 4] {
    cluster.result(batch_id).await.unwrap()
}

async fn count_all_calls(cluster: &ClusterHandle) -> u64 {
    cluster.count_calls(CallFilter::default()).await.unwrap()
}

async fn continuation_follows_the_last_member_and_reads_the_counts(
    cluster: &ClusterHandle,
    fixture: &Fixture,
) {
    let batch = (Batch::new().add_calls((0..50).map(record_number)))
        .add_calls((0..2).map(|_| return_error("no".into())))
        .add_call(record_number(50).delay(HOUR))
        .add_call(wait_at_barrier("key", 51));
    let batch = batch.set_continuation(summarize()).await.unwrap();
    let delayed = CallFilter::default().with_batch(batch.id()).with_state(CallState::Delayed);
    assert_eq!(cluster.cancel_calls(delayed).await, Ok(1));
    let read_batch = async || cluster.find_batch(batch.id()).await.unwrap().unwrap();
    wait_until(async || read_batch().await.count_unfinished() == 1).await;
    assert_eq!(read_call(cluster, batch.id()).await.state, CallState::Pending);
    assert_eq!(read_batch().await.finished_at, None);

    fixture.barrier.add_permits(1);
    assert_eq!(wait_for_summary(cluster, batch.id()).await, [54, 51, 2, 1]);
    let info = read_batch().await;
    assert!(info.finished_at >= Some(info.created_at));
    assert_eq!((info.continuation.as_deref(), info.is_cancelled), (Some("summarize"), false));
    assert_eq!(cluster.cancel_batch(batch.id()).await, Ok(false));
}

async fn empty_batch_continues_at_once(cluster: &ClusterHandle, _: &Fixture) {
    let batch = Batch::new().set_continuation(summarize()).await.unwrap();
    assert_eq!(wait_for_summary(cluster, batch.id()).await, [0; 4]);
    assert!(cluster.find_batch(batch.id()).await.unwrap().unwrap().finished_at.is_some());
    let error = summarize().await.unwrap().result().await.unwrap_err();
    assert!(error.to_string().contains("belongs to no batch"), "{error}");
}

async fn continuation_precedes_calls_stored_after_its_batch(
    cluster: &ClusterHandle,
    fixture: &Fixture,
) {
    cluster.pause_function("wait_at_barrier").await.unwrap();
    let batch = Batch::new().add_call(record_number(9).delay(HOUR));
    let batch = batch.set_continuation(wait_at_barrier("key", 0)).await.unwrap();
    Batch::new().add_calls((1..9).map(|number| wait_at_barrier("key", number))).await.unwrap();
    assert_eq!(cluster.cancel_batch(batch.id()).await, Ok(true));
    cluster.resume_function("wait_at_barrier").await.unwrap();
    fixture.wait_for_starts(1).await;
    assert_eq!(fixture.list_started(), [0]);
    fixture.barrier.add_permits(9);
}

#[async_task(durable)]
async fn add_children(depth: u32, #[inject] context: CallContext) -> Result<(), ClusterError> {
    let children = depth.checked_sub(1).into_iter().flat_map(|depth| [depth; 3]);
    context.extend_batch().add_calls(children.map(add_children)).await.map(drop)
}

async fn running_members_add_members(cluster: &ClusterHandle, _: &Fixture) {
    let batch = Batch::new().add_call(add_children(3)).set_continuation(summarize()).await.unwrap();
    assert_eq!(wait_for_summary(cluster, batch.id()).await, [40, 40, 0, 0]);
    let error = add_children(1).await.unwrap().result().await.unwrap_err();
    assert!(error.to_string().contains("is not an unfinished member"), "{error}");
}

/// Each attempt adds two equal calls in separate steps. The second also adds a new one before them.
#[async_task(durable, retry = 1, backoff = "1ms")]
async fn add_members_and_fail_once(#[inject] context: CallContext) -> anyhow::Result<()> {
    let numbers: &[u32] = if context.attempt == 1 { &[1, 2] } else { &[3, 2, 1] };
    context.extend_batch().add_calls(numbers.iter().copied().map(record_number)).await?;
    context.extend_batch().add_call(record_number(1)).await?;
    anyhow::ensure!(context.attempt > 1, "expected failure");
    Ok(())
}

async fn repeated_attempt_adds_only_new_members(cluster: &ClusterHandle, fixture: &Fixture) {
    // A later batch adds the same calls again.
    for _ in 0..2 {
        let batch = Batch::new().add_call(add_members_and_fail_once());
        let batch = batch.set_continuation(summarize()).await.unwrap();
        assert_eq!(wait_for_summary(cluster, batch.id()).await, [5, 5, 0, 0]);
        assert_eq!(cluster.find_batch(batch.id()).await.unwrap().unwrap().skipped, 3);
    }
    assert_eq!(fixture.list_started(), [1, 1, 1, 1, 2, 2, 3, 3]);
}

/// Ignores its cancellation, and then tries to add a member.
#[async_task(durable)]
fn extend_after_barrier(#[inject] context: CallContext, #[inject] fixture: State<Fixture>) {
    record_number(1).join().unwrap();
    while fixture.barrier.available_permits() == 0 {
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    let error = context.extend_batch().add_call(record_number(2)).join().unwrap_err();
    fixture.failures.lock().unwrap().push(format!("{:?}", error.kind()));
}

async fn cancelled_batch_continues_and_refuses_members(cluster: &ClusterHandle, fixture: &Fixture) {
    let delayed = (0..600).map(|number| record_number(number).delay(HOUR));
    let batch = Batch::new().add_call(extend_after_barrier()).add_calls(delayed);
    let batch = batch.set_continuation(summarize()).await.unwrap();
    fixture.wait_for_starts(1).await;
    assert_eq!(cluster.cancel_batch(batch.id()).await, Ok(true));
    assert_eq!(read_call(cluster, batch.id()).await.state, CallState::Pending);
    fixture.barrier.add_permits(1);
    assert_eq!(wait_for_summary(cluster, batch.id()).await, [601, 0, 0, 601]);
    assert!(cluster.find_batch(batch.id()).await.unwrap().unwrap().is_cancelled);
    assert_eq!(*fixture.failures.lock().unwrap(), ["Cancelled"]);

    let batch = Batch::new().add_call(record_number(3).delay(HOUR));
    let batch = batch.set_continuation(record_number(4)).await.unwrap();
    assert_eq!(cluster.cancel_call(batch.id()).await, Ok(true));
    assert_eq!(cluster.cancel_batch(batch.id()).await, Ok(true));
    assert_eq!(read_call(cluster, batch.id()).await.state, CallState::Cancelled);
    assert_eq!(fixture.list_started(), [1]);
}

async fn requeued_member_is_counted_once(cluster: &ClusterHandle, fixture: &Fixture) {
    let batch =
        Batch::new().add_call(return_error("no".into())).add_call(record_number(0).delay(HOUR));
    let batch = batch.set_continuation(summarize()).await.unwrap();
    let members = || CallFilter::default().with_batch(batch.id());
    for _ in 0..2 {
        wait_for_count(cluster, CallState::Dead, 1).await;
        assert_eq!(cluster.requeue_calls(members()).await, Ok(1));
    }
    wait_for_count(cluster, CallState::Dead, 1).await;
    assert_eq!(cluster.cancel_calls(members()).await, Ok(1));
    assert_eq!(wait_for_summary(cluster, batch.id()).await, [2, 0, 1, 1]);

    // After the batch has finished, the counts follow and the continuation does not run again.
    let continuation = read_call(cluster, batch.id()).await;
    fixture.barrier.add_permits(1);
    assert_eq!(cluster.requeue_calls(members()).await, Ok(1));
    wait_for_count(cluster, CallState::Succeeded, 2).await;
    let info = cluster.find_batch(batch.id()).await.unwrap().unwrap();
    assert_eq!((info.succeeded, info.dead), (1, 0));
    assert_eq!(read_call(cluster, batch.id()).await, continuation);
}

#[async_task(durable, debounce = "50ms")]
async fn rebuild_index() {}

async fn replaced_member_counts_as_cancelled(cluster: &ClusterHandle, _: &Fixture) {
    let batch = Batch::new().add_calls((0..3).map(|_| rebuild_index()));
    let batch = batch.set_continuation(summarize()).await.unwrap();
    assert_eq!(wait_for_summary(cluster, batch.id()).await, [3, 1, 0, 2]);
}

async fn taken_keys_leave_out_a_member_or_the_whole_batch(
    cluster: &ClusterHandle,
    fixture: &Fixture,
) {
    record_number(0).unique(0).delay(HOUR).await.unwrap();
    let store = |numbers: [u32; 4]| {
        let members = numbers.map(|number| record_number(number).unique(number));
        Batch::new().add_calls(members).set_continuation(summarize().unique("january"))
    };
    let (first, second) = (store([0, 1, 1, 2]).await.unwrap(), store([3, 4, 5, 6]).await.unwrap());
    assert_eq!((first.is_new(), second.is_new(), second.id()), (true, false, first.id()));
    assert_eq!((first.skipped_count(), second.skipped_count()), (2, 0));
    assert_eq!(cluster.find_batch(first.id()).await.unwrap().unwrap().skipped, 2);
    assert_eq!(wait_for_summary(cluster, first.id()).await, [2, 2, 0, 0]);
    assert_eq!((fixture.list_started(), count_all_calls(cluster).await), (vec![1, 2], 4));
    assert_eq!(cluster.list_batches(None, 10).await.unwrap().len(), 1);
}

async fn invalid_batch_stores_nothing(cluster: &ClusterHandle, fixture: &Fixture) {
    let create_batch = || Batch::new().add_call(record_number(0)).set_continuation(summarize());
    let too_many = (0..).map(record_number).take(Batch::MAX_SIZE);
    for (batch, expected) in [
        (create_batch().add_call(return_error("x".repeat(2 << 20))), "`Cluster::max_call_size`"),
        (create_batch().set_continuation(summarize()), "called twice"),
        (create_batch().add_calls(too_many), "more than 100000 members"),
    ] {
        let error = batch.add_call(record_number(1)).await.unwrap_err();
        assert_eq!(error.kind(), ClusterErrorKind::Unstorable);
        assert!(error.to_string().contains(expected), "{error}");
    }
    // Unlike `panic!`, this prints nothing.
    let members = (0..3)
        .map(|number| if number < 2 { record_number(number) } else { resume_unwind(Box::new(())) });
    catch_unwind(AssertUnwindSafe(|| create_batch().add_calls(members))).unwrap_err();
    drop(create_batch().add_call(record_number(1).unique("")));
    assert!(fixture.failures.lock().unwrap()[0].contains("could not store a batch"));

    Batch::new().add_call(record_number(2)).await.unwrap();
    record_number(3).await.unwrap();
    assert_eq!(count_all_calls(cluster).await, 2);
}

async fn dropped_batch_is_stored_whole(cluster: &ClusterHandle, fixture: &Fixture) {
    Batch::new().add_calls((0..10).map(record_number)).set_continuation(summarize());
    wait_for_count(cluster, CallState::Succeeded, 11).await;
    assert!(fixture.list_started().into_iter().eq(0..10));
}

async fn stores_in_a_transaction_or_not_at_all(cluster: &ClusterHandle, fixture: &Fixture) {
    macro_rules! check_connection {
        ($connection:ty) => {{
            let create_batch =
                |number| Batch::new().add_call(record_number(number)).set_continuation(summarize());
            let mut connection = <$connection>::connect(&fixture.url).await.unwrap();
            let error = create_batch(0).store_in(&mut connection).await.unwrap_err();
            assert_eq!(error.kind(), ClusterErrorKind::InvalidInput);

            let mut transaction = connection.begin().await.unwrap();
            create_batch(1).store_in(&mut transaction).await.unwrap();
            transaction.rollback().await.unwrap();

            let mut transaction = connection.begin().await.unwrap();
            drop(create_batch(2).store_in(&mut transaction));
            let batch = create_batch(3).store_in(&mut transaction).await.unwrap();
            assert_eq!(count_all_calls(cluster).await, 0);
            transaction.commit().await.unwrap();
            batch
        }};
    }
    let batch = if fixture.url.starts_with("sqlite") {
        check_connection!(SqliteConnection)
    } else {
        check_connection!(PgConnection)
    };
    assert_eq!(wait_for_summary(cluster, batch.id()).await, [1, 1, 0, 0]);
    assert_eq!((fixture.list_started(), count_all_calls(cluster).await), (vec![3], 2));
}

async fn lists_batches_by_page(cluster: &ClusterHandle, _: &Fixture) {
    for size in 0..5 {
        Batch::new().add_calls((0..size).map(record_number)).await.unwrap();
    }
    let first = cluster.list_batches(None, 3).await.unwrap();
    let second = cluster.list_batches(Some(&first[2].id), 3).await.unwrap();
    assert!(first.iter().chain(&second).map(|batch| batch.total).eq([4, 3, 2, 1, 0]));
    assert!(cluster.list_batches(None, 1001).await.is_err());
}
