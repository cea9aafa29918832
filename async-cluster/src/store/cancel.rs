//! Cancels calls.
//!
//! A waiting call is finished at once. A running one gets `cancel_requested_at`, which its replica
//! polls for. Every statement that ends a claim passes its rows to [`finish_requested_calls`], so
//! such a call is neither retried nor recovered.

use super::batch_counts::{MemberCounts, update_counts};
use super::keys::free_keys;
use super::limits::insert_outcome_events;
use crate::database::{Database, Parameter, Query, Session};

pub(crate) const REQUEST_REASON: &str = "the application or an operator requested it";

#[derive(Default)]
pub(crate) struct Cancellation {
    pub(crate) finished_count: usize,
    pub(crate) running_ids: Vec<String>,
    pub(crate) has_started_continuation: bool,
}

/// Leaves running calls as they are, unless `includes_running`.
pub(crate) async fn cancel_calls(
    session: &mut Session<'_>,
    ids: &[String],
    includes_running: bool,
    reason: &str,
) -> sqlx::Result<Cancellation> {
    // It also locks the waiting calls against a claim.
    const REQUEST: &str = "UPDATE {calls} SET cancel_requested_at = {now}
         WHERE id {in_input} AND (claimed_by IS NULL OR $1) RETURNING id, claimed_by IS NULL";

    if ids.is_empty() {
        return Ok(Cancellation::default());
    }
    let query = Query::new(REQUEST).bind(includes_running);
    let query = query.add_text_column("id", ids.iter().map(String::as_str));
    let rows: Vec<(String, bool)> = session.fetch_all(query).await?;
    let has_started_continuation = finish_requested_calls(session, &rows, reason).await?;
    let row_count = rows.len();
    let running_ids: Vec<_> = rows.into_iter().filter(|row| !row.1).map(|row| row.0).collect();
    let finished_count = row_count - running_ids.len();
    Ok(Cancellation { finished_count, running_ids, has_started_continuation })
}

/// `rows` are the ids of locked calls, each with whether it is to be finished as cancelled. Returns
/// whether that has started a continuation.
pub(super) async fn finish_requested_calls(
    session: &mut Session<'_>,
    rows: &[(String, bool)],
    reason: &str,
) -> sqlx::Result<bool> {
    const COPY: &str = "INSERT INTO {finished_calls} (id, function_name, arguments, unique_key, limit_key,
             priority, batch_id, schedule_id, failure_count, interruption_count, history, progress,
             state, error, finished_at)
         SELECT id, function_name, arguments, unique_key, limit_key, priority, batch_id, schedule_id,
                failure_count, interruption_count, history, progress, 'cancelled', $1, {now}
         FROM {calls} WHERE id {in_input}";
    const DELETE: &str = "DELETE FROM {calls} WHERE id {in_input}
         RETURNING function_name, unique_key, nullif(batch_id, id)";

    let ids: Vec<_> = rows.iter().filter(|row| row.1).map(|row| &*row.0).collect();
    if ids.is_empty() {
        return Ok(false);
    }
    // A ready call may have been unblocked in preference to the others of its key.
    insert_outcome_events(session, &ids).await?;
    let copy = Query::new(COPY).bind(Parameter::Utf8(Some(reason)));
    session.execute(copy.add_text_column("id", ids.iter().copied())).await?;
    let delete = Query::new(DELETE).add_text_column("id", ids.iter().copied());
    let deleted: Vec<(String, Option<Vec<u8>>, Option<String>)> = session.fetch_all(delete).await?;

    let (mut keys, mut counts) = (Vec::new(), MemberCounts::default());
    for (function_name, key, batch_id) in deleted {
        keys.push((function_name, key));
        counts.extend(batch_id.map(|batch_id| (batch_id, "cancelled", 1)));
    }
    free_keys(session, keys).await?;
    update_counts(session, &counts).await
}

/// The calls that `replica_id` has claimed and whose cancellation has been requested.
pub(crate) async fn list_requested_ids(
    database: &Database,
    replica_id: &str,
) -> sqlx::Result<Vec<String>> {
    const LIST: &str =
        "SELECT id FROM {calls} WHERE cancel_requested_at IS NOT NULL AND claimed_by = $1";
    database.fetch_column(Query::new(LIST).bind(replica_id)).await
}
