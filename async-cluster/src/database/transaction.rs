//! Transactions on a pool.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use tokio::runtime::{Handle, Runtime};

use super::namespace::Namespace;
use super::pool::{Pool, PooledConnection};
use super::query::{Dialect, Query};
use super::session::{Row, Session, apply_timeout};
use super::simulation::Simulation;
use super::write_lock::{WriteGuard, WriteLock};
use crate::time::NEVER;

/// The default timeout for acquiring a connection, and for each statement.
pub(crate) const QUERY_TIMEOUT: Duration = Duration::from_secs(10);

/// Every PostgreSQL statement runs in a transaction that starts with these settings. They are
/// local to it, so they reach neither the application's statements nor a pooler's other clients.
///
/// A replica that freezes in a transaction must not keep its row locks. A queue's size changes by
/// orders of magnitude between two runs of `ANALYZE`, so the planner is left no choice but index
/// scans and hash joins, whose cost does not depend on its estimates.
const BEGIN_POSTGRES: &str = "BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL idle_in_transaction_session_timeout = 3000;
    SET LOCAL enable_seqscan = off;
    SET LOCAL enable_bitmapscan = off;
    SET LOCAL enable_nestloop = off;
    SET LOCAL jit = off;
    SET LOCAL plan_cache_mode = force_generic_plan";

/// A pool, and the namespace in which its queries run.
#[derive(Clone)]
pub(crate) struct Database {
    pub(crate) pool: Pool,
    pub(crate) namespace: Namespace,
    pub(crate) timeout: Duration,
    /// Whether it is SQLite in memory.
    pub(crate) is_in_memory: bool,
    /// Present if it follows a test's clock.
    pub(crate) simulation: Option<Arc<Simulation>>,
    /// Under a test's clock, whether its commits wake the tasks that handle calls.
    pub(crate) publishes_changes: bool,
    write_lock: Arc<WriteLock>,
}

impl Database {
    pub(crate) fn new(pool: Pool, namespace: Namespace) -> Self {
        Self {
            pool,
            namespace,
            timeout: QUERY_TIMEOUT,
            is_in_memory: false,
            simulation: None,
            publishes_changes: true,
            write_lock: Arc::default(),
        }
    }

    /// The same database through [`Pool::create_heartbeat_pool`].
    pub(crate) fn create_heartbeat_database(&self) -> Self {
        // Without a write-ahead log, a second connection would wait for the first one's lock.
        if self.is_in_memory {
            return self.clone();
        }
        Self { pool: self.pool.create_heartbeat_pool(), ..self.clone() }
    }

    /// `thread`, or the runtime of the test whose clock this follows.
    pub(crate) fn select_runtime(&self, thread: &'static LazyLock<Runtime>) -> &Handle {
        self.simulation.as_ref().map_or_else(|| thread.handle(), |it| it.clock.get_runtime())
    }

    /// How often to poll for changes by others. Under a test's clock there are none.
    pub(crate) fn select_poll_interval(&self, interval: Duration) -> Duration {
        if self.simulation.is_some() { NEVER } else { interval }
    }

    /// How long to let work accumulate. A test's `settle` lets no time pass.
    pub(crate) fn select_batching_delay(&self, delay: Duration) -> Duration {
        if self.simulation.is_some() { Duration::ZERO } else { delay }
    }

    pub(crate) fn get_dialect(&self) -> Dialect {
        self.pool.get_dialect()
    }

    pub(crate) async fn check_connectivity(&self) -> sqlx::Result<()> {
        apply_timeout(Some(self.timeout), self.pool.check_connectivity()).await
    }

    /// Runs one statement that only reads. On SQLite it takes no lock.
    pub(crate) async fn fetch_all<T: Row>(&self, query: Query<'_>) -> sqlx::Result<Vec<T>> {
        let mut transaction = match self.get_dialect() {
            Dialect::Sqlite => self.acquire().await?,
            Dialect::Postgres => self.begin().await?,
        };
        let rows = transaction.as_session().fetch_all(query).await?;
        transaction.commit().await?;
        Ok(rows)
    }

    /// [`fetch_all`](Self::fetch_all) for a statement that returns one column.
    pub(crate) async fn fetch_column<T>(&self, query: Query<'_>) -> sqlx::Result<Vec<T>>
    where
        (T,): Row,
    {
        let rows: Vec<(T,)> = self.fetch_all(query).await?;
        Ok(rows.into_iter().map(|(value,)| value).collect())
    }

    /// [`fetch_all`](Self::fetch_all) for a statement that returns one row.
    pub(crate) async fn fetch_one<T: Row>(&self, query: Query<'_>) -> sqlx::Result<T> {
        self.fetch_all(query).await?.pop().ok_or(sqlx::Error::RowNotFound)
    }

    /// Runs one statement in a transaction, and returns the number of affected rows.
    pub(crate) async fn execute(&self, query: Query<'_>) -> sqlx::Result<u64> {
        let mut transaction = self.begin().await?;
        let row_count = transaction.as_session().execute(query).await?;
        transaction.commit().await?;
        Ok(row_count)
    }

    pub(crate) async fn begin(&self) -> sqlx::Result<Transaction<'_>> {
        self.begin_with_lock_timeout(Duration::ZERO).await
    }

