//! Describes an expression in English. It uses the parsed values, so equivalent expressions have
//! the same description.

use super::bits::Bits;
use super::day_fields::{MonthDays, Weekdays};
use super::days::{DayRule, EVERY_MONTH};
use super::times::Times;
use crate::names::{MONTHS, WEEKDAYS, join_with_conjunction};

const DEFERRED: &str = "the calendar's first day on or after";

pub(super) fn describe_schedule(times: &Times, rule: &DayRule) -> String {
    let times = match describe_clock_times(times) {
        Some(times) if is_every_day(rule) => format!("{times} every day"),
        Some(times) => times,
        None => describe_repeating_times(times),
    };
    let days = describe_days(rule);
    if days.is_empty() { times } else { format!("{times} {days}") }
}

/// "at 09:00 and 17:00", if listing the times is the clearest description.
fn describe_clock_times(times: &Times) -> Option<String> {
    let per_hour = times.minutes.len() * times.seconds.len();
    let is_irregular = per_hour == 1 && find_step(&collect_values(times.hours)).is_none();
    if per_hour * times.hours.len() > 4 && !is_irregular {
        return None;
    }
    let mut all = Vec::new();
    for hour in times.hours.iter() {
        for minute in times.minutes.iter() {
            all.extend(times.seconds.iter().map(|second| format_time(times, hour, minute, second)));
        }
    }
    Some(format!("at {}", join_with_conjunction(all, "and")))
}

fn format_time(times: &Times, hour: u32, minute: u32, second: u32) -> String {
    if times.seconds == Bits::range(0, 0) {
        format!("{hour:02}:{minute:02}")
    } else {
        format!("{hour:02}:{minute:02}:{second:02}")
    }
}

fn describe_repeating_times(times: &Times) -> String {
    let (seconds, minutes, hours) =
        (collect_values(times.seconds), collect_values(times.minutes), collect_values(times.hours));
    if let (&[second], &[minute], Some(step)) = (&*seconds, &*minutes, find_step(&hours)) {
        let every = format_every(step, "hour");
        if find_period(&hours, 24).is_none() {
            let [first, last] = [hours[0], hours[hours.len() - 1]]
                .map(|hour| format_time(times, hour, minute, second));
            return format!("{every} from {first} to {last}");
        } else if (minute, second) == (0, 0) {
            return every;
        }
    }

    // Each phrase either repeats by itself ("every 5 seconds") or needs the next unit after it
    // ("at second 5" "of every minute").
    let (phrase, repeats) = match (&*seconds, find_period(&seconds, 60), find_period(&minutes, 60))
    {
        ([0], _, Some(step)) => (format_every(step, "minute"), true),
        ([0], _, None) => (format!("at {}", format_unit_values("minute", &minutes)), false),
        (_, Some(step), Some(1)) => (format_every(step, "second"), true),
        (_, second_step, minute_step) => {
            let seconds = match second_step {
                Some(step) => format!("{} during", format_every(step, "second")),
                None => format!("at {} of", format_unit_values("second", &seconds)),
            };
            let minutes = minute_step.map_or_else(
                || format_unit_values("minute", &minutes),
                |step| format_every_nth(step, "minute"),
            );
            (format!("{seconds} {minutes}"), minute_step.is_some())
        }
    };
    let preposition = if repeats { "during" } else { "of" };
    match (find_period(&hours, 24), find_runs(&hours)) {
        (Some(1), _) if repeats => phrase,
        (Some(step), _) if hours.len() > 3 => {
            format!("{phrase} {preposition} {}", format_every_nth(step, "hour"))
        }
        (_, runs) if runs.len() > 3 => {
            format!("{phrase} {preposition} {}", format_unit_values("hour", &hours))
        }
        (_, runs) => {
            let windows =
                runs.iter().map(|(first, last)| format!("from {first:02}:00 to {last:02}:59"));
            let each = if repeats { "" } else { " of every hour" };
            format!("{phrase}{each} {}", join_with_conjunction(windows, "and"))
        }
    }
}

