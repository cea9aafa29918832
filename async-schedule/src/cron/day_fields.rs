//! The two day fields and their special terms: `L`, `W`, `#` and `C`.

use super::Dialect;
use super::bits::Bits;
use super::error::ErrorDetail;
use super::field::Field;
use crate::names;

const SUNDAY: u32 = 0;
const SATURDAY: u32 = 6;

/// The day-of-month field.
#[derive(Default, PartialEq, Eq)]
pub(super) struct MonthDays {
    pub(super) plain: Bits,
    /// `L` as 0, and `L-3` as 3.
    pub(super) before_last: Bits,
    /// `15W`.
    pub(super) weekday_near: Bits,
    /// `LW` as 0, and `L-3W` as 3.
    pub(super) weekday_near_before_last: Bits,
    /// `5C`.
    pub(super) deferred: Bits,
}

impl MonthDays {
    pub(super) fn parse(text: &str, dialect: Dialect) -> Result<Self, ErrorDetail> {
        const FIELD: Field = Field::DayOfMonth;

        let mut days = Self::default();
        let mut plain = Vec::new();
        for term in FIELD.split_terms(normalize_question_mark(text, dialect))? {
            if let Some(rest) = term.strip_prefix(['L', 'l']) {
                days.add_last_day_term(term, rest, dialect)?;
            } else if let Some(day) = term.strip_suffix(['W', 'w']) {
                days.weekday_near.insert(parse_modified_day(FIELD, term, day, "15W", dialect)?);
            } else if let Some(day) = term.strip_suffix(['C', 'c']) {
                days.deferred.insert(parse_deferred_day(FIELD, term, day, "5C", dialect)?);
            } else {
                plain.push(term);
            }
        }
        days.plain = FIELD.expand(&plain, dialect)?.into_iter().collect();
        Ok(days)
    }

    /// `rest` is what follows the `L` of `term`.
    fn add_last_day_term(
        &mut self,
        term: &str,
        rest: &str,
        dialect: Dialect,
    ) -> Result<(), ErrorDetail> {
        let without_w = rest.strip_suffix(['W', 'w']);
        let offset = match without_w.unwrap_or(rest) {
            "" => Some(0),
            offset => {
                offset.strip_prefix('-').and_then(names::parse_digits).filter(|&days| days <= 30)
            }
        };
        let Some(offset) = offset else {
            let description = "is not valid; write `L`, `LW`, or `L-1` to `L-30`";
            return Err(ErrorDetail::in_field(Field::DayOfMonth, term, description));
        };
        if without_w.is_none() {
            self.before_last.insert(offset);
        } else if offset == 0 || dialect == Dialect::Quartz {
            self.weekday_near_before_last.insert(offset);
        } else {
            return Err(create_quartz_only_error(Field::DayOfMonth, term));
        }
        Ok(())
    }

    pub(super) fn is_every_day(&self) -> bool {
        self.plain == Bits::range(1, 31)
    }

    /// The matching days of a month of `length` days.
    pub(super) fn get_matching_days(&self, length: u32, weekday_of: impl Fn(u32) -> u32) -> Bits {
        let nearest_weekday = |day| match weekday_of(day) {
            SATURDAY if day == 1 => 3,
            SATURDAY => day - 1,
            SUNDAY if day == length => day - 2,
            SUNDAY => day + 1,
            _ => day,
        };
        let mut days = Bits::default();
        for day in 1..=length {
            let remaining_days = length - day;
            if self.plain.contains(day)
                || self.deferred.contains(day)
                || self.before_last.contains(remaining_days)
            {
                days.insert(day);
            }
            if self.weekday_near.contains(day)
                || self.weekday_near_before_last.contains(remaining_days)
            {
                days.insert(nearest_weekday(day));
            }
        }
        days
    }
}

/// The weekday field, where Sunday is 0.
#[derive(Default, PartialEq, Eq)]
pub(super) struct Weekdays {
    pub(super) plain: Bits,
    /// `FRIL`.
    pub(super) last: Bits,
    /// `FRI#1` to `FRI#5`.
    pub(super) nth: [Bits; 5],
    /// `FRIC`.
    pub(super) deferred: Bits,
}

