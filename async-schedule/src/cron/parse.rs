//! Parses entire expressions: macros, the field count and dialect inference.

use super::bits::Bits;
use super::day_fields::{MonthDays, Weekdays};
use super::days::{DayRule, Days};
use super::error::ErrorDetail;
use super::field::Field;
use super::foreign::explain_foreign_syntax;
use super::times::Times;
use super::{Dialect, Expression, describe};
use crate::error::Quoted;
use crate::names;

const MAX_LENGTH: usize = 1024;

const MACROS: [(&str, &str); 7] = [
    ("@hourly", "0 0 * * * ?"),
    ("@daily", "0 0 0 * * ?"),
    ("@midnight", "0 0 0 * * ?"),
    ("@weekly", "0 0 0 ? * SUN"),
    ("@monthly", "0 0 0 1 * ?"),
    ("@yearly", "0 0 0 1 1 ?"),
    ("@annually", "0 0 0 1 1 ?"),
];

pub(super) fn parse_expression(
    text: &str,
    dialect: Option<Dialect>,
) -> Result<Expression, ErrorDetail> {
    if text.len() > MAX_LENGTH {
        return Err(ErrorDetail::new(format!(
            "it is longer than {MAX_LENGTH} bytes; shorten its lists with ranges and steps"
        )));
    }
    explain_foreign_syntax(text, dialect).map_or_else(|| parse_native(text, dialect), Err)
}

pub(super) fn parse_native(
    text: &str,
    dialect: Option<Dialect>,
) -> Result<Expression, ErrorDetail> {
    if text.starts_with('@') {
        let expansion = parse_native(expand_macro(text, dialect)?, Some(Dialect::Spring))?;
        let dialect = dialect.unwrap_or(Dialect::Spring);
        return Ok(Expression { text: text.into(), dialect, ..expansion });
    }

    let (fields, resolved_dialect) = Fields::split(text, dialect)?;
    let expression = match (dialect, resolved_dialect) {
        (None, Dialect::Spring) => fields.parse_as_spring_or_quartz()?,
        _ => fields.parse_as(resolved_dialect)?,
    };
    if !expression.days.has_any_match() {
        return Err(ErrorDetail::new(format!(
            "it would fire {}, a date that does not exist; change the day or the month, or write `L` \
             for the last day of a month",
            describe::describe_days(&expression.days.rule),
        )));
    }
    Ok(expression)
}

fn expand_macro(text: &str, dialect: Option<Dialect>) -> Result<&'static str, ErrorDetail> {
    match MACROS.iter().find(|(name, _)| name.eq_ignore_ascii_case(text)) {
        Some((_, expansion)) if dialect == Some(Dialect::Quartz) => {
            Err(ErrorDetail::new(format!("Quartz has no macros; write `{expansion}`")))
        }
        Some((_, expansion)) => Ok(expansion),
        None if text.eq_ignore_ascii_case("@reboot") => Err(ErrorDetail::new(
            "start-up is not a time of day; to run once, set `initial_delay` and no `cron`",
        )),
        None => {
            let macros =
                names::join_with_conjunction(MACROS.map(|(name, _)| format!("`{name}`")), "or");
            Err(ErrorDetail::new(format!(
                "there is no such macro; write {macros}, and nothing else"
            )))
        }
    }
}

struct Fields<'a> {
    text: &'a str,
    second: &'a str,
    minute: &'a str,
    hour: &'a str,
    day: &'a str,
    month: &'a str,
    weekday: &'a str,
    year: &'a str,
}

impl<'a> Fields<'a> {
    /// Also returns the dialect: `dialect` if it is set, or else the default for the field count.
    fn split(text: &'a str, dialect: Option<Dialect>) -> Result<(Self, Dialect), ErrorDetail> {
        let words: Vec<&str> = text.split_whitespace().collect();
        if words.iter().any(|word| word.starts_with(',') || word.ends_with(',')) {
            return Err(ErrorDetail::new(
                "a field starts or ends with a comma; write lists without spaces, as in `MON,WED`",
            ));
        }
        let (dialect, first) = match (words.len(), dialect) {
            (5, None | Some(Dialect::Unix)) => (Dialect::Unix, 1),
            (6, None | Some(Dialect::Spring)) => (Dialect::Spring, 0),
            (6 | 7, None | Some(Dialect::Quartz)) => (Dialect::Quartz, 0),
            (count, _) => return Err(create_field_count_error(count, dialect)),
        };
        let mut all = ["0", "*", "*", "*", "*", "*", "*"];
        all[first..first + words.len()].copy_from_slice(&words);
        let [second, minute, hour, day, month, weekday, year] = all;
        Ok((Self { text, second, minute, hour, day, month, weekday, year }, dialect))
    }

