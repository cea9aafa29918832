//! The connection that makes a runtime one of several replicas.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use jiff::tz::TimeZone;
use springtide::cluster::ClusterError;
use springtide::cluster::backend::{Backend, Connected, Registrations};

use crate::connected::ConnectedDatabase;
use crate::database::{Namespace, Pool};
use crate::replica::LocalReplica;
use crate::settings::Settings;

/// A database that replicas share. Give it to [`Builder::cluster`](springtide::Builder::cluster).
///
/// ```
/// use springtide_cluster::Cluster;
/// use std::time::Duration;
///
/// # #[tokio::main]
/// # async fn main() -> anyhow::Result<()> {
/// # let directory = tempfile::tempdir()?;
/// # let url = &format!("sqlite://{}/jobs.db", directory.path().display());
/// let cluster = Cluster::connect(url).await?.keep_finished(Duration::from_hours(24));
/// let runtime = springtide::Runtime::builder().cluster(cluster).start()?;
/// # Ok(()) }
/// ```
#[must_use = "a cluster does nothing until it is given to `Builder::cluster`"]
pub struct Cluster {
    database: Arc<ConnectedDatabase>,
    settings: Settings,
}

impl Cluster {
    /// Connects, and creates or upgrades the tables. Any number of replicas may do so at once.
    ///
    /// `sqlite://jobs.db` needs no server, creates the file, and serves the processes of one
    /// machine. `postgres://user:password@host/database` serves many machines. With
    /// `?namespace=shop`, the cluster shares nothing with others in the same database.
    ///
    /// # Errors
    ///
    /// If the URL is malformed, the database cannot be reached, a newer version of this crate has
    /// upgraded its tables, or an older version is still using them. Also if the URL names no
    /// namespace, and the cluster was created from another default schema. The message never
    /// repeats the URL.
    pub async fn connect(url: impl AsRef<str>) -> Result<Self, ClusterError> {
        ConnectedDatabase::connect(url.as_ref().to_owned()).await.map(Self::new)
    }

    /// Like [`connect`](Self::connect), through the application's own `SqlitePool` or `PgPool`.
    ///
    /// Heartbeats and lease renewals use up to two more connections with the pool's options, so
    /// that neither a busy pool nor a blocked runtime can make the replica appear dead. On
    /// PostgreSQL one of the pool's connections listens for new calls. Shut the runtime down before
    /// closing the pool. A SQLite file is switched to write-ahead logging.
    ///
    /// ```
    /// use springtide_cluster::{Cluster, sqlx::SqlitePool};
    ///
    /// # #[tokio::main]
    /// # async fn main() -> anyhow::Result<()> {
    /// # let directory = tempfile::tempdir()?;
    /// # let url = &format!("sqlite://{}/shop.db?mode=rwc", directory.path().display());
    /// let pool = SqlitePool::connect(url).await?;
    /// let cluster = Cluster::from_pool(&pool).await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// As `connect`, and if the pool allows fewer than three connections.
    pub async fn from_pool(pool: &impl DatabasePool) -> Result<Self, ClusterError> {
        ConnectedDatabase::from_pool(pool.to_pool(), Namespace::default()).await.map(Self::new)
    }

    /// Like [`from_pool`](Self::from_pool), in the namespace that a URL names with `?namespace=`.
    ///
    /// ```
    /// use springtide_cluster::{Cluster, sqlx::SqlitePool};
    ///
    /// # #[tokio::main]
    /// # async fn main() -> anyhow::Result<()> {
    /// # let directory = tempfile::tempdir()?;
    /// # let url = &format!("sqlite://{}/shop.db?mode=rwc", directory.path().display());
    /// let pool = SqlitePool::connect(url).await?;
    /// let cluster = Cluster::from_pool_in_namespace(&pool, "staging").await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// As `from_pool`, and unless `namespace` has 1 to 40 characters from `a-z`, `0-9` and `_`
    /// and starts with a letter.
    pub async fn from_pool_in_namespace(
        pool: &impl DatabasePool,
        namespace: &str,
    ) -> Result<Self, ClusterError> {
        ConnectedDatabase::from_pool(pool.to_pool(), Namespace::parse(namespace)?)
            .await
            .map(Self::new)
    }

