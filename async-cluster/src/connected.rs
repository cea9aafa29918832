//! A database whose tables are ready for replicas.

use jiff::tz::TimeZone;
use springtide::cluster::ClusterError;

use crate::database::{Database, Namespace, Pool, create_setup_error, parse_url, wrap_error};
use crate::jobs::InitialJobs;
use crate::schema::prepare_database;
use crate::store::jobs::JobStore;
use crate::store::shedlock::ShedLock;
use crate::threads::{self, run_on};

/// One connection listens for new calls, one runs statements, and one is the application's.
const MIN_POOL_SIZE: u32 = 3;

pub(crate) struct ConnectedDatabase {
    pub(crate) main: Database,
    /// Used only on [`threads::HEARTBEAT`].
    pub(crate) heartbeat: Database,
    /// False if `main` has the application's pool.
    pub(crate) owns_pool: bool,
    pub(crate) time_zone: Option<TimeZone>,
    pub(crate) shedlock: ShedLock,
    pub(crate) initial_jobs: InitialJobs,
    /// Keeps a database in memory open.
    _retained_connection: Option<Box<dyn Send + Sync>>,
}

impl ConnectedDatabase {
    pub(crate) async fn connect(url: String) -> Result<Self, ClusterError> {
        let (pool, namespace) = run_on(&threads::MAIN, async move { parse_url(&url) }).await?;
        run_on(&threads::HEARTBEAT, Self::prepare(Database::new(pool, namespace), true)).await
    }

    pub(crate) async fn from_pool(pool: Pool, namespace: Namespace) -> Result<Self, ClusterError> {
        let size = pool.get_max_connections();
        if size < MIN_POOL_SIZE {
            return Err(create_setup_error(format_args!(
                "the pool's `max_connections` is {size}, and the cluster needs {MIN_POOL_SIZE}; \
                 raise it, or use `Cluster::connect`"
            )));
        }
        run_on(&threads::HEARTBEAT, Self::prepare(Database::new(pool, namespace), false)).await
    }

    #[cfg(feature = "test-util")]
    pub(crate) async fn create_in_memory() -> Result<Self, ClusterError> {
        let clock = springtide::cluster::backend::TestClock::find_current();
        let _clock_guard = clock.map(|clock| clock.acquire_guard());
        let (database, connection) = crate::database::create_in_memory_database()
            .await
            .map_err(|error| wrap_error("create the database", error))?;
        let prepared = Self::prepare(database, true).await?;
        Ok(Self { _retained_connection: Some(Box::new(connection)), ..prepared })
    }

    async fn prepare(main: Database, owns_pool: bool) -> Result<Self, ClusterError> {
        main.check_connectivity()
            .await
            .map_err(|error| wrap_error("connect to the database", error))?;
        let heartbeat = main.create_heartbeat_database();
        let settings = prepare_database(&heartbeat).await?;
        let shedlock = ShedLock::new(settings.shedlock_table.as_deref());
        let job_store = JobStore { database: heartbeat.clone(), shedlock: shedlock.clone() };
        let initial_jobs = InitialJobs::read(&job_store)
            .await
            .map_err(|error| wrap_error("read the cluster's jobs", error))?;
        Ok(Self {
            main,
            heartbeat,
            owns_pool,
            time_zone: settings.time_zone,
            shedlock,
            initial_jobs,
            _retained_connection: None,
        })
    }
}
