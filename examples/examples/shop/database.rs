//! The shop's own tables. A service on one kind of database would hold its pool directly.

use springtide_cluster::sqlx::{self, PgPool, SqlitePool};

pub(crate) enum Database {
    Sqlite(SqlitePool),
    Postgres(PgPool),
}

/// Compiles `$body` once for each kind of pool.
macro_rules! dispatch {
    ($database:expr, $pool:ident => $body:expr) => {
        match $database {
            $crate::database::Database::Sqlite($pool) => $body,
            $crate::database::Database::Postgres($pool) => $body,
        }
    };
}
pub(crate) use dispatch;

const CREATE_TABLES: &str = "
    CREATE TABLE IF NOT EXISTS tenants (id BIGINT PRIMARY KEY, order_count BIGINT NOT NULL);
    CREATE TABLE IF NOT EXISTS orders (
        tenant_id BIGINT, id BIGINT, email TEXT NOT NULL, cents BIGINT NOT NULL, status TEXT NOT NULL,
        PRIMARY KEY (tenant_id, id));
    CREATE TABLE IF NOT EXISTS customers (tenant_id BIGINT, email TEXT, PRIMARY KEY (tenant_id, email))";

impl Database {
    pub(crate) async fn connect(url: &str) -> sqlx::Result<Self> {
        if url.starts_with("sqlite:") {
            SqlitePool::connect(url).await.map(Self::Sqlite)
        } else {
            PgPool::connect(url).await.map(Self::Postgres)
        }
    }

    pub(crate) async fn create_tables(&self) -> sqlx::Result<()> {
        match self {
            Self::Sqlite(pool) => sqlx::raw_sql(CREATE_TABLES).execute(pool).await.map(drop),
            // `IF NOT EXISTS` can fail for replicas that start together.
            Self::Postgres(pool) => {
                let script = format!("SELECT pg_advisory_xact_lock(1); {CREATE_TABLES}");
                sqlx::raw_sql(sqlx::AssertSqlSafe(script)).execute(pool).await.map(drop)
            }
        }
    }
}