    /// The same store on SQLite in memory, for one test. Needs the feature `test-util`.
    ///
    /// In the `runtime` option of a `#[springtide::test]` it follows the test's virtual or manual
    /// clock, and `advance` and `settle` wait for it. Two such clusters share nothing.
    ///
    /// ```standalone_crate
    /// use springtide::{Runtime, scheduled, testing::TestRuntime};
    /// use springtide_cluster::Cluster;
    /// use std::time::Duration;
    ///
    /// #[scheduled(cron = "0 0 2 * * *", zone = "UTC", cluster)]
    /// async fn billing() {}
    ///
    /// #[springtide::test(
    ///     jobs = ["billing"],
    ///     runtime = Runtime::builder().cluster(Cluster::create_in_memory().await),
    /// )]
    /// async fn bills_every_night(test: TestRuntime) {
    ///     test.advance(Duration::from_hours(7 * 24)).await;
    ///     assert_eq!(test.job("billing").snapshot().runs, 7);
    /// }
    /// # fn main() {}
    /// ```
    ///
    /// # Panics
    ///
    /// If SQLite cannot create the database, or if it is called outside a tokio runtime.
    #[cfg(feature = "test-util")]
    pub async fn create_in_memory() -> Self {
        Self::new(ConnectedDatabase::create_in_memory().await.unwrap_or_else(|it| panic!("{it}")))
    }

    /// The pool of a cluster from [`create_in_memory`](Self::create_in_memory), for the application's
    /// own tables. Its statements stop the test's clock, and its transactions work with `store_in`.
    ///
    /// It has one connection, so code that acquires a second while it holds one times out.
    ///
    /// ```
    /// use springtide_cluster::{Cluster, sqlx};
    ///
    /// # #[tokio::main]
    /// # async fn main() -> anyhow::Result<()> {
    /// let cluster = Cluster::create_in_memory().await;
    /// sqlx::raw_sql("CREATE TABLE orders (id INTEGER)").execute(&cluster.get_test_pool()).await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Panics
    ///
    /// For any other cluster.
    #[cfg(feature = "test-util")]
    pub fn get_test_pool(&self) -> sqlx::SqlitePool {
        match &self.database.main.pool {
            Pool::Sqlite(pool) if self.database.main.is_in_memory => pool.clone(),
            _ => panic!("only a cluster from `Cluster::create_in_memory` has a test pool"),
        }
    }

    /// How long after its last heartbeat a replica counts as dead: 8 s unless set.
    ///
    /// It is rounded up to whole seconds, and to at least 3. Heartbeats come four times as often,
    /// and a lease lasts a quarter longer. Give every replica the same value.
    pub fn dead_after(mut self, timeout: Duration) -> Self {
        const MAX_TIMEOUT: Duration = Duration::from_hours(365 * 24);
        let timeout = timeout.clamp(Duration::from_secs(3), MAX_TIMEOUT);
        self.settings.dead_after =
            Duration::from_secs(timeout.as_secs() + u64::from(timeout.subsec_nanos() > 0));
        self
    }

    /// How long a call that succeeded or was cancelled is kept, with its result: 7 days unless set.
    ///
    /// Dead calls are kept until they are requeued or discarded.
    pub fn keep_finished(mut self, duration: Duration) -> Self {
        self.settings.keep_finished = duration;
        self
    }

    /// The maximum size of a call's arguments as JSON, and of its result: 1 MiB unless set.
    pub fn max_call_size(mut self, bytes: usize) -> Self {
        self.settings.max_call_size = bytes;
        self
    }

    fn new(database: ConnectedDatabase) -> Self {
        Self { database: Arc::new(database), settings: Settings::default() }
    }
}

impl Connected for Cluster {
    fn get_time_zone(&self) -> Option<TimeZone> {
        self.database.time_zone.clone()
    }

    fn follows_test_clock(&self) -> bool {
        self.database.main.simulation.is_some()
    }

    fn join(&self, registrations: Registrations) -> Arc<dyn Backend> {
        // Under a test's clock there is one replica, which needs no periodic heartbeat or renewal.
        let dead_after = self.database.main.select_poll_interval(self.settings.dead_after);
        let settings = Settings { dead_after, ..self.settings };
        Arc::new(LocalReplica::start(Arc::clone(&self.database), settings, registrations))
    }
}

impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cluster")
            .field("database", &self.database.main.get_dialect())
            .field("namespace", &self.database.main.namespace.as_str())
            .field("dead_after", &self.settings.dead_after)
            .field("keep_finished", &self.settings.keep_finished)
            .field("max_call_size", &self.settings.max_call_size)
            .finish()
    }
}

/// sqlx's `SqlitePool` or `PgPool`. See [`Cluster::from_pool`].
pub trait DatabasePool: Sync {
    #[doc(hidden)]
    fn to_pool(&self) -> Pool;
}

#[cfg(feature = "sqlite")]
impl DatabasePool for sqlx::SqlitePool {
    fn to_pool(&self) -> Pool {
        Pool::Sqlite(self.clone())
    }
}

#[cfg(feature = "postgres")]
impl DatabasePool for sqlx::PgPool {
    fn to_pool(&self) -> Pool {
        Pool::Postgres(self.clone())
    }
}
