//! Schedules from other systems are read, or rejected with an equivalent.

use std::iter;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use springtide_schedule::{Cron, Dialect, parse_duration, parse_zone};

fn get_cron_error(text: &str) -> String {
    Cron::parse(text).unwrap_err().to_string()
}

/// Returns the first code span after "write ".
fn extract_suggestion(message: &str) -> &str {
    let (_, rest) = message.split_once("write `").unwrap_or_else(|| panic!("{message}"));
    rest.split('`').next().unwrap()
}

fn list_fire_times(cron: &Cron) -> Vec<Timestamp> {
    let find_next = |&after: &Timestamp| cron.next_after(after, &TimeZone::UTC);
    iter::successors(find_next(&"2027-01-01T00:00Z".parse().unwrap()), find_next).take(20).collect()
}

#[test]
fn translates_eventbridge_expressions() {
    for (text, expected) in [
        ("cron(0 9 * * ? *)", "at 09:00 every day"),
        ("0 9 * * ? *", "at 09:00 every day"),
        (" CRON ( 15  10 ? * 6L * ) ", "at 10:15 on the last Friday"),
        ("0 18 ? * 2-6 *", "at 18:00 on Monday to Friday"),
        ("at(2030-03-04T05:06:00)", "at 05:06 on the 4th of March in 2030"),
    ] {
        let message = get_cron_error(text);
        assert!(message.contains("EventBridge") && message.contains("zone = \"UTC\""), "{message}");
        let description = Cron::parse(extract_suggestion(&message)).unwrap().describe();
        assert!(description.starts_with(expected), "{text}: {description}");
    }
    for text in ["cron()", "cron(0 9 * * * *)", "0 9 * * ? 2150", "0 25 ? * MON *"] {
        let message = get_cron_error(text);
        assert!(message.contains("EventBridge") && !message.contains("write `*`"), "{message}");
    }
}

#[test]
fn eventbridge_suggestion_preserves_fire_times() {
    let mut random = fastrand::Rng::with_seed(19);
    let days = ["* ?", "L ?", "15W ?", "1/10 ?", "? *", "? 1", "? 2-6", "? FRI-MON", "? L", "? 6L"];
    let days = [&days[..], &["? 3#2", "? MON,WED", "? */2", "? SUN/3", "? SAT-SUN"]].concat();
    for _ in 0..500 {
        let mut choose = |choices: &[&'static str]| *random.choice(choices).unwrap();
        let (day, weekday) = choose(&days).split_once(' ').unwrap();
        let (minute, hour) = (choose(&["0", "5/20", "50-10/7"]), choose(&["9", "22-2", "*/6"]));
        let (month, year) = (choose(&["*", "NOV-FEB", "3"]), choose(&["*", "2028", "2027-2030"]));
        let fields = format!("{minute} {hour} {day} {month} {weekday} {year}");
        let expected = Cron::parse_as(&format!("0 {fields}"), Dialect::Quartz).unwrap();
        for text in [format!("cron({fields})"), fields] {
            let suggested = Cron::parse(extract_suggestion(&get_cron_error(&text))).unwrap();
            assert_eq!(list_fire_times(&suggested), list_fire_times(&expected), "{text}");
        }
    }
}

#[test]
fn rejects_foreign_syntax_with_its_equivalent() {
    for (text, expected) in [
        ("CRON_TZ=Asia/Seoul 5 3 * * 1", r#"write `5 3 * * 1` with `zone = "Asia/Seoul"`"#),
        ("tz = 'UTC'\n@daily", r#"write `@daily` with `zone = "UTC"`"#),
        ("TZ=UTC+3 5 3 * * *", "`zone` set to the IANA name of `UTC+3`"),
        ("TZ=Europe/London H 8 * * *", "Also, Jenkins's `H`"),
        ("TZ=Europe/London 0 25 * * *", "Also, in the hour field"),
        ("rate(90 minutes)", r#"`fixed_rate = "1h 30m"`"#),
        ("Rate( 1 day )", r#"`fixed_rate = "1d"`"#),
        ("rate(5)", "a positive duration with a unit"),
        ("@every 1m30.5s", r#"`fixed_rate = "1m 30s", initial_delay = "1m 30s"`"#),
        ("H/15 * * * *", "Jenkins"),
        ("0 1,H(2-5) * * *", "Jenkins"),
        (
            "#{@settings.cron}",
            "SpEL expression, which is not evaluated; write the value, or `${key}`",
        ),
        (" - ", "`Job::pause`"),
        ("0 0 21-3/2 * * *", "list its values"),
        ("0 9 * * /2", "put `0` before"),
    ] {
        let message = get_cron_error(text);
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn parses_or_explains_foreign_durations() {
    for text in ["90_000", "90_000ms", "9_0 s"] {
        assert_eq!(parse_duration(text), Ok(Duration::from_secs(90)), "{text}");
    }
    for (text, expected) in [
        ("_90", "such as `5s`"),
        ("90_", "such as `5s`"),
        ("#{60 * 1000}", "SpEL"),
        ("rate(2 hours)", r#"`fixed_rate = "2h"`"#),
        (&"@every ".repeat(10_000), "`@every`"),
    ] {
        let message = parse_duration(text).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn names_java_zone_of_an_abbreviation() {
    for (text, expected) in
        [("IST", "Asia/Kolkata"), ("pst", "America/Los_Angeles"), ("BST", "Asia/Dhaka")]
    {
        let message = parse_zone(text).unwrap_err().to_string();
        assert!(message.ends_with(&format!("Java reads this one as `{expected}`")), "{message}");
    }
}

#[test]
fn never_suggests_a_different_zone() {
    for text in ["Asia/Mumbai", "Asia/Delhi", "Etc/GMT+15", "CEST", "EDT", "Europe/Santiago"] {
        let message = parse_zone(text).unwrap_err().to_string();
        assert!(!message.contains("did you mean"), "{message}");
    }
}
