//! Inserts calls, any number with one statement.

use std::collections::HashMap;
use std::sync::Arc;

use springtide::cluster::backend::{DueTime, InsertResult, NewCall};

use super::call_id;
use crate::arguments::encode_object;
use crate::database::{Dialect, Query, Session};
use crate::time::{delay_to_millis, timestamp_to_millis};

/// A call in the form in which it is inserted.
pub(crate) struct CallRow {
    pub(crate) id: String,
    pub(crate) function_name: &'static str,
    pub(crate) arguments: String,
    pub(crate) unique_key: Option<String>,
    run_at: Option<i64>,
    delay: i64,
    pub(super) limit_key: Option<String>,
    pub(crate) priority: i64,
    /// `debounce` and `max_debounce`, in milliseconds.
    pub(super) debounce: Option<(i64, i64)>,
    pub(crate) context: Option<String>,
    pub(crate) batch_id: Option<Arc<str>>,
    /// Whether the inserting replica claims the call in the same statement.
    pub(crate) is_claimed: bool,
}

impl CallRow {
    pub(crate) fn new(call: NewCall) -> Self {
        let (run_at, delay) = match call.due_time {
            DueTime::After(delay) => (None, delay_to_millis(delay)),
            DueTime::At(timestamp) => (Some(timestamp_to_millis(timestamp)), 0),
        };
        Self {
            id: call_id::generate(),
            function_name: call.function,
            arguments: encode_object(&call.arguments),
            unique_key: call.key,
            run_at,
            delay,
            limit_key: call.limit_key.as_deref().map(escape_limit_key),
            priority: call.priority,
            debounce: call
                .debounce
                .map(|(delay, max)| (delay_to_millis(delay), delay_to_millis(max))),
            context: (!call.context.is_empty())
                .then(|| serde_json::json!(call.context).to_string()),
            batch_id: None,
            is_claimed: false,
        }
    }

    pub(crate) fn is_immediate(&self) -> bool {
        self.run_at.is_none() && self.delay == 0
    }
}

/// SQLite's text ends at a NUL.
pub(super) fn escape_limit_key(key: &str) -> String {
    key.replace('\\', r"\\").replace('\0', r"\0")
}

pub(super) fn unescape_limit_key(key: &str) -> String {
    key.split(r"\\").map(|part| part.replace(r"\0", "\0")).collect::<Vec<_>>().join("\\")
}

macro_rules! insert_calls {
    ($columns:literal, $debounce:literal, $values:literal) => {
        concat!(
            "INSERT INTO {calls} (id, function_name, arguments, unique_key, claimed_by, state, delayed_at, run_at",
            $columns,
            ") SELECT id, function_name, arguments, unique_key, claimed_by,
                CASE WHEN claimed_by IS NOT NULL THEN 'running'
                     WHEN run_at > {now} OR delay > 0 THEN 'delayed' ELSE 'ready' END,
                CASE WHEN run_at > {now} THEN NULL ELSE {now} END,
                CASE WHEN run_at > {now} THEN run_at ELSE {now} + delay END",
            $debounce,
            $values,
            " FROM {input}"
        )
    };
}

/// Two statements. On SQLite a trigger takes the keys, so it uses the first. The second also takes
/// them, so that no key is left without its call on a connection in autocommit mode.
macro_rules! insert_statements {
    ($($part:literal),*) => {
        [
            insert_calls!($($part),*),
            concat!(
                "WITH taken AS (
                     INSERT INTO {unique_keys} SELECT function_name, unique_key, id FROM {input}
                     WHERE unique_key IS NOT NULL ON CONFLICT DO NOTHING RETURNING call_id
                 ) ",
                insert_calls!($($part),*),
                " WHERE unique_key IS NULL OR id IN (SELECT call_id FROM taken)"
            ),
        ]
    };
}

const INSERT: [&str; 2] = insert_statements!("", "", "");

/// A debounced call is ready before it is due, so that a claim sees it and replaces the older one.
const INSERT_WITH_POLICIES: [&str; 2] = insert_statements!(
    ", debounce_deadline, limit_key, priority, context, batch_id",
    " + debounce",
    ", CASE WHEN run_at > {now} THEN run_at ELSE {now} + delay END + max_debounce, limit_key, priority, context, batch_id"
);

