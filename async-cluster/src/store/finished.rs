//! Requeues, discards and prunes finished calls.

use std::time::Duration;

use super::batch_counts::{MemberCounts, update_counts};
use super::keys::free_keys;
use crate::database::{Database, Query, Session};
use crate::time::duration_to_millis;

/// Makes the dead calls among `ids` ready, with all their attempts, and returns their number.
pub(crate) async fn requeue_dead_calls(
    session: &mut Session<'_>,
    ids: &[String],
) -> sqlx::Result<usize> {
    // Locks the rows against a concurrent requeue or discard. With `coalesce`, no index applies but
    // the primary key.
    const LOCK: &str = "UPDATE {finished_calls} SET priority = priority
         WHERE id {in_input} AND coalesce(state, '') = 'dead' RETURNING id, nullif(batch_id, id)";
    const COPY: &str = "INSERT INTO {calls} (id, function_name, arguments, unique_key, limit_key,
             priority, batch_id, schedule_id, history, context, error, state, run_at)
         SELECT id, function_name, arguments, unique_key, limit_key, priority, batch_id, schedule_id,
                history, context, error, 'ready', {now}
         FROM {finished_calls} WHERE id {in_input}";
    const DELETE: &str = "DELETE FROM {finished_calls} WHERE id {in_input}";

    let lock = Query::new(LOCK).add_text_column("id", ids.iter().map(String::as_str));
    let rows: Vec<(String, Option<String>)> = session.fetch_all(lock).await?;
    for sql in [COPY, DELETE] {
        session
            .execute(Query::new(sql).add_text_column("id", rows.iter().map(|it| &*it.0)))
            .await?;
    }
    let (call_count, mut counts) = (rows.len(), MemberCounts::default());
    counts.extend(rows.into_iter().filter_map(|(_, batch_id)| Some((batch_id?, "dead", -1))));
    update_counts(session, &counts).await?;
    Ok(call_count)
}

/// Deletes the dead calls among `ids`, and returns their number.
pub(crate) async fn discard_dead_calls(
    session: &mut Session<'_>,
    ids: &[String],
) -> sqlx::Result<usize> {
    const DELETE: &str = "DELETE FROM {finished_calls}
         WHERE id {in_input} AND coalesce(state, '') = 'dead' RETURNING function_name, unique_key";

    let delete = Query::new(DELETE).add_text_column("id", ids.iter().map(String::as_str));
    let deleted = session.fetch_all(delete).await?;
    let call_count = deleted.len();
    free_keys(session, deleted).await?;
    Ok(call_count)
}

/// Deletes the calls that succeeded or were cancelled more than `age` ago, in short transactions.
pub(crate) async fn prune_finished_calls(database: &Database, age: Duration) -> sqlx::Result<()> {
    const BATCH_SIZE: usize = 1000;
    const FIND: &str = "SELECT id FROM {finished_calls}
         WHERE state IN ('succeeded', 'cancelled') AND finished_at < {now} - $1
         ORDER BY state, finished_at LIMIT $2";
    // The key of a cancelled call was freed then, and another call may own it now.
    const DELETE: &str = "DELETE FROM {finished_calls} WHERE id {in_input}
         RETURNING function_name, CASE WHEN state <> 'cancelled' THEN unique_key END";

    loop {
        let find = Query::new(FIND).bind(duration_to_millis(age)).bind(BATCH_SIZE);
        let ids: Vec<String> = database.fetch_column(find).await?;
        if !ids.is_empty() {
            let delete = Query::new(DELETE).add_text_column("id", ids.iter().map(String::as_str));
            let mut transaction = database.begin().await?;
            let deleted = transaction.as_session().fetch_all(delete).await?;
            free_keys(&mut transaction.as_session(), deleted).await?;
            transaction.commit().await?;
        }
        if ids.len() < BATCH_SIZE {
            return Ok(());
        }
    }
}
