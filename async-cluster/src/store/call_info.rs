//! Reads everything that is stored about calls.

use serde_json::Value;
use springtide::cluster::{CallInfo, CallState};
use sqlx::FromRow;

use super::call_id;
use super::history::{decode_history, decode_progress};
use super::insert::unescape_limit_key;
use super::search::{Columns, Search};
use super::text::decode_text;
use crate::database::{Database, Query};
use crate::time::millis_to_timestamp;

macro_rules! common_columns {
    () => {
        "id, function_name, state, arguments, failure_count + interruption_count AS ended_count,
         progress, history, error, unique_key, limit_key, priority, batch_id, schedule_id, "
    };
}

const COLUMNS: Columns = [
    concat!(
        common_columns!(),
        "claimed_by, cancel_requested_at, run_at, NULL AS finished_at, NULL AS result"
    ),
    concat!(common_columns!(), "NULL, NULL, NULL, finished_at, result"),
];

#[derive(FromRow)]
struct InfoRow {
    id: String,
    function_name: String,
    state: String,
    arguments: Vec<u8>,
    /// The attempts that have ended without success.
    #[sqlx(try_from = "i64")]
    ended_count: u32,
    progress: Option<Vec<u8>>,
    history: Option<Vec<u8>>,
    error: Option<Vec<u8>>,
    unique_key: Option<Vec<u8>>,
    limit_key: Option<Vec<u8>>,
    priority: i64,
    batch_id: Option<String>,
    schedule_id: Option<Vec<u8>>,
    claimed_by: Option<String>,
    cancel_requested_at: Option<i64>,
    run_at: Option<i64>,
    finished_at: Option<i64>,
    result: Option<Vec<u8>>,
}

pub(crate) async fn list_calls(
    database: &Database,
    search: &Search,
    limit: usize,
) -> sqlx::Result<Vec<CallInfo>> {
    search.read_page(database, COLUMNS, limit).await?.into_iter().map(convert_row).collect()
}

pub(crate) async fn find_call(database: &Database, id: &str) -> sqlx::Result<Option<CallInfo>> {
    let [unfinished, finished] = COLUMNS;
    let sql = format!(
        "SELECT {unfinished} FROM {{calls}} WHERE id = $1
         UNION ALL SELECT {finished} FROM {{finished_calls}} WHERE id = $1"
    );
    database.fetch_all(Query::new(&sql).bind(id)).await?.pop().map(convert_row).transpose()
}

/// JSON that a `Value` cannot hold, because of its depth or a number's range, becomes a string.
fn decode_json(json: Vec<u8>) -> Value {
    serde_json::from_slice(&json).unwrap_or_else(|_| decode_text(Some(json)).into())
}

fn convert_row(row: InfoRow) -> sqlx::Result<CallInfo> {
    let decode = |text: Option<Vec<u8>>| Some(decode_text(text)).filter(|text| !text.is_empty());
    let mut call = CallInfo::default();
    call.state = row.state.parse().map_err(sqlx::Error::decode)?;
    call.attempts = row.ended_count
        + u32::from(matches!(call.state, CallState::Running | CallState::Succeeded));
    call.created_at = call_id::get_creation_time(&row.id)
        .and_then(|time| time.try_into().ok())
        .unwrap_or_default();
    call.id = row.id;
    call.function = row.function_name;
    call.arguments = decode_json(row.arguments);
    call.progress = decode_progress(row.progress.as_deref());
    call.failed_attempts = decode_history(row.history.as_deref());
    call.error = decode(row.error);
    call.result = row.result.map(decode_json);
    call.unique_key = decode(row.unique_key);
    call.limit_key = decode(row.limit_key).as_deref().map(unescape_limit_key);
    call.priority = row.priority;
    call.batch_id = row.batch_id;
    call.schedule_id = decode(row.schedule_id);
    call.replica_id = row.claimed_by;
    call.is_cancel_requested = row.cancel_requested_at.is_some();
    call.run_at = row.run_at.map(millis_to_timestamp);
    call.finished_at = row.finished_at.map(millis_to_timestamp);
    Ok(call)
}
