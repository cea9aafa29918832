//! Finds due calls, and claims them for a replica.

use sqlx::FromRow;

use crate::database::{Database, Dialect, Query, Session};

/// The most delayed calls that one statement makes ready.
const PROMOTION_BATCH_SIZE: usize = 2048;

/// The attempts at a call that have ended without success.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromRow)]
pub(crate) struct AttemptCounts {
    /// In an error, a panic or a timeout.
    #[sqlx(try_from = "i64")]
    pub(crate) failure_count: u32,
    /// With the death of the replica that had claimed the call.
    #[sqlx(try_from = "i64")]
    pub(crate) interruption_count: u32,
}

impl AttemptCounts {
    /// The number of the attempt that follows these.
    pub(crate) fn get_next_number(self) -> u32 {
        self.failure_count.saturating_add(self.interruption_count).saturating_add(1)
    }
}

macro_rules! returning_claimed_call {
    () => {
        " RETURNING id, rank, arguments, failure_count, interruption_count, context, history,
             priority + ({now} - run_at) / 3600000 AS priority, {now} - first_attempt_at AS elapsed,
             {now} - undecodable_since AS undecodable_for"
    };
}
pub(super) use returning_claimed_call;

#[derive(Default, FromRow)]
pub(crate) struct ClaimedCall {
    pub(crate) id: String,
    pub(crate) rank: i64,
    pub(crate) arguments: Vec<u8>,
    #[sqlx(flatten)]
    pub(crate) attempts: AttemptCounts,
    pub(crate) context: Option<Vec<u8>>,
    pub(crate) history: Option<Vec<u8>>,
    /// With the levels that it has gained by waiting.
    pub(crate) priority: i64,
    /// With `retry_for`, the milliseconds since its first attempt.
    pub(crate) elapsed: Option<i64>,
    /// The milliseconds for which every attempt has failed to decode its arguments.
    pub(crate) undecodable_for: Option<i64>,
}

#[derive(FromRow)]
pub(crate) struct WaitingCalls {
    pub(crate) function_name: String,
    pub(crate) has_ready_calls: bool,
    pub(crate) is_paused: bool,
    /// Milliseconds until the first delayed call is due. It may be negative.
    pub(crate) next_delay: Option<i64>,
}

/// Which calls of one function to claim.
pub(crate) struct ClaimRequest<'a> {
    pub(crate) function_name: &'a str,
    pub(crate) max_count: usize,
    /// The claim ends with the call whose arguments exceed this total.
    pub(crate) max_bytes: usize,
    /// Skips the index entries of earlier claims. See `calls::cursor`.
    pub(crate) min_rank: i64,
    /// Leaves the executor to the higher priorities of its other functions.
    pub(crate) max_rank: i64,
    /// Claims only this call, if it is due, whatever its rank.
    pub(crate) id: Option<&'a str>,
}

/// `functions` are names with their [`ClaimRequest::min_rank`]. Only reads, so an idle replica
/// locks nothing.
pub(crate) async fn find_waiting_calls(
    database: &Database,
    functions: &[(&str, i64)],
) -> sqlx::Result<Vec<WaitingCalls>> {
    const FIND: &str = "SELECT function_name,
         (SELECT rank FROM {calls} WHERE state = 'ready' AND function_name = input.function_name
          AND rank >= input.min_rank ORDER BY rank LIMIT 1) IS NOT NULL AS has_ready_calls,
         (SELECT run_at FROM {calls} WHERE state = 'delayed' AND function_name = input.function_name
          ORDER BY run_at LIMIT 1) - {now} AS next_delay,
         (SELECT 1 FROM {paused_functions} WHERE function_name = input.function_name) IS NOT NULL AS is_paused
         FROM {input}";
    let query = Query::new(FIND)
        .add_text_column("function_name", functions.iter().map(|(name, _)| *name))
        .add_integer_column("min_rank", functions.iter().map(|(_, min_rank)| *min_rank));
    database.fetch_all(query).await
}

