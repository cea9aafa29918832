//! Durable calls.
//!
//! | Task | Responsibility |
//! |---|---|
//! | `writer` | Inserts buffered calls in batches, already claimed if this replica can start them. |
//! | `claimer` | Claims due calls while their executors have capacity, through `limiter` if they have limits. |
//! | `acknowledger` | Records outcomes in batches. |
//! | `auditor` | Releases claims that do not start, stores progress, stops cancelled calls, and compares the rest with the database. |
//! | `results` | Polls for the results that are awaited. |
//! | `deadlocks` | Fails a wait for a result that a limit prevents, as `wait_graph` decides. |
//! | `progress` | Polls for the progress that is watched. |
//! | `batch_writer` | Inserts one `Batch`. |
//!
//! The first four share a `consumer`, which tracks what this replica has claimed.

pub(crate) mod acknowledger;
mod attempt;
pub(crate) mod auditor;
mod batch_queue;
pub(crate) mod batch_writer;
pub(crate) mod buffer;
pub(crate) mod bulk;
pub(crate) mod claimer;
mod claims;
pub(crate) mod consumer;
mod cursor;
pub(crate) mod deadlocks;
mod debounce;
mod executor_load;
mod limiter;
pub(crate) mod member_keys;
pub(crate) mod progress;
pub(crate) mod results;
mod wait_graph;
mod waiters;
pub(crate) mod writer;
