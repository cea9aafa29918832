//! Durations, zones, calendars, policies, placeholders and suggestions.

use std::fmt::Debug;
use std::time::Duration;

use jiff::ToSpan;
use jiff::civil::{Date, Weekday, date};
use springtide_schedule::{
    Calendar, Dialect, Missed, Overlap, ParseError, format_duration, nearest, parse_duration,
    parse_zone, placeholder,
};

#[track_caller]
fn assert_error_contains(result: Result<impl Debug, ParseError>, expected: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(expected), "{message}");
}

#[test]
fn parses_duration_formats() {
    for text in
        ["90m", "1h30m", " 1H\t30 M ", "1.5h", "1 hour, 30 minutes", "pt1h30m", "PT 90M", "5400000"]
    {
        assert_eq!(parse_duration(text), Ok(Duration::from_mins(90)), "{text}");
    }
    for text in ["1d", "P1D", "1 day", "86400000ms"] {
        assert_eq!(parse_duration(text), Ok(Duration::from_hours(24)), "{text}");
    }
    assert_eq!(parse_duration("0"), Ok(Duration::ZERO));
}

#[test]
fn rejects_invalid_durations() {
    for (texts, expected) in [
        (&["-5", "-5s", "-PT5S", "5s ago"][..], "negative"),
        (&["1mo", "P1M", "2 years"], "write days"),
        (&["36526d", "3155760000001", "99999999999999999999999"], "over 100 years"),
        (&["", "soon", "5x", "1.5", "30m1h"], "such as `5s`"),
    ] {
        for text in texts {
            assert_error_contains(parse_duration(text), expected);
        }
    }
}

#[test]
fn formatted_duration_round_trips() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let duration = Duration::from_nanos(random.u64(..1 << 61) >> random.u32(..61));
        assert_eq!(parse_duration(&format_duration(duration)), Ok(duration));
    }
    assert_eq!(format_duration(Duration::from_millis(86_401_500)), "1d 1s 500ms");
}

#[test]
fn parses_zone_formats() {
    let january = "2027-01-15T00:00Z".parse().unwrap();
    for (texts, minutes) in [
        (&["UTC", "utc", "Z", "GMT", "+00:00"][..], 0),
        (&["+08:00", "+8", "GMT+8", "utc + 08", "UT+0800", "asia/SHANGHAI"], 480),
        (&["-03:30", "GMT-3:30", "-330", "America/St_Johns"], -210),
        (&[" america/new york ", "US/Eastern", "Etc/GMT+5"], -300),
    ] {
        for text in texts {
            assert_eq!(
                parse_zone(text).unwrap().to_offset(january).seconds(),
                minutes * 60,
                "{text}"
            );
        }
    }
}

#[test]
fn rejects_invalid_zones() {
    for (text, expected) in [
        ("Europe/Berln", "did you mean `Europe/Berlin`?"),
        ("Eurpoe/London", "did you mean `Europe/London`?"),
        ("America/NewYork", "did you mean `America/New_York`?"),
        ("tokyo", "did you mean `Asia/Tokyo`?"),
        ("Europ/Istanbul", "did you mean `Europe/Istanbul`?"),
        ("PST", "write an IANA name"),
        ("", "write an IANA name"),
        ("Etc/Unknown", "no zone has this name"),
        ("+19", "at most 18 hours"),
        ("GMT+5:3", "such as `+02:00`"),
        ("+05:60", "such as `+02:00`"),
    ] {
        assert_error_contains(parse_zone(text), expected);
    }
}

#[test]
fn parses_calendar_entries() {
    let texts = [" sat", "Sunday", "2027-12-24", "12-25", "2-29"];
    let expected = Calendar::new()
        .exclude_weekdays([Weekday::Saturday, Weekday::Sunday])
        .exclude_date(date(2027, 12, 24))
        .exclude_yearly(12, 25)
        .exclude_yearly(2, 29);
    assert_eq!(texts.into_iter().try_fold(Calendar::new(), Calendar::exclude), Ok(expected));

    for (text, expected) in [
        ("25-12", "write month and day"),
        ("2027-02-29", "no such date"),
        ("24-12-27", "write one weekday"),
        ("SAT,SUN", "write one weekday"),
        ("6", "write one weekday"),
    ] {
        assert_error_contains(Calendar::new().exclude(text), expected);
    }
}

#[test]
#[should_panic(expected = "no year has day 12 of month 25")]
fn nonexistent_yearly_holiday_panics() {
    let _ = Calendar::new().exclude_yearly(25, 12);
}

#[test]
fn next_included_day_may_be_distant_or_absent() {
    let year = date(2001, 1, 1).series(1.day()).take(365);
    let leap_days =
        year.fold(Calendar::new(), |calendar, day| calendar.exclude_yearly(day.month(), day.day()));
    let leap_mondays = leap_days.exclude_weekdays(Weekday::Tuesday.cycle_forward().take(6));
    let today = date(2027, 1, 1);

    assert_eq!(leap_mondays.next_included(today), Some(date(2044, 2, 29)));
    assert_eq!(leap_mondays.next_included(Date::MAX), None);
    assert_eq!(leap_mondays.clone().exclude_yearly(2, 29).next_included(today), None);
    assert_eq!(leap_mondays.exclude_weekdays([Weekday::Monday]).next_included(today), None);
}