    fn parse_as(&self, dialect: Dialect) -> Result<Expression, ErrorDetail> {
        let bits = |field: Field, text| field.parse(text, dialect).map(Bits::from_iter);

        let seconds = bits(Field::Second, self.second)?;
        let minutes = bits(Field::Minute, self.minute)?;
        let hours = bits(Field::Hour, self.hour)?;
        let follows_elapsed_time = starts_with_wildcard(self.minute)
            || starts_with_wildcard(self.hour)
            || minutes.len() == 60
            || hours.len() == 24;

        let rule = DayRule {
            month_days: MonthDays::parse(self.day, dialect)?,
            months: bits(Field::Month, self.month)?,
            weekdays: Weekdays::parse(self.weekday, dialect)?,
            matches_either_field: dialect == Dialect::Unix
                && !self.day.starts_with('*')
                && !self.weekday.starts_with('*'),
            years: match self.year {
                "*" => None,
                years => Some(Field::Year.parse(years, dialect)?.into()),
            },
        };
        if dialect == Dialect::Quartz && !self.has_one_question_mark() {
            return Err(ErrorDetail::new(
                "Quartz needs `?` in exactly one of the day-of-month and weekday fields; put it in \
                 the one that does not matter, as in `0 0 9 * * ?` or `0 0 9 ? * MON`",
            ));
        }
        Ok(Expression {
            text: self.text.into(),
            dialect,
            times: Times { seconds, minutes, hours, follows_elapsed_time },
            days: Days::new(rule),
        })
    }

    fn has_one_question_mark(&self) -> bool {
        (self.day == "?") != (self.weekday == "?")
    }

    fn parse_as_spring_or_quartz(&self) -> Result<Expression, ErrorDetail> {
        let spring = self.parse_as(Dialect::Spring);
        if !self.has_one_question_mark() {
            return spring;
        }
        match (spring, self.parse_as(Dialect::Quartz)) {
            (Ok(spring), Ok(quartz)) if !spring.days.has_same_days_as(&quartz.days) => {
                Err(self
                    .create_ambiguity_error(&spring.days.rule.weekdays, &quartz.days.rule.weekdays))
            }
            (Ok(spring), _) => Ok(spring),
            (Err(_), Ok(quartz)) => self.check_weekday_is_named(quartz),
            (Err(spring), Err(quartz)) => Err(if spring.is_quartz_form { quartz } else { spring }),
        }
    }

    fn create_ambiguity_error(&self, spring: &Weekdays, quartz: &Weekdays) -> ErrorDetail {
        ErrorDetail::new(format!(
            "the weekday {} is ambiguous: it is {} in Spring and {} in Quartz; write `{}` or `{}`, \
             or add `dialect = \"spring\"` or `dialect = \"quartz\"`",
            Quoted(self.weekday),
            describe::describe_weekdays(spring, "and"),
            describe::describe_weekdays(quartz, "and"),
            describe::format_weekday_field(spring),
            describe::format_weekday_field(quartz),
        ))
    }

    /// An expression with one Quartz-only term may still use Spring's weekday numbering.
    fn check_weekday_is_named(&self, quartz: Expression) -> Result<Expression, ErrorDetail> {
        let weekdays = &quartz.days.rule.weekdays;
        let has_number = self
            .weekday
            .split([',', '-'])
            .any(|part| part.starts_with(|c: char| c.is_ascii_digit()));
        let steps_differently =
            Weekdays::parse(self.weekday, Dialect::Spring).is_ok_and(|spring| spring != *weekdays);
        if !has_number && !steps_differently {
            return Ok(quartz);
        }
        Err(ErrorDetail::new(format!(
            "it has a form that only Quartz has, and the weekday {} is ambiguous: it is {} in \
             Quartz, which counts from Sunday, while Spring counts from Monday; write names \
             (`{}` for Quartz's interpretation), or add `dialect = \"quartz\"`",
            Quoted(self.weekday),
            describe::describe_weekdays(weekdays, "and"),
            describe::format_weekday_field(weekdays),
        )))
    }
}

/// Whether a field starts with `*`, or steps from zero: `0/5`, or Quartz's `/5`.
fn starts_with_wildcard(field: &str) -> bool {
    field.starts_with('*') || field.trim_start_matches('0').starts_with('/')
}

fn create_field_count_error(count: usize, dialect: Option<Dialect>) -> ErrorDetail {
    let expected = match dialect {
        Some(Dialect::Unix) => "5 for Unix: minute, hour, day of month, month and weekday",
        Some(Dialect::Spring) => {
            "6 for Spring: second, minute, hour, day of month, month and weekday"
        }
        Some(Dialect::Quartz) => {
            "6 or 7 for Quartz: second, minute, hour, day of month, month, weekday and optionally year"
        }
        None => {
            "6 (second, minute, hour, day of month, month and weekday), or 5 without the second, \
             or 7 with a year"
        }
    };
    let plural = if count == 1 { "" } else { "s" };
    ErrorDetail::new(format!("it has {count} field{plural}; write {expected}"))
}
