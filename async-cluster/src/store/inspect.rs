//! Reads the states of stored calls, and counts them.

use springtide::cluster::DeadCall;
use sqlx::FromRow;

use super::text::decode_text;
use crate::database::{Database, Query};
use crate::time::millis_to_timestamp;

#[derive(FromRow)]
pub(crate) struct CallStatus {
    pub(crate) id: String,
    pub(crate) function_name: String,
    pub(crate) state: String,
    /// Milliseconds until a delayed call is due.
    pub(crate) remaining_delay: i64,
    pub(crate) result: Option<Vec<u8>>,
    pub(crate) error: Option<Vec<u8>>,
}

/// The calls of one function in one state.
#[derive(FromRow)]
pub(crate) struct CallCount {
    pub(crate) function_name: String,
    pub(crate) state: String,
    #[sqlx(try_from = "i64")]
    pub(crate) total: u64,
    /// Milliseconds since the first of the waiting calls was due. It may be negative.
    pub(crate) max_wait: Option<i64>,
}

/// Omits the ids that are not stored.
pub(crate) async fn read_statuses(
    database: &Database,
    ids: &[String],
) -> sqlx::Result<Vec<CallStatus>> {
    const READ: &str = "SELECT id, function_name, state, CAST(0 AS bigint) AS remaining_delay, result, error
         FROM {finished_calls} WHERE id {in_input}
         UNION ALL
         SELECT id, function_name, state, CASE state WHEN 'delayed' THEN run_at - {now} ELSE 0 END, NULL, NULL
         FROM {calls} WHERE id {in_input}";
    database.fetch_all(Query::new(READ).add_text_column("id", ids.iter().map(String::as_str))).await
}

/// Counts every call that is unfinished or dead. Each branch reads one partial index.
pub(crate) async fn count_calls(database: &Database) -> sqlx::Result<Vec<CallCount>> {
    const COUNT: &str = "SELECT function_name, 'ready' AS state, count(*) AS total,
                {now} - min(run_at) AS max_wait
         FROM {calls} WHERE state = 'ready' GROUP BY function_name
         UNION ALL SELECT function_name, 'delayed', count(*), {now} - min(run_at)
         FROM {calls} WHERE state = 'delayed' GROUP BY function_name
         UNION ALL SELECT function_name, 'blocked', count(*), NULL
         FROM {calls} WHERE state = 'blocked' GROUP BY function_name
         UNION ALL SELECT function_name, 'pending', count(*), NULL
         FROM {calls} WHERE state = 'pending' GROUP BY function_name
         UNION ALL SELECT function_name, 'running', count(*), NULL
         FROM {calls} WHERE state = 'running' GROUP BY function_name
         UNION ALL SELECT function_name, 'dead', count(*), NULL
         FROM {finished_calls} WHERE state = 'dead' GROUP BY function_name";
    database.fetch_all(Query::new(COUNT)).await
}

/// The most recent first.
pub(crate) async fn list_dead_calls(
    database: &Database,
    limit: usize,
) -> sqlx::Result<Vec<DeadCall>> {
    const LIST: &str =
        "SELECT id, function_name, failure_count + interruption_count AS attempt_count,
                error, finished_at
         FROM {finished_calls} WHERE state = 'dead' ORDER BY finished_at DESC, id DESC LIMIT $1";

    #[derive(FromRow)]
    struct Row {
        id: String,
        function_name: String,
        #[sqlx(try_from = "i64")]
        attempt_count: u32,
        error: Option<Vec<u8>>,
        finished_at: i64,
    }

    let rows: Vec<Row> = database.fetch_all(Query::new(LIST).bind(limit)).await?;
    let convert = |row: Row| DeadCall {
        id: row.id,
        function: row.function_name,
        attempts: row.attempt_count,
        error: decode_text(row.error),
        died_at: Some(millis_to_timestamp(row.finished_at)),
    };
    Ok(rows.into_iter().map(convert).collect())
}
