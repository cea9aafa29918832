use std::fmt;
use std::str::FromStr;

use crate::{ParseError, names};

/// The syntax and semantics of a cron expression.
///
/// ```
/// use springtide_schedule::Dialect;
///
/// assert_eq!("Quartz".parse(), Ok(Dialect::Quartz));
/// assert_eq!(Dialect::Quartz.to_string(), "quartz");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Dialect {
    /// Six fields, from the second to the weekday. Monday is 1, and Sunday 0 or 7. A day must
    /// match both day fields.
    Spring,
    /// Six fields, or seven with a year. Sunday is 1 and Saturday 7. One day field must be `?`.
    Quartz,
    /// Five fields, from the minute to the weekday. Monday is 1, and Sunday 0 or 7. A day may
    /// match either day field, unless one of them starts with `*`.
    Unix,
}

impl fmt::Display for Dialect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Spring => "spring",
            Self::Quartz => "quartz",
            Self::Unix => "unix",
        })
    }
}

impl FromStr for Dialect {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        names::parse_choice("cron dialect", text, &[Self::Spring, Self::Quartz, Self::Unix])
    }
}
