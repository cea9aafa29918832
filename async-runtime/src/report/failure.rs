//! An unobserved failure, as the `on_error` handler receives it.

use std::fmt;
use std::sync::Arc;

use super::TaskError;

/// A call that failed and whose result was not read, a failed run of a job, or a stalled executor.
///
/// ```standalone_crate
/// #[springtide::async_task]
/// fn charge() -> Result<(), String> {
///     Err("card declined".into())
/// }
///
/// let (sender, failures) = std::sync::mpsc::channel();
/// let runtime = springtide::Runtime::builder()
///     .on_error(move |failure| drop(sender.send(failure.clone())))
///     .start()?;
/// charge();
///
/// let failure = failures.recv()?;
/// assert_eq!(failure.function(), "charge");
/// assert_eq!(failure.cause().to_string(), "card declined");
/// # Ok::<(), anyhow::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Failure {
    pub(crate) function: Arc<str>,
    pub(crate) executor: Arc<str>,
    pub(crate) call_site: (&'static str, u32),
    pub(crate) cause: Cause,
}

/// What went wrong in a [`Failure`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Cause {
    /// The function returned an `Err`.
    Returned {
        /// The name of the error's type, or of the `Result` if that is a type parameter.
        type_name: &'static str,
        /// The error's message, with its sources.
        message: String,
    },
    /// The function did not return.
    Task(TaskError),
    /// A durable call could not be stored or has used all its attempts, or a run of a `cluster`
    /// job was aborted. The text says which, and what happens next. Also any error in the stored
    /// history of a `cluster` job.
    Cluster(String),
    /// The executor is full, has queued calls, and has finished none for ten seconds, or a job's
    /// run has hung. The text names the functions.
    Stalled(String),
}

impl Failure {
    /// The name of the function or job.
    pub fn function(&self) -> &str {
        &self.function
    }

    /// The name of its executor.
    pub fn executor(&self) -> &str {
        &self.executor
    }

    /// The file in which the call was made, or the job defined.
    pub fn file(&self) -> &'static str {
        self.call_site.0
    }

    /// The line in [`file`](Self::file).
    pub fn line(&self) -> u32 {
        self.call_site.1
    }

    /// What went wrong.
    pub fn cause(&self) -> &Cause {
        &self.cause
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { function, executor, call_site: (file, line), cause } = self;
        match cause {
            Cause::Task(error) if error.function() == &**function => write!(f, "{error}")?,
            Cause::Stalled(message) => write!(f, "executor `{executor}` {message}")?,
            _ if executor.is_empty() => write!(f, "`{function}` failed: {cause}")?,
            _ => write!(f, "`{function}` on executor `{executor}` failed: {cause}")?,
        }
        write!(f, " (at {file}:{line})")
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Returned { message, .. } | Self::Cluster(message) | Self::Stalled(message) => {
                f.write_str(message)
            }
            Self::Task(error) => error.fmt(f),
        }
    }
}
