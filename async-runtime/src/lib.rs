//! Spring's `@Async` and `@Scheduled` for Rust.
//!
//! [`#[async_task]`](async_task) makes a function run on a named executor, and
//! [`#[scheduled]`](scheduled) makes it a job. Both register with a [`Runtime`], which checks
//! them all when it starts.
//!
//! ```standalone_crate
//! use springtide::{Pool, Runtime, async_task, scheduled};
//!
//! #[async_task("reports")]
//! fn render(name: &str, pages: u32) -> String {
//!     format!("{name}: {pages} pages")
//! }
//!
//! #[scheduled(cron = "0 30 2 * * *", zone = "Europe/Berlin")]
//! async fn billing() -> anyhow::Result<()> {
//!     Ok(())
//! }
//!
//! #[tokio::main]
//! async fn main() -> anyhow::Result<()> {
//!     let runtime = Runtime::builder().executor("reports", Pool::new().max_size(4)).start()?;
//!     assert_eq!(render("Q4", 12).await?, "Q4: 12 pages");
//!     runtime.shutdown().await;
//!     Ok(())
//! }
//! ```
//!
//! | To | Start at |
//! |---|---|
//! | start and stop | [`Builder`], [`#[springtide::main]`](main), [`shutdown_signal`] |
//! | size an executor | [`Pool`], [`OnFull`], [`wait_for_room`] |
//! | wait for, cancel or observe a call | [`TaskHandle`], [`CancelToken`], [`Failure`] |
//! | schedule at run time | [`Scheduler`], [`trigger`], [`Job`] |

pub mod cluster;
mod config;
mod context;
mod executor;
#[cfg(feature = "metrics")]
pub mod metrics;
mod names;
mod panic;
mod report;
mod runtime;
mod scheduler;
mod sync;
mod task;
#[cfg(feature = "test-util")]
pub mod testing;
mod time;
pub mod web;

#[doc(hidden)]
#[path = "expansion/mod.rs"]
pub mod __private;

pub use jiff;
#[cfg(feature = "test-util")]
pub use springtide_macros::test;
pub use springtide_macros::{async_task, executor, jobs, main, scheduled};
pub use springtide_schedule::{Calendar, Cron, CronError, Dialect, Missed, Overlap, ParseError};
pub use springtide_schedule::{format_duration, parse_duration, parse_zone};

pub use crate::config::ConfigError;
pub use crate::context::{FunctionSnapshot, Handle, State};
pub use crate::executor::{
    CustomExecutor, EffectiveLimits, Executor, ExecutorKind, ExecutorSpec, ExecutorStats, Inline,
    Limits, LimitsError, OnFull, Pool, RunningCall, Stall, Task, TaskExecutor, ThreadPerCall,
    Timing, TokioRuntime, wait_for_room, wait_for_room_blocking,
};
pub use crate::report::{Cause, Failure, TaskError, TaskErrorKind};
pub use crate::runtime::{
    Builder, CutOff, Runtime, ShutdownReport, StartError, shutdown_signal, shutdown_signal_blocking,
};
pub use crate::scheduler::{
    Job, JobOptions, JobResult, JobSnapshot, JobStatus, Run, RunOutcome, RunRecord, ScheduleError,
    Scheduler, TriggerInfo, trigger,
};
pub use crate::task::{
    CallContext, CancelToken, Decorator, Progress, ProgressStream, Retry, TaskHandle,
};
