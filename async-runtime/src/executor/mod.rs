//! Named executors.
//!
//! Every kind of executor is a [`Dispatcher`]: one mutex around a [`queue`], which decides when a
//! call gets a permit, and its [`threads`] and [`tasks`], which decide which worker runs it. Calls
//! reach it through [`host`], and workers through [`workers`]. The kinds differ only in their
//! [`backend`].

mod backend;
mod counters;
mod dispatcher;
mod function_stats;
mod handle;
mod host;
mod limits;
mod memory;
#[cfg(all(test, loom))]
mod models;
mod monitor;
mod queue;
mod room;
mod running;
mod spec;
mod stats;
mod table;
mod tasks;
mod threads;
mod workers;

pub use self::backend::{Task, TaskExecutor};
pub use self::handle::Executor;
pub use self::limits::{EffectiveLimits, Limits, LimitsError, OnFull};
pub use self::monitor::Stall;
pub use self::room::{wait_for_room, wait_for_room_blocking};
pub use self::running::RunningCall;
pub use self::spec::{
    CustomExecutor, ExecutorKind, ExecutorSpec, Inline, Pool, ThreadPerCall, TokioRuntime,
};
pub use self::stats::{ExecutorStats, Timing};

pub(crate) use self::backend::Environment;
pub(crate) use self::dispatcher::Dispatcher;
pub(crate) use self::function_stats::FunctionStats;
pub(crate) use self::spec::Flavor;
pub(crate) use self::table::{DEFAULT_EXECUTOR, ExecutorTable, SCHEDULING_EXECUTOR};
