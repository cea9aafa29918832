//! Cron expressions.
//!
//! Parsing goes from `parse` (the entire text and its dialect) through `day_fields` (`L`, `W`, `#`
//! and `C`) to `field` (plain lists), and ends in bit masks. Searching goes from `instant` (zones)
//! to `times` and `days` (wall-clock time), on whole seconds and without allocating.

mod bits;
mod civil;
mod day_fields;
mod days;
mod describe;
mod dialect;
mod error;
mod field;
mod foreign;
mod instant;
mod parse;
mod times;

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use self::days::Days;
pub use self::dialect::Dialect;
pub use self::error::CronError;
use self::times::Times;
use crate::Calendar;

/// A cron expression in the Spring, Quartz or Unix [`Dialect`].
///
/// Clones are cheap. Two values are equal if their text and dialect are.
///
/// ```
/// use jiff::tz::TimeZone;
/// use springtide_schedule::Cron;
///
/// let cron = Cron::parse("0 15 10 ? * THU#3")?;
/// assert_eq!(cron.describe(), "at 10:15 on the third Thursday");
///
/// let next = cron.next_after("2027-01-01T00:00:00Z".parse()?, &TimeZone::UTC);
/// assert_eq!(next, Some("2027-01-21T10:15:00Z".parse()?));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Cron(Arc<Expression>);

#[derive(PartialEq, Eq)]
struct Expression {
    text: Box<str>,
    dialect: Dialect,
    times: Times,
    days: Days,
}

impl Cron {
    /// Parses an expression and infers its dialect.
    ///
    /// Five fields are Unix, six are Spring and seven are Quartz. Six fields in a form that only
    /// Quartz has are Quartz, provided that weekdays are given by name.
    ///
    /// ```
    /// use springtide_schedule::{Cron, Dialect};
    ///
    /// assert_eq!(Cron::parse("30 9 * * 1-5")?.dialect(), Dialect::Unix);
    /// // The third Friday in Spring, the third Thursday in Quartz.
    /// assert!(Cron::parse("0 15 10 ? * 5#3").is_err());
    /// # Ok::<(), springtide_schedule::CronError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As [`parse_as`](Self::parse_as), and if Spring and Quartz would fire on different days.
    pub fn parse(text: &str) -> Result<Self, CronError> {
        Self::new(text, None)
    }

    /// Parses an expression in the given dialect.
    ///
    /// ```
    /// use springtide_schedule::{Cron, Dialect};
    ///
    /// let cron = Cron::parse_as("0 15 10 ? * 5#3", Dialect::Quartz)?;
    /// assert_eq!(cron.describe(), "at 10:15 on the third Thursday");
    /// # Ok::<(), springtide_schedule::CronError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the text is malformed, is longer than 1,024 bytes, or matches no date.
    pub fn parse_as(text: &str, dialect: Dialect) -> Result<Self, CronError> {
        Self::new(text, Some(dialect))
    }

    fn new(text: &str, dialect: Option<Dialect>) -> Result<Self, CronError> {
        match parse::parse_expression(text.trim(), dialect) {
            Ok(expression) => Ok(Self(Arc::new(expression))),
            Err(detail) => Err(CronError::new(text, &detail)),
        }
    }

    /// The dialect that the expression was parsed in.
    pub fn dialect(&self) -> Dialect {
        self.0.dialect
    }

    /// Whether the expression has a `C` term, which requires a [`Calendar`].
    pub fn uses_calendar(&self) -> bool {
        self.0.days.uses_calendar()
    }

    /// Whether the expression follows elapsed time, as [`next_after`](Self::next_after) defines it.
    pub(crate) fn follows_elapsed_time(&self) -> bool {
        self.0.times.follows_elapsed_time
    }

    /// The first fire time strictly after `after`, or `None` if none is left.
    ///
    /// At a zone transition, an expression for fixed times of day (`0 30 2 * * *`) fires once: at
    /// the end of the gap for a skipped time, and in the first pass for a repeated one. If its
    /// minute or hour field starts with `*` or `0/`, or covers every value, it follows elapsed
    /// time: it fires in both passes, and does not compensate for a gap.
    pub fn next_after(&self, after: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        let Expression { times, days, .. } = &*self.0;
        instant::next_after(after, zone, times, |day| days.find_next(day))
    }

    /// As [`next_after`](Self::next_after), on the days that `calendar` includes.
    ///
    /// A day that the calendar excludes is skipped, unless a `C` term names it. Then the job
    /// fires on the next included day, even if that is in another month.
    ///
    /// ```
    /// use jiff::tz::TimeZone;
    /// use springtide_schedule::{Calendar, Cron};
    ///
    /// let weekdays = Calendar::new().exclude("SAT")?.exclude("SUN")?;
    /// let cron = Cron::parse("0 0 9 5C * ?")?;
    ///
    /// // 5 June 2027 is a Saturday.
    /// let next = cron.next_after_in("2027-06-01T00:00:00Z".parse()?, &TimeZone::UTC, &weekdays);
    /// assert_eq!(next, Some("2027-06-07T09:00:00Z".parse()?));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn next_after_in(
        &self,
        after: Timestamp,
        zone: &TimeZone,
        calendar: &Calendar,
    ) -> Option<Timestamp> {
        let Expression { times, days, .. } = &*self.0;
        instant::next_after(after, zone, times, |day| days.find_next_in_calendar(day, calendar))
    }

    /// Describes the schedule in English.
    ///
    /// ```
    /// let cron = springtide_schedule::Cron::parse("*/15 9-17 * * MON-FRI")?;
    /// assert_eq!(cron.describe(), "every 15 minutes from 09:00 to 17:59 on Monday to Friday");
    /// # Ok::<(), springtide_schedule::CronError>(())
    /// ```
    pub fn describe(&self) -> String {
        describe::describe_schedule(&self.0.times, &self.0.days.rule)
    }
}

impl FromStr for Cron {
    type Err = CronError;

    fn from_str(text: &str) -> Result<Self, CronError> {
        Self::parse(text)
    }
}

impl fmt::Display for Cron {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0.text)
    }
}

impl fmt::Debug for Cron {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Cron").field(&self.0.text).field(&self.0.dialect).finish()
    }
}
