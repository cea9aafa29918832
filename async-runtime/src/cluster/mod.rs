//! Stored work: calls that survive a crash, stored schedules, and jobs that run once per cluster.
//!
//! `#[scheduled(.., cluster)]` and `#[async_task(.., durable)]` need a database, which the crate
//! `springtide-cluster` supplies through [`Builder::cluster`](crate::Builder::cluster). This module
//! has what does not depend on it: the [`DurableCall`] that a durable function returns, and the
//! [`ClusterHandle`] through which stored work is inspected and controlled.

#[doc(hidden)]
pub mod backend;
mod backend_control;
mod batch;
mod call;
mod call_info;
pub(crate) mod codec;
mod control;
mod error;
mod extension;
mod filter;
pub(crate) mod function;
mod handle;
mod job;
mod job_state;
mod job_triggers;
mod null_check;
mod observer;
mod occurrence;
mod propagator;
mod request;
mod result_wait;
mod schedule_change;
mod schedule_info;
mod status;
mod suspension;
mod test_clock;
mod token;
#[cfg(feature = "opentelemetry")]
mod trace_link;
mod trigger_spec;

pub use batch::{Batch, StoredBatch};
pub use call::{DurableCall, StoredCall};
pub use call_info::{BatchInfo, CallInfo, CallState, FunctionCounts};
pub use codec::Storable;
pub use error::{ClusterError, ClusterErrorKind};
pub use filter::CallFilter;
pub use handle::ClusterHandle;
pub use propagator::Propagator;
pub use schedule_change::{ScheduleChange, ScheduleUpsert};
pub use schedule_info::{ScheduleFilter, ScheduleInfo};
pub use status::{ClusterStatus, DeadCall, FailedAttempt, Lease, Queue, Replica};

pub(crate) use extension::join_cluster;
pub(crate) use job::SharedJob;
pub(crate) use job_state::ClusterJobState;
pub(crate) use propagator::Propagators;
