//! Metrics of executors, functions and jobs, under Spring's names. Needs the feature `metrics`.
//!
//! Nothing is recorded on a call's path. The counts that executors and jobs keep anyway are read
//! by [`gather`], and the runtime passes them to the recorder of the [`metrics`] facade every five
//! seconds, when shutdown begins and when it has drained. Under a test's virtual clock that
//! happens only on a call to [`publish`]. A cluster's queues are read from the database, and
//! published, every fifteen seconds.
//!
//! ```
//! use springtide::metrics::{Value, gather};
//!
//! let runtime = springtide::Runtime::builder().start()?;
//! runtime.executor("default").unwrap().spawn_blocking(|| ()).join()?;
//!
//! let metrics = gather(&runtime);
//! let completed = metrics.iter().find(|metric| metric.name == "executor.completed").unwrap();
//! assert_eq!(completed.series[0].labels, [("name", "default".to_owned())]);
//! assert_eq!(completed.series[0].value, Value::Counter(1));
//! # Ok::<(), anyhow::Error>(())
//! ```

mod definition;
mod facade;
mod functions;
mod sample;
mod table;

pub use facade::publish;
pub use functions::gather_stored_calls;
pub use sample::{Metric, Series, Timer, Value};
pub use table::{gather, gather_cluster};

pub(crate) use facade::start_publishing;
