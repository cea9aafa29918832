//! Dialects, their errors, and boundary cases of the search.

use std::iter;

use jiff::Timestamp;
use jiff::civil::date;
use jiff::tz::TimeZone;
use springtide_schedule::{Calendar, Cron, Dialect, parse_zone};

fn parse_cron(text: &str) -> Cron {
    text.parse().unwrap()
}

fn parse_timestamp(text: &str) -> Timestamp {
    text.parse().unwrap()
}

#[test]
fn infers_the_dialect() {
    for (text, dialect) in [
        ("30 9 * * 1-5", Dialect::Unix),
        ("@Daily", Dialect::Spring),
        ("0 0 9 * * 1-5", Dialect::Spring),
        ("0 0 9 ? * MON-FRI", Dialect::Spring),
        ("0 0 9 ? * 1-7", Dialect::Spring), // the same days in both
        ("0 0 9 ? * 0", Dialect::Spring),   // Quartz has no weekday 0
        ("0 0 9 ? * 1#1,5L", Dialect::Spring),
        ("0 0 9 ? * 2 2030", Dialect::Quartz),
        ("0 0 22-2 ? * FRI#3", Dialect::Quartz),
        ("0 0 9 ? * FRI-MON", Dialect::Quartz),
        ("0 /15 * * * ?", Dialect::Quartz),
        ("0 0 9 L-3W * ?", Dialect::Quartz),
        ("0 0 9 ? * L", Dialect::Quartz),
        ("0 0 9 5C * ?", Dialect::Quartz),
    ] {
        assert_eq!(parse_cron(text).dialect(), dialect, "{text}");
    }
}

#[test]
fn ambiguous_weekday_error_lists_both_interpretations() {
    assert_eq!(
        Cron::parse("0 15 10 ? * 5#3").unwrap_err().to_string(),
        "invalid cron expression `0 15 10 ? * 5#3`: the weekday `5#3` is ambiguous: it is the \
         third Friday in Spring and the third Thursday in Quartz; write `FRI#3` or `THU#3`, or add \
         `dialect = \"spring\"` or `dialect = \"quartz\"`",
    );
}

