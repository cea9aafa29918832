//! The parsers of single values never panic, and agree with their formatters and with each other.
#![no_main]

use std::time::Duration;

use springtide_schedule::{
    Calendar, Rate, format_duration, parse_concurrency, parse_duration, parse_multiplier,
    parse_zone, placeholder,
};

libfuzzer_sys::fuzz_target!(|text: &str| {
    check_duration(text);
    check_limits(text);
    check_placeholders(text);
    let _ = Calendar::new().exclude(text);
    // A zone suggestion compares all zone names, which would dominate the fuzzing time.
    if text.contains(['+', '-']) && text.len() < 16 {
        let _ = parse_zone(text);
    }
});

fn check_duration(text: &str) {
    let parsed = parse_duration(text).ok();
    assert_eq!(parse_duration(&text.to_ascii_uppercase()).ok(), parsed);
    if let Some(duration) = parsed {
        assert_eq!(parse_duration(&format_duration(duration)), Ok(duration));
        if let Ok(milliseconds) = text.parse() {
            assert_eq!(duration, Duration::from_millis(milliseconds));
        }
    }
}

fn check_limits(text: &str) {
    assert!(parse_multiplier(text).ok().is_none_or(|it| it.is_finite() && it >= 1.0));
    let Ok(rate) = text.parse::<Rate>() else { return };
    assert_eq!(rate.to_string().parse(), Ok(rate));
    assert!(rate.window >= Duration::from_millis(1));
    let (count, period) = text.split_once('/').unwrap();
    assert_eq!(parse_concurrency(count), Ok(rate.count));
    // Only a period that starts with its unit has an implicit 1.
    if !period.trim().starts_with(char::is_alphabetic) {
        assert_eq!(parse_duration(period), Ok(rate.window));
    }
}

fn check_placeholders(text: &str) {
    // The compile-time check is consistent with start-up. A text this short cannot exceed the
    // limit on lookups.
    let resolved = placeholder::resolve(text, |_| Some("value".to_owned()));
    assert!(text.len() > 10_000 || placeholder::check(text).is_ok() == resolved.is_ok());
    if !placeholder::contains(text) {
        assert_eq!(resolved.unwrap(), text);
    }
    if let Ok(defaults) = placeholder::resolve(text, |_| None) {
        assert!(defaults.len() <= text.len());
    }
    let escaped = text.replace("${", r"\${");
    assert_eq!(placeholder::resolve("${key}", |_| Some(escaped.clone())).unwrap(), text);

    // A key's length selects a line as its value, which creates chains and cycles.
    let lookup = |key: &str| text.lines().nth(key.len()).map(str::to_owned);
    assert_eq!(
        placeholder::resolve(text, lookup).ok(),
        placeholder::resolve_value(text, lookup).ok()
    );
}