#[test]
fn parses_choices_in_any_spelling() {
    for text in ["run_once", "run-once", "runOnce", " RUN ONCE "] {
        assert_eq!(text.parse(), Ok(Missed::RunOnce));
    }
    assert_eq!("ALLOW".parse(), Ok(Overlap::Allow));
    assert_error_contains(
        "once".parse::<Missed>(),
        "`once`: write `run_once`, `skip` or `run_all`",
    );
    assert_error_contains("wait".parse::<Overlap>(), "`wait`: write `skip`, `queue` or `allow`");
    assert_error_contains(
        "posix".parse::<Dialect>(),
        "`posix`: write `spring`, `quartz` or `unix`",
    );
}

fn lookup(key: &str) -> Option<String> {
    match key {
        "hour" => Some("3".into()),
        "nested" => Some("${hour}".into()),
        _ => None,
    }
}

#[test]
fn resolves_placeholders() {
    for (text, expected) in [
        ("$5 {a} }", "$5 {a} }"),
        ("${ hour }", "3"),
        ("${hour:${unset}}", "3"),
        ("${unset:}", ""),
        ("${unset:+02:00}", "+02:00"),
        ("0 ${a:${b:0 ${hour}}} * ${c:*}", "0 0 3 * *"),
        ("${nested}", "3"),
        ("${${unset:ho}ur}", "3"),
        ("${unset:{a:1}} ${hour:#{null}}", "{a:1} 3"),
        (r"\${hour} ${unset:\${a}} c:\d", r"${hour} ${a} c:\d"),
    ] {
        assert_eq!(placeholder::resolve(text, lookup).as_deref(), Ok(expected), "{text}");
    }
    assert_error_contains(placeholder::resolve("${a:${b}}", lookup), "the key `b` is not set");
}

#[test]
fn rejects_invalid_placeholders() {
    let nested = |depth| "${a:".repeat(depth) + &"}".repeat(depth);
    assert_eq!(placeholder::check(&nested(placeholder::MAX_DEPTH)), Ok(()));
    for (text, expected) in [
        ("${hour", "not closed"),
        ("${hour:${a}", "not closed"),
        ("${:5s}", "key is missing"),
        ("${a.${b}", "not closed"),
        (&nested(placeholder::MAX_DEPTH + 1), "more than 8 deep"),
    ] {
        assert_error_contains(placeholder::check(text), expected);
        assert_error_contains(placeholder::resolve(text, lookup), expected);
    }
}

#[test]
fn placeholder_errors_show_the_chain() {
    let resolve = |text, values: &[(&str, &str)]| {
        let find_value = |key: &str| values.iter().find(|it| it.0 == key).map(|it| it.1.to_owned());
        placeholder::resolve(text, find_value)
    };
    let cycle = [("a", "${b}"), ("b", "${unset:${a}}")];
    assert_error_contains(resolve("${a:1}", &cycle), "`a` -> `b` -> `a`, the values form a cycle");
    assert_error_contains(resolve("${a}", &cycle[..1]), "`a` -> `b`, the key `b` is not set");
    assert_error_contains(resolve("${a}", &[("a", "${b")]), "at `a`, a `${` is not closed");
    assert_eq!(resolve("${a}${a}", &[("a", "${b}${b}"), ("b", "1")]).as_deref(), Ok("1111"));
}

#[test]
fn limits_placeholder_expansion() {
    let resolve_chain = |length: usize, repeat_count: usize, last_value: &str| {
        placeholder::resolve("${1}", |key| {
            let index: usize = key.parse().unwrap();
            let reference = format!("${{{}}}", index + 1).repeat(repeat_count);
            Some(if index == length { last_value.to_owned() } else { reference })
        })
    };
    assert_eq!(resolve_chain(placeholder::MAX_CHAIN_LENGTH, 1, "x").as_deref(), Ok("x"));
    assert_error_contains(resolve_chain(17, 1, "x"), "`16` -> `17`, the chain has more than 16");
    assert_error_contains(resolve_chain(16, 10, ""), "over 10000 placeholders");
    assert_error_contains(resolve_chain(2, 100, &"x".repeat(1 << 20)), "16 MiB");
}

#[test]
fn suggests_only_similar_names() {
    let names = ["fixed_rate", "fixed_delay", "zone", "a"];
    assert_eq!(nearest("fixedDelay", names), Some("fixed_delay"));
    assert_eq!(nearest("ZONE", names), Some("zone"));
    for word in ["cron", "b", ""] {
        assert_eq!(nearest(word, names), None, "{word}");
    }
}
