//! A new database for each scenario, and direct access to it.

use std::path::Path;
use std::sync::Arc;

use springtide_cluster::Dialect;
use springtide_cluster::sqlx::postgres::PgRow;
use springtide_cluster::sqlx::sqlite::SqliteRow;
use springtide_cluster::sqlx::{
    self, AssertSqlSafe, Connection, FromRow, PgConnection, SqliteConnection,
};
use tokio::runtime::Runtime;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Target {
    Sqlite,
    Postgres,
    /// PostgreSQL with that server encoding.
    Latin1,
    /// PostgreSQL, which the replicas reach through a transaction pooler.
    PgBouncer,
}

#[derive(Clone)]
pub(crate) struct Database {
    pub dialect: Dialect,
    pub url: String,
    pub replica_url: String,
    pub tokio: Arc<Runtime>,
}

/// One connection. In its statements, `{calls}` and the like are the default namespace's tables.
pub(crate) struct Session<'a> {
    tokio: &'a Runtime,
    connection: AnyConnection,
}

enum AnyConnection {
    Sqlite(SqliteConnection),
    Postgres(PgConnection),
}

/// Reads a variable that `.ci/steps/50-postgres.sh` sets.
pub(crate) fn read_variable(name: &str) -> String {
    std::env::var(name)
        .unwrap_or_else(|_| panic!("{name} is not set; run .ci/steps/50-postgres.sh"))
}

/// `action` is `start` or `stop`. `environment` is for the PostgreSQL server alone.
pub(crate) fn control_server(action: &str, environment: &[(&str, String)]) {
    let status = std::process::Command::new(read_variable("CLUSTER_TEST_POSTGRES_CONTROL"))
        .arg(action)
        .args(environment.iter().map(|(name, value)| format!("{name}={value}")))
        .status();
    assert!(status.unwrap().success(), "could not {action} the server");
}

impl Database {
    pub(crate) fn create(target: Target, directory: &Path) -> Self {
        let tokio =
            Arc::new(tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap());
        if target == Target::Sqlite {
            let url = format!("sqlite://{}/cluster.db", directory.display());
            return Self { dialect: Dialect::Sqlite, replica_url: url.clone(), url, tokio };
        }
        let (server, name) =
            (read_variable("CLUSTER_TEST_POSTGRES"), format!("test_{}", fastrand::u64(..)));
        let replica_server = if target == Target::PgBouncer {
            read_variable("CLUSTER_TEST_PGBOUNCER")
        } else {
            server.clone()
        };
        let replica_url = format!("{replica_server}/{name}");
        let admin = Self {
            dialect: Dialect::Postgres,
            url: format!("{server}/postgres"),
            replica_url,
            tokio,
        };
        let encoding = if target == Target::Latin1 { "LATIN1" } else { "UTF8" };
        admin.execute(&format!("CREATE DATABASE {name} TEMPLATE template0 ENCODING {encoding}"));
        Self { url: format!("{server}/{name}"), ..admin }
    }

    pub(crate) fn is_sqlite(&self) -> bool {
        self.dialect == Dialect::Sqlite
    }