/// Makes delayed calls that are due ready, and returns whether more may be due. SQLite rewrites
/// their arguments, so there it also stops after `max_bytes`.
pub(crate) async fn promote_due_calls(
    session: &mut Session<'_>,
    function_name: &str,
    max_bytes: usize,
) -> sqlx::Result<bool> {
    let sql = match session.get_dialect() {
        Dialect::Sqlite => {
            "UPDATE {calls} SET state = 'ready' WHERE rowid IN (
                 SELECT row_id FROM (
                     SELECT row_id, sum(size) OVER (ROWS UNBOUNDED PRECEDING) - size AS preceding_size
                     FROM (SELECT rowid AS row_id, octet_length(arguments) AS size FROM {calls}
                           WHERE state = 'delayed' AND function_name = $1 AND run_at <= {now}
                           ORDER BY run_at LIMIT $2)
                 ) WHERE preceding_size < $3)"
        }
        Dialect::Postgres => {
            "UPDATE {calls} SET state = 'ready' WHERE ctid = ANY(ARRAY(
                 SELECT ctid FROM {calls}
                 WHERE state = 'delayed' AND function_name = $1 AND run_at <= {now}
                 ORDER BY run_at LIMIT $2 FOR UPDATE SKIP LOCKED))"
        }
    };
    let query = Query::new(sql).bind(function_name).bind(PROMOTION_BATCH_SIZE).bind(max_bytes);
    Ok(session.execute(query).await? > 0)
}

/// The ranks of the first `max_count` ready calls.
pub(crate) async fn list_first_ranks(
    session: &mut Session<'_>,
    function_name: &str,
    max_count: usize,
) -> sqlx::Result<Vec<i64>> {
    const LIST: &str = "SELECT rank FROM {calls} WHERE state = 'ready' AND function_name = $1 ORDER BY rank LIMIT $2";
    let rows: Vec<(i64,)> =
        session.fetch_all(Query::new(LIST).bind(function_name).bind(max_count)).await?;
    Ok(rows.into_iter().map(|(rank,)| rank).collect())
}

/// Returns the calls in claim order.
pub(crate) async fn claim_calls(
    session: &mut Session<'_>,
    replica_id: &str,
    request: &ClaimRequest<'_>,
) -> sqlx::Result<Vec<ClaimedCall>> {
    const CLAIM_BY_ID: &str = concat!(
        "UPDATE {calls} SET state = 'running', claimed_by = $1
         WHERE id = $2 AND claimed_by IS NULL AND state <> 'pending'
         AND (state <> 'delayed' OR run_at <= {now})",
        returning_claimed_call!()
    );

    if let Some(id) = request.id {
        return session.fetch_all(Query::new(CLAIM_BY_ID).bind(replica_id).bind(id)).await;
    }
    let sql = match session.get_dialect() {
        Dialect::Sqlite => {
            concat!("UPDATE {calls} SET state = 'running', claimed_by = $1 WHERE rowid IN (
                 SELECT row_id FROM (
                     SELECT row_id, sum(size) OVER (ROWS UNBOUNDED PRECEDING) - size AS preceding_size
                     FROM (SELECT rowid AS row_id, octet_length(arguments) AS size FROM {calls}
                           WHERE state = 'ready' AND function_name = $2 AND rank >= $3 AND rank <= $6
                           ORDER BY rank, id LIMIT $4)
                 ) WHERE preceding_size < $5)", returning_claimed_call!())
        }
        Dialect::Postgres => {
            concat!("UPDATE {calls} SET state = 'running', claimed_by = $1 WHERE ctid = ANY(ARRAY(
                 SELECT ctid FROM (
                     SELECT ctid, sum(size) OVER (ROWS UNBOUNDED PRECEDING) - size AS preceding_size
                     FROM (SELECT ctid, octet_length(arguments) AS size FROM {calls}
                           WHERE state = 'ready' AND function_name = $2 AND rank >= $3 AND rank <= $6
                           ORDER BY rank, id LIMIT $4 FOR UPDATE SKIP LOCKED) AS locked
                 ) AS sized WHERE preceding_size < $5))", returning_claimed_call!())
        }
    };
    let query = Query::new(sql)
        .bind(replica_id)
        .bind(request.function_name)
        .bind(request.min_rank)
        .bind(request.max_count)
        .bind(request.max_bytes)
        .bind(request.max_rank);
    let mut calls: Vec<ClaimedCall> = session.fetch_all(query).await?;
    calls.sort_by(|left, right| (left.rank, &left.id).cmp(&(right.rank, &right.id)));
    Ok(calls)
}

pub(crate) async fn list_claimed_ids(
    database: &Database,
    replica_id: &str,
) -> sqlx::Result<Vec<String>> {
    const LIST: &str = "SELECT id FROM {calls} WHERE state = 'running' AND claimed_by = $1";
    database.fetch_column(Query::new(LIST).bind(replica_id)).await
}

/// Those of `ids` that `replica_id` has claimed.
pub(crate) async fn filter_claimed_ids(
    database: &Database,
    replica_id: &str,
    ids: &[&str],
) -> sqlx::Result<Vec<String>> {
    const FILTER: &str = "SELECT id FROM {calls} WHERE id {in_input} AND claimed_by = $1";
    let query = Query::new(FILTER).bind(replica_id).add_text_column("id", ids.iter().copied());
    database.fetch_column(query).await
}
