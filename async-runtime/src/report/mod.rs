//! Errors, and the path by which an unobserved failure reaches `on_error` or the log.

mod error;
mod failure;
mod log;
mod reporter;

pub(crate) use self::error::{Reason, Rejection, TaskResult};
pub use self::error::{TaskError, TaskErrorKind};
pub use self::failure::{Cause, Failure};
pub(crate) use self::log::Severity;
pub(crate) use self::reporter::{ErrorHandler, Reporter};
