//! One call, from its creation until its result is read or reported.
//!
//! A [`Call`] is shared through an `Arc` by:
//!
//! - its [`TaskHandle`], or nothing if an [`Observer`] receives the result;
//! - its executor, while it is queued or running;
//! - the [`Attempt`] that runs it;
//! - the timer, while it has a timeout or waits for a retry;
//! - any [`CancelToken`].
//!
//! [`state`] has every transition, and [`call`] performs their effects. Only [`work`] is generic
//! over the function. An executor is a [`Host`]; nothing here knows how it queues or runs calls.

mod attempt;
mod blocking;
mod call;
mod call_context;
mod cancel;
mod classifier;
mod current;
mod decorator;
mod delivery;
mod function_table;
mod handle;
mod limit;
mod progress_stream;
mod retry;
mod route;
mod services;
mod state;
mod wait_graph;
mod work;

pub use self::call_context::{CallContext, Progress};
pub use self::cancel::CancelToken;
pub use self::classifier::ResultClassifier;
pub use self::decorator::Decorator;
pub use self::handle::TaskHandle;
pub use self::limit::CallOptions;
pub use self::progress_stream::ProgressStream;
pub use self::retry::Retry;
pub use self::route::{Kind, Site};
pub use self::work::BoxFuture;

pub(crate) use self::attempt::Attempt;
pub(crate) use self::blocking::{block_on, run_blocking};
pub(crate) use self::call::{Call, Origin, spawn, spawn_with_options};
pub(crate) use self::classifier::{
    AnyValue, ChainedError, DebugError, DisplayError, NotResult, OpaqueError,
};
pub(crate) use self::current::TestScope;
pub(crate) use self::decorator::{Captured, Decorators};
pub(crate) use self::delivery::Observer;
pub(crate) use self::function_table::{FunctionIndex, FunctionTable};
pub(crate) use self::limit::{
    Debounce, Debouncer, LimitPolicy, Limiter, Limits, MAX_PRIORITY, compute_rank,
};
pub(crate) use self::retry::RetryPolicy;
pub(crate) use self::route::{AttemptStats, Host, Permit, Policy, Route};
pub(crate) use self::services::Services;
pub(crate) use self::work::{Async, Blocking, Body, Cloned, Outcome, Started, Work};