impl Weekdays {
    pub(super) fn parse(text: &str, dialect: Dialect) -> Result<Self, ErrorDetail> {
        const FIELD: Field = Field::Weekday;
        let from_sunday = |value: u32| (value - 1) % 7;

        let mut days = Self::default();
        let mut plain = Vec::new();
        let terms = FIELD.split_terms(normalize_question_mark(text, dialect))?;
        for &term in &terms {
            if dialect == Dialect::Quartz && terms.len() > 1 && term.contains(['#', 'L', 'l']) {
                let description = "cannot be part of a list in Quartz; use one expression for each";
                return Err(ErrorDetail::in_field(FIELD, term, description));
            } else if term.eq_ignore_ascii_case("L") {
                if dialect != Dialect::Quartz {
                    let description = "alone means Saturday in Quartz; write `SAT`, or `FRIL` \
                        for the last Friday of the month";
                    return Err(ErrorDetail::quartz_form(FIELD, term, description));
                }
                days.plain.insert(SATURDAY);
                return Ok(days);
            } else if let Some((day, nth)) = term.split_once('#') {
                let day = from_sunday(parse_modified_day(FIELD, term, day, "FRI#3", dialect)?);
                let Some(nth @ 1..=5) = names::parse_digits::<usize>(nth) else {
                    let description = "names no week of a month; write 1 to 5 after `#`";
                    return Err(ErrorDetail::in_field(FIELD, term, description));
                };
                days.nth[nth - 1].insert(day);
            } else if let Some(day) = term.strip_suffix(['L', 'l']) {
                days.last
                    .insert(from_sunday(parse_modified_day(FIELD, term, day, "FRIL", dialect)?));
            } else if let Some(day) = term.strip_suffix(['C', 'c']) {
                days.deferred
                    .insert(from_sunday(parse_deferred_day(FIELD, term, day, "MONC", dialect)?));
            } else {
                plain.push(term);
            }
        }
        days.plain = FIELD.expand(&plain, dialect)?.into_iter().map(from_sunday).collect();
        Ok(days)
    }

    pub(super) fn is_every_day(&self) -> bool {
        self.plain == Bits::range(SUNDAY, SATURDAY)
    }

    /// Whether the field has no `L`, `#` or `C` term.
    pub(super) fn is_plain(&self) -> bool {
        *self == Self { plain: self.plain, ..Self::default() }
    }

    /// Whether `day` of a month of `length` days, a `weekday`, matches.
    pub(super) fn matches(&self, weekday: u32, day: u32, length: u32) -> bool {
        self.plain.contains(weekday)
            || self.deferred.contains(weekday)
            || self.nth[(day as usize - 1) / 7].contains(weekday)
            || (self.last.contains(weekday) && day + 7 > length)
    }
}

fn normalize_question_mark(text: &str, dialect: Dialect) -> &str {
    if text == "?" && dialect != Dialect::Unix { "*" } else { text }
}

/// Parses the single day that an `L`, `W`, `#` or `C` in `term` modifies.
fn parse_modified_day(
    field: Field,
    term: &str,
    day: &str,
    example: &str,
    dialect: Dialect,
) -> Result<u32, ErrorDetail> {
    if names::is_digits(day) {
        return field.parse_value(day, dialect);
    }
    field.parse_value(day, dialect).map_err(|_| {
        ErrorDetail::in_field(
            field,
            term,
            &format!("does not name one day; write a term such as `{example}`"),
        )
    })
}

fn parse_deferred_day(
    field: Field,
    term: &str,
    day: &str,
    example: &str,
    dialect: Dialect,
) -> Result<u32, ErrorDetail> {
    let day = parse_modified_day(field, term, day, example, dialect)?;
    if dialect == Dialect::Quartz { Ok(day) } else { Err(create_quartz_only_error(field, term)) }
}

fn create_quartz_only_error(field: Field, term: &str) -> ErrorDetail {
    let description = "is a form that only Quartz has; write a Quartz expression, with a seconds \
        field and `?` in the other day field, and name no other dialect";
    ErrorDetail::quartz_form(field, term, description)
}
