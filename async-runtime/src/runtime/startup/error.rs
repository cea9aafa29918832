//! The errors that prevent a runtime from starting.

use std::fmt;

/// Every error that start-up found, each with its location and its fix.
///
/// ```standalone_crate
/// #[springtide::async_task("mial")]
/// fn send() {}
///
/// let builder = springtide::Runtime::builder().executor("mail", springtide::Pool::new());
/// let error = builder.start().unwrap_err();
/// assert!(error.problems()[0].contains("did you mean `mail`?"));
/// ```
#[derive(Clone)]
pub struct StartError(pub(super) Vec<String>);

impl StartError {
    /// The errors, one message each.
    pub fn problems(&self) -> &[String] {
        &self.0
    }
}

impl fmt::Display for StartError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Springtide cannot start:")?;
        self.0.iter().try_for_each(|error| write!(f, "\n  - {error}"))
    }
}

/// `unwrap` and `main` print this form, so it is the readable one.
impl fmt::Debug for StartError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for StartError {}
