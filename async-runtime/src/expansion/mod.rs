//! The items that generated code uses. They are not part of the public API.

mod argument;
mod call;
mod policy;
pub mod probe;

pub use inventory;

pub use self::argument::{
    Copyable, Retryable, Sendable, Supplier, copy_borrowed, copy_slice, create_supplier,
    require_clone, require_send,
};
pub use self::call::{call_async, call_blocking, retry_async, retry_blocking};
pub use self::policy::{
    Injected, Injector, Key, Priority, RetryDecision, apply_retry_if, check_receiver,
    create_injector, set_key, set_priority,
};
pub use crate::cluster::codec::{AnyShape, Parameter, Returned, Shape};
pub use crate::cluster::function::{Attempt, Durable, DurableEntry};
pub use crate::context::{
    ExecutorEntry, Function, FunctionEntry, FunctionSpec, JobParam, JobSpec, LimitSpec,
    ParameterBinder, PolicySpec, TriggerSpec,
};
pub use crate::runtime::entry_point::{main_async, main_blocking};
pub use crate::scheduler::{JobBody, JobOutput};
pub use crate::task::{CallOptions, Kind, ResultClassifier, Site};
#[cfg(feature = "test-util")]
pub use crate::testing::harness::{ClockKind, TestSpec, test};