    pub(crate) fn connect(&self) -> Session<'_> {
        let connection = self.tokio.block_on(async {
            if self.is_sqlite() {
                SqliteConnection::connect(&format!("{}?mode=rwc", self.url))
                    .await
                    .map(AnyConnection::Sqlite)
            } else {
                PgConnection::connect(&self.url).await.map(AnyConnection::Postgres)
            }
        });
        let mut session = Session { tokio: &self.tokio, connection: connection.unwrap() };
        if self.is_sqlite() {
            session.execute("PRAGMA busy_timeout = 60000");
        }
        session
    }

    /// Until the session is dropped, no replica can write a call.
    pub(crate) fn lock_calls(&self) -> Session<'_> {
        let mut session = self.connect();
        session.execute(if self.is_sqlite() { "BEGIN IMMEDIATE" } else { "BEGIN; LOCK {calls}" });
        session
    }

    #[track_caller]
    pub(crate) fn execute(&self, statements: &str) -> u64 {
        self.connect().execute(statements)
    }

    /// The first column of the first row.
    #[track_caller]
    pub(crate) fn fetch_number(&self, query: &str) -> i64 {
        self.fetch_rows::<(i64,)>(query)[0].0
    }

    #[track_caller]
    pub(crate) fn fetch_rows<T>(&self, query: &str) -> Vec<T>
    where
        T: for<'r> FromRow<'r, SqliteRow> + for<'r> FromRow<'r, PgRow> + Send + Unpin,
    {
        let mut session = self.connect();
        let query = session.render_sql(query);
        let rows = self.tokio.block_on(async {
            match &mut session.connection {
                AnyConnection::Sqlite(connection) => {
                    sqlx::query_as(query).fetch_all(connection).await
                }
                AnyConnection::Postgres(connection) => {
                    sqlx::query_as(query).fetch_all(connection).await
                }
            }
        });
        rows.unwrap()
    }

    /// Counts unfinished calls.
    pub(crate) fn count_calls(&self, condition: &str) -> i64 {
        self.fetch_number(&format!("SELECT count(*) FROM {{calls}} WHERE {condition}"))
    }

    pub(crate) fn count_finished(&self, state: &str) -> i64 {
        self.fetch_number(&format!(
            "SELECT count(*) FROM {{finished_calls}} WHERE state = '{state}'"
        ))
    }

    pub(crate) fn count_all_calls(&self) -> i64 {
        self.fetch_number(
            "SELECT (SELECT count(*) FROM {calls}) + (SELECT count(*) FROM {finished_calls})",
        )
    }

    /// Makes `table` refuse the rows that match `condition`, whose columns start with `{row}`.
    pub(crate) fn add_check(&self, table: &str, name: &str, condition: &str) {
        self.execute(&if self.is_sqlite() {
            let condition = condition.replace("{row}", "NEW.");
            format!(
                "CREATE TRIGGER {name} BEFORE INSERT ON {{{table}}} WHEN {condition}
                 BEGIN SELECT RAISE(ABORT, '{name}'); END"
            )
        } else {
            let condition = condition.replace("{row}", "");
            format!("ALTER TABLE {{{table}}} ADD CONSTRAINT {name} CHECK (NOT ({condition}))")
        });
    }

    pub(crate) fn drop_check(&self, table: &str, name: &str) {
        self.execute(&if self.is_sqlite() {
            format!("DROP TRIGGER {name}")
        } else {
            format!("ALTER TABLE {{{table}}} DROP CONSTRAINT {name}")
        });
    }
}

impl Session<'_> {
    /// Returns the number of affected rows.
    #[track_caller]
    pub(crate) fn execute(&mut self, statements: &str) -> u64 {
        let statements = sqlx::raw_sql(self.render_sql(statements));
        let row_count = self.tokio.block_on(async {
            match &mut self.connection {
                AnyConnection::Sqlite(connection) => {
                    statements.execute(connection).await.map(|result| result.rows_affected())
                }
                AnyConnection::Postgres(connection) => {
                    statements.execute(connection).await.map(|result| result.rows_affected())
                }
            }
        });
        row_count.unwrap()
    }

    fn render_sql(&self, template: &str) -> AssertSqlSafe<String> {
        let is_sqlite = matches!(self.connection, AnyConnection::Sqlite(_));
        let prefix = if is_sqlite { "springtide_" } else { "springtide.springtide_" };
        let tables = [
            "calls",
            "finished_calls",
            "batches",
            "limit_events",
            "cluster_jobs",
            "replicas",
            "format",
            "schedules",
            "job_runs",
        ];
        let expand =
            |sql: String, table| sql.replace(&format!("{{{table}}}"), &format!("{prefix}{table}"));
        AssertSqlSafe(tables.into_iter().fold(template.to_owned(), expand))
    }
}
