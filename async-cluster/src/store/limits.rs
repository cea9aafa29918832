//! The statements behind `max_concurrency`, `rate_limit` and `debounce`.
//!
//! A *scope* is a function or a limit group. Its calls leave the states `ready` and `blocked` only
//! under the scope's lock. Producers never take it, so no insert waits for a limit.
//!
//! The permits of a key are its claimed rows, so recovery frees them. A `blocked` call is looked at
//! again when a row of `limit_events` for its key is due. One is inserted with every outcome, and
//! one with every start under a rate, which counts against that rate until it is due.

use sqlx::FromRow;

use super::claim::{ClaimedCall, returning_claimed_call};
use crate::database::{Database, Dialect, Query, Session};

/// A call that is ready or blocked.
#[derive(Debug, FromRow)]
pub(crate) struct Candidate {
    pub(crate) id: String,
    pub(crate) function_name: String,
    pub(crate) rank: i64,
    limit_key: Option<Vec<u8>>,
    #[sqlx(try_from = "i64")]
    pub(crate) size: usize,
    pub(crate) is_blocked: bool,
}

impl Candidate {
    pub(crate) fn get_key(&self) -> &str {
        decode_key(self.limit_key.as_deref().unwrap_or_default())
    }
}

/// An unfinished call of a debounced function.
#[derive(Debug, FromRow)]
pub(crate) struct DebouncedCall {
    pub(crate) id: String,
    pub(crate) limit_key: Vec<u8>,
    /// Increases in the order in which calls were stored. Ids follow their callers' clocks instead.
    pub(crate) sequence: i64,
    pub(crate) state: String,
    pub(crate) run_at: i64,
    pub(crate) debounce_deadline: i64,
    /// Whether it is running, or between two attempts.
    pub(crate) has_started: bool,
    pub(crate) now: i64,
}

/// New values for a [`DebouncedCall`].
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct DebounceUpdate {
    pub(crate) id: String,
    pub(crate) is_delayed: bool,
    pub(crate) run_at: i64,
    pub(crate) debounce_deadline: i64,
}

fn decode_key(bytes: &[u8]) -> &str {
    str::from_utf8(bytes).unwrap_or_default()
}

macro_rules! select_candidates {
    () => {
        "SELECT id, function_name, rank, call.limit_key, state = 'blocked' AS is_blocked,
                CAST(octet_length(arguments) AS bigint) AS size"
    };
}

/// Returns `false` if another replica has the lock. It lasts until the transaction ends.
pub(crate) async fn try_lock_scope(session: &mut Session<'_>, scope: &str) -> sqlx::Result<bool> {
    const LOCK: &str =
        "SELECT pg_try_advisory_xact_lock(hashtextextended('{namespace}/' || $1, 0))";
    if session.get_dialect() == Dialect::Sqlite {
        return Ok(true);
    }
    Ok(session.fetch_one::<(bool,)>(Query::new(LOCK).bind(scope)).await?.0)
}

/// The first `max_count` ready calls, or with `id` only that one, which may be blocked.
pub(crate) async fn list_ready_calls(
    session: &mut Session<'_>,
    function_name: &str,
    max_count: usize,
    id: Option<&str>,
) -> sqlx::Result<Vec<Candidate>> {
    const LIST: &str = concat!(
        select_candidates!(),
        " FROM {calls} AS call WHERE state = 'ready' AND function_name = $1 ORDER BY rank, id LIMIT $2"
    );
    const FIND: &str = concat!(
        select_candidates!(),
        " FROM {calls} AS call WHERE id = $1 AND state NOT IN ('delayed', 'pending', 'running')"
    );
    let list = || Query::new(LIST).bind(function_name).bind(max_count);
    session.fetch_all(id.map_or_else(list, |id| Query::new(FIND).bind(id))).await
}

