//! Records how attempts have ended.

use std::time::Duration;

use tokio::time::Instant;

use super::batch_counts::{MemberCounts, update_counts};
use super::cancel::{REQUEST_REASON, finish_requested_calls};
use super::claim::AttemptCounts;
use crate::database::{Dialect, Query, Session};
use crate::time::delay_to_millis;

/// What becomes of a claimed call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Transition {
    /// With its value as JSON, or with the reason why that cannot be stored.
    Succeed(Result<String, String>),
    Retry {
        delay: Duration,
        error: String,
    },
    Kill {
        error: String,
    },
    /// It is ready again at its old rank, as if it had never been claimed.
    Release,
}

pub(crate) struct Acknowledgement {
    pub(crate) id: String,
    /// Not used by [`Transition::Release`].
    pub(crate) attempts: AttemptCounts,
    pub(crate) transition: Transition,
    /// Replaces the stored history.
    pub(crate) history: Option<String>,
    /// The attempt's last report.
    pub(crate) progress: Option<String>,
    /// With `retry_for`, when this attempt started. Only the first is stored.
    pub(crate) started_at: Option<Instant>,
    /// Whether the attempt failed to decode the arguments.
    pub(crate) is_undecodable: bool,
}

impl Acknowledgement {
    pub(crate) fn new(id: String, attempts: AttemptCounts, transition: Transition) -> Self {
        Self {
            id,
            attempts,
            transition,
            history: None,
            progress: None,
            started_at: None,
            is_undecodable: false,
        }
    }
}

impl Transition {
    pub(crate) fn get_result(&self) -> Option<&str> {
        if let Self::Succeed(Ok(json)) = self { Some(json) } else { None }
    }

    pub(crate) fn get_error(&self) -> Option<&str> {
        match self {
            Self::Succeed(Err(error)) | Self::Retry { error, .. } | Self::Kill { error } => {
                Some(error)
            }
            Self::Succeed(Ok(_)) | Self::Release => None,
        }
    }
}

// No statement names `state = 'running'`, so that each finds its rows by the primary key.

macro_rules! insert_finished_calls {
    () => {
        "INSERT INTO {finished_calls} (id, function_name, arguments, unique_key, limit_key, priority,
             batch_id, schedule_id, state, result, error, failure_count, interruption_count, finished_at,
             history, context, progress)
         SELECT call.id, function_name, arguments, unique_key, limit_key, priority, batch_id,
                schedule_id, input.state, input.result, input.error, input.failure_count,
                input.interruption_count, {now}, coalesce(input.history, call.history), context,
                input.progress"
    };
}

