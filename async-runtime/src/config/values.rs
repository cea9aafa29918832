//! Parsers for configuration values. Each error states the value and the fix.

use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

pub(crate) fn parse_text(value: &str) -> Result<String, String> {
    if value.is_empty() {
        Err("it is empty; set a value or remove it".into())
    } else {
        Ok(value.to_owned())
    }
}

pub(crate) fn parse_count<T: FromStr>(value: &str) -> Result<T, String> {
    let digits = value.replace('_', "");
    // YAML's numbers arrive as they were written.
    let digits = match digits.strip_prefix("0x").map(|hex| u64::from_str_radix(hex, 16)) {
        Some(Ok(number)) => number.to_string(),
        _ => digits.strip_suffix(".0").unwrap_or(&digits).to_owned(),
    };
    digits.parse().map_err(|_| {
        format!("`{value}` is not a count; write a non-negative integer, such as `10`")
    })
}

pub(crate) fn parse_duration(value: &str) -> Result<Duration, String> {
    springtide_schedule::parse_duration(value).map_err(|error| error.to_string())
}

pub(crate) fn parse_positive_duration(value: &str) -> Result<Duration, String> {
    let duration = parse_duration(value)?;
    if duration.is_zero() {
        Err(format!("`{value}` is zero; write a positive duration such as `5s`"))
    } else {
        Ok(duration)
    }
}

pub(crate) fn parse_bool(value: &str) -> Result<bool, String> {
    match &*value.trim().to_ascii_lowercase() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        _ => Err(format!("`{value}` is not a boolean; write `true` or `false`")),
    }
}

pub(crate) fn parse_from_str<T: FromStr<Err: Display>>(value: &str) -> Result<T, String> {
    value.parse().map_err(|error: T::Err| error.to_string())
}