/// The first `max_count` blocked calls of each key.
pub(crate) async fn list_blocked_calls(
    session: &mut Session<'_>,
    scope: &str,
    keys: &[&str],
    max_count: usize,
) -> sqlx::Result<Vec<Candidate>> {
    const LIST_SQLITE: &str = concat!(
        select_candidates!(),
        " FROM {input} CROSS JOIN {calls} AS call ON call.rowid IN (
             SELECT rowid FROM {calls}
             WHERE state = 'blocked' AND limit_scope = $1 AND limit_key = input.limit_key
             ORDER BY rank, id LIMIT $2)"
    );
    const LIST_POSTGRES: &str = concat!(
        select_candidates!(),
        " FROM {input}, LATERAL (
             SELECT * FROM {calls}
             WHERE state = 'blocked' AND limit_scope = $1 AND limit_key = input.limit_key
             ORDER BY rank, id LIMIT $2) AS call"
    );
    let is_sqlite = session.get_dialect() == Dialect::Sqlite;
    let query = Query::new(if is_sqlite { LIST_SQLITE } else { LIST_POSTGRES });
    let query =
        query.bind(scope).bind(max_count).add_utf8_column("limit_key", keys.iter().copied());
    session.fetch_all(query).await
}

/// Deletes up to `max_count` events that are due, and returns their keys.
pub(crate) async fn take_due_events(
    session: &mut Session<'_>,
    scope: &str,
    max_count: usize,
) -> sqlx::Result<Vec<String>> {
    let sql = match session.get_dialect() {
        Dialect::Sqlite => {
            "DELETE FROM {limit_events} WHERE rowid IN (
                 SELECT rowid FROM {limit_events} WHERE limit_scope = $1 AND due_at <= {now}
                 ORDER BY due_at LIMIT $2) RETURNING limit_key"
        }
        Dialect::Postgres => {
            "DELETE FROM {limit_events} WHERE ctid = ANY(ARRAY(
                 SELECT ctid FROM {limit_events} WHERE limit_scope = $1 AND due_at <= {now}
                 ORDER BY due_at LIMIT $2)) RETURNING limit_key"
        }
    };
    let rows: Vec<(Vec<u8>,)> =
        session.fetch_all(Query::new(sql).bind(scope).bind(max_count)).await?;
    Ok(rows.iter().map(|(key,)| decode_key(key).to_owned()).collect())
}

/// Each key with the number of its claimed calls, and of its starts that count against a rate.
pub(crate) async fn count_usage(
    session: &mut Session<'_>,
    scope: &str,
    keys: &[&str],
) -> sqlx::Result<Vec<(String, u32, u32)>> {
    const COUNT: &str = "SELECT limit_key,
         (SELECT count(*) FROM {calls}
          WHERE claimed_by IS NOT NULL AND limit_scope = $1 AND limit_key = input.limit_key),
         (SELECT CAST(coalesce(sum(start_count), 0) AS bigint) FROM {limit_events}
          WHERE start_count > 0 AND limit_scope = $1 AND limit_key = input.limit_key)
         FROM {input}";
    let query = Query::new(COUNT).bind(scope).add_utf8_column("limit_key", keys.iter().copied());
    let rows: Vec<(Vec<u8>, i64, i64)> = session.fetch_all(query).await?;
    let narrow = |count: i64| u32::try_from(count).unwrap_or(u32::MAX);
    let convert = |(key, claimed, started): (Vec<u8>, _, _)| {
        (decode_key(&key).to_owned(), narrow(claimed), narrow(started))
    };
    Ok(rows.into_iter().map(convert).collect())
}

/// `state` is `ready` or `blocked`.
pub(crate) async fn set_waiting_state(
    session: &mut Session<'_>,
    scope: &str,
    state: &str,
    ids: &[&str],
) -> sqlx::Result<()> {
    const UPDATE: &str =
        "UPDATE {calls} SET state = $1, limit_scope = $2, limit_key = coalesce(limit_key, '')
         WHERE id {in_input} AND claimed_by IS NULL";
    if !ids.is_empty() {
        let query = Query::new(UPDATE).bind(state).bind(scope);
        session.execute(query.add_text_column("id", ids.iter().copied())).await?;
    }
    Ok(())
}