fn is_every_day(rule: &DayRule) -> bool {
    let (by_date, by_weekday) = (rule.month_days.is_every_day(), rule.weekdays.is_every_day());
    if rule.matches_either_field { by_date || by_weekday } else { by_date && by_weekday }
}

/// "on the 1st of March in 2030"; nothing for every day of every year.
pub(super) fn describe_days(rule: &DayRule) -> String {
    let months = (rule.months != EVERY_MONTH).then(|| {
        join_with_conjunction(
            format_ranges(&collect_values(rule.months), |month| MONTHS[month as usize - 1].into()),
            "and",
        )
    });
    let dates = format!(
        "on {} of {}",
        describe_month_days(&rule.month_days),
        months.as_deref().unwrap_or("the month")
    );
    let in_months =
        |preposition: &str| months.as_ref().map(|months| format!("{preposition} {months}"));
    let on_weekdays = format!("on {}", describe_weekdays(&rule.weekdays, "and"));

    let mut phrases = Vec::new();
    if is_every_day(rule) {
        phrases.extend(in_months("in"));
    } else if rule.weekdays.is_every_day() {
        phrases.push(dates);
    } else if rule.month_days.is_every_day() {
        let is_weekly = !(rule.weekdays.plain.is_empty() && rule.weekdays.deferred.is_empty());
        phrases.push(on_weekdays);
        phrases.extend(in_months(if is_weekly { "in" } else { "of" }));
    } else if rule.matches_either_field {
        phrases.push(format!("{dates} and {on_weekdays}"));
        phrases.extend(in_months("in"));
    } else {
        phrases.push(format!("{dates} if it falls on {}", describe_weekdays(&rule.weekdays, "or")));
    }
    phrases.extend(rule.years.as_deref().map(|years| match find_stride(years) {
        Some((step, first, last)) => {
            format!("in {} from {first} to {last}", format_every_nth(step, "year"))
        }
        None => format!(
            "in {}",
            join_with_conjunction(format_ranges(years, |year| year.to_string()), "and")
        ),
    }));
    phrases.join(" ")
}

fn describe_month_days(days: &MonthDays) -> String {
    let before_last = |offset| match offset {
        0 => "the last day".to_owned(),
        1 => "the day before the last day".to_owned(),
        _ => format!("the {} day before the last day", format_ordinal(offset)),
    };
    let plain = collect_values(days.plain);
    let mut phrases = match find_stride(&plain) {
        Some((step, first, last)) => {
            vec![format!(
                "{} from the {} to the {}",
                format_every_nth(step, "day"),
                format_ordinal(first),
                format_ordinal(last)
            )]
        }
        None => format_ranges(&plain, |day| format!("the {}", format_ordinal(day))),
    };
    phrases.extend(
        days.weekday_near
            .iter()
            .map(|day| format!("the weekday nearest the {}", format_ordinal(day))),
    );
    phrases
        .extend(days.deferred.iter().map(|day| format!("{DEFERRED} the {}", format_ordinal(day))));
    phrases.extend(days.before_last.iter().map(before_last));
    phrases.extend(days.weekday_near_before_last.iter().map(|offset| match offset {
        0 => "the last weekday".to_owned(),
        _ => format!("the weekday nearest {}", before_last(offset)),
    }));
    join_with_conjunction(phrases, "and")
}

/// "Monday to Friday and the last Sunday".
pub(super) fn describe_weekdays(days: &Weekdays, conjunction: &str) -> String {
    let name = |day: u32| WEEKDAYS[day as usize % 7];
    // Sunday comes last, unless it starts a run such as Sunday to Thursday.
    let sunday = if days.plain.contains(1) && days.plain.contains(2) && !days.plain.contains(6) {
        0
    } else {
        7
    };
    let mut plain: Vec<u32> =
        days.plain.iter().map(|day| if day == 0 { sunday } else { day }).collect();
    plain.sort_unstable();

    let mut phrases = format_ranges(&plain, |day| name(day).into());
    let weeks = ["first", "second", "third", "fourth", "fifth", "last"];
    for (week, days) in weeks.iter().zip(days.nth.iter().chain([&days.last])) {
        phrases.extend(days.iter().map(|day| format!("the {week} {}", name(day))));
    }
    phrases.extend(days.deferred.iter().map(|day| format!("{DEFERRED} {}", name(day))));
    join_with_conjunction(phrases, conjunction)
}

