//! Springtide's stored work: calls that survive a crash, schedules that survive a restart, and jobs
//! that run once per cluster. One machine needs only a SQLite file; PostgreSQL serves many.
//!
//! ```standalone_crate
//! use springtide::{Runtime, async_task, scheduled};
//! use springtide_cluster::Cluster;
//!
//! #[scheduled(cron = "0 0 2 * * *", zone = "UTC", cluster)] // each night, on one replica
//! async fn billing() {}
//!
//! #[async_task(durable, retry = 5)] // at least once, on any replica
//! async fn send(to: &str) -> anyhow::Result<usize> {
//!     Ok(to.len())
//! }
//!
//! #[tokio::main]
//! async fn main() -> anyhow::Result<()> {
//! #   let directory = tempfile::tempdir()?;
//! #   std::env::set_current_dir(&directory)?;
//!     let cluster = Cluster::connect("sqlite://jobs.db").await?;
//!     let runtime = Runtime::builder().cluster(cluster).start()?;
//!
//!     let stored = send("a@example.com").await?;
//!     assert_eq!(stored.result().await?, 13);
//!     runtime.shutdown().await;
//!     Ok(())
//! }
//! ```
//!
//! What cannot be stored does not compile:
//!
//! ```compile_fail,E0277
//! #[springtide::async_task(durable)]
//! fn upload(file: std::fs::File) {}
//! ```
//!
//! The types that calls and status reports are made of are in [`springtide::cluster`].
//!
//! The features `sqlite` and `postgres` each enable a driver. Both are on by default.

#[cfg(not(any(feature = "sqlite", feature = "postgres")))]
compile_error!("`springtide-cluster` needs its `sqlite` feature, its `postgres` feature, or both");

// Each group imports only from itself and from those above it.
mod arguments;
mod database;
mod health;
mod jitter;
mod liveness;
mod settings;
mod threads;
mod time;

mod context;
mod schema;
mod store;

mod calls;
mod jobs;
mod schedules;

mod connected;
mod replica;

mod cluster;
mod transaction;

/// The version of sqlx whose pools and transactions this crate accepts.
pub use sqlx;

pub use self::cluster::{Cluster, DatabasePool};
pub use self::database::Dialect;
pub use self::schema::render_schema;
pub use self::transaction::{DatabaseConnection, StoreIn};

#[cfg(doctest)]
#[doc = include_str!("../../docs/cluster.md")]
struct Manual;

#[cfg(doctest)]
#[doc = include_str!("../../docs/stored-schedules.md")]
struct StoredSchedules;

#[cfg(doctest)]
#[doc = include_str!("../../docs/stored-calls.md")]
struct StoredCalls;

#[cfg(doctest)]
#[doc = include_str!("../../docs/testing.md")]
struct TestingManual;