/// Returns the calls in claim order.
pub(crate) async fn claim_by_ids(
    session: &mut Session<'_>,
    replica_id: &str,
    scope: &str,
    ids: &[&str],
) -> sqlx::Result<Vec<ClaimedCall>> {
    const CLAIM: &str = concat!(
        "UPDATE {calls} SET state = 'running', claimed_by = $1, limit_scope = $2,
             limit_key = coalesce(limit_key, '')
         WHERE id {in_input} AND claimed_by IS NULL",
        returning_claimed_call!()
    );
    if ids.is_empty() {
        return Ok(Vec::new());
    }
    let query = Query::new(CLAIM).bind(replica_id).bind(scope);
    let mut calls: Vec<ClaimedCall> =
        session.fetch_all(query.add_text_column("id", ids.iter().copied())).await?;
    calls.sort_by(|left, right| (left.rank, &left.id).cmp(&(right.rank, &right.id)));
    Ok(calls)
}

/// Inserts an event for each key and its number of starts. It is due after `delay`, rounded up to
/// a multiple of `interval` so that a key has few rows. Both are in milliseconds.
pub(crate) async fn insert_events(
    session: &mut Session<'_>,
    scope: &str,
    (delay, interval): (i64, i64),
    start_counts: &[(&str, u32)],
) -> sqlx::Result<()> {
    const INSERT: &str =
        "INSERT INTO {limit_events} AS event (limit_scope, limit_key, start_count, recorded_at, due_at)
         SELECT $1, limit_key, start_count, {now}, ({now} + $2 + $3 - 1) / $3 * $3 FROM {input} WHERE true
         ON CONFLICT (limit_scope, limit_key, due_at) WHERE start_count > 0
         DO UPDATE SET start_count = event.start_count + excluded.start_count";
    if !start_counts.is_empty() {
        let query = (Query::new(INSERT).bind(scope).bind(delay).bind(interval))
            .add_utf8_column("limit_key", start_counts.iter().map(|&(key, _)| key))
            .add_integer_column("start_count", start_counts.iter().map(|it| i64::from(it.1)));
        session.execute(query).await?;
    }
    Ok(())
}

/// Precedes the acknowledgement of `ids`, in its transaction.
pub(crate) async fn insert_outcome_events(
    session: &mut Session<'_>,
    ids: &[&str],
) -> sqlx::Result<()> {
    // With `coalesce`, no index applies but the primary key.
    const INSERT: &str = "INSERT INTO {limit_events} (limit_scope, limit_key, start_count, due_at)
         SELECT DISTINCT limit_scope, limit_key, 0, 0 FROM {calls}
         WHERE id {in_input} AND coalesce(limit_scope, '') <> ''";
    if !ids.is_empty() {
        session.execute(Query::new(INSERT).add_text_column("id", ids.iter().copied())).await?;
    }
    Ok(())
}

/// The milliseconds until the next event of each scope that has one. They may be negative.
pub(crate) async fn find_next_events(
    database: &Database,
    scopes: &[&str],
) -> sqlx::Result<Vec<(String, Option<i64>)>> {
    const FIND: &str = "SELECT limit_scope, (SELECT due_at FROM {limit_events}
             WHERE limit_scope = input.limit_scope ORDER BY due_at LIMIT 1) - {now} FROM {input}";
    if scopes.is_empty() {
        return Ok(Vec::new());
    }
    database
        .fetch_all(Query::new(FIND).add_text_column("limit_scope", scopes.iter().copied()))
        .await
}

pub(crate) async fn list_debounced_calls(
    session: &mut Session<'_>,
    function_name: &str,
    keys: &[&str],
) -> sqlx::Result<Vec<DebouncedCall>> {
    // After the clock was set back, the times are read as `clock_steps` will repair them. Otherwise
    // an update would copy them to a row that no longer looks as if it were from the future.
    macro_rules! list_calls {
        ($sequence:literal) => {
            concat!(
                "SELECT id, limit_key, state, {now} AS now, ",
                $sequence,
                " AS sequence,
                     run_at - {greatest}(coalesce(delayed_at - {now}, 0), 0) AS run_at,
                     debounce_deadline - {greatest}(coalesce(delayed_at - {now}, 0), 0) AS debounce_deadline,
                     state = 'running' OR failure_count + interruption_count > 0 AS has_started
                 FROM {calls} WHERE debounce_deadline IS NOT NULL AND function_name = $1
                 AND limit_key {in_input} AND state <> 'pending'"
            )
        };
    }
    let sql = match session.get_dialect() {
        Dialect::Sqlite => list_calls!("rowid"),
        Dialect::Postgres => list_calls!("sequence"),
    };
    let query = Query::new(sql).bind(function_name);
    session.fetch_all(query.add_utf8_column("limit_key", keys.iter().copied())).await
}

