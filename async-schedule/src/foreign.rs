//! Explains intervals and expressions that were copied from other schedulers.

use std::time::Duration;

use crate::{format_duration, parse_duration};

const SPEL: &str = "it is a SpEL expression, which is not evaluated; write the value, or `${key}` \
    to read it from the configuration";

/// Returns the error's detail if `text` is a Spring expression such as `#{@settings.cron}`.
pub(crate) fn explain_spel(text: &str) -> Option<&'static str> {
    text.contains("#{").then_some(SPEL)
}

/// Returns the error's detail for AWS's `rate(7 minutes)` or Go's `@every 7m`.
pub(crate) fn explain_interval(text: &str) -> Option<String> {
    let parse_period = |text| parse_duration(text).ok().filter(|period| !period.is_zero());
    // A bare number has no unit in either syntax, and must not become milliseconds.
    let has_no_unit = |text: &str| !text.contains(char::is_alphabetic);
    let is_plain = |text: &&str| !has_no_unit(text) && !text.contains(['(', '@']);

    if let Some(argument) = strip_call(text, "rate") {
        let fix = match Some(argument).filter(is_plain).and_then(parse_period) {
            Some(period) => format!("write `fixed_rate = \"{}\"`", format_duration(period)),
            None => "set `fixed_rate` to a positive duration with a unit".to_owned(),
        };
        return Some(format!("it is an EventBridge rate; {fix}"));
    }
    let argument = strip_prefix_ignoring_case(text.trim(), "@every")?;
    let fix = match Some(argument).filter(is_plain).and_then(parse_period) {
        Some(period) => {
            // Go's cron truncates the period to whole seconds, and waits for it before the first run.
            let period = format_duration(Duration::from_secs(period.as_secs().max(1)));
            format!("write `fixed_rate = \"{period}\", initial_delay = \"{period}\"`")
        }
        None => {
            "set `fixed_rate` and `initial_delay` to a positive duration with a unit".to_owned()
        }
    };
    Some(format!("`@every` is an interval of Go's cron; {fix}"))
}

/// Returns the argument of `function(argument)`.
pub(crate) fn strip_call<'a>(text: &'a str, function: &str) -> Option<&'a str> {
    let parenthesized = strip_prefix_ignoring_case(text.trim(), function)?.trim_start();
    Some(parenthesized.strip_prefix('(')?.strip_suffix(')')?.trim())
}

pub(crate) fn strip_prefix_ignoring_case<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    let (start, rest) = text.split_at_checked(prefix.len())?;
    start.eq_ignore_ascii_case(prefix).then_some(rest)
}
