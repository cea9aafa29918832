//! Creates and upgrades the tables, in one transaction that replicas enter one at a time.

mod error;
mod format_1;
mod recorded;

use std::time::Duration;

use springtide::cluster::ClusterError;
use sqlx::migrate::{Migration, MigrationType, Migrator};
use sqlx::{AssertSqlSafe, SqlSafeStr};
use tokio::time::{Instant, sleep};

use self::error::SetupError;
use self::format_1::HeartbeatWatch;
pub(crate) use self::recorded::RecordedSettings;
use crate::database::{
    Database, Dialect, ErrorClass, Namespace, Query, Session, classify_error, create_setup_error,
    wrap_error,
};

/// For each format, the script that creates it from the previous one on SQLite and on PostgreSQL.
/// Format 1 had other tables, and is imported by [`format_1`].
const MIGRATIONS: [(i64, &str, &str); 1] =
    [(2, include_str!("format_2.sqlite.sql"), include_str!("format_2.postgres.sql"))];
const CURRENT_FORMAT: i64 = MIGRATIONS[MIGRATIONS.len() - 1].0;

/// Format 1 takes the same advisory lock. The key is "springti" in ASCII.
const BEGIN_POSTGRES: &str = "BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL statement_timeout = 0; SET LOCAL lock_timeout = '1min';
    SELECT pg_advisory_xact_lock(8318274291999470697)";
const LOCK_TIMEOUT: Duration = Duration::from_mins(1);
/// An import rewrites every stored call.
const STATEMENT_TIMEOUT: Duration = Duration::from_hours(1);

/// The SQL that creates the tables of `namespace`, or of the default namespace, for a team that
/// runs its own migrations. [`Cluster::connect`](crate::Cluster::connect) then creates nothing.
///
/// ```
/// use springtide_cluster::{Dialect, render_schema};
///
/// let sql = render_schema(Dialect::Postgres, Some("shop"))?;
/// assert!(sql.contains(r#"CREATE TABLE "shop".springtide_calls"#));
/// # Ok::<(), springtide::cluster::ClusterError>(())
/// ```
///
/// # Errors
///
/// If `namespace` is not a valid name.
pub fn render_schema(dialect: Dialect, namespace: Option<&str>) -> Result<String, ClusterError> {
    let namespace = namespace.map(Namespace::parse).transpose()?.unwrap_or_default();
    let mut sql = match dialect {
        Dialect::Sqlite => String::new(),
        Dialect::Postgres => format!("CREATE SCHEMA IF NOT EXISTS \"{}\";\n\n", namespace.as_str()),
    };
    sql.extend(render_migrations(dialect, &namespace).map(|(_, script)| script));
    Ok(sql)
}

fn render_migrations(
    dialect: Dialect,
    namespace: &Namespace,
) -> impl Iterator<Item = (i64, String)> {
    MIGRATIONS.into_iter().map(move |(format, sqlite, postgres)| {
        let script = if dialect == Dialect::Sqlite { sqlite } else { postgres };
        (format, Query::new(script).render(dialect, namespace))
    })
}

/// Runs no DDL on a database that is current, so a role without that privilege can use one.
pub(crate) async fn prepare_database(
    database: &Database,
) -> Result<RecordedSettings, ClusterError> {
    let mut database = database.clone();
    database.timeout = STATEMENT_TIMEOUT;
    let deadline = Instant::now() + LOCK_TIMEOUT;
    let mut heartbeat_watch = HeartbeatWatch::default();
    loop {
        match try_prepare(&database, &heartbeat_watch).await {
            Ok(settings) => return Ok(settings),
            // Two switches to WAL at once fail immediately, without SQLite's busy timeout.
            Err(SetupError::Database(error))
                if classify_error(&error) == ErrorClass::Busy && Instant::now() < deadline =>
            {
                sleep(Duration::from_millis(fastrand::u64(5..50))).await;
            }
            // The heartbeat may be that of a replica that has just been killed.
            Err(SetupError::RecentHeartbeat { replica_id, last_seen_at }) => {
                heartbeat_watch.observe(&replica_id, last_seen_at)?;
                sleep(Duration::from_millis(250)).await;
            }
            Err(SetupError::Database(error)) => {
                return Err(wrap_error("open the cluster's database and create its tables", error));
            }
            Err(SetupError::Unsupported(reason)) => return Err(create_setup_error(reason)),
        }
    }
}

