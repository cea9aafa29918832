//! Frees unique keys. `insert` takes them.

use super::text::decode_text;
use crate::database::{Dialect, Query, Session};

/// `calls` has the function and the key, if any, of calls that own their keys.
pub(super) async fn free_keys(
    session: &mut Session<'_>,
    calls: Vec<(String, Option<Vec<u8>>)>,
) -> sqlx::Result<()> {
    const FREE_SQLITE: &str = "DELETE FROM {unique_keys}
         WHERE (function_name, unique_key) IN (SELECT function_name, unique_key FROM {input})";
    const FREE_POSTGRES: &str = "DELETE FROM {unique_keys} WHERE ctid = ANY(ARRAY(
         SELECT (SELECT ctid FROM {unique_keys}
                 WHERE function_name = input.function_name AND unique_key = input.unique_key)
         FROM {input}))";

    let keyed = calls.into_iter().filter(|(_, key)| key.is_some());
    let keys: Vec<_> =
        keyed.map(|(function_name, key)| (function_name, decode_text(key))).collect();
    if !keys.is_empty() {
        let is_sqlite = session.get_dialect() == Dialect::Sqlite;
        let free = Query::new(if is_sqlite { FREE_SQLITE } else { FREE_POSTGRES })
            .add_text_column("function_name", keys.iter().map(|(name, _)| &**name))
            .add_utf8_column("unique_key", keys.iter().map(|(_, key)| &**key));
        session.execute(free).await?;
    }
    Ok(())
}
