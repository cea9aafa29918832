//! The calls that a shutdown aborted.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use springtide_schedule::format_duration;

/// The result of a shutdown. It displays as one line that names the calls that it aborted.
///
/// ```
/// use std::time::Duration;
///
/// let runtime = springtide::Runtime::builder().shutdown_grace(Duration::ZERO).start()?;
/// let executor = runtime.executor("default").unwrap().with_function_name("forever");
/// let call = executor.spawn(std::future::pending::<()>());
///
/// let report = runtime.shutdown_blocking();
/// assert_eq!(report.cut_off()[0].function(), "forever");
/// assert!(call.join().unwrap_err().is_shutdown());
/// # Ok::<(), anyhow::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct ShutdownReport {
    pub(super) aborted_calls: Vec<CutOff>,
    pub(super) elapsed: Duration,
}

/// A call or a job's run that exceeded the grace period. See [`ShutdownReport`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CutOff {
    pub(super) function: Arc<str>,
    pub(super) executor: Arc<str>,
    pub(super) was_running: bool,
    /// Whether the shutdown stopped it and it is not durable, so that it never runs again.
    pub(super) is_lost: bool,
}

impl ShutdownReport {
    /// Whether every call finished within the grace period.
    pub fn is_clean(&self) -> bool {
        self.aborted_calls.is_empty()
    }

    /// The calls that were aborted.
    pub fn cut_off(&self) -> &[CutOff] {
        &self.aborted_calls
    }

    /// How long the shutdown took.
    pub fn elapsed(&self) -> Duration {
        self.elapsed
    }

    pub(super) fn has_lost_work(&self) -> bool {
        self.aborted_calls.iter().any(|call| call.is_lost)
    }
}

impl CutOff {
    /// The name of the function or job.
    pub fn function(&self) -> &str {
        &self.function
    }

    /// The name of its executor.
    pub fn executor(&self) -> &str {
        &self.executor
    }

    /// Whether it was running, as opposed to queued or waiting for a retry. A `fn` that ignores
    /// its [`CancelToken`](crate::CancelToken) continues until the process ends.
    pub fn was_running(&self) -> bool {
        self.was_running
    }
}

impl fmt::Display for ShutdownReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let elapsed = format_duration(Duration::new(
            self.elapsed.as_secs(),
            self.elapsed.subsec_millis() * 1_000_000,
        ));
        if self.is_clean() {
            return write!(f, "shut down cleanly in {elapsed}");
        }
        let mut counts = BTreeMap::<_, usize>::new();
        for call in &self.aborted_calls {
            *counts.entry((&call.function, &call.executor, call.was_running)).or_default() += 1;
        }
        write!(f, "shut down after {elapsed}, aborting")?;
        for (index, ((function, executor, was_running), count)) in counts.into_iter().enumerate() {
            let (comma, state) = (
                if index == 0 { "" } else { "," },
                if was_running { "running" } else { "waiting" },
            );
            write!(f, "{comma} `{function}` on `{executor}` ({count} {state})")?;
        }
        Ok(())
    }
}
