//! Runs queries on a borrowed connection.

use std::io;
use std::time::Duration;

use sqlx::AssertSqlSafe;
use sqlx::migrate::{MigrateError, Migrator};

use super::namespace::Namespace;
#[cfg(feature = "postgres")]
use super::query::Values;
use super::query::{Dialect, Parameter, Query};

/// A borrowed connection to either database.
#[derive(Debug)]
pub enum Connection<'a> {
    /// To SQLite.
    #[cfg(feature = "sqlite")]
    Sqlite(&'a mut sqlx::SqliteConnection),
    /// To PostgreSQL.
    #[cfg(feature = "postgres")]
    Postgres(&'a mut sqlx::PgConnection),
}

#[cfg(feature = "sqlite")]
type SqliteRow = sqlx::sqlite::SqliteRow;
#[cfg(not(feature = "sqlite"))]
type SqliteRow = PostgresRow;
#[cfg(feature = "postgres")]
type PostgresRow = sqlx::postgres::PgRow;
#[cfg(not(feature = "postgres"))]
type PostgresRow = SqliteRow;

/// A type that can be read from a row of every enabled database.
pub(crate) trait Row:
    for<'r> sqlx::FromRow<'r, SqliteRow> + for<'r> sqlx::FromRow<'r, PostgresRow> + Send + Unpin
{
}

impl<T> Row for T where
    T: for<'r> sqlx::FromRow<'r, SqliteRow> + for<'r> sqlx::FromRow<'r, PostgresRow> + Send + Unpin
{
}

/// A connection, and the namespace in which its queries run.
pub(crate) struct Session<'a> {
    pub(crate) connection: Connection<'a>,
    pub(crate) namespace: &'a Namespace,
    /// For each statement. `None` on the application's connection, whose timeouts are its own.
    pub(crate) timeout: Option<Duration>,
}

/// Builds a sqlx query with `$constructor`, and awaits its `$method` on the session's connection.
macro_rules! run_query {
    ($session:expr, $query:expr, $constructor:path, $method:ident, $map:expr) => {{
        let sql = AssertSqlSafe($query.render($session.get_dialect(), $session.namespace));
        match &mut $session.connection {
            #[cfg(feature = "sqlite")]
            Connection::Sqlite(connection) => {
                let mut bound = $constructor(sql);
                for parameter in $query.list_scalars() {
                    bound = match parameter {
                        Parameter::Boolean(value) => bound.bind(value),
                        Parameter::Integer(value) => bound.bind(value),
                        Parameter::Text(value) | Parameter::Utf8(value) => bound.bind(value),
                    };
                }
                if let Some(rows) = $query.encode_rows() {
                    bound = bound.bind(rows);
                }
                apply_timeout($session.timeout, bound.$method(&mut **connection)).await.map($map)
            }
            #[cfg(feature = "postgres")]
            Connection::Postgres(connection) => {
                // A named statement would not survive a transaction pooler such as PgBouncer.
                let mut bound = $constructor(sql).persistent(false);
                for parameter in $query.list_scalars() {
                    bound = match parameter {
                        Parameter::Boolean(value) => bound.bind(value),
                        Parameter::Integer(value) => bound.bind(value),
                        Parameter::Text(value) => bound.bind(value),
                        Parameter::Utf8(value) => bound.bind(value.map(str::as_bytes)),
                    };
                }
                for (_, values) in $query.get_arrays() {
                    bound = match values {
                        Values::Integer(values) => bound.bind(values),
                        Values::Text(values) => bound.bind(values),
                        Values::Utf8(values) => bound.bind(
                            values.iter().map(|value| value.map(str::as_bytes)).collect::<Vec<_>>(),
                        ),
                    };
                }
                apply_timeout($session.timeout, bound.$method(&mut **connection)).await.map($map)
            }
        }
    }};
}

impl Session<'_> {
    pub(crate) fn get_dialect(&self) -> Dialect {
        match self.connection {
            #[cfg(feature = "sqlite")]
            Connection::Sqlite(_) => Dialect::Sqlite,
            #[cfg(feature = "postgres")]
            Connection::Postgres(_) => Dialect::Postgres,
        }
    }

    /// Returns the number of affected rows.
    pub(crate) async fn execute(&mut self, query: Query<'_>) -> sqlx::Result<u64> {
        run_query!(self, query, sqlx::query, execute, |result| result.rows_affected())
    }

    pub(crate) async fn fetch_all<T: Row>(&mut self, query: Query<'_>) -> sqlx::Result<Vec<T>> {
        run_query!(self, query, sqlx::query_as, fetch_all, |rows| rows)
    }

    pub(crate) async fn fetch_one<T: Row>(&mut self, query: Query<'_>) -> sqlx::Result<T> {
        self.fetch_all(query).await?.pop().ok_or(sqlx::Error::RowNotFound)
    }

    /// Runs any number of statements without parameters, in one round trip.
    pub(crate) async fn execute_script(&mut self, template: &str) -> sqlx::Result<()> {
        self.fetch_script::<()>(template).await.map(drop)
    }

    /// [`execute_script`](Self::execute_script), for statements of which one returns rows.
    pub(crate) async fn fetch_script<T: Row>(&mut self, template: &str) -> sqlx::Result<Vec<T>> {
        let sql = Query::new(template).render(self.get_dialect(), self.namespace);
        let script = sqlx::raw_sql(AssertSqlSafe(sql));
        match &mut self.connection {
            #[cfg(feature = "sqlite")]
            Connection::Sqlite(connection) => {
                let rows = apply_timeout(self.timeout, script.fetch_all(&mut **connection)).await?;
                rows.iter().map(T::from_row).collect()
            }
            #[cfg(feature = "postgres")]
            Connection::Postgres(connection) => {
                let rows = apply_timeout(self.timeout, script.fetch_all(&mut **connection)).await?;
                rows.iter().map(T::from_row).collect()
            }
        }
    }

    pub(crate) async fn run_migrator(&mut self, migrator: &Migrator) -> Result<(), MigrateError> {
        // `run` is `run_direct` behind a bound that keeps its future from being `Send`.
        match &mut self.connection {
            #[cfg(feature = "sqlite")]
            Connection::Sqlite(connection) => {
                migrator.run_direct(None, &mut **connection, false).await
            }
            #[cfg(feature = "postgres")]
            Connection::Postgres(connection) => {
                migrator.run_direct(None, &mut **connection, false).await
            }
        }
    }
}

pub(super) async fn apply_timeout<T>(
    timeout: Option<Duration>,
    operation: impl Future<Output = sqlx::Result<T>>,
) -> sqlx::Result<T> {
    let Some(timeout) = timeout else { return operation.await };
    tokio::time::timeout(timeout, operation).await.unwrap_or_else(|_| {
        Err(io::Error::new(io::ErrorKind::TimedOut, format!("no response within {timeout:?}"))
            .into())
    })
}
