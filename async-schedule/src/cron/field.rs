//! Plain fields: lists of values, ranges and steps.
//!
//! The `cron` crate expands them. It supports one dialect and its errors do not name the field, so
//! each term is first validated here and translated into that crate's syntax.

use ::cron::{Schedule, TimeUnitSpec};

use super::Dialect;
use super::error::ErrorDetail;
use crate::names;

/// In the order of the `cron` crate's fields.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Field {
    Second,
    Minute,
    Hour,
    DayOfMonth,
    Month,
    Weekday,
    Year,
}

/// Every `step`th value from `first` to `last`. Values above the field's maximum wrap around.
struct Steps {
    first: u32,
    last: u32,
    step: u32,
}

impl Field {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Second => "second",
            Self::Minute => "minute",
            Self::Hour => "hour",
            Self::DayOfMonth => "day-of-month",
            Self::Month => "month",
            Self::Weekday => "weekday",
            Self::Year => "year",
        }
    }

    /// The minimum and maximum value as Quartz and the `cron` crate number them.
    fn bounds(self) -> (u32, u32) {
        match self {
            Self::Second | Self::Minute => (0, 59),
            Self::Hour => (0, 23),
            Self::DayOfMonth => (1, 31),
            Self::Month => (1, 12),
            Self::Weekday => (1, 7),
            Self::Year => (1970, 2099),
        }
    }

    /// Whether Sunday is both 0 and 7 here, one less than in [`bounds`](Self::bounds).
    fn has_two_sundays(self, dialect: Dialect) -> bool {
        self == Self::Weekday && dialect != Dialect::Quartz
    }

    /// Returns the sorted values of an entire field.
    pub(super) fn parse(self, text: &str, dialect: Dialect) -> Result<Vec<u32>, ErrorDetail> {
        self.expand(&self.split_terms(text)?, dialect)
    }

    pub(super) fn split_terms(self, text: &str) -> Result<Vec<&str>, ErrorDetail> {
        let terms: Vec<&str> = text.split(',').collect();
        if terms.contains(&"") {
            return Err(ErrorDetail::in_field(
                self,
                text,
                "has an empty item; remove the extra comma",
            ));
        }
        Ok(terms)
    }

    /// Returns the sorted values of plain terms. Sunday is 1.
    pub(super) fn expand(self, terms: &[&str], dialect: Dialect) -> Result<Vec<u32>, ErrorDetail> {
        let mut ranges = Vec::new();
        for term in terms {
            ranges.extend(self.format_ranges(&self.parse_steps(term, dialect)?));
        }
        if ranges.is_empty() {
            return Ok(Vec::new());
        }
        let list = ranges.join(",");
        let mut fields = ["*"; 7];
        fields[self as usize] = &list;
        let schedule: Schedule = fields.join(" ").parse().map_err(|error| {
            ErrorDetail::in_field(self, &terms.join(","), &format!("cannot be parsed: {error}"))
        })?;
        Ok(match self {
            Self::Second => schedule.seconds().iter().collect(),
            Self::Minute => schedule.minutes().iter().collect(),
            Self::Hour => schedule.hours().iter().collect(),
            Self::DayOfMonth => schedule.days_of_month().iter().collect(),
            Self::Month => schedule.months().iter().collect(),
            Self::Weekday => schedule.days_of_week().iter().collect(),
            Self::Year => schedule.years().iter().collect(),
        })
    }

    /// Formats the ranges before and after the wrap-around, for the `cron` crate.
    fn format_ranges(self, &Steps { first, last, step }: &Steps) -> impl Iterator<Item = String> {
        let (min, max) = self.bounds();
        let cycle = max - min + 1;
        let before = (first <= max).then_some((first, last.min(max)));
        let first_past = first + (max + 1 - first).next_multiple_of(step);
        let after = (first_past <= last).then(|| (first_past - cycle, last - cycle));
        before.into_iter().chain(after).map(move |(first, last)| {
            if step > last - first { first.to_string() } else { format!("{first}-{last}/{step}") }
        })
    }

    fn parse_steps(self, term: &str, dialect: Dialect) -> Result<Steps, ErrorDetail> {
        let create_error = |description: &str| ErrorDetail::in_field(self, term, description);
        let (min, max) = self.bounds();
        let upper_bound = max + u32::from(self.has_two_sundays(dialect));

        let (range, step) = match term.split_once('/') {
            Some((range, step)) => {
                let step =
                    names::parse_digits::<u16>(step).filter(|&step| step > 0).ok_or_else(|| {
                        create_error("has no valid step; write a number from 1 to 65535 after `/`")
                    })?;
                (range, Some(u32::from(step)))
            }
            None => (term, None),
        };
        let (first, last) = match (range, range.split_once('-')) {
            // Spring's week starts on Monday.
            ("*", _) if self == Self::Weekday && dialect == Dialect::Spring => {
                (min + 1, upper_bound)
            }
            ("*", _) => (min, upper_bound),
            ("", _) if dialect == Dialect::Quartz => (min, upper_bound),
            ("", _) => {
                // Quartz's week starts on Sunday, but Spring's `*` on Monday.
                let start = if self == Self::Weekday { "0" } else { "*" };
                let description =
                    format!("has no start, which only Quartz allows; put `{start}` before the `/`");
                return Err(ErrorDetail::quartz_form(self, term, &description));
            }
            (_, Some(("", _) | (_, ""))) => {
                return Err(create_error(&format!(
                    "is an incomplete range; write {} on each side of `-`",
                    self.describe_valid_values(dialect)
                )));
            }
            (_, Some((first, last))) => self.parse_range(term, first, last, dialect)?,
            (_, None) => {
                let value = self.parse_value(range, dialect)?;
                (value, if step.is_some() { upper_bound } else { value })
            }
        };
        Ok(Steps { first, last, step: step.unwrap_or(1) })
    }

    fn parse_range(
        self,
        term: &str,
        from: &str,
        to: &str,
        dialect: Dialect,
    ) -> Result<(u32, u32), ErrorDetail> {
        let (min, max) = self.bounds();
        let (mut first, mut last) =
            (self.parse_value(from, dialect)?, self.parse_value(to, dialect)?);
        if self.has_two_sundays(dialect) && first != last {
            // Sunday is the first day of the week at the start of a range, and the last at its end.
            first = if first > max { min } else { first };
            last = if last == min && first != min { max + 1 } else { last };
        }
        if first <= last {
            Ok((first, last))
        } else if self == Self::Year {
            Err(ErrorDetail::in_field(
                self,
                term,
                &format!("is a descending range; write `{last}-{first}`"),
            ))
        } else if dialect == Dialect::Quartz {
            Ok((first, last + max - min + 1))
        } else if term.contains('/') {
            // A second range would restart the step.
            let description = "wraps around, which only Quartz allows; list its values with commas";
            Err(ErrorDetail::quartz_form(self, term, description))
        } else {
            let (end, start) = match self {
                Self::Weekday => ("SAT".to_owned(), "SUN".to_owned()),
                _ => (max.to_string(), min.to_string()),
            };
            let description = format!(
                "wraps around, which only Quartz allows; write two ranges: \
                 `{from}-{end},{start}-{to}`"
            );
            Err(ErrorDetail::quartz_form(self, term, &description))
        }
    }

    /// Parses one number or name. Sunday is 1, or 8 at the end of the week.
    pub(super) fn parse_value(self, text: &str, dialect: Dialect) -> Result<u32, ErrorDetail> {
        let names: &[&str] = match self {
            Self::Month => &names::MONTHS,
            Self::Weekday => &names::WEEKDAYS,
            _ => &[],
        };
        match names::find_name_index(text, names) {
            // Spring parses `SUN` as 7, so `SUN/2` matches only Sunday.
            Some(0) if self == Self::Weekday && dialect == Dialect::Spring => return Ok(8),
            Some(index) => return Ok(index + 1),
            None => {}
        }
        let (min, max) = self.bounds();
        let shift = u32::from(self.has_two_sundays(dialect));
        match names::parse_digits::<u32>(text) {
            Some(value) if (min - shift..=max).contains(&value) => Ok(value + shift),
            _ if text == "?" && matches!(self, Self::DayOfMonth | Self::Weekday) => {
                Err(ErrorDetail::in_field(
                    self,
                    text,
                    "is valid only as an entire day field of Spring or Quartz; write `*`",
                ))
            }
            _ => {
                let reason =
                    if names::is_digits(text) { "is out of range" } else { "is not valid" };
                let description =
                    format!("{reason}; write {}", self.describe_valid_values(dialect));
                Err(ErrorDetail::in_field(self, text, &description))
            }
        }
    }

    fn describe_valid_values(self, dialect: Dialect) -> String {
        let (min, max) = self.bounds();
        match self {
            Self::Weekday if dialect == Dialect::Quartz => {
                "a name such as `MON` or a number from 1 (Sunday) to 7 (Saturday)".into()
            }
            Self::Weekday => "a name such as `MON` or a number from 0 to 7 (both Sunday)".into(),
            Self::Month => "a name such as `JAN` or a number from 1 to 12".into(),
            _ => format!("a number from {min} to {max}"),
        }
    }
}
