use super::field::Field;
use crate::error::Quoted;

/// A cron expression that is malformed, is ambiguous, or matches no date.
///
/// Its message contains the expression, the invalid field, the cause and the fix.
///
/// ```
/// let error = springtide_schedule::Cron::parse("0 0 24 * * *").unwrap_err();
/// assert_eq!(
///     error.to_string(),
///     "invalid cron expression `0 0 24 * * *`: in the hour field, `24` is out of range; \
///      write a number from 0 to 23",
/// );
/// ```
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct CronError {
    message: String,
}

impl CronError {
    pub(super) fn new(text: &str, detail: &ErrorDetail) -> Self {
        let message = format!("invalid cron expression {}: {}", Quoted(text), detail.message);
        Self { message }
    }
}

/// The cause and fix of a [`CronError`].
pub(super) struct ErrorDetail {
    message: String,
    /// Whether the text uses Quartz-only syntax, in which case the Quartz parser's error is
    /// reported.
    pub(super) is_quartz_form: bool,
}

impl ErrorDetail {
    pub(super) fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), is_quartz_form: false }
    }

    pub(super) fn into_message(self) -> String {
        self.message
    }

    /// `description` continues a sentence whose subject is `text`.
    pub(super) fn in_field(field: Field, text: &str, description: &str) -> Self {
        Self::new(format!("in the {} field, {} {description}", field.name(), Quoted(text)))
    }

    pub(super) fn quartz_form(field: Field, text: &str, description: &str) -> Self {
        Self { is_quartz_form: true, ..Self::in_field(field, text, description) }
    }
}
