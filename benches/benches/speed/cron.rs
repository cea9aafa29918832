//! The next occurrence of a cron expression, against the fastest of cron, croner and saffron.

use std::hint::black_box;
use std::str::FromStr;
use std::time::{Duration, Instant};

use chrono::{DateTime, TimeZone, Utc};
use springtide::jiff::Timestamp;
use springtide::{Cron, parse_zone};
use springtide_benches::{Comparison, SPRINGTIDE, Suite, Target};

const START_TIME_COUNT: u32 = 700;
const PASSES_PER_ROUND: u32 = 10;

const EXPRESSIONS: [(&str, &str); 3] =
    [("dense", "*/5 * * * *"), ("weekdays", "30 9 * * MON-FRI"), ("sparse", "0 12 29 2 *")];

pub(crate) fn compare_all(suite: &mut Suite) {
    let metrics = [("time per evaluation", Target::Speedup { floor: 3.0, goal: 5.0 })];
    for (density, expression) in EXPRESSIONS {
        for (suffix, zone_name) in [("utc", "UTC"), ("zoned", "America/New_York")] {
            let name = format!("cron-{density}-{suffix}");
            let Some(comparison) = suite.select(&name, "Next cron time", metrics) else { continue };
            let (cron, zone) = (Cron::parse(expression).unwrap(), parse_zone(zone_name).unwrap());
            let convert = |second| Timestamp::from_second(second).unwrap();
            let find_next = |start: &_| cron.next_after(*start, &zone).unwrap().as_second();
            let expected: Vec<_> =
                list_start_times().map(|second| find_next(&convert(second))).collect();

            let comparison = comparison
                .set_variant(format!("`{expression}`, {zone_name}"))
                .add_side(SPRINGTIDE, prepare_side(&expected, convert, find_next));
            let comparison = if zone_name == "UTC" {
                let comparison = add_zoned_peers(comparison, expression, Utc, &expected);
                add_saffron(comparison, expression, &expected)
            } else {
                add_zoned_peers(comparison, expression, chrono_tz::America::New_York, &expected)
            };
            comparison.run(Duration::from_millis(500));
        }
    }
}

/// Unix times on consecutive days. They avoid the hours of daylight saving transitions, where the
/// crates disagree.
fn list_start_times() -> impl Iterator<Item = i64> {
    (0..i64::from(START_TIME_COUNT)).map(|day| 1_798_815_600 + day * 86_400 + day * 7 % 3600)
}

/// Returns the function that times one round of `find_next` and checks it against `expected`.
fn prepare_side<T>(
    expected: &[i64],
    convert: impl Fn(i64) -> T,
    find_next: impl Fn(&T) -> i64,
) -> impl FnMut() -> [f64; 1] {
    let start_times: Vec<_> = list_start_times().map(convert).collect();
    move || {
        let started_at = Instant::now();
        for _ in 0..PASSES_PER_ROUND {
            for (start, &expected) in start_times.iter().zip(expected) {
                assert_eq!(find_next(black_box(start)), expected);
            }
        }
        [started_at.elapsed().as_secs_f64() / f64::from(START_TIME_COUNT * PASSES_PER_ROUND)]
    }
}

fn add_zoned_peers<'a, Z: TimeZone + Copy + 'a>(
    comparison: Comparison<'a, 1>,
    expression: &str,
    zone: Z,
    expected: &'a [i64],
) -> Comparison<'a, 1> {
    let convert = move |second| zone.timestamp_opt(second, 0).unwrap();
    let cron = ::cron::Schedule::from_str(&format!("0 {expression}")).unwrap();
    let find_with_cron = move |start: &DateTime<Z>| cron.after(start).next().unwrap().timestamp();
    let croner = croner::Cron::from_str(expression).unwrap();
    let find_with_croner =
        move |start: &DateTime<Z>| croner.find_next_occurrence(start, false).unwrap().timestamp();
    comparison
        .add_side("cron", prepare_side(expected, convert, find_with_cron))
        .add_side("croner", prepare_side(expected, convert, find_with_croner))
}

/// saffron supports only UTC.
fn add_saffron<'a>(
    comparison: Comparison<'a, 1>,
    expression: &str,
    expected: &'a [i64],
) -> Comparison<'a, 1> {
    let saffron = saffron::Cron::from_str(expression).unwrap();
    let convert = |second| DateTime::from_timestamp(second, 0).unwrap();
    let find_next = move |start: &_| saffron.next_after(*start).unwrap().timestamp();
    comparison.add_side("saffron", prepare_side(expected, convert, find_next))
}
