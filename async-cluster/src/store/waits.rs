//! Records which running calls wait for the results of other calls, and reads both ends of each wait.

use sqlx::FromRow;

use crate::database::{Database, Query};

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, FromRow)]
pub(crate) struct Wait {
    pub(crate) waiter_id: String,
    pub(crate) awaited_id: String,
}

/// An unfinished call that waits or is awaited.
#[derive(Debug, Default, FromRow)]
pub(crate) struct LinkedCall {
    pub(crate) id: String,
    pub(crate) function_name: String,
    pub(crate) claimed_by: Option<String>,
    pub(crate) limit_scope: Option<String>,
    pub(crate) limit_key: Option<Vec<u8>>,
    pub(crate) is_blocked: bool,
    /// Whether it is debounced, and has had no attempt.
    pub(crate) is_debouncing: bool,
}

#[derive(FromRow)]
pub(crate) struct RecordedWait {
    pub(crate) replica_id: String,
    #[sqlx(flatten)]
    pub(crate) wait: Wait,
}

/// It can be repeated with the same result.
pub(crate) async fn update_waits(
    database: &Database,
    replica_id: &str,
    added: &[&Wait],
    removed: &[&Wait],
) -> sqlx::Result<()> {
    const INSERT: &str = "INSERT INTO {call_waits} (replica_id, waiter_id, awaited_id)
         SELECT $1, waiter_id, awaited_id FROM {input} WHERE true ON CONFLICT DO NOTHING";
    const DELETE: &str = "DELETE FROM {call_waits} WHERE replica_id = $1
         AND (waiter_id, awaited_id) IN (SELECT input.waiter_id, input.awaited_id FROM {input})";

    for (sql, waits) in [(DELETE, removed), (INSERT, added)] {
        if !waits.is_empty() {
            let query = (Query::new(sql).bind(replica_id))
                .add_text_column("waiter_id", waits.iter().map(|wait| &*wait.waiter_id))
                .add_text_column("awaited_id", waits.iter().map(|wait| &*wait.awaited_id));
            database.execute(query).await?;
        }
    }
    Ok(())
}

/// The waits of every replica.
pub(crate) async fn list_waits(database: &Database) -> sqlx::Result<Vec<RecordedWait>> {
    const LIST: &str = "SELECT replica_id, waiter_id, awaited_id FROM {call_waits}";
    database.fetch_all(Query::new(LIST)).await
}

/// One statement, so that the states are those of one instant. Omits the finished calls.
pub(crate) async fn read_linked_calls(
    database: &Database,
    ids: impl Iterator<Item = &str>,
) -> sqlx::Result<Vec<LinkedCall>> {
    const READ: &str = "SELECT id, function_name, claimed_by, limit_scope, limit_key,
             state = 'blocked' AS is_blocked,
             debounce_deadline IS NOT NULL AND state NOT IN ('running', 'pending')
                 AND failure_count + interruption_count = 0 AS is_debouncing
         FROM {calls} WHERE id {in_input}";
    let query = Query::new(READ).add_text_column("id", ids);
    database.fetch_all(query).await
}

/// Deletes the waits of the replicas whose rows have been pruned.
pub(crate) async fn prune_waits(database: &Database) -> sqlx::Result<()> {
    const DELETE: &str =
        "DELETE FROM {call_waits} WHERE replica_id NOT IN (SELECT id FROM {replicas})";
    database.execute(Query::new(DELETE)).await.map(drop)
}
