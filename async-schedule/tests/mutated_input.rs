//! Any input produces a value or a short, one-line error.

use std::fmt::Display;

use fastrand::Rng;
use jiff::Timestamp;
use springtide_schedule::{
    Calendar, Cron, Dialect, Missed, Overlap, format_duration, parse_duration, parse_zone,
    placeholder,
};

const FRAGMENTS: &str = "*|?|/|-|+|,|#|:|.|@|L|W|C|l|0|1|2|5|7|8|29|31|59|60|1970|2099|65535|4294967295|\
    99999999999999999999|SUN|sat|FEB|P|T|s|ms|d|y|GMT|${|}|$| |\t|\n|\0|é|五|İ|\u{a0}|\u{202e}|🕒";

/// Returns `samples` with a few characters replaced by `FRAGMENTS`, and some very long inputs.
fn generate_inputs(samples: &[&str], count: usize) -> Vec<String> {
    let mut random = Rng::with_seed(1);
    let fragments: Vec<&str> = FRAGMENTS.split('|').collect();
    let mut texts: Vec<String> = fragments.iter().map(|fragment| fragment.repeat(5000)).collect();
    for _ in 0..count {
        let mut pieces: Vec<&str> =
            random.choice(samples).unwrap().split_inclusive(|_| true).collect();
        for _ in 0..random.u8(1..4) {
            let start = random.usize(..=pieces.len());
            let end = pieces.len().min(start + random.usize(..2));
            pieces.splice(start..end, random.choice(&fragments).copied());
        }
        texts.push(pieces.concat());
    }
    texts
}

fn check_error_format<T>(result: Result<T, impl Display>) -> Option<T> {
    if let Err(error) = &result {
        let message = error.to_string();
        assert!(message.len() < 2000 && !message.contains(char::is_control), "{message}");
        assert!(message.contains("; ") || message.contains(": write"), "no fix in: {message}");
    }
    result.ok()
}

#[test]
fn parses_mutated_cron_expressions() {
    let samples = [
        "* * * * *",
        "0-5/2 1,2 L 2 0-7",
        "0 0 9 ? * 5#3",
        "0 0 9 ? * 7-2/3",
        "0 0 2 L-3W 2 ? 2030/4",
        "5/5 0 22-2 31C * ?",
        "0 0 0 1W * 1L",
        "0 0 0 ? * 1C *",
        "@daily",
        "cron(0 9 ? * 2 *)",
        "TZ=UTC 0 9 * * *",
        "@every 5m",
    ];
    let zone = parse_zone("America/Santiago").unwrap();
    let calendar = Calendar::new().exclude("12-31").unwrap().exclude("01-02").unwrap();
    let mut schedule_count = 0;
    for text in generate_inputs(&samples, 6000) {
        let named = [Dialect::Spring, Dialect::Quartz, Dialect::Unix]
            .map(|dialect| Cron::parse_as(&text, dialect));
        for cron in named.into_iter().chain([Cron::parse(&text)]).filter_map(check_error_format) {
            schedule_count += 1;
            assert_eq!(Cron::parse_as(&cron.to_string(), cron.dialect()).as_ref(), Ok(&cron));
            let description = cron.describe();
            assert!(!description.contains("  ") && !description.ends_with(' '), "{description}");
            for after in [Timestamp::MIN, Timestamp::UNIX_EPOCH, Timestamp::MAX] {
                let fires =
                    [cron.next_after(after, &zone), cron.next_after_in(after, &zone, &calendar)];
                assert!(fires.into_iter().flatten().all(|fire| fire > after), "{cron}");
            }
        }
    }
    assert!(schedule_count > 200, "only {schedule_count} texts were schedules");
}

#[test]
fn parses_mutated_durations() {
    for text in generate_inputs(&["5s", "1h 30m", "P1DT5.5S", "500", "01:30:00", "2w ago"], 10_000)
    {
        if let Some(duration) = check_error_format(parse_duration(&text)) {
            assert_eq!(parse_duration(&format_duration(duration)), Ok(duration));
        }
    }
}

#[test]
fn parses_mutated_zones() {
    for text in generate_inputs(&["Asia/Baku", "+02:00", "GMT+8", "-0530", "UTC"], 600) {
        check_error_format(parse_zone(&text));
    }
}

#[test]
fn parses_mutated_calendar_entries() {
    for text in generate_inputs(&["SAT", "2027-12-24", "12-25"], 10_000) {
        if let Some(calendar) = check_error_format(Calendar::new().exclude(&text)) {
            assert_ne!(calendar, Calendar::new(), "{text}");
        }
    }
}

#[test]
fn parses_mutated_choices() {
    for text in generate_inputs(&["skip", "run_all", "unix"], 2000) {
        check_error_format(text.parse::<Overlap>());
        check_error_format(text.parse::<Missed>());
        check_error_format(text.parse::<Dialect>());
    }
}

#[test]
fn parses_mutated_placeholders() {
    for text in generate_inputs(&["${a}", "x ${a:${b:1}} y", "plain"], 10_000) {
        let resolved = check_error_format(placeholder::resolve(&text, |_| Some("value".into())));
        assert_eq!(
            check_error_format(placeholder::check(&text)).is_some(),
            resolved.is_some(),
            "{text}"
        );
        if !placeholder::contains(&text) {
            assert_eq!(resolved.as_ref(), Some(&text));
        }
        check_error_format(placeholder::resolve(&text, |_| None));
    }
}
