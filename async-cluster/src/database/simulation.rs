//! What a database in memory needs to follow a test's clock.
//!
//! `{now}` reads a table, which is updated whenever a connection is acquired at a new time. The
//! clock is stopped while a connection is in use. No other replica exists, so instead of polling,
//! tasks are woken when a commit has changed a row.

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use springtide::cluster::backend::TestClock;
use tokio::sync::watch;

use super::query::Query;
use super::session::Session;

pub(crate) struct Simulation {
    pub(crate) clock: TestClock,
    pub(crate) changes: watch::Sender<()>,
    /// Stops the clock while the application has the connection. The pool's hook sets it for every
    /// acquisition, and `Database::acquire` removes it again.
    pub(super) application_guard: Mutex<Option<Box<dyn Send + Sync>>>,
    #[cfg(feature = "test-util")]
    pub(super) test_pool: std::sync::OnceLock<sqlx::SqlitePool>,
    #[cfg(feature = "test-util")]
    pub(super) acquisition_count: AtomicI64,
    #[cfg(feature = "test-util")]
    stored_time: AtomicI64,
    /// The connection's `total_changes()` after its last commit or update of the clock.
    change_count: AtomicI64,
}

impl Simulation {
    #[cfg(feature = "test-util")]
    pub(crate) fn new(clock: TestClock) -> Self {
        let (changes, stored_time) = (watch::Sender::new(()), AtomicI64::new(i64::MIN));
        Self {
            clock,
            changes,
            application_guard: Mutex::new(None),
            test_pool: std::sync::OnceLock::new(),
            acquisition_count: AtomicI64::new(0),
            stored_time,
            change_count: AtomicI64::new(0),
        }
    }

    #[cfg(feature = "test-util")]
    pub(super) async fn store_time(&self, session: &mut Session<'_>) -> sqlx::Result<()> {
        let now = self.clock.read_time().as_millisecond();
        match self.stored_time.load(Relaxed) {
            stored if stored == now => return Ok(()),
            i64::MIN => {
                const CREATE: &str =
                    "CREATE TABLE {clock} (millis INTEGER); INSERT INTO {clock} VALUES (0)";
                session.execute_script(CREATE).await?;
            }
            _ => {}
        }
        session.execute(Query::new("UPDATE {clock} SET millis = $1").bind(now)).await?;
        self.stored_time.store(now, Relaxed);
        self.change_count.fetch_add(1, Relaxed);
        Ok(())
    }

    /// Ends a transaction with `script`.
    pub(super) async fn end_transaction(
        &self,
        session: &mut Session<'_>,
        script: &str,
    ) -> sqlx::Result<()> {
        let template = format!("{script}; SELECT total_changes()");
        let (change_count,) = session.fetch_one(Query::new(&template)).await?;
        if self.change_count.swap(change_count, Relaxed) != change_count && script == "COMMIT" {
            self.changes.send_replace(());
        }
        Ok(())
    }
}
