//! Parsing never panics, and a schedule's fire times are ordered and stable.
#![no_main]

use jiff::Timestamp;
use springtide_schedule::{Calendar, Cron, Dialect, parse_zone};

const ZONES: [&str; 4] = ["UTC", "Europe/Berlin", "America/Santiago", "Australia/Lord_Howe"];

libfuzzer_sys::fuzz_target!(|text: &str| {
    // The text also determines the start time, from 1901 to 2174.
    let seed =
        text.bytes().fold(7_u64, |seed, byte| seed.wrapping_mul(1_000_003) ^ u64::from(byte));
    let after = Timestamp::from_second((seed >> 31) as i64 - (1 << 31)).unwrap();
    let zone = parse_zone(ZONES[seed as usize % ZONES.len()]).unwrap();
    let weekdays = Calendar::new().exclude("SAT").unwrap().exclude("SUN").unwrap();

    let explicit = [Dialect::Spring, Dialect::Quartz, Dialect::Unix]
        .map(|dialect| Cron::parse_as(text, dialect));
    for parsed in explicit.into_iter().chain([Cron::parse(text)]) {
        let Ok(cron) = parsed.map_err(|error| assert!(!error.to_string().is_empty())) else {
            continue;
        };
        assert!(!cron.describe().is_empty());
        let next = cron.next_after(after, &zone);
        assert_eq!(
            Cron::parse_as(&cron.to_string(), cron.dialect()).unwrap().next_after(after, &zone),
            next
        );
        if let Some(next) = next {
            assert!(next > after);
            assert_eq!(
                cron.next_after(next - jiff::SignedDuration::from_nanos(1), &zone),
                Some(next)
            );
        }
        if let Some(next) = cron.next_after_in(after, &zone, &weekdays) {
            assert!(next > after);
        }
    }
});
