//! What a stored call records about its attempts: their failures, and their progress.

use serde_json::{Value, json};
use springtide::Progress;
use springtide::cluster::FailedAttempt;

use crate::database::{Database, Query};
use crate::time::{millis_to_timestamp, read_wall_clock};

/// Older entries are dropped, except the first.
const MAX_ENTRIES: usize = 10;

/// A history is a JSON array of objects.
pub(crate) fn decode_history(history: Option<&[u8]>) -> Vec<FailedAttempt> {
    let decode = |entry: &Value| {
        Some(FailedAttempt::new(
            entry["attempt"].as_u64()?.try_into().ok()?,
            millis_to_timestamp(entry["failed_at"].as_i64()?),
            entry["replica_id"].as_str()?.to_owned(),
            entry["error"].as_str()?.to_owned(),
        ))
    };
    decode_entries(history).iter().filter_map(decode).collect()
}

fn decode_entries(history: Option<&[u8]>) -> Vec<Value> {
    history.and_then(|json| serde_json::from_slice(json).ok()).unwrap_or_default()
}

/// Returns `history` with a failure that has just happened.
pub(crate) fn append_failure(
    history: Option<&[u8]>,
    attempt: u32,
    replica_id: &str,
    error: &str,
) -> String {
    let mut entries = decode_entries(history);
    if entries.len() >= MAX_ENTRIES {
        entries.remove(1);
    }
    entries.push(json!({
        "attempt": attempt,
        "failed_at": read_wall_clock().as_millisecond(),
        "replica_id": replica_id,
        "error": error,
    }));
    Value::from(entries).to_string()
}

/// Changes only the calls that `replica_id` holds.
pub(crate) async fn write_progress(
    database: &Database,
    replica_id: &str,
    reports: &[(String, Progress)],
) -> sqlx::Result<()> {
    const WRITE: &str = "UPDATE {calls} AS call SET progress = input.progress
         FROM {input} WHERE call.id = input.id AND claimed_by = $1 AND call.id {in_input}";
    let encoded: Vec<_> = reports.iter().map(|(_, progress)| encode_progress(progress)).collect();
    let query = (Query::new(WRITE).bind(replica_id))
        .add_text_column("id", reports.iter().map(|(id, _)| &**id))
        .add_utf8_column("progress", encoded.iter().map(String::as_str));
    database.execute(query).await.map(drop)
}

pub(crate) fn encode_progress(Progress { completed, total, message }: &Progress) -> String {
    json!((completed, total, message)).to_string()
}

pub(super) fn decode_progress(json: Option<&[u8]>) -> Option<Progress> {
    let (completed, total, message) = serde_json::from_slice(json?).ok()?;
    Some(Progress { completed, total, message })
}

/// Each of `ids` that is stored, with its last report and whether it has finished.
pub(crate) async fn read_progress(
    database: &Database,
    ids: &[&str],
) -> sqlx::Result<Vec<(String, Option<Progress>, bool)>> {
    const READ: &str = "SELECT id, progress, false FROM {calls} WHERE id {in_input}
         UNION ALL SELECT id, progress, true FROM {finished_calls} WHERE id {in_input}";
    let query = Query::new(READ).add_text_column("id", ids.iter().copied());
    let rows: Vec<(String, Option<Vec<u8>>, bool)> = database.fetch_all(query).await?;
    let decode = |(id, json, is_finished): (_, Option<Vec<u8>>, _)| {
        (id, decode_progress(json.as_deref()), is_finished)
    };
    Ok(rows.into_iter().map(decode).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_the_first_failure_and_the_latest_nine() {
        let mut history = String::new();
        for attempt in 1..=30 {
            history = append_failure(Some(history.as_bytes()), attempt, "a", &"é".repeat(600));
        }
        let attempts = decode_history(Some(history.as_bytes()));
        assert!(attempts.iter().map(|it| it.attempt).eq([1].into_iter().chain(22..=30)));
        assert_eq!(attempts[0].error, "é".repeat(600));
    }
}