pub(crate) async fn update_debounced_calls(
    session: &mut Session<'_>,
    updates: &[DebounceUpdate],
) -> sqlx::Result<()> {
    const UPDATE: &str = "UPDATE {calls} AS call SET state = input.state, run_at = input.run_at,
             debounce_deadline = input.debounce_deadline, delayed_at = {now}
         FROM {input} WHERE call.id = input.id AND claimed_by IS NULL AND call.id {in_input}";

    if !updates.is_empty() {
        let states = updates.iter().map(|it| if it.is_delayed { "delayed" } else { "ready" });
        let query = Query::new(UPDATE)
            .add_text_column("id", updates.iter().map(|it| &*it.id))
            .add_text_column("state", states)
            .add_integer_column("run_at", updates.iter().map(|it| it.run_at))
            .add_integer_column("debounce_deadline", updates.iter().map(|it| it.debounce_deadline));
        session.execute(query).await?;
    }
    Ok(())
}

/// Repairs what a change of the limits between two builds leaves. `scopes` has each function of
/// this build with its scope, if it has limits. At start-up every blocked key is looked at
/// again, because its limits may have been raised.
pub(crate) async fn repair_blocked_calls(
    database: &Database,
    scopes: &[(&str, Option<&str>)],
    is_start_up: bool,
) -> sqlx::Result<()> {
    const LIST: &str =
        "SELECT DISTINCT function_name, limit_scope FROM {calls} WHERE state = 'blocked'";
    const UNBLOCK: &str = "UPDATE {calls} SET state = 'ready', limit_scope = NULL
         WHERE state = 'blocked' AND function_name = $1 AND limit_scope = $2";
    // A build without the limit inserts no event with an outcome.
    const WAKE: &str = "INSERT INTO {limit_events} (limit_scope, limit_key, start_count, due_at)
         SELECT $1, limit_key, 0, 0 FROM (
             SELECT limit_key FROM {calls} WHERE state = 'blocked' AND limit_scope = $1
             EXCEPT SELECT limit_key FROM {limit_events} WHERE limit_scope = $1 AND NOT $2
             EXCEPT SELECT limit_key FROM {calls} WHERE claimed_by IS NOT NULL AND limit_scope = $1 AND NOT $2
         ) AS idle";
    // The events of a scope that no replica has any more.
    const FIND_UNUSED: &str = "SELECT DISTINCT limit_scope FROM {limit_events}";
    const DELETE_UNUSED: &str =
        "DELETE FROM {limit_events} WHERE limit_scope = $1 AND due_at < {now}
         AND NOT EXISTS (SELECT 1 FROM {calls} WHERE state = 'blocked' AND limit_scope = $1)
         AND NOT EXISTS (SELECT 1 FROM {calls} WHERE claimed_by IS NOT NULL AND limit_scope = $1)";

    for (function_name, scope) in database.fetch_all::<(String, String)>(Query::new(LIST)).await? {
        let query = match scopes.iter().find(|(name, _)| *name == function_name) {
            None => continue,
            Some((_, current)) if *current == Some(&scope) => {
                Query::new(WAKE).bind(&*scope).bind(is_start_up)
            }
            Some(_) => Query::new(UNBLOCK).bind(&*function_name).bind(&*scope),
        };
        database.execute(query).await?;
    }
    for (scope,) in database.fetch_all::<(String,)>(Query::new(FIND_UNUSED)).await? {
        if scopes.iter().all(|(_, current)| *current != Some(&scope)) {
            database.execute(Query::new(DELETE_UNUSED).bind(&*scope)).await?;
        }
    }
    Ok(())
}
