//! Checks every row of the reference tables in the directory that `CRON_DATA` names.

use std::path::PathBuf;
use std::{env, fs, iter};

use jiff::Timestamp;
use springtide_schedule::{Cron, parse_zone};

fn read_rows<const COLUMNS: usize>(file: &str) -> Vec<[String; COLUMNS]> {
    let directory = env::var_os("CRON_DATA").expect("CRON_DATA names the directory of the tables");
    let path = PathBuf::from(directory).join(file);
    let table =
        fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    let rows: Vec<_> = table
        .lines()
        .skip(1)
        .map(|line| line.split('\t').map(String::from).collect::<Vec<_>>().try_into().unwrap())
        .collect();
    assert!(!rows.is_empty(), "{file} has no rows");
    println!("{file}: {} rows", rows.len());
    rows
}

fn check_fire_times(file: &str) {
    for [dialect, text, zone, after, expected] in read_rows(file) {
        let cron = Cron::parse_as(&text, dialect.parse().unwrap()).unwrap();
        let time_zone = parse_zone(&zone).unwrap();
        let next = |&after: &Timestamp| cron.next_after(after, &time_zone);
        let fires: Vec<String> = iter::successors(next(&after.parse().unwrap()), next)
            .take(5)
            .map(|fire| fire.to_string())
            .collect();
        assert_eq!(fires.join(","), expected, "{dialect} `{text}` in {zone} after {after}");
    }
}

#[test]
#[ignore = "needs the tables in CRON_DATA"]
fn matches_reference_fire_times() {
    check_fire_times("next-fire.tsv");
}

#[test]
#[ignore = "needs the tables in CRON_DATA"]
fn matches_reference_zone_transitions() {
    check_fire_times("dst.tsv");
}

#[test]
#[ignore = "needs the tables in CRON_DATA"]
fn rejects_reference_invalid_expressions() {
    for [dialect, text, reason] in read_rows("invalid.tsv") {
        for result in [Cron::parse_as(&text, dialect.parse().unwrap()), Cron::parse(&text)] {
            assert!(result.is_err(), "{dialect} `{text}` was accepted despite: {reason}");
        }
    }
}
