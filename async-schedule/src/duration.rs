use std::time::Duration;

use jiff::{Span, SpanRelativeTo};

use crate::foreign::{explain_interval, explain_spel};
use crate::{ParseError, names};

/// A hundred years.
const MAX_DURATION: Duration = Duration::from_hours(36_525 * 24);

const MALFORMED: &str = "write numbers with units (d, h, m, s, ms), the largest first, such as \
    `5s` or `1h30m`; or ISO 8601, such as `PT5S`; or an integer number of milliseconds; in total at \
    most 100 years";
const NEGATIVE: &str = "it is negative; write a duration without `-` or `ago`";
const TOO_LONG: &str = "it is over 100 years; write at most `36525d`";
const VARIABLE_LENGTH_UNIT: &str = "months and years vary in length; write days, such as `30d`, or use a cron \
    expression";

/// Parses a duration: `"5s"`, `"1h30m"`, `"1d"`, `"PT5S"` or a number of milliseconds.
///
/// Letter case and spacing do not matter, and digits can be grouped as in `45_000`. A day is 24
/// hours and a week is 7 days.
///
/// ```
/// use std::time::Duration;
/// use springtide_schedule::parse_duration;
///
/// assert_eq!(parse_duration("1h 30m"), Ok(Duration::from_mins(90)));
/// assert_eq!(parse_duration("500"), Ok(Duration::from_millis(500)));
/// ```
///
/// # Errors
///
/// If the text is in none of these formats, is negative, contains months or years, or exceeds 100
/// years.
pub fn parse_duration(text: &str) -> Result<Duration, ParseError> {
    parse_any_format(text).map_err(|detail| {
        let foreign = explain_spel(text).map(str::to_owned).or_else(|| explain_interval(text));
        ParseError::new("duration", text, foreign.as_deref().unwrap_or(detail))
    })
}

fn parse_any_format(text: &str) -> Result<Duration, &'static str> {
    let text = remove_digit_separators(text.trim()).to_ascii_lowercase();
    let duration = if names::is_digits(&text) {
        Duration::from_millis(text.parse().map_err(|_| TOO_LONG)?)
    } else if text.starts_with('-') {
        return Err(NEGATIVE);
    } else {
        parse_with_units(&text)?
    };
    if duration > MAX_DURATION { Err(TOO_LONG) } else { Ok(duration) }
}

/// Removes each underscore that is between two digits.
fn remove_digit_separators(text: &str) -> String {
    let is_digit = |character: char| character.is_ascii_digit();
    let is_separator =
        |index: usize| text[..index].ends_with(is_digit) && text[index + 1..].starts_with(is_digit);
    let kept = text.char_indices().filter(|&(index, it)| it != '_' || !is_separator(index));
    kept.map(|(_, character)| character).collect()
}

fn parse_with_units(text: &str) -> Result<Duration, &'static str> {
    let is_iso = text.starts_with('p');
    let words: Vec<&str> = text.split_whitespace().collect();
    let span: Span = words.join(if is_iso { "" } else { " " }).parse().map_err(|_| MALFORMED)?;
    if span.get_years() != 0 || span.get_months() != 0 {
        return Err(VARIABLE_LENGTH_UNIT);
    }
    let signed = span.to_duration(SpanRelativeTo::days_are_24_hours()).map_err(|_| TOO_LONG)?;
    signed.try_into().map_err(|_| NEGATIVE)
}

/// Formats a duration exactly, in a format that [`parse_duration`] accepts.
///
/// ```
/// use std::time::Duration;
/// use springtide_schedule::format_duration;
///
/// assert_eq!(format_duration(Duration::from_mins(90)), "1h 30m");
/// assert_eq!(format_duration(Duration::ZERO), "0s");
/// ```
pub fn format_duration(duration: Duration) -> String {
    let seconds = duration.as_secs();
    let nanoseconds = u64::from(duration.subsec_nanos());
    let parts = [
        (seconds / 86_400, "d"),
        (seconds / 3600 % 24, "h"),
        (seconds / 60 % 60, "m"),
        (seconds % 60, "s"),
        (nanoseconds / 1_000_000, "ms"),
        (nanoseconds / 1000 % 1000, "us"),
        (nanoseconds % 1000, "ns"),
    ];
    let parts: Vec<String> = parts
        .into_iter()
        .filter(|&(count, unit)| count > 0 || (duration.is_zero() && unit == "s"))
        .map(|(count, unit)| format!("{count}{unit}"))
        .collect();
    parts.join(" ")
}
