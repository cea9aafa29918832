//! Rejects other schedulers' cron syntax, with an equivalent that fires at the same times.

use jiff::civil::DateTime;

use super::Dialect;
use super::error::ErrorDetail;
use super::parse::parse_native;
use crate::error::Quoted;
use crate::foreign::{explain_interval, explain_spel, strip_call, strip_prefix_ignoring_case};
use crate::parse_zone;

const DISABLED: &str = "`-` disables a job only in `#[scheduled]` or the configuration; at run \
    time, call `Job::pause`, or do not schedule the job";
const JENKINS: &str = "Jenkins's `H` is a hash of the job's name there, so the expression alone \
    does not determine its times; replace each `H` with the value in the next run that Jenkins shows";
const EVENTBRIDGE_ZONE: &str =
    "with `zone = \"UTC\"` unless the schedule has a time zone of its own";

/// Returns `None` unless `text` is in a syntax that no [`Dialect`] accepts.
pub(super) fn explain_foreign_syntax(text: &str, dialect: Option<Dialect>) -> Option<ErrorDetail> {
    let message = match split_zone_prefix(text) {
        Some((zone, rest)) => explain_zone_prefix(zone, rest, dialect),
        None => explain_expression(text)?,
    };
    Some(ErrorDetail::new(message))
}

fn explain_expression(text: &str) -> Option<String> {
    let fields: Vec<_> = text.split_whitespace().collect();
    let is_hash = |term: &str| matches!(term.split(['/', '(']).next(), Some("H" | "h"));
    if text == "-" {
        Some(DISABLED.into())
    } else if let Some(message) = explain_spel(text) {
        Some(message.into())
    } else if let Some(argument) = strip_call(text, "cron") {
        let fix = translate_eventbridge(&argument.split_whitespace().collect::<Vec<_>>());
        Some(format!("it is in EventBridge's syntax; {fix}"))
    } else if let Some(argument) = strip_call(text, "at") {
        Some(format!("it is a one-time EventBridge schedule; {}", translate_instant(argument)))
    } else if let Some(message) = explain_interval(text) {
        Some(message)
    } else if let [_, _, "?", _, _, _] | [_, _, _, _, "?", _] = fields[..] {
        Some(format!(
            "`?` is not valid in the hour or month field, but is in EventBridge's order, which has \
             no second and ends in a year; if it is from EventBridge, {}",
            translate_eventbridge(&fields),
        ))
    } else {
        fields.iter().flat_map(|field| field.split(',')).any(is_hash).then(|| JENKINS.into())
    }
}

/// Splits `CRON_TZ=Europe/Oslo 20 4 * * *` into its zone and its expression.
fn split_zone_prefix(text: &str) -> Option<(&str, &str)> {
    let rest = ["CRON_TZ", "TZ"].iter().find_map(|name| strip_prefix_ignoring_case(text, name))?;
    let rest = rest.trim_start().strip_prefix('=')?.trim_start();
    let (zone, expression) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
    Some((zone.trim_matches(['"', '\'']), expression.trim()))
}

fn explain_zone_prefix(zone: &str, expression: &str, dialect: Option<Dialect>) -> String {
    const CAUSE: &str = "the time zone is not part of the expression";

    // In `TZ`, `UTC+3` is west of Greenwich. In `zone` it is east.
    let has_ambiguous_sign = zone.contains(['+', '-']) && !zone.contains('/');
    let zone_fix = match parse_zone(zone) {
        Ok(_) if !has_ambiguous_sign => format!("`zone = \"{zone}\"`"),
        _ => format!("`zone` set to the IANA name of {}", Quoted(zone)),
    };
    let error = explain_expression(expression)
        .or_else(|| parse_native(expression, dialect).err().map(ErrorDetail::into_message));
    if let Some(error) = error {
        return format!("{CAUSE}; remove the prefix, and use {zone_fix}. Also, {error}");
    }
    let expression = expression.split_whitespace().collect::<Vec<_>>().join(" ");
    format!("{CAUSE}; write `{expression}` with {zone_fix}")
}

/// The `fields` are Quartz's without the second, and with a mandatory year.
fn translate_eventbridge(fields: &[&str]) -> String {
    const GENERAL_FIX: &str = "write `0` for the second and then its six fields, with `?` in one \
        day field and a year up to 2099";

    let [_, _, _, _, weekday, year] = fields else { return GENERAL_FIX.into() };
    // Seven fields select Quartz, whose weekday numbers and steps are EventBridge's.
    let needs_year = *year != "*" || weekday.contains(|c: char| c.is_ascii_digit());
    let equivalent = format!("0 {}", fields[..5 + usize::from(needs_year)].join(" "));
    match parse_native(&equivalent, Some(Dialect::Quartz)) {
        Ok(_) => format!("write `{equivalent}`, {EVENTBRIDGE_ZONE}"),
        Err(_) => GENERAL_FIX.into(),
    }
}

fn translate_instant(text: &str) -> String {
    let equivalent = text.parse::<DateTime>().ok().map(|time| {
        let (second, minute, hour) = (time.second(), time.minute(), time.hour());
        format!("{second} {minute} {hour} {} {} ? {}", time.day(), time.month(), time.year())
    });
    match equivalent.filter(|it| parse_native(it, None).is_ok()) {
        Some(equivalent) => format!("write `{equivalent}`, {EVENTBRIDGE_ZONE}"),
        None => "use the trigger `Once::at`".into(),
    }
}
