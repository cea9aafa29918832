//! Random expressions, checked against an evaluator that visits every day or every minute.

mod generate;

use std::iter;

use fastrand::Rng;
use jiff::civil::{Date, DateTime, Weekday, date};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, ToSpan};
use springtide_schedule::{Calendar, Cron, Dialect, parse_zone};

use crate::generate::{Days, Field, iterate_days_from};

const DIALECTS: [Dialect; 3] = [Dialect::Spring, Dialect::Quartz, Dialect::Unix];
const MINUTE: SignedDuration = SignedDuration::from_mins(1);

/// Each zone with a year that has an unusual transition.
const ZONES: [(&str, i16); 14] = [
    ("Europe/Berlin", 2027),
    ("America/New_York", 2050),  // past the listed changes
    ("America/New_York", 1965),  // negative timestamps
    ("America/Santiago", 2027),  // at midnight, back into the day before
    ("America/Havana", 2027),    // midnight occurs twice
    ("America/Sao_Paulo", 2018), // at midnight, for the last time
    ("Africa/Cairo", 2027),
    ("America/St_Johns", 2005),    // at one minute past midnight
    ("Australia/Lord_Howe", 2027), // by half an hour
    ("Asia/Pyongyang", 2015),      // by half an hour, at midnight
    ("Asia/Kathmandu", 1985),      // by a quarter of an hour
    ("Antarctica/Troll", 2027),    // by two hours
    ("Pacific/Apia", 2011),        // over a whole day
    ("Pacific/Kwajalein", 1969),   // back by 23 hours
];

fn format_expression(
    dialect: Dialect,
    second: i8,
    minute: &str,
    hour: &str,
    days: &Days,
) -> String {
    match dialect {
        Dialect::Unix => format!("{minute} {hour} {}", days.text),
        _ => format!("{second} {minute} {hour} {}", days.text),
    }
}

/// Returns `None` if the expression matches no date, after confirming that with the evaluator.
fn parse_or_confirm_empty(text: &str, dialect: Dialect, days: &Days) -> Option<Cron> {
    let result = Cron::parse_as(text, dialect);
    if let Err(error) = &result {
        assert!(error.to_string().contains("does not exist"), "{dialect}: {error}");
        let mut dates = iterate_days_from(date(2020, 1, 1)).take(28 * 366);
        assert!(!dates.any(|date| days.matches(date)), "{dialect}: {error}");
    }
    result.ok()
}

/// Returns the fire times found by advancing the zone's clock one minute at a time.
fn simulate_clock(
    zone: &TimeZone,
    (start, end): (Timestamp, Timestamp),
    second: i8,
    follows_elapsed_time: bool,
    matches: impl Fn(DateTime) -> bool,
) -> Vec<Timestamp> {
    let mut fires = Vec::new();
    let mut max_wall_time = zone.to_datetime(start - MINUTE);
    for now in iter::successors(Some(start), |&now| Some(now + MINUTE)).take_while(|&now| now < end)
    {
        let wall_time = zone.to_datetime(now);
        let is_first_pass = wall_time > max_wall_time;
        let mut skipped = false;
        while max_wall_time < wall_time {
            max_wall_time += MINUTE;
            skipped |= max_wall_time < wall_time && matches(max_wall_time);
        }
        if skipped && !follows_elapsed_time {
            fires.push(now);
        }
        if matches(wall_time) && (is_first_pass || follows_elapsed_time) {
            fires.push(now + second.seconds());
        }
    }
    fires.dedup();
    fires
}

