use std::fmt::{self, Write};

/// A duration, rate, zone, calendar entry, policy, dialect or placeholder that cannot be parsed.
///
/// Its message contains the value, the cause and the fix.
///
/// ```
/// let error = springtide_schedule::parse_zone("Europe/Berln").unwrap_err();
/// assert_eq!(
///     error.to_string(),
///     "invalid time zone `Europe/Berln`: no zone has this name; did you mean `Europe/Berlin`?",
/// );
/// ```
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ParseError {
    message: String,
}

impl ParseError {
    pub(crate) fn new(subject: &str, text: &str, detail: impl fmt::Display) -> Self {
        let message = format!("invalid {subject} {}: {detail}", Quoted(text));
        Self { message }
    }

    pub(crate) fn without_text(subject: &str, detail: impl fmt::Display) -> Self {
        Self { message: format!("invalid {subject}: {detail}") }
    }
}

/// A user's text inside a message: in backticks, on one line and of bounded length.
pub(crate) struct Quoted<'a>(pub(crate) &'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MAX_CHARACTERS: usize = 100;

        f.write_char('`')?;
        let mut characters = self.0.chars();
        for character in characters.by_ref().take(MAX_CHARACTERS) {
            match character {
                '"' | '\'' | '\\' => f.write_char(character)?,
                _ => write!(f, "{}", character.escape_debug())?,
            }
        }
        if characters.next().is_some() {
            f.write_str("...")?;
        }
        f.write_char('`')
    }
}
