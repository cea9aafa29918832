//! Why a call returned no value.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use springtide_schedule::format_duration;

pub(crate) type TaskResult<T> = Result<T, TaskError>;

/// Why a call did not return: it was rejected or stopped, or it panicked.
///
/// An `Err` that the function itself returns is not a `TaskError`; it is the call's value.
///
/// ```standalone_crate
/// #[springtide::async_task("mail")]
/// fn send() {}
///
/// let error = send().join().unwrap_err();
/// assert!(error.is_not_running());
/// assert_eq!((error.function(), error.executor()), ("send", "mail"));
/// ```
#[derive(Clone, thiserror::Error)]
pub struct TaskError(Arc<Details>);

struct Details {
    function: Arc<str>,
    executor: Arc<str>,
    reason: Reason,
    is_reported: AtomicBool,
}

/// The kind of a [`TaskError`].
///
/// ```
/// use springtide::{TaskError, TaskErrorKind};
///
/// fn get_http_status(error: &TaskError) -> u16 {
///     match error.kind() {
///         TaskErrorKind::Rejected | TaskErrorKind::Shutdown => 503,
///         TaskErrorKind::Timeout => 504,
///         _ => 500,
///     }
/// }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TaskErrorKind {
    /// The executor was full, discarded the call, or could not start a worker. The body did not run.
    Rejected,
    /// [`TaskHandle::cancel`](crate::TaskHandle::cancel) stopped the call.
    Cancelled,
    /// The call exceeded its timeout.
    Timeout,
    /// The body panicked.
    Panic,
    /// The call exceeded the shutdown's grace period or came after it, or its tokio runtime shut down.
    Shutdown,
    /// No runtime was running when the call was made.
    NotRunning,
    /// [`TaskHandle::join`](crate::TaskHandle::join) could never have returned, and the call
    /// continues. Or the call's `max_concurrency` or `debounce` held it behind calls that wait for
    /// it, and it did not run.
    Deadlock,
}

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Reason {
    #[error("was rejected: {0}")]
    Rejected(Rejection),
    #[error("was cancelled")]
    Cancelled,
    #[error("timed out after {}", format_duration(*.0))]
    Timeout(Duration),
    #[error("panicked: {0}")]
    Panic(String),
    #[error("was stopped because the runtime shut down")]
    Shutdown,
    #[error("did not run: {0}")]
    NotRunning(Arc<str>),
    #[error("cannot be joined: {0}")]
    Deadlock(&'static str),
    #[error("could never start, because {0}")]
    LimitDeadlock(Arc<str>),
}

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Rejection {
    #[error(
        "{active_count} calls are running and the queue is full (`queue_capacity` = {capacity}); \
         increase `max_size` or `queue_capacity`, or make the call through `wait_for_room`"
    )]
    Full { active_count: usize, capacity: usize },
    #[error("the executor is full and its `on_full` policy is to discard new calls")]
    Discarded,
    #[error("the executor is full and discarded it, the oldest in the queue, for a newer call")]
    Displaced,
    #[error("{0}")]
    Unavailable(Arc<str>),
}

impl TaskError {
    pub(crate) fn new(function: Arc<str>, executor: Arc<str>, reason: Reason) -> Self {
        Self(Arc::new(Details { function, executor, reason, is_reported: false.into() }))
    }

    /// Returns `true` once among all clones, so that the error is reported once.
    pub(crate) fn claim_report(&self) -> bool {
        !self.0.is_reported.swap(true, Relaxed)
    }

    pub(crate) fn reason(&self) -> &Reason {
        &self.0.reason
    }

    /// The name of the function or job that was called.
    pub fn function(&self) -> &str {
        &self.0.function
    }

    /// The name of the call's executor. Empty for a web request with no call.
    pub fn executor(&self) -> &str {
        &self.0.executor
    }

    /// Its kind, to match on.
    pub fn kind(&self) -> TaskErrorKind {
        match self.reason() {
            Reason::Rejected(_) => TaskErrorKind::Rejected,
            Reason::Cancelled => TaskErrorKind::Cancelled,
            Reason::Timeout(_) => TaskErrorKind::Timeout,
            Reason::Panic(_) => TaskErrorKind::Panic,
            Reason::Shutdown => TaskErrorKind::Shutdown,
            Reason::NotRunning(_) => TaskErrorKind::NotRunning,
            Reason::Deadlock(_) | Reason::LimitDeadlock(_) => TaskErrorKind::Deadlock,
        }
    }

    /// Whether its kind is [`TaskErrorKind::Rejected`].
    pub fn is_rejected(&self) -> bool {
        self.kind() == TaskErrorKind::Rejected
    }

    /// Whether its kind is [`TaskErrorKind::Cancelled`].
    pub fn is_cancelled(&self) -> bool {
        self.kind() == TaskErrorKind::Cancelled
    }

    /// Whether its kind is [`TaskErrorKind::Timeout`].
    pub fn is_timeout(&self) -> bool {
        self.kind() == TaskErrorKind::Timeout
    }

    /// Whether its kind is [`TaskErrorKind::Panic`].
    pub fn is_panic(&self) -> bool {
        self.kind() == TaskErrorKind::Panic
    }

    /// Whether its kind is [`TaskErrorKind::Shutdown`].
    pub fn is_shutdown(&self) -> bool {
        self.kind() == TaskErrorKind::Shutdown
    }

    /// Whether its kind is [`TaskErrorKind::NotRunning`].
    pub fn is_not_running(&self) -> bool {
        self.kind() == TaskErrorKind::NotRunning
    }

    /// The message of the panic, if the body panicked.
    pub fn panic_message(&self) -> Option<&str> {
        match self.reason() {
            Reason::Panic(message) => Some(message),
            _ => None,
        }
    }
}

impl fmt::Display for TaskError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Details { function, executor, reason, .. } = &*self.0;
        match &**executor {
            "" => write!(f, "`{function}` {reason}"),
            _ => write!(f, "`{function}` on executor `{executor}` {reason}"),
        }
    }
}

/// `unwrap` and `main` print this form, so it has the message.
impl fmt::Debug for TaskError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "TaskError({self})")
    }
}
