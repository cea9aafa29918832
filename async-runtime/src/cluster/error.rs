//! The error of cluster operations.

use std::error::Error;
use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

/// A cluster operation failed. The message gives the cause, and never a password.
///
/// If the database returned an error, [`source`](Error::source) is that `sqlx::Error`, with its
/// SQLSTATE. Two errors are equal if their kinds and messages are.
///
/// ```
/// use springtide::cluster::{ClusterError, ClusterErrorKind};
///
/// fn is_retryable(error: &ClusterError) -> bool {
///     matches!(error.kind(), ClusterErrorKind::Database | ClusterErrorKind::Overloaded)
/// }
/// ```
#[derive(Clone, Debug)]
pub struct ClusterError {
    kind: ClusterErrorKind,
    message: String,
    source: Option<Arc<AssertUnwindSafe<SharedError>>>,
}

type SharedError = Arc<dyn Error + Send + Sync>;

/// The kinds of [`ClusterError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ClusterErrorKind {
    /// The URL, the pool or the tables that were found cannot be used.
    Setup,
    /// The database failed or did not respond. A write may or may not have taken effect.
    Database,
    /// No runtime with a cluster is running.
    NotRunning,
    /// Too many calls are waiting to be written to the database.
    Overloaded,
    /// A call's arguments or key, or a result, cannot be stored or read as they are.
    Unstorable,
    /// No stored call has this id.
    NotFound,
    /// The call failed on every attempt, and is kept as dead.
    Dead,
    /// The call or its batch was cancelled, or a newer call replaced it under `debounce`.
    Cancelled,
    /// An argument of the operation is malformed or out of range.
    InvalidInput,
    /// The awaited call cannot start until its waiter ends, because of `max_concurrency` or
    /// `debounce`. It stays stored.
    Deadlock,
}

impl ClusterError {
    #[doc(hidden)]
    pub fn new(kind: ClusterErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), source: None }
    }

    #[doc(hidden)]
    #[must_use]
    pub fn with_source(self, source: SharedError) -> Self {
        Self { source: Some(Arc::new(AssertUnwindSafe(source))), ..self }
    }

    /// What kind of failure this is.
    pub fn kind(&self) -> ClusterErrorKind {
        self.kind
    }

    /// Whether its kind is [`ClusterErrorKind::Cancelled`].
    pub fn is_cancelled(&self) -> bool {
        self.kind == ClusterErrorKind::Cancelled
    }
}

impl fmt::Display for ClusterError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl PartialEq for ClusterError {
    fn eq(&self, other: &Self) -> bool {
        (self.kind, &self.message) == (other.kind, &other.message)
    }
}

impl Eq for ClusterError {}

impl Error for ClusterError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(&*self.source.as_ref()?.0)
    }
}
