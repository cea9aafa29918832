//! Counts the outcomes of a batch's members, in the transactions that record them.
//!
//! A continuation is a call in the state `pending`, whose `id` and `batch_id` are the batch's id.
//! The transaction that counts the last member makes it ready. It keeps the `run_at` with which it
//! was stored, so the calls that were stored since do not delay it.

use std::collections::BTreeMap;

use crate::database::{Dialect, Query, Session};

const FINAL_STATES: [&str; 3] = ["succeeded", "dead", "cancelled"];

/// For each batch, what to add to its count of each of the [`FINAL_STATES`].
#[derive(Default)]
pub(super) struct MemberCounts(BTreeMap<String, [i64; 3]>);

/// A batch's id, a final state, and the number to add.
impl<S: AsRef<str>> Extend<(String, S, i64)> for MemberCounts {
    fn extend<I: IntoIterator<Item = (String, S, i64)>>(&mut self, changes: I) {
        for (batch_id, state, count) in changes {
            let index = FINAL_STATES.iter().position(|name| *name == state.as_ref());
            self.0.entry(batch_id).or_default()[index.expect("the state is final")] += count;
        }
    }
}

/// Returns whether a continuation has started.
pub(super) async fn update_counts(
    session: &mut Session<'_>,
    MemberCounts(counts): &MemberCounts,
) -> sqlx::Result<bool> {
    // In one order, so that two replicas do not deadlock.
    const LOCK_POSTGRES: &str =
        "SELECT 1 FROM {batches} WHERE id {in_input} ORDER BY id FOR UPDATE";
    const UPDATE: &str = "UPDATE {batches} SET succeeded_count = succeeded_count + input.succeeded,
             dead_count = dead_count + input.dead, cancelled_count = cancelled_count + input.cancelled,
             finished_at = coalesce(finished_at, CASE succeeded_count + dead_count + cancelled_count
                 + input.succeeded + input.dead + input.cancelled WHEN member_count THEN {now} END)
         FROM {input} WHERE id = input.batch_id AND id {in_input} RETURNING id, finished_at";

    if counts.is_empty() {
        return Ok(false);
    }
    let create_query =
        |sql| Query::new(sql).add_text_column("batch_id", counts.keys().map(String::as_str));
    if counts.len() > 1 && session.get_dialect() == Dialect::Postgres {
        session.execute(create_query(LOCK_POSTGRES)).await?;
    }
    let mut update = create_query(UPDATE);
    for (index, state) in FINAL_STATES.into_iter().enumerate() {
        update = update.add_integer_column(state, counts.values().map(|counts| counts[index]));
    }
    let batches: Vec<(String, Option<i64>)> = session.fetch_all(update).await?;
    let finished_ids: Vec<_> =
        batches.iter().filter(|it| it.1.is_some()).map(|it| &*it.0).collect();
    start_continuations(session, &finished_ids).await
}

async fn start_continuations(session: &mut Session<'_>, ids: &[&str]) -> sqlx::Result<bool> {
    // With `coalesce`, no index applies but the primary key.
    const START: &str = "UPDATE {calls}
         SET state = CASE WHEN run_at > {now} AND debounce_deadline IS NULL THEN 'delayed' ELSE 'ready' END
         WHERE id {in_input} AND coalesce(state, '') = 'pending'";
    let start = Query::new(START).add_text_column("id", ids.iter().copied());
    Ok(!ids.is_empty() && session.execute(start).await? > 0)
}
