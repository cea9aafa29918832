//! Copies each lease to ShedLock's table, if the PostgreSQL database has one.
//!
//! Replicas exclude each other through the job's own row, so this table only coordinates them with
//! Java nodes. Its rows are never deleted: a Java node that has seen a row only updates it.

use std::collections::HashMap;
use std::sync::Arc;

use sqlx::FromRow;

use crate::database::{Database, Query, Session};

/// The latest lock of a Java node, which may have ended.
#[derive(Clone, Debug, Default, PartialEq, Eq, FromRow)]
pub(crate) struct ForeignLock {
    pub(crate) name: String,
    pub(crate) holder: String,
    pub(crate) since: i64,
    pub(crate) until: i64,
    pub(crate) is_held: bool,
}

/// The statements for one table.
#[derive(Clone)]
pub(crate) struct ShedLock(Option<Arc<Statements>>);

struct Statements {
    read: String,
    copy: String,
}

// ShedLock keeps UTC in columns without a zone. `$table` is replaced before the statement runs.

const READ: &str = "SELECT name::text, coalesce(locked_by, '')::text AS holder,
         coalesce(floor(extract(epoch FROM locked_at) * 1000), 0)::bigint AS since,
         floor(extract(epoch FROM lock_until) * 1000)::bigint AS until,
         lock_until > timezone('utc', statement_timestamp()) AS is_held
     FROM $table WHERE lock_until IS NOT NULL AND coalesce(locked_by, '') NOT LIKE 'springtide:%'";

const COPY: &str = "INSERT INTO $table AS lock (name, locked_by, locked_at, lock_until)
     SELECT name, 'springtide:' || lease_holder, timezone('utc', to_timestamp(lease_acquired_at / 1000.0)),
            timezone('utc', to_timestamp(lease_expires_at / 1000.0))
     FROM {cluster_jobs} WHERE name = $1
     ON CONFLICT (name) DO UPDATE SET
         locked_by = excluded.locked_by, locked_at = excluded.locked_at, lock_until = excluded.lock_until
     WHERE lock.locked_by LIKE 'springtide:%' OR lock.lock_until <= timezone('utc', statement_timestamp())";

impl ShedLock {
    /// `table` is qualified and quoted.
    pub(crate) fn new(table: Option<&str>) -> Self {
        Self(table.map(|table| {
            let table = table.replace('{', "{{}");
            Arc::new(Statements {
                read: READ.replace("$table", &table),
                copy: COPY.replace("$table", &table),
            })
        }))
    }

    /// By job name.
    pub(super) async fn read_foreign_locks(
        &self,
        database: &Database,
    ) -> sqlx::Result<HashMap<String, ForeignLock>> {
        let Some(statements) = &self.0 else { return Ok(HashMap::new()) };
        let locks: Vec<ForeignLock> = database.fetch_all(Query::new(&statements.read)).await?;
        Ok(locks.into_iter().map(|lock| (lock.name.clone(), lock)).collect())
    }

    /// False if a Java node holds the job's lock.
    pub(super) async fn copy_lease(
        &self,
        session: &mut Session<'_>,
        name: &str,
    ) -> sqlx::Result<bool> {
        let Some(statements) = &self.0 else { return Ok(true) };
        Ok(session.execute(Query::new(&statements.copy).bind(name)).await? == 1)
    }
}