/// Returns the number of members of each batch in each final state.
const FINISH_POSTGRES: &str = concat!(
    "WITH call AS (DELETE FROM {calls} WHERE id {in_input} AND claimed_by = $1 RETURNING *),
     finished AS (",
    insert_finished_calls!(),
    " FROM call JOIN {input} ON call.id = input.id RETURNING id, batch_id, state)
     SELECT batch_id, state, count(*) FROM finished WHERE batch_id <> id GROUP BY batch_id, state"
);

const FINISH_SQLITE: &str = concat!(
    "SELECT batch_id, input.state, count(*)
     FROM {input} CROSS JOIN {calls} AS call ON call.id = input.id AND claimed_by = $1
     WHERE batch_id <> call.id GROUP BY batch_id, input.state; ",
    insert_finished_calls!(),
    " FROM {input} CROSS JOIN {calls} AS call ON call.id = input.id AND claimed_by = $1;
     DELETE FROM {calls} WHERE id {in_input} AND claimed_by = $1"
);

macro_rules! retry_calls {
    () => {
        "UPDATE {calls} AS call SET state = 'delayed', claimed_by = NULL, error = input.error,
             run_at = {now} + input.delay, delayed_at = {now}, failure_count = input.failure_count,
             interruption_count = input.interruption_count,
             progress = CASE WHEN cancel_requested_at IS NOT NULL THEN input.progress END,
             history = coalesce(input.history, call.history),
             undecodable_since = CASE input.is_undecodable WHEN 1 THEN coalesce(undecodable_since, {now}) END,
             first_attempt_at = coalesce(first_attempt_at, {now} - input.elapsed)
         FROM {input} WHERE call.id = input.id AND claimed_by = $1"
    };
}

const RETRY_SQLITE: &str =
    concat!(retry_calls!(), " RETURNING id, cancel_requested_at IS NOT NULL");
/// Without the last condition, a hash join would read the whole table.
const RETRY_POSTGRES: &str = concat!(
    retry_calls!(),
    " AND call.id {in_input} RETURNING call.id, cancel_requested_at IS NOT NULL"
);

const RELEASE: &str =
    "UPDATE {calls} SET state = 'ready', claimed_by = NULL WHERE id {in_input} AND claimed_by = $1
     RETURNING id, cancel_requested_at IS NOT NULL";

/// An acknowledgement of a call that `replica_id` no longer holds changes nothing. Returns whether
/// a continuation has started.
pub(crate) async fn acknowledge_calls(
    session: &mut Session<'_>,
    replica_id: &str,
    acknowledgements: &[&Acknowledgement],
) -> sqlx::Result<bool> {
    let is_sqlite = session.get_dialect() == Dialect::Sqlite;
    let (mut finished, mut retried, mut released) = (Vec::new(), Vec::new(), Vec::new());
    let (mut final_states, mut delays) = (Vec::new(), Vec::new());
    for &acknowledgement in acknowledgements {
        match acknowledgement.transition {
            Transition::Succeed(_) | Transition::Kill { .. } => {
                let is_dead = matches!(acknowledgement.transition, Transition::Kill { .. });
                finished.push(acknowledgement);
                final_states.push(if is_dead { "dead" } else { "succeeded" });
            }
            Transition::Retry { delay, .. } => {
                retried.push(acknowledgement);
                delays.push(delay_to_millis(delay));
            }
            Transition::Release => released.push(&*acknowledgement.id),
        }
    }
    let (mut member_counts, mut unclaimed) = (MemberCounts::default(), Vec::new());
    if !finished.is_empty() {
        let sql = if is_sqlite { FINISH_SQLITE } else { FINISH_POSTGRES };
        let query = create_query(sql, replica_id, &finished)
            .add_text_column("state", final_states.into_iter())
            .add_utf8_column("result", finished.iter().map(|row| row.transition.get_result()));
        member_counts.extend(session.fetch_all::<(String, String, i64)>(query).await?);
    }
    if !retried.is_empty() {
        let sql = if is_sqlite { RETRY_SQLITE } else { RETRY_POSTGRES };
        let elapsed = retried.iter().map(|row| Some(delay_to_millis(row.started_at?.elapsed())));
        let query = create_query(sql, replica_id, &retried)
            .add_integer_column("elapsed", elapsed)
            .add_integer_column("delay", delays.into_iter())
            .add_integer_column(
                "is_undecodable",
                retried.iter().map(|row| i64::from(row.is_undecodable)),
            );
        unclaimed = session.fetch_all(query).await?;
    }
    if !released.is_empty() {
        let query = Query::new(RELEASE).bind(replica_id);
        let query = query.add_text_column("id", released.into_iter());
        unclaimed.append(&mut session.fetch_all(query).await?);
    }
    let has_started = finish_requested_calls(session, &unclaimed, REQUEST_REASON).await?;
    Ok(update_counts(session, &member_counts).await? || has_started)
}

fn create_query<'a>(sql: &'a str, replica_id: &'a str, rows: &[&'a Acknowledgement]) -> Query<'a> {
    let attempts = || rows.iter().map(|row| row.attempts);
    Query::new(sql)
        .bind(replica_id)
        .add_text_column("id", rows.iter().map(|row| &*row.id))
        .add_utf8_column("history", rows.iter().map(|row| row.history.as_deref()))
        .add_utf8_column("progress", rows.iter().map(|row| row.progress.as_deref()))
        .add_utf8_column("error", rows.iter().map(|row| row.transition.get_error()))
        .add_integer_column(
            "failure_count",
            attempts().map(|counts| i64::from(counts.failure_count)),
        )
        .add_integer_column(
            "interruption_count",
            attempts().map(|counts| i64::from(counts.interruption_count)),
        )
}
