//! The one connection to a database in memory, which a test's application may share.
//!
//! The pool's hooks do for the application's statements what `Database::acquire` does for the
//! cluster's: stop the clock, and update `{now}`.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use springtide::cluster::backend::TestClock;
use sqlx::sqlite::{SqliteConnectOptions, SqlitePoolOptions};
use sqlx::{ConnectOptions, SqliteConnection, SqlitePool};

use super::{Connection, Database, Namespace, Pool, Session, Simulation};

/// Also returns a connection that must be kept: the database lasts only as long as one is open, and
/// the pool may close its own.
pub(crate) async fn create_in_memory_database() -> sqlx::Result<(Database, SqliteConnection)> {
    let options = SqliteConnectOptions::new()
        .filename(format!("/springtide-{}", ulid::Ulid::generate()))
        .vfs("memdb")
        .create_if_missing(true)
        .disable_statement_logging();
    let retained_connection = options.connect().await?;
    let simulation = TestClock::find_current().map(|clock| Arc::new(Simulation::new(clock)));
    let mut namespace = Namespace::default();
    namespace.has_clock_table = simulation.is_some();

    let mut pool_options = SqlitePoolOptions::new()
        .max_connections(1)
        .idle_timeout(None)
        .max_lifetime(None)
        .test_before_acquire(false);
    if let Some(simulation) = &simulation {
        pool_options = add_hooks(pool_options, &Arc::downgrade(simulation));
    }
    let pool = pool_options.connect_lazy_with(options);
    simulation.as_ref().inspect(|simulation| _ = simulation.test_pool.set(pool.clone()));
    let mut database = Database::new(Pool::Sqlite(pool), namespace);
    (database.is_in_memory, database.simulation) = (true, simulation);
    Ok((database, retained_connection))
}

fn add_hooks(options: SqlitePoolOptions, simulation: &Weak<Simulation>) -> SqlitePoolOptions {
    let [for_connect, for_acquire, for_release] = [(); 3].map(|()| Weak::clone(simulation));
    options
        .after_connect(move |connection, _| {
            Box::pin(handle_acquire(for_connect.upgrade(), connection))
        })
        .before_acquire(move |connection, _| {
            let simulation = for_acquire.upgrade();
            Box::pin(async move { handle_acquire(simulation, connection).await.map(|()| true) })
        })
        .after_release(move |_, _| {
            if let Some(simulation) = for_release.upgrade() {
                handle_release(simulation);
            }
            Box::pin(async { Ok(true) })
        })
}

async fn handle_acquire(
    simulation: Option<Arc<Simulation>>,
    connection: &mut SqliteConnection,
) -> sqlx::Result<()> {
    let Some(simulation) = simulation else { return Ok(()) };
    simulation.acquisition_count.fetch_add(1, Relaxed);
    *simulation.application_guard.lock() = Some(simulation.clock.acquire_guard());
    let (connection, namespace) = (Connection::Sqlite(connection), &Namespace::default());
    simulation.store_time(&mut Session { connection, namespace, timeout: None }).await
}

fn handle_release(simulation: Arc<Simulation>) {
    if simulation.application_guard.lock().take().is_some() {
        simulation.changes.send_replace(());
    }
    // The pool now pings the connection on another thread, and has no later hook. A task that
    // yields keeps the clock from jumping to the timeout of one that waits for the connection.
    let acquisition_count = simulation.acquisition_count.load(Relaxed);
    simulation.clock.get_runtime().clone().spawn(async move {
        let is_returning = |pool: &SqlitePool| pool.num_idle() == 0 && pool.size() > 0;
        while simulation.test_pool.get().is_some_and(is_returning)
            && simulation.acquisition_count.load(Relaxed) == acquisition_count
        {
            std::thread::yield_now();
            tokio::task::yield_now().await;
        }
    });
}
