//! Which functions are paused.

use crate::database::{Database, Query, Transaction};

const LIST: &str = "SELECT function_name FROM {paused_functions} ORDER BY function_name";

pub(crate) async fn list_paused_functions(database: &Database) -> sqlx::Result<Vec<String>> {
    database.fetch_column(Query::new(LIST)).await
}

/// Commits claims, and returns the functions whose claimed calls must be released. A replica
/// therefore starts no call that was stored after a pause, however long ago it has polled.
pub(crate) async fn commit_claims(
    transaction: Transaction<'_>,
    notifying_replica_id: Option<&str>,
) -> sqlx::Result<Vec<String>> {
    let rows: Vec<(String,)> = transaction.fetch_and_commit(LIST, notifying_replica_id).await?;
    Ok(rows.into_iter().map(|(name,)| name).collect())
}

/// Returns whether that is a change.
pub(crate) async fn set_paused(
    database: &Database,
    replica_id: &str,
    function_name: &str,
    is_paused: bool,
) -> sqlx::Result<bool> {
    const PAUSE: &str = "INSERT INTO {paused_functions} VALUES ($1) ON CONFLICT DO NOTHING";
    const RESUME: &str = "DELETE FROM {paused_functions} WHERE function_name = $1";

    let mut transaction = database.begin().await?;
    let query = Query::new(if is_paused { PAUSE } else { RESUME }).bind(function_name);
    let row_count = transaction.as_session().execute(query).await?;
    transaction.commit_and_notify(replica_id).await?;
    Ok(row_count == 1)
}