const FIND_KEY_OWNERS: &str = "SELECT id, (
         SELECT call_id FROM {unique_keys}
         WHERE function_name = input.function_name AND unique_key = input.unique_key
     ) FROM {input}";

/// Returns one result for each of `rows`. A row whose key is taken is not inserted.
pub(crate) async fn insert_calls(
    session: &mut Session<'_>,
    replica_id: &str,
    rows: &[&CallRow],
) -> sqlx::Result<Vec<InsertResult>> {
    let mut key_owners = HashMap::new();
    let mut remaining = rows.to_vec();
    while !remaining.is_empty() && !try_insert_all(session, replica_id, &remaining).await? {
        remaining.retain(|row| row.unique_key.is_some());
        let query = Query::new(FIND_KEY_OWNERS)
            .add_text_column("id", remaining.iter().map(|row| &*row.id))
            .add_text_column("function_name", remaining.iter().map(|row| row.function_name))
            .add_utf8_column("unique_key", remaining.iter().map(|row| row.unique_key.as_deref()));
        let owners: Vec<(String, Option<String>)> = session.fetch_all(query).await?;
        key_owners.extend(owners.into_iter().filter_map(|(id, owner)| Some((id, owner?))));
        // A key has no owner if its call was pruned between the two statements.
        remaining.retain(|row| !key_owners.contains_key(&row.id));
    }
    let create_result = |row: &&CallRow| {
        let id = key_owners.remove(&row.id).unwrap_or_else(|| row.id.clone());
        InsertResult { is_new: id == row.id, id, skipped_count: 0 }
    };
    Ok(rows.iter().map(create_result).collect())
}

async fn try_insert_all(
    session: &mut Session<'_>,
    replica_id: &str,
    rows: &[&CallRow],
) -> sqlx::Result<bool> {
    let takes_keys = session.get_dialect() == Dialect::Postgres
        && rows.iter().any(|row| row.unique_key.is_some());
    let has_policies = rows
        .iter()
        .any(|row| row.limit_key.is_some() || row.context.is_some() || row.batch_id.is_some());
    let statements = if has_policies { INSERT_WITH_POLICIES } else { INSERT };
    let mut query = Query::new(statements[usize::from(takes_keys)])
        .add_text_column("id", rows.iter().map(|row| &*row.id))
        .add_text_column("function_name", rows.iter().map(|row| row.function_name))
        .add_utf8_column("arguments", rows.iter().map(|row| &*row.arguments))
        .add_utf8_column("unique_key", rows.iter().map(|row| row.unique_key.as_deref()))
        .add_text_column("claimed_by", rows.iter().map(|row| row.is_claimed.then_some(replica_id)))
        .add_integer_column("run_at", rows.iter().map(|row| row.run_at))
        .add_integer_column("delay", rows.iter().map(|row| row.delay));
    if has_policies {
        query = query
            .add_utf8_column("limit_key", rows.iter().map(|row| row.limit_key.as_deref()))
            .add_integer_column("priority", rows.iter().map(|row| row.priority))
            .add_integer_column(
                "debounce",
                rows.iter().map(|row| row.debounce.map_or(0, |it| it.0)),
            )
            .add_integer_column("max_debounce", rows.iter().map(|row| row.debounce.map(|it| it.1)))
            .add_utf8_column("context", rows.iter().map(|row| row.context.as_deref()))
            .add_text_column("batch_id", rows.iter().map(|row| row.batch_id.as_deref()));
    }
    Ok(session.execute(query).await? == rows.len() as u64)
}

/// Which of `ids` are stored, after a commit whose response was lost.
pub(crate) async fn list_stored_ids(
    session: &mut Session<'_>,
    ids: &[&str],
) -> sqlx::Result<Vec<String>> {
    const LIST: &str = "SELECT id FROM {calls} WHERE id {in_input}
         UNION ALL SELECT id FROM {finished_calls} WHERE id {in_input}";
    let rows: Vec<(String,)> =
        session.fetch_all(Query::new(LIST).add_text_column("id", ids.iter().copied())).await?;
    Ok(rows.into_iter().map(|(id,)| id).collect())
}
