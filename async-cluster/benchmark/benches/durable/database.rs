//! A new database for one measurement.

use anyhow::Result;
use springtide_cluster::sqlx::pool::PoolOptions;
use springtide_cluster::sqlx::{self, AssertSqlSafe, PgPool, SqlitePool};
use tempfile::TempDir;

/// One connection for each producer, and some for the consumer.
pub(crate) const POOL_SIZE: u32 = 32;

#[derive(Clone)]
pub(crate) enum ApplicationPool {
    Sqlite(SqlitePool),
    Postgres(PgPool),
}

/// Compiles `$body` for both databases.
macro_rules! with_pool {
    ($source:expr, $pool:ident => $body:expr) => {
        match $source {
            $crate::database::ApplicationPool::Sqlite($pool) => $body,
            $crate::database::ApplicationPool::Postgres($pool) => $body,
        }
    };
}
pub(crate) use with_pool;

pub(crate) const INSERT_ORDER: &str = "INSERT INTO orders VALUES ($1)";

pub(crate) struct TestDatabase {
    pub(crate) url: String,
    pub(crate) pool: ApplicationPool,
    /// On PostgreSQL, a pool on the server's own database.
    admin: Option<PgPool>,
    _directory: TempDir,
}

impl TestDatabase {
    pub(crate) async fn create(server: Option<&str>) -> Result<Self> {
        // The system's temporary directory may be in memory, where a sync costs nothing.
        let directory = TempDir::new_in(env!("CARGO_TARGET_TMPDIR"))?;
        let database = if let Some(server) = server {
            let admin = PgPool::connect(&format!("{server}/postgres")).await?;
            sqlx::raw_sql("DROP DATABASE IF EXISTS benchmark").execute(&admin).await?;
            sqlx::raw_sql("CREATE DATABASE benchmark").execute(&admin).await?;
            let url = format!("{server}/benchmark");
            let pool = ApplicationPool::Postgres(create_pool_options().connect(&url).await?);
            Self { url, pool, admin: Some(admin), _directory: directory }
        } else {
            let url = format!("sqlite://{}/benchmark.db?mode=rwc", directory.path().display());
            let pool = create_pool_options().connect_with(parse_sqlite_options(&url)?).await?;
            Self { url, pool: ApplicationPool::Sqlite(pool), admin: None, _directory: directory }
        };
        database.execute("CREATE TABLE orders (number bigint)").await?;
        Ok(database)
    }

    pub(crate) fn is_postgres(&self) -> bool {
        self.admin.is_some()
    }

    pub(crate) async fn execute(&self, sql: &str) -> Result<()> {
        let script = sqlx::raw_sql(AssertSqlSafe(sql));
        Ok(with_pool!(&self.pool, pool => script.execute(pool).await.map(drop))?)
    }

    pub(crate) async fn fetch_number(&self, sql: &str) -> Result<i64> {
        let sql = AssertSqlSafe(sql);
        Ok(with_pool!(&self.pool, pool => sqlx::query_scalar(sql).fetch_one(pool).await)?)
    }

    /// Does the maintenance that would otherwise start at some point of the measurement.
    pub(crate) async fn prepare_measurement(&self) -> Result<()> {
        if !self.is_postgres() {
            return self.execute("PRAGMA wal_checkpoint(TRUNCATE)").await;
        }
        self.execute("VACUUM ANALYZE").await?;
        self.execute("CHECKPOINT").await
    }

    /// Awaits `future` while another transaction holds a snapshot.
    pub(crate) async fn run_beside_snapshot<T>(
        &self,
        future: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let begin =
            if self.is_postgres() { "BEGIN ISOLATION LEVEL REPEATABLE READ" } else { "BEGIN" };
        with_pool!(&self.pool, pool => {
            let mut transaction = pool.begin_with(begin).await?;
            sqlx::raw_sql("SELECT count(*) FROM orders").execute(&mut *transaction).await?;
            let output = future.await?;
            // Fails if the transaction ended early.
            transaction.commit().await?;
            Ok(output)
        })
    }

    pub(crate) async fn delete(self) -> Result<()> {
        with_pool!(&self.pool, pool => drop(pool.close()));
        if let Some(admin) = &self.admin {
            sqlx::raw_sql("DROP DATABASE benchmark WITH (FORCE)").execute(admin).await?;
        }
        Ok(())
    }
}

pub(crate) fn create_pool_options<D: sqlx::Database>() -> PoolOptions<D> {
    PoolOptions::new().max_connections(POOL_SIZE).test_before_acquire(false)
}

/// Every commit is synced to disk, and a writer waits for the others.
pub(crate) fn parse_sqlite_options(url: &str) -> Result<sqlx::sqlite::SqliteConnectOptions> {
    Ok(url
        .parse::<sqlx::sqlite::SqliteConnectOptions>()?
        .journal_mode(sqlx::sqlite::SqliteJournalMode::Wal)
        .synchronous(sqlx::sqlite::SqliteSynchronous::Full)
        .busy_timeout(std::time::Duration::from_mins(1)))
}
