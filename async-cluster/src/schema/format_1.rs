//! Imports format 1, which kept calls in apalis's tables and had one cluster in each database.

use std::time::Duration;

use springtide::cluster::ClusterError;
use tokio::time::Instant;

use super::error::SetupError;
use super::recorded::{create_schema_mismatch_error, read_default_schema};
use crate::database::{Dialect, Query, Session, create_setup_error};
use crate::time::duration_to_millis;

/// Format 1's default `dead_after`.
const HEARTBEAT_EXPIRY: Duration = Duration::from_secs(8);

/// Distinguishes a live replica from one that has just stopped: only its heartbeat advances.
#[derive(Default)]
pub(super) struct HeartbeatWatch(Option<(i64, Instant)>);

impl HeartbeatWatch {
    pub(super) fn observe(
        &mut self,
        replica_id: &str,
        last_seen_at: i64,
    ) -> Result<(), ClusterError> {
        let (first_observed, _) = *self.0.get_or_insert((last_seen_at, Instant::now()));
        if last_seen_at <= first_observed {
            return Ok(());
        }
        Err(create_setup_error(format_args!(
            "the database has format 1, and replica `{replica_id}` is still using it; the upgrade \
             to format 2 would remove its calls and leases. Stop every replica of Springtide \
             0.1.0, then start this build"
        )))
    }

    /// For a heartbeat that is in the future, because the clock has been set back.
    fn has_expired(&self, last_seen_at: i64) -> bool {
        self.0.is_some_and(|(first_observed, observed_at)| {
            last_seen_at <= first_observed && observed_at.elapsed() >= HEARTBEAT_EXPIRY
        })
    }
}

/// Format-1 tables that no replica is using.
pub(super) struct Import {
    /// Where they are on PostgreSQL.
    schema: String,
}

/// `format` is that of the session's namespace.
pub(super) async fn find_import(
    session: &mut Session<'_>,
    format: i64,
    heartbeat_watch: &HeartbeatWatch,
) -> Result<Option<Import>, SetupError> {
    const FIND_SQLITE: &str = "SELECT '', true FROM sqlite_master
         WHERE name = 'springtide_engine_migrations'";
    const FIND_POSTGRES: &str = "SELECT nspname::text, pg_table_is_visible(pg_class.oid)
         FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
         WHERE relname = 'springtide_jobs' AND to_regnamespace('apalis') IS NOT NULL ORDER BY 2";

    let is_sqlite = session.get_dialect() == Dialect::Sqlite;
    let find = Query::new(if is_sqlite { FIND_SQLITE } else { FIND_POSTGRES });
    let Some((schema, is_visible)) = session.fetch_all::<(String, bool)>(find).await?.pop() else {
        return Ok(None);
    };
    if !session.namespace.is_default() {
        tracing::warn!(
            "the database has a format-1 cluster, which only the default namespace imports; \
             namespace `{}` does not see its calls",
            session.namespace.as_str()
        );
        return Ok(None);
    }
    if !is_visible && format > 1 {
        return Ok(None);
    }
    if !is_visible && !session.namespace.is_explicit {
        return Err(create_schema_mismatch_error(&read_default_schema(session).await?, &schema));
    }
    check_heartbeats(session, heartbeat_watch).await?;
    Ok(Some(Import { schema }))
}

async fn check_heartbeats(
    session: &mut Session<'_>,
    heartbeat_watch: &HeartbeatWatch,
) -> Result<(), SetupError> {
    const LATEST_SQLITE: &str = "SELECT id, last_seen * 1000, {now} FROM Workers
         WHERE worker_type = 'springtide' ORDER BY 2 DESC LIMIT 1";
    const LATEST_POSTGRES: &str = "SELECT id, (extract(epoch FROM last_seen) * 1000)::bigint, {now}
         FROM apalis.workers WHERE worker_type = 'springtide' ORDER BY 2 DESC LIMIT 1";

    let is_sqlite = session.get_dialect() == Dialect::Sqlite;
    let latest = Query::new(if is_sqlite { LATEST_SQLITE } else { LATEST_POSTGRES });
    match session.fetch_all::<(String, i64, i64)>(latest).await?.pop() {
        Some((replica_id, last_seen_at, now))
            if now - last_seen_at < duration_to_millis(HEARTBEAT_EXPIRY)
                && !heartbeat_watch.has_expired(last_seen_at) =>
        {
            Err(SetupError::RecentHeartbeat { replica_id, last_seen_at })
        }
        _ => Ok(()),
    }
}

impl Import {
    /// Moves the rows into the namespace's tables, which must exist.
    pub(super) async fn run(self, session: &mut Session<'_>) -> sqlx::Result<()> {
        const SET_PATH: &str = "SELECT set_config('search_path', $1, true)";

        tracing::info!("upgrading the cluster's database from format 1");
        if session.get_dialect() == Dialect::Sqlite {
            return session.execute_script(include_str!("import_format_1.sqlite.sql")).await;
        }
        let read_path = Query::new("SELECT current_setting('search_path'), quote_ident($1)");
        let (path, schema): (String, String) =
            session.fetch_one(read_path.bind(&*self.schema)).await?;
        session.execute(Query::new(SET_PATH).bind(&*schema)).await?;
        session.execute_script(include_str!("import_format_1.postgres.sql")).await?;
        session.execute(Query::new(SET_PATH).bind(&*path)).await.map(drop)
    }
}
