//! Heartbeats, and the recovery of calls from replicas that have stopped sending them.

use std::time::Duration;

use springtide_schedule::rules::MAX_IGNORED_STEP;
use sqlx::FromRow;

use super::cancel::{REQUEST_REASON, finish_requested_calls};
use super::clock_steps::{MAX_IGNORED_CLOCK_STEP, has_future_times};
use crate::database::{Database, Query};
use crate::time::{duration_to_millis, nanos_to_millis};

#[derive(FromRow)]
pub(crate) struct LivenessSummary {
    pub(crate) now: i64,
    pub(crate) live_replica_count: i64,
    pub(crate) has_orphaned_calls: bool,
    pub(crate) has_future_times: bool,
}

/// Returns the database's time.
pub(crate) async fn record_heartbeat(database: &Database, replica_id: &str) -> sqlx::Result<i64> {
    const UPSERT: &str = "INSERT INTO {replicas} AS replica (id, last_seen_at, max_seen_at)
         VALUES ($1, {now}, {now})
         ON CONFLICT (id) DO UPDATE SET last_seen_at = {now},
             max_seen_at = {greatest}(replica.max_seen_at, {now})
         RETURNING last_seen_at";

    let mut transaction = database.begin().await?;
    let (now,) = transaction.as_session().fetch_one(Query::new(UPSERT).bind(replica_id)).await?;
    transaction.commit().await?;
    Ok(now)
}

/// Makes the replica count as dead at once. Its row stays as a record of the clock.
pub(crate) async fn record_departure(database: &Database, replica_id: &str) -> sqlx::Result<()> {
    const UPDATE: &str = "UPDATE {replicas} SET has_left = true WHERE id = $1";
    database.execute(Query::new(UPDATE).bind(replica_id)).await.map(drop)
}

/// `$1` is `dead_after`.
macro_rules! from_live_replicas {
    () => {
        " FROM {replicas} WHERE NOT has_left AND last_seen_at > {now} - $1"
    };
}

macro_rules! where_orphaned {
    () => {
        concat!(
            " WHERE state = 'running' AND claimed_by NOT IN (SELECT id",
            from_live_replicas!(),
            ")"
        )
    };
}

/// Their ids and last heartbeats.
pub(crate) async fn list_live_replicas(
    database: &Database,
    dead_after: Duration,
) -> sqlx::Result<Vec<(String, i64)>> {
    const LIST: &str = concat!("SELECT id, last_seen_at", from_live_replicas!(), " ORDER BY id");
    database.fetch_all(Query::new(LIST).bind(duration_to_millis(dead_after))).await
}

pub(crate) async fn read_liveness_summary(
    database: &Database,
    dead_after: Duration,
) -> sqlx::Result<LivenessSummary> {
    const READ: &str = concat!(
        "SELECT {now} AS now, ",
        has_future_times!(),
        " AS has_future_times, (SELECT count(*)",
        from_live_replicas!(),
        ") AS live_replica_count, EXISTS (SELECT 1 FROM {calls}",
        where_orphaned!(),
        ") AS has_orphaned_calls"
    );
    let query = Query::new(READ).bind(duration_to_millis(dead_after));
    let query = query.bind(MAX_IGNORED_CLOCK_STEP).bind(nanos_to_millis(MAX_IGNORED_STEP));
    database.fetch_one(query).await
}

/// Makes the calls of dead replicas ready, and returns their number. It does nothing after
/// `deadline`: if the statement was delayed, live replicas' heartbeats may have been too.
pub(crate) async fn recover_orphaned_calls(
    database: &Database,
    dead_after: Duration,
    deadline: i64,
) -> sqlx::Result<u64> {
    const RECOVER: &str = concat!(
        "UPDATE {calls} SET state = 'ready', claimed_by = NULL,
             interruption_count = interruption_count + 1, progress = NULL",
        where_orphaned!(),
        " AND {now} <= $2 RETURNING id, cancel_requested_at IS NOT NULL"
    );
    let recover = Query::new(RECOVER).bind(duration_to_millis(dead_after)).bind(deadline);
    let mut transaction = database.begin().await?;
    let recovered = transaction.as_session().fetch_all(recover).await?;
    finish_requested_calls(&mut transaction.as_session(), &recovered, REQUEST_REASON).await?;
    transaction.commit().await?;
    Ok(recovered.len() as u64)
}

/// Deletes the rows of replicas that have been dead for an hour.
pub(crate) async fn prune_replicas(database: &Database, dead_after: Duration) -> sqlx::Result<()> {
    const DELETE: &str = "DELETE FROM {replicas} WHERE max_seen_at < {now} - $1";
    let age = duration_to_millis(dead_after + Duration::from_hours(1));
    database.execute(Query::new(DELETE).bind(age)).await.map(drop)
}