    /// On PostgreSQL a statement fails after waiting `lock_timeout` for a lock, unless that is zero.
    pub(crate) async fn begin_with_lock_timeout(
        &self,
        lock_timeout: Duration,
    ) -> sqlx::Result<Transaction<'_>> {
        // The connection comes first, so that the holder of the write lock never waits for the pool.
        let mut transaction = self.acquire().await?;
        if self.get_dialect() == Dialect::Sqlite {
            let acquire = async { Ok(self.write_lock.acquire().await) };
            let guard = apply_timeout(Some(self.timeout), acquire).await?;
            transaction.write_guard = Some(guard);
            transaction.begin("BEGIN IMMEDIATE").await?;
        } else {
            // The server times out first. A statement that only the client abandons would keep
            // its connection on the server, beside the one that replaces it.
            let statement_timeout = (self.timeout * 4 / 5).as_millis();
            let script = format!(
                "{BEGIN_POSTGRES}; SET LOCAL statement_timeout = {statement_timeout}; \
                 SET LOCAL lock_timeout = {}",
                lock_timeout.as_millis()
            );
            transaction.begin(&script).await?;
        }
        Ok(transaction)
    }

    /// A connection on which no transaction has begun.
    pub(crate) async fn acquire(&self) -> sqlx::Result<Transaction<'_>> {
        let clock_guard = self.simulation.as_ref().map(|it| it.clock.acquire_guard());
        let connection = apply_timeout(Some(self.timeout), self.pool.acquire()).await?;
        if let Some(simulation) = &self.simulation {
            simulation.application_guard.lock().take();
        }
        Ok(Transaction {
            database: self,
            connection: Some(connection),
            has_begun: false,
            write_guard: None,
            _clock_guard: clock_guard,
        })
    }
}

/// A connection from the pool. If it is dropped without a commit or a rollback it is closed, so
/// neither an open transaction nor an unresponsive socket returns to the pool.
pub(crate) struct Transaction<'a> {
    database: &'a Database,
    connection: Option<PooledConnection>,
    has_begun: bool,
    write_guard: Option<WriteGuard<'a>>,
    _clock_guard: Option<Box<dyn Send + Sync>>,
}

impl Transaction<'_> {
    pub(crate) fn as_session(&mut self) -> Session<'_> {
        let connection = self.connection.as_mut().expect("present until the transaction ends");
        Session {
            connection: connection.as_connection(),
            namespace: &self.database.namespace,
            timeout: Some(self.database.timeout),
        }
    }

    pub(crate) async fn begin(&mut self, script: &str) -> sqlx::Result<()> {
        self.as_session().execute_script(script).await?;
        self.has_begun = true;
        if let Some(guard) = &mut self.write_guard {
            guard.mark_locked();
        }
        Ok(())
    }

    pub(crate) async fn commit(self) -> sqlx::Result<()> {
        self.end("COMMIT").await
    }

    /// On PostgreSQL, also sends `sender_id` on the namespace's channel. It must need no escaping.
    pub(crate) async fn commit_and_notify(self, sender_id: &str) -> sqlx::Result<()> {
        let script = self.format_commit(Some(sender_id));
        self.end(&script).await
    }

    /// Runs `query` and commits, in one round trip. With `sender_id`, it also notifies.
    pub(crate) async fn fetch_and_commit<T: Row>(
        mut self,
        query: &str,
        sender_id: Option<&str>,
    ) -> sqlx::Result<Vec<T>> {
        let script = format!("{query}; {}", self.format_commit(sender_id));
        let rows = self.as_session().fetch_script(&script).await?;
        self.connection = None;
        Ok(rows)
    }

    fn format_commit(&self, sender_id: Option<&str>) -> String {
        let is_postgres = self.database.get_dialect() == Dialect::Postgres;
        let Some(sender_id) = sender_id.filter(|_| is_postgres) else { return "COMMIT".to_owned() };
        // A commit with a notification waits for a server-wide lock.
        let channel = self.database.namespace.format_channel();
        format!("SET LOCAL lock_timeout = 0; NOTIFY {channel}, '{sender_id}'; COMMIT")
    }

    pub(crate) async fn roll_back(self) -> sqlx::Result<()> {
        self.end("ROLLBACK").await
    }

    /// Returns `error`, and keeps the connection if the database is still responding.
    pub(crate) async fn abort(self, error: sqlx::Error) -> sqlx::Error {
        if error.as_database_error().is_some() {
            drop(self.roll_back().await);
        }
        error
    }

    async fn end(mut self, script: &str) -> sqlx::Result<()> {
        match self.database.simulation.as_ref().filter(|_| self.database.publishes_changes) {
            _ if !self.has_begun => {}
            Some(simulation) => simulation.end_transaction(&mut self.as_session(), script).await?,
            None => self.as_session().execute_script(script).await?,
        }
        self.connection = None;
        Ok(())
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        if let Some(connection) = self.connection.take() {
            connection.discard();
        }
    }
}