#[test]
fn matches_model_around_zone_transitions() {
    let mut random = Rng::with_seed(1);
    let mut compared_count = 0;
    for (name, year) in ZONES.into_iter().cycle().take(ZONES.len() * 12) {
        let zone = parse_zone(name).unwrap();
        let new_year = TimeZone::UTC.to_timestamp(date(year, 1, 1).into()).unwrap();
        let changes = zone.following(new_year).map(|change| change.timestamp());
        let changes: Vec<_> = changes.take_while(|&at| at < new_year + 8784.hours()).collect();
        let change = random.choice(changes).unwrap();

        let dialect = random.choice(DIALECTS).unwrap();
        let second = if dialect == Dialect::Unix { 0 } else { random.i8(0..2) * 30 };
        let minute = Field::new(&mut random, dialect, 0, 59);
        let hour = if random.bool() {
            let hour_before = zone.to_datetime(change - MINUTE).hour();
            Field::single((i16::from(hour_before) + random.i16(0..2)) % 24)
        } else {
            Field::new(&mut random, dialect, 0, 23)
        };
        let days =
            if random.u8(..4) == 0 { Days::new(&mut random, dialect) } else { Days::all(dialect) };
        let text = format_expression(dialect, second, &minute.text, &hour.text, &days);
        let Some(cron) = parse_or_confirm_empty(&text, dialect, &days) else {
            continue;
        };

        let (start, end) = (change - 80.hours(), change + 80.hours());
        let is_wildcard = minute.is_wildcard(60) || hour.is_wildcard(24);
        let fires = simulate_clock(&zone, (start, end), second, is_wildcard, |time| {
            minute.contains(time.minute())
                && hour.contains(time.hour())
                && days.matches(time.date())
        });

        let near = (-2..=2).map(|seconds| change + seconds.seconds());
        let anywhere = [2, 80].repeat(30).into_iter().map(|hours: i64| {
            change + random.i64(-hours * 3_600_000..hours * 3_600_000).milliseconds()
        });
        for after in fires.iter().copied().chain(near).chain(anywhere) {
            let expected = fires.get(fires.partition_point(|&fire| fire <= after)).copied();
            let actual = cron.next_after(after, &zone).filter(|&fire| fire < end);
            assert_eq!(actual, expected, "{dialect} `{text}` in {name} after {after}");
            compared_count += usize::from(expected.is_some());
        }
    }
    assert!(compared_count > 10_000, "only {compared_count} fire times were compared");
}

/// A calendar, and the same exclusions as a predicate.
fn generate_calendar(random: &mut Rng, start: Date) -> (Calendar, impl Fn(Date) -> bool + use<>) {
    let weekdays: Vec<Weekday> =
        Weekday::Monday.cycle_forward().take(7).filter(|_| random.u8(..4) == 0).collect();
    let dates: Vec<Date> = (0..60).map(|_| start + random.i32(0..400).days()).collect();
    let yearly: Vec<(i8, i8)> = (0..10).map(|_| (random.i8(1..=12), random.i8(1..=29))).collect();

    let mut calendar = Calendar::new().exclude_weekdays(weekdays.clone());
    calendar = dates.iter().copied().fold(calendar, Calendar::exclude_date);
    for &(month, day) in &yearly {
        calendar = calendar.exclude_yearly(month, day);
    }
    (calendar, move |date: Date| {
        weekdays.contains(&date.weekday())
            || dates.contains(&date)
            || yearly.contains(&(date.month(), date.day()))
    })
}

#[test]
fn matches_model_with_and_without_calendar() {
    let mut random = Rng::with_seed(2);
    let mut compared_count = 0;
    for _ in 0..600 {
        let dialect = random.choice(DIALECTS).unwrap();
        let days = Days::new(&mut random, dialect);
        let text = format_expression(dialect, 0, "0", "12", &days);
        let Some(cron) = parse_or_confirm_empty(&text, dialect, &days) else {
            continue;
        };
        let zone = parse_zone(random.choice(ZONES).unwrap().0).unwrap();
        let noon = |date: Date| zone.to_timestamp(date.at(12, 0, 0, 0)).unwrap();

        let start = date(random.choice([2023, 2027, 2035, 2099]).unwrap(), 1, 1)
            + random.i32(0..365).days();
        let (calendar, is_excluded) = generate_calendar(&mut random, start);
        let (mut plain, mut in_calendar, mut is_pending) = (Vec::new(), Vec::new(), false);
        for date in iterate_days_from(start - 100.days()).take(900) {
            let matches = days.matches(date);
            plain.extend(matches.then(|| noon(date)));
            if is_excluded(date) {
                is_pending |= days.defers(date);
            } else {
                in_calendar.extend((matches || is_pending).then(|| noon(date)));
                is_pending = false;
            }
        }

        let end = noon(start + 800.days());
        for after in iter::repeat_with(|| noon(start) + random.i32(0..18_000).hours()).take(25) {
            let next = |fires: &[Timestamp]| fires.iter().copied().find(|&fire| fire > after);
            let actual = (
                cron.next_after(after, &zone).filter(|&fire| fire < end),
                cron.next_after_in(after, &zone, &calendar).filter(|&fire| fire < end),
            );
            assert_eq!(
                actual,
                (next(&plain), next(&in_calendar)),
                "{dialect} `{text}` after {after}"
            );
            compared_count += usize::from(actual.1.is_some());
        }
    }
    assert!(compared_count > 10_000, "only {compared_count} fire times were compared");
}