#[test]
fn errors_state_cause_and_fix() {
    for (text, expected) in [
        ("", "it has 0 fields; write 6"),
        ("60 * * * * *", "second field, `60` is out of range; write a number from 0 to 59"),
        ("*/0 * * * *", "minute field, `*/0` has no valid step"),
        ("0 1,,2 * * * *", "minute field, `1,,2` has an empty item"),
        ("0 5- * * * *", "minute field, `5-` is an incomplete range"),
        ("0 0 22-2 * * *", "write two ranges: `22-23,0-2`"),
        ("0 0 * * FRI-MON", "write two ranges: `FRI-SAT,SUN-MON`"),
        ("0 0 22-2 ? * FOO", "weekday field, `FOO` is not valid"),
        ("0 0 0 32W * ?", "day-of-month field, `32` is out of range"),
        ("0 0 0 W * ?", "`W` does not name one day"),
        ("0 0 0 5C * *", "`5C` is a form that only Quartz has"),
        ("0 0 0 * 13 *", "month field, `13` is out of range"),
        ("0 0 0 * * 8", "weekday field, `8` is out of range"),
        ("0 0 0 * * MON#6", "write 1 to 5 after `#`"),
        ("0 0 0 * * MON, WED", "write lists without spaces"),
        ("0 0 * * ?", "write `*`"),
        ("0 0 0 * * ? 2100", "year field, `2100` is out of range"),
        ("0 0 0 * * ? 2040-2030", "write `2030-2040`"),
        ("0 0 0 * * * 2030", "Quartz needs `?` in exactly one"),
        ("0 0 0 30 2 *", "on the 30th of February, a date that does not exist"),
        ("0 0 0 29 2 ? 2031", "on the 29th of February in 2031, a date that does not exist"),
        ("0 0 0 1 * MON#2", "does not exist"),
        ("0 0 9 ? * 1-5", "write `MON-FRI` or `SUN-THU`"),
        ("0 0 9 ? * */2", "is ambiguous"),
        (
            "0 0 22-2 ? * 2-6",
            "(`MON-FRI` for Quartz's interpretation), or add `dialect = \"quartz\"`",
        ),
        ("0 0 22-2 ? * */2", "is ambiguous"),
        ("@reboot", "set `initial_delay`"),
        ("@dayly", "`@daily`"),
        (&format!("0{} * * * *", ",0".repeat(600)), "longer than 1024 bytes"),
    ] {
        let message = Cron::parse(text).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn enforces_explicit_dialect() {
    for (text, dialect, expected) in [
        ("0 0 * * *", Dialect::Spring, "it has 5 fields; write 6 for Spring"),
        ("0 0 0 * * *", Dialect::Unix, "it has 6 fields; write 5 for Unix"),
        ("@daily", Dialect::Quartz, "write `0 0 0 * * ?`"),
        ("0 0 0 ? * ?", Dialect::Quartz, "exactly one"),
        ("0 0 0 ? * 0", Dialect::Quartz, "from 1 (Sunday) to 7 (Saturday)"),
        ("0 0 0 ? * 1L,2L", Dialect::Quartz, "cannot be part of a list"),
        ("0 0 0 L-3W * ?", Dialect::Spring, "only Quartz"),
    ] {
        let message = Cron::parse_as(text, dialect).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn describes_every_form() {
    for (text, expected) in [
        ("* * * * * *", "every second"),
        ("*/5 * * * * *", "every 5 seconds"),
        ("* * * * *", "every minute"),
        ("15 * * * * *", "at second 15 of every minute"),
        ("15 */2 * * * *", "at second 15 of every 2nd minute"),
        ("*/10 0-5 * * * *", "every 10 seconds during minutes 0 to 5 of every hour"),
        ("*/7 * * * *", "at every 7th minute from 0 to 56 of every hour"),
        ("@hourly", "every hour"),
        ("0 */2 * * *", "every 2 hours"),
        ("15 */2 * * *", "at minute 15 of every 2nd hour"),
        ("*/5 */2 * * *", "every 5 minutes during every 2nd hour"),
        ("15 9-17 * * *", "every hour from 09:15 to 17:15"),
        ("10,44 9-17 * * *", "at minutes 10 and 44 of every hour from 09:00 to 17:59"),
        ("0/5 14,18 * * *", "every 5 minutes from 14:00 to 14:59 and from 18:00 to 18:59"),
        ("0 30 2 * * *", "at 02:30 every day"),
        ("30 0 9,17 * * *", "at 09:00:30 and 17:00:30 every day"),
        ("@weekly", "at 00:00 on Sunday"),
        ("@yearly", "at 00:00 on the 1st of January"),
        ("0 9 * 6-8 *", "at 09:00 every day in June to August"),
        ("0 9 * 3 SAT,SUN", "at 09:00 on Saturday and Sunday in March"),
        ("0 9 * * SUN-THU", "at 09:00 on Sunday to Thursday"),
        ("0 0 9 * * SUN-SUN", "at 09:00 on Sunday"),
        ("0 0 9 * * 5-0", "at 09:00 on Friday to Sunday"),
        ("0 0 9 * * */2", "at 09:00 on Monday, Wednesday, Friday and Sunday"),
        ("0 9 * * */2", "at 09:00 on Tuesday, Thursday, Saturday and Sunday"),
        ("0 9 * 11 THU#4", "at 09:00 on the fourth Thursday of November"),
        ("0 9 * * 5L", "at 09:00 on the last Friday"),
        ("0 9 2,22,L * *", "at 09:00 on the 2nd, the 22nd and the last day of the month"),
        ("0 9 */2 * *", "at 09:00 on every 2nd day from the 1st to the 31st of the month"),
        ("0 9 L-3 * *", "at 09:00 on the 3rd day before the last day of the month"),
        ("0 9 LW * *", "at 09:00 on the last weekday of the month"),
        ("0 9 11W * *", "at 09:00 on the weekday nearest the 11th of the month"),
        (
            "0 0 9 L-1W * ?",
            "at 09:00 on the weekday nearest the day before the last day of the month",
        ),
        ("0 0 9 5C * ?", "at 09:00 on the calendar's first day on or after the 5th of the month"),
        ("0 0 9 ? * MONC", "at 09:00 on the calendar's first day on or after Monday"),
        ("0 0 9 13 * FRI", "at 09:00 on the 13th of the month if it falls on Friday"),
        ("0 9 13 * FRI", "at 09:00 on the 13th of the month and on Friday"),
        ("0 0 9 1 1 ? 2030-2035", "at 09:00 on the 1st of January in 2030 to 2035"),
        ("0 0 9 1 1 ? */4", "at 09:00 on the 1st of January in every 4th year from 1970 to 2098"),
    ] {
        assert_eq!(parse_cron(text).describe(), expected, "{text}");
    }
}

#[test]
fn ignores_case_spacing_and_name_length() {
    let typed = parse_cron(" 0\t0  09\u{a0}lw january,Sept Tues-friday\n");
    assert_eq!(typed.describe(), parse_cron("0 0 9 LW 1,9 2-5").describe());
    assert_eq!(parse_cron(" 0 9 * * mon ").to_string(), "0 9 * * mon");
}

#[test]
fn daily_job_fires_once_per_day_all_year() {
    let (job, berlin) = (parse_cron("0 30 2 * * *"), parse_zone("Europe/Berlin").unwrap());
    let fires = iter::successors(Some(parse_timestamp("2026-12-31T23:00Z")), |&last| {
        job.next_after(last, &berlin)
    });
    let days = fires.skip(1).take(365).map(|fire| berlin.to_datetime(fire).date());
    assert!(days.eq(date(2027, 1, 1).series(jiff::Span::new().days(1)).take(365)));
}

#[test]
fn finds_distant_fire_time_in_zone_transition() {
    let berlin = parse_zone("Europe/Berlin").unwrap();
    for (text, after, expected) in [
        ("0 30 2 * 3 SUNL", "2027-01-01T00:00Z", "2027-03-28T01:00Z"),
        ("0 30 2 * 10 SUNL", "2027-01-01T00:00Z", "2027-10-31T00:30Z"),
        ("0 */30 2 28 3 *", "2027-01-01T00:00Z", "2028-03-28T00:00Z"),
        // The last day of the last year, entered for the second time.
        ("0 */30 2 31 10 ? 2027", "2027-10-31T00:45Z", "2027-10-31T01:00Z"),
    ] {
        assert_eq!(
            parse_cron(text).next_after(parse_timestamp(after), &berlin),
            Some(parse_timestamp(expected)),
            "{text}"
        );
    }
}

#[test]
fn search_without_match_terminates() {
    let (now, berlin) =
        (parse_timestamp("2027-01-01T00:00Z"), parse_zone("Europe/Berlin").unwrap());
    assert_eq!(parse_cron("0 0 0 * * ? 2005").next_after(now, &berlin), None);
    // Always inside the gap.
    assert_eq!(parse_cron("0 * 2 * 3 SUNL").next_after(now, &berlin), None);

    let no_saturdays = Calendar::new().exclude("SAT").unwrap();
    assert_eq!(parse_cron("0 9 * * SAT").next_after_in(now, &berlin, &no_saturdays), None);
    let all_excluded =
        Calendar::new().exclude_weekdays(jiff::civil::Weekday::Monday.cycle_forward().take(7));
    assert_eq!(parse_cron("0 0 9 5C * ?").next_after_in(now, &berlin, &all_excluded), None);
}

#[test]
fn handles_minimum_and_maximum_timestamps() {
    let (every_second, calendar) = (parse_cron("* * * * * *"), Calendar::new());
    let last = Timestamp::from_second(Timestamp::MAX.as_second()).unwrap();
    let second = jiff::SignedDuration::from_secs(1);
    for name in ["UTC", "+18", "-18", "America/New_York", "Pacific/Kiritimati"] {
        let zone = parse_zone(name).unwrap();
        for (after, expected) in [
            (Timestamp::MIN, Some(Timestamp::MIN + second)),
            (last - second, Some(last)),
            (Timestamp::MAX, None),
        ] {
            assert_eq!(every_second.next_after(after, &zone), expected, "{name}");
            assert_eq!(every_second.next_after_in(after, &zone, &calendar), expected, "{name}");
        }
        assert_eq!(
            parse_cron("@yearly").next_after(parse_timestamp("9999-06-01T00:00Z"), &zone),
            None
        );
    }
    let before_1970 = parse_timestamp("1969-12-31T23:59:58.5Z");
    assert_eq!(
        every_second.next_after(before_1970, &TimeZone::UTC),
        Some(parse_timestamp("1969-12-31T23:59:59Z"))
    );
}

#[test]
fn calendar_term_defers_into_next_year() {
    let calendar = Calendar::new().exclude("12-31").unwrap().exclude("01-01").unwrap();
    let job = parse_cron("0 0 9 31C DEC ? 2027");
    let next = |after| job.next_after_in(parse_timestamp(after), &TimeZone::UTC, &calendar);

    assert!(job.uses_calendar() && !parse_cron("0 0 9 31 DEC ?").uses_calendar());
    assert_eq!(next("2027-06-01T00:00Z"), Some(parse_timestamp("2028-01-02T09:00Z")));
    assert_eq!(next("2028-01-02T08:00Z"), Some(parse_timestamp("2028-01-02T09:00Z")));
    assert_eq!(next("2028-01-02T09:00Z"), None);
}
