//! Reads, marks and prunes the rows of batches.

use std::time::Duration;

use springtide::cluster::BatchInfo;
use sqlx::FromRow;

use crate::database::{Database, Query};
use crate::time::{duration_to_millis, millis_to_timestamp};

#[derive(FromRow)]
struct BatchRow {
    id: String,
    #[sqlx(try_from = "i64")]
    member_count: u64,
    #[sqlx(try_from = "i64")]
    succeeded_count: u64,
    #[sqlx(try_from = "i64")]
    dead_count: u64,
    #[sqlx(try_from = "i64")]
    cancelled_count: u64,
    #[sqlx(try_from = "i64")]
    skipped_count: u64,
    is_cancelled: bool,
    continuation_function: Option<String>,
    created_at: i64,
    finished_at: Option<i64>,
}

fn convert_row(row: BatchRow) -> BatchInfo {
    let mut batch = BatchInfo::default();
    batch.id = row.id;
    batch.total = row.member_count;
    batch.succeeded = row.succeeded_count;
    batch.dead = row.dead_count;
    batch.cancelled = row.cancelled_count;
    batch.skipped = row.skipped_count;
    batch.is_cancelled = row.is_cancelled;
    batch.continuation = row.continuation_function;
    batch.created_at = millis_to_timestamp(row.created_at);
    batch.finished_at = row.finished_at.map(millis_to_timestamp);
    batch
}

/// The newest batches whose ids sort before `max_id`.
pub(crate) async fn list_batches(
    database: &Database,
    max_id: &str,
    limit: usize,
) -> sqlx::Result<Vec<BatchInfo>> {
    const LIST: &str = "SELECT * FROM {batches} WHERE id < $1 ORDER BY id DESC LIMIT $2";
    let rows = database.fetch_all(Query::new(LIST).bind(max_id).bind(limit)).await?;
    Ok(rows.into_iter().map(convert_row).collect())
}

pub(crate) async fn find_batch(database: &Database, id: &str) -> sqlx::Result<Option<BatchInfo>> {
    const FIND: &str = "SELECT * FROM {batches} WHERE id = $1";
    Ok(database.fetch_all(Query::new(FIND).bind(id)).await?.pop().map(convert_row))
}

/// From then on no members are added. False if the batch has no unfinished members.
pub(crate) async fn mark_cancelled(database: &Database, id: &str) -> sqlx::Result<bool> {
    const MARK: &str = "UPDATE {batches} SET is_cancelled = true
         WHERE id = $1 AND succeeded_count + dead_count + cancelled_count < member_count";
    Ok(database.execute(Query::new(MARK).bind(id)).await? == 1)
}

/// Deletes the batches that finished more than `age` ago, and none of whose calls is still stored.
pub(crate) async fn prune_batches(database: &Database, age: Duration) -> sqlx::Result<()> {
    const STEP_SIZE: usize = 1000;
    // With scalar subqueries, each batch costs two index lookups instead of a join.
    const FIND: &str = "SELECT id FROM {batches} AS batch WHERE finished_at < {now} - $1
         AND succeeded_count + dead_count + cancelled_count = member_count
         AND (SELECT 1 FROM {calls} WHERE id = batch.id) IS NULL
         AND (SELECT 1 FROM {finished_calls} WHERE batch_id = batch.id LIMIT 1) IS NULL
         ORDER BY finished_at LIMIT $2";
    const DELETE: &str = "DELETE FROM {batches} WHERE id {in_input}";

    loop {
        let find = Query::new(FIND).bind(duration_to_millis(age)).bind(STEP_SIZE);
        let ids: Vec<String> = database.fetch_column(find).await?;
        if !ids.is_empty() {
            let delete = Query::new(DELETE).add_text_column("id", ids.iter().map(String::as_str));
            database.execute(delete).await?;
        }
        if ids.len() < STEP_SIZE {
            return Ok(());
        }
    }
}
