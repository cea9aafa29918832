//! A live dashboard, health, Prometheus metrics and a control API for a Springtide runtime.
//!
//! ```
//! use springtide::Runtime;
//! use springtide_admin::Admin;
//!
//! let runtime = Runtime::builder().start()?;
//! let admin = Admin::new(&runtime).token("read this from the environment").router();
//! let app = axum::Router::<()>::new().nest_service("/admin", admin);
//! # Ok::<(), anyhow::Error>(())
//! ```
//!
//! | Path | Returns | Without the token |
//! |---|---|---|
//! | `/` | the dashboard | the page, which prompts for it |
//! | `/actuator/health` | problems of jobs, executors and the cluster | the status alone |
//! | `/actuator/scheduledtasks` | the jobs, as Spring Boot's Actuator lists them | 401 |
//! | `/metrics` | Prometheus text; no recorder need be installed | 401 |
//! | `/api/…` | what the dashboard shows and does | 401 |
//!
//! To see it with live data, run `cargo run -p springtide-admin --example dashboard`.

mod access;
mod admin;
mod api;
mod assets;
mod cluster_cache;
mod context;
mod error;
mod extract;
mod health;
mod history;
mod job_index;
mod problems;
mod prometheus;
mod routes;
mod scheduled_tasks;

pub use access::{Closed, OwnAuthentication, Role, Token};
pub use admin::Admin;
pub use problems::Thresholds;

#[cfg(doctest)]
#[doc = include_str!("../../docs/operations.md")]
struct Manual;
