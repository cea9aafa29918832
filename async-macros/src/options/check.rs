//! Checks of single values, with the parsers that the runtime applies to the same text.

use std::fmt::Display;
use std::str::FromStr;

use springtide_schedule::{parse_concurrency, parse_duration, parse_multiplier, parse_zone};

/// Validates a value. The error states the cause and the fix.
pub(crate) type Check = fn(&str) -> Result<(), String>;

fn to_check_result<T>(parsed: Result<T, impl Display>) -> Result<(), String> {
    parsed.map(drop).map_err(|error| error.to_string())
}

pub(crate) fn parses_as<T: FromStr<Err: Display>>(text: &str) -> Result<(), String> {
    to_check_result(text.parse::<T>())
}

pub(crate) fn check_name(text: &str) -> Result<(), String> {
    if text.trim().is_empty() {
        return Err("a name cannot be empty; write a name, or omit the option".into());
    }
    Ok(())
}

pub(crate) fn check_zone(text: &str) -> Result<(), String> {
    to_check_result(parse_zone(text))
}

pub(crate) fn check_duration(text: &str) -> Result<(), String> {
    to_check_result(parse_duration(text))
}

pub(crate) fn check_period(text: &str) -> Result<(), String> {
    check_positive_duration(
        text,
        r#"a period of zero would run the job continuously; write a positive duration such as "1s""#,
    )
}

pub(crate) fn check_timeout(text: &str) -> Result<(), String> {
    check_positive_duration(
        text,
        "a timeout of zero would cancel every call immediately; for no limit, omit `timeout`",
    )
}

pub(crate) fn check_nonzero_duration(text: &str) -> Result<(), String> {
    check_positive_duration(
        text,
        "a duration of zero has no effect here; write a positive one, or omit the option",
    )
}

pub(crate) fn check_multiplier(text: &str) -> Result<(), String> {
    to_check_result(parse_multiplier(text))
}

pub(crate) fn check_concurrency(text: &str) -> Result<(), String> {
    to_check_result(parse_concurrency(text))
}

fn check_positive_duration(text: &str, zero_message: &str) -> Result<(), String> {
    match parse_duration(text) {
        Ok(duration) if duration.is_zero() => Err(zero_message.into()),
        parsed => to_check_result(parsed),
    }
}

pub(crate) fn check_retry_count(text: &str) -> Result<(), String> {
    to_check_result(text.trim().parse::<u32>().map_err(|_| {
        format!(
            "`{text}` is not a number of retries; write an integer from 0 to {}, as in `retry = 3`",
            u32::MAX
        )
    }))
}