/// The weekday field written with names, which every dialect interprets identically: `MON-FRI`.
pub(super) fn format_weekday_field(days: &Weekdays) -> String {
    let name = |day: u32| WEEKDAYS[day as usize][..3].to_ascii_uppercase();
    let mut terms = Vec::new();
    for (first, last) in find_runs(&collect_values(days.plain)) {
        terms.push(if first == last {
            name(first)
        } else {
            format!("{}-{}", name(first), name(last))
        });
    }
    let suffixes = ["#1", "#2", "#3", "#4", "#5", "L", "C"];
    for (suffix, days) in suffixes.iter().zip(days.nth.iter().chain([&days.last, &days.deferred])) {
        terms.extend(days.iter().map(|day| name(day) + suffix));
    }
    terms.join(",")
}

fn collect_values(bits: Bits) -> Vec<u32> {
    bits.iter().collect()
}

/// The distance between values, if there are several and they are evenly spaced.
fn find_step(values: &[u32]) -> Option<u32> {
    let step = values.get(1)? - values[0];
    values.windows(2).all(|pair| pair[1] - pair[0] == step).then_some(step)
}

/// The step, if values start at zero and stay evenly spaced into the next cycle.
fn find_period(values: &[u32], cycle: u32) -> Option<u32> {
    find_step(values).filter(|step| values[0] == 0 && values[values.len() - 1] + step == cycle)
}

/// The step, first and last of evenly spaced values that are too many to list.
fn find_stride(values: &[u32]) -> Option<(u32, u32, u32)> {
    let step = find_step(values).filter(|&step| step > 1 && values.len() > 4)?;
    Some((step, values[0], values[values.len() - 1]))
}

/// The first and last of each run of consecutive values.
fn find_runs(values: &[u32]) -> Vec<(u32, u32)> {
    values.chunk_by(|a, b| a + 1 == *b).map(|run| (run[0], run[run.len() - 1])).collect()
}

/// The values by name, with three or more in a row as "first to last".
fn format_ranges(values: &[u32], name: impl Fn(u32) -> String) -> Vec<String> {
    let phrases = find_runs(values).into_iter().flat_map(|(first, last)| match last - first {
        0 | 1 => (first..=last).map(&name).collect(),
        _ => vec![format!("{} to {}", name(first), name(last))],
    });
    phrases.collect()
}

/// "minute 5", "minutes 5 and 10 to 20" or "every 7th minute from 0 to 56".
fn format_unit_values(unit: &str, values: &[u32]) -> String {
    if let Some((step, first, last)) = find_stride(values) {
        return format!("{} from {first} to {last}", format_every_nth(step, unit));
    }
    let plural = if values.len() == 1 { "" } else { "s" };
    format!(
        "{unit}{plural} {}",
        join_with_conjunction(format_ranges(values, |value| value.to_string()), "and")
    )
}

fn format_every(step: u32, unit: &str) -> String {
    if step == 1 { format!("every {unit}") } else { format!("every {step} {unit}s") }
}

fn format_every_nth(step: u32, unit: &str) -> String {
    if step == 1 {
        format!("every {unit}")
    } else {
        format!("every {} {unit}", format_ordinal(step))
    }
}

fn format_ordinal(number: u32) -> String {
    let suffix = match (number % 100, number % 10) {
        (11..=13, _) | (_, 0 | 4..) => "th",
        (_, 1) => "st",
        (_, 2) => "nd",
        (_, 3) => "rd",
    };
    format!("{number}{suffix}")
}
