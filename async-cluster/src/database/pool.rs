//! Connection pools for either database.

use std::time::Duration;

use sqlx::pool::{PoolConnection, PoolOptions};

use super::query::Dialect;
use super::session::Connection;

/// With [`HEARTBEAT_POOL_SIZE`], the 8 connections that `Cluster::connect` documents.
const MAIN_POOL_SIZE: u32 = 6;
/// One connection for heartbeats and one for lease renewals.
const HEARTBEAT_POOL_SIZE: u32 = 2;
const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(5);
/// A connection that was used more recently is not pinged, which saves a round trip under load.
const PING_AFTER_IDLE: Duration = Duration::from_secs(1);

/// A pool for either database.
#[derive(Clone)]
#[expect(missing_debug_implementations, reason = "a pool's options contain the password")]
pub enum Pool {
    /// For SQLite.
    #[cfg(feature = "sqlite")]
    Sqlite(sqlx::SqlitePool),
    /// For PostgreSQL.
    #[cfg(feature = "postgres")]
    Postgres(sqlx::PgPool),
}

pub(super) enum PooledConnection {
    #[cfg(feature = "sqlite")]
    Sqlite(PoolConnection<sqlx::Sqlite>),
    #[cfg(feature = "postgres")]
    Postgres(PoolConnection<sqlx::Postgres>),
}

/// Compiles `$body` for each enabled database. `$target` wraps its value in the same variant.
macro_rules! dispatch {
    ($source:expr, $inner:ident => $target:ident($body:expr)) => {
        match $source {
            #[cfg(feature = "sqlite")]
            Self::Sqlite($inner) => $target::Sqlite($body),
            #[cfg(feature = "postgres")]
            Self::Postgres($inner) => $target::Postgres($body),
        }
    };
    ($source:expr, $inner:ident => { $body:expr }) => {
        match $source {
            #[cfg(feature = "sqlite")]
            Self::Sqlite($inner) => $body,
            #[cfg(feature = "postgres")]
            Self::Postgres($inner) => $body,
        }
    };
}

/// The options of the pool that `Cluster::connect` creates.
pub(super) fn create_pool_options<D: sqlx::Database>() -> PoolOptions<D> {
    PoolOptions::<D>::new()
        .max_connections(MAIN_POOL_SIZE)
        .acquire_timeout(ACQUIRE_TIMEOUT)
        .test_before_acquire(false)
        .before_acquire(|connection, metadata| {
            Box::pin(async move {
                if metadata.idle_for >= PING_AFTER_IDLE {
                    sqlx::Connection::ping(connection).await?;
                }
                Ok(true)
            })
        })
}

impl Pool {
    pub(crate) fn get_dialect(&self) -> Dialect {
        match self {
            #[cfg(feature = "sqlite")]
            Self::Sqlite(_) => Dialect::Sqlite,
            #[cfg(feature = "postgres")]
            Self::Postgres(_) => Dialect::Postgres,
        }
    }

    pub(crate) fn get_max_connections(&self) -> u32 {
        dispatch!(self, pool => { pool.options().get_max_connections() })
    }

    /// A small pool with the same options and hooks. A socket is driven by the tokio runtime that
    /// opened it, so heartbeats cannot use connections that the application may have opened.
    pub(crate) fn create_heartbeat_pool(&self) -> Self {
        let heartbeat_pool = dispatch!(self, pool => Self(
            (pool.options().clone())
                .min_connections(0)
                .max_connections(HEARTBEAT_POOL_SIZE)
                .connect_lazy_with((*pool.connect_options()).clone())
        ));
        heartbeat_pool.copy_connect_options(self);
        heartbeat_pool
    }

    /// Follows an application that rotates its credentials with `Pool::set_connect_options`.
    pub(crate) fn copy_connect_options(&self, source: &Self) {
        #[cfg(feature = "postgres")]
        #[allow(irrefutable_let_patterns, reason = "only without the `sqlite` feature")]
        if let (Self::Postgres(pool), Self::Postgres(source)) = (self, source) {
            // sqlx's migrator would otherwise name its statements.
            let options = (*source.connect_options()).clone().statement_cache_capacity(0);
            pool.set_connect_options(options);
        }
        #[cfg(not(feature = "postgres"))]
        let _ = (self, source);
    }

    /// Opens one connection directly. The pool would retry, and report a timeout for the cause.
    pub(super) async fn check_connectivity(&self) -> sqlx::Result<()> {
        use sqlx::{ConnectOptions, Connection};
        dispatch!(self, pool => { pool.connect_options().connect().await?.close().await })
    }

    pub(super) async fn acquire(&self) -> sqlx::Result<PooledConnection> {
        Ok(dispatch!(self, pool => PooledConnection(pool.acquire().await?)))
    }

    pub(crate) async fn close(&self) {
        dispatch!(self, pool => { pool.close().await });
    }
}

impl PooledConnection {
    pub(super) fn as_connection(&mut self) -> Connection<'_> {
        dispatch!(self, connection => Connection(connection))
    }

    /// Closes the connection without waiting for the server.
    pub(super) fn discard(self) {
        dispatch!(self, connection => { drop(connection.detach()) });
    }
}
