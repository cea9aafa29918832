//! The errors of asynchronous requests.

use std::fmt::Debug;

use crate::report::{Cause, TaskError};

/// The error of a [`WebTask`](super::WebTask) created by a `try_` constructor. It converts into a
/// response if `E` does.
///
/// ```
/// use springtide::web::{WebError, WebTask};
///
/// # #[tokio::main]
/// # async fn main() -> anyhow::Result<()> {
/// # let runtime = springtide::Runtime::builder().start()?;
/// let count = WebTask::try_blocking(|| "many".parse::<i32>()).on_error(|error| match error {
///     WebError::Returned(_) => 0,
///     WebError::Task(_) => -1,
/// });
/// assert_eq!(count.await?, 0);
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug, thiserror::Error)]
pub enum WebError<E> {
    /// The work returned an `Err`.
    #[error("{0}")]
    Returned(E),
    /// The work panicked, timed out, or was rejected or cancelled.
    #[error(transparent)]
    Task(#[from] TaskError),
}

/// The error of an awaited request: a [`TaskError`] or a [`WebError`].
pub trait RequestError: From<TaskError> + Send + 'static {
    /// Converts the error for interceptors and failure reports.
    fn to_cause(&self) -> Cause;
}

impl RequestError for TaskError {
    fn to_cause(&self) -> Cause {
        Cause::Task(self.clone())
    }
}

impl<E: Debug + Send + 'static> RequestError for WebError<E> {
    fn to_cause(&self) -> Cause {
        match self {
            Self::Returned(error) => Cause::Returned {
                type_name: std::any::type_name::<E>(),
                message: format!("{error:?}"),
            },
            Self::Task(error) => error.to_cause(),
        }
    }
}

/// Whether `error` is a program error. Responses omit its details, so it must be reported.
pub(super) fn is_hidden_from_client(error: &TaskError) -> bool {
    error.is_panic() || error.is_not_running()
}