async fn try_prepare(
    database: &Database,
    heartbeat_watch: &HeartbeatWatch,
) -> Result<RecordedSettings, SetupError> {
    let mut transaction = database.acquire().await?;
    if database.get_dialect() == Dialect::Sqlite {
        if !database.is_in_memory {
            enable_wal(&mut transaction.as_session()).await?;
        }
        transaction.begin("BEGIN IMMEDIATE").await?;
    } else {
        transaction.begin(BEGIN_POSTGRES).await?;
    }
    let settings = migrate(&mut transaction.as_session(), heartbeat_watch).await?;
    transaction.commit().await?;
    Ok(settings)
}

async fn enable_wal(session: &mut Session<'_>) -> Result<(), SetupError> {
    let (mode,): (String,) = session.fetch_one(Query::new("PRAGMA journal_mode = WAL")).await?;
    if mode == "wal" {
        return Ok(());
    }
    Err(SetupError::Unsupported(
        "the SQLite database must be a file that can be written, as in `sqlite://jobs.db`: \
         nothing in memory would survive a crash. A test can use `Cluster::create_in_memory`"
            .to_owned(),
    ))
}

async fn migrate(
    session: &mut Session<'_>,
    heartbeat_watch: &HeartbeatWatch,
) -> Result<RecordedSettings, SetupError> {
    let format = read_format(session).await?;
    if format > CURRENT_FORMAT {
        return Err(SetupError::Unsupported(format!(
            "the database has format {format}, and this build knows formats up to \
             {CURRENT_FORMAT}: a newer Springtide has upgraded it; run that version here too"
        )));
    }
    let import = format_1::find_import(session, format, heartbeat_watch).await?;
    if format == 1 {
        // Format 2 has a table of the same name.
        session.execute_script("DROP TABLE {format}").await?;
    }
    if format < CURRENT_FORMAT {
        if session.get_dialect() == Dialect::Postgres {
            create_postgres_schema(session).await?;
        }
        apply_migrations(session, format).await?;
    }
    if let Some(import) = import {
        import.run(session).await?;
    }
    recorded::synchronize_settings(session).await
}

/// Zero if the namespace has no tables.
async fn read_format(session: &mut Session<'_>) -> sqlx::Result<i64> {
    let has_table = match session.get_dialect() {
        Dialect::Sqlite => "SELECT EXISTS (SELECT 1 FROM sqlite_master WHERE name = '{format}')",
        Dialect::Postgres => "SELECT to_regclass('{format}') IS NOT NULL",
    };
    if session.fetch_one::<(bool,)>(Query::new(has_table)).await? == (false,) {
        return Ok(0);
    }
    Ok(session.fetch_one::<(i64,)>(Query::new("SELECT version FROM {format}")).await?.0)
}

/// Not `IF NOT EXISTS`, which needs a privilege on the database even if the schema exists.
async fn create_postgres_schema(session: &mut Session<'_>) -> Result<(), SetupError> {
    const INSPECT: &str =
        r#"SELECT to_regnamespace('"{namespace}"') IS NOT NULL, current_schema()::text"#;

    let (exists, default_before): (bool, Option<String>) =
        session.fetch_one(Query::new(INSPECT)).await?;
    if exists {
        return Ok(());
    }
    session.execute_script(r#"CREATE SCHEMA "{namespace}""#).await?;
    let (_, default_after): (bool, Option<String>) = session.fetch_one(Query::new(INSPECT)).await?;
    // The default `search_path` starts with the schema that has the role's name, once it exists.
    match default_before.filter(|before| Some(before) != default_after.as_ref()) {
        Some(before) if !session.namespace.is_default() => Err(SetupError::Unsupported(format!(
            "a new schema `{}` would replace `{before}` as this role's default schema, and \
             receive the application's next tables; choose another `namespace`, or create the \
             schema yourself",
            session.namespace.as_str()
        ))),
        _ => Ok(()),
    }
}

/// `{format}` decides what is pending, because [`render_schema`] writes no history for sqlx.
async fn apply_migrations(session: &mut Session<'_>, applied: i64) -> Result<(), SetupError> {
    const USES_OUTER_TRANSACTION: bool = true;

    let dialect = session.get_dialect();
    let pending = render_migrations(dialect, session.namespace)
        .filter(|(format, _)| *format > applied)
        .map(|(format, script)| {
            let (description, sql) = (format!("format {format}"), AssertSqlSafe(script));
            let kind = MigrationType::Simple;
            Migration::new(
                format,
                description.into(),
                kind,
                sql.into_sql_str(),
                USES_OUTER_TRANSACTION,
            )
        });
    let mut migrator = Migrator::with_migrations(pending.collect());
    migrator.set_locking(false).set_ignore_missing(true);
    migrator
        .dangerous_set_table_name(Query::new("{migrations}").render(dialect, session.namespace));
    Ok(session.run_migrator(&migrator).await?)
}
