//! Checks every file in the directory that `CONFIG_INPUTS` names against the result that it states.

use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs};

use springtide::{Cron, parse_duration};
use springtide_tests::builder;

use crate::{measure_request_timeout, start_runtime};

const DAILY: &str = "0 20 4 * * *";

fn get_input_directory() -> PathBuf {
    env::var_os("CONFIG_INPUTS").expect("CONFIG_INPUTS names the directory of the files").into()
}

#[test]
#[ignore = "needs the files in CONFIG_INPUTS"]
fn matches_stated_results() {
    let mut checked_count = 0;
    for entry in fs::read_dir(get_input_directory()).unwrap() {
        let path = entry.unwrap().path();
        let start = |variables: &[(&str, &str)]| {
            start_runtime(builder().environment(variables.to_vec()).config_file(&path)).unwrap()
        };
        match path.file_name().unwrap().to_str().unwrap() {
            "application.properties" | "application_web_key.yml" | "profile_documents.yml" => {
                assert_eq!(start(&[]).get_schedule().0, DAILY);
            }
            "indirect_placeholder.yml" => {
                assert_eq!(start(&[]).get_schedule().0, DAILY);
                assert_eq!(start(&[("NIGHTLY_SCHEDULE", "@weekly")]).get_schedule().0, "@weekly");
            }
            "spring_task_keys.yml" => {
                let runtime = start(&[]);
                let limits = runtime.get_limits("default");
                let sizes = [limits.core_size, limits.max_size, limits.queue_capacity];
                assert_eq!(sizes, [3, 6, 40].map(Some));
                assert_eq!(runtime.get_limits("scheduling").max_size, Some(2));
            }
            "schedule_strings.tsv" => check_schedule_strings(&fs::read_to_string(&path).unwrap()),
            // `matches_stated_request_timeout` measures its effect.
            "spring_mvc_timeout.yml" => drop(start(&[])),
            name => panic!("{name} has no check"),
        }
        checked_count += 1;
    }
    assert_eq!(checked_count, 7);
}

#[springtide::test(
    runtime = builder().config_file(get_input_directory().join("spring_mvc_timeout.yml"))
)]
#[ignore = "needs the files in CONFIG_INPUTS"]
async fn matches_stated_request_timeout() {
    assert_eq!(measure_request_timeout().await, Duration::from_millis(300));
}

fn check_schedule_strings(table: &str) {
    for row in table.lines().skip(1) {
        let [kind, text, keyword, _] = row.split('\t').collect::<Vec<_>>()[..] else {
            panic!("expected four columns: {row}");
        };
        if kind == "duration" {
            assert_eq!(parse_duration(text), Ok(Duration::from_secs(45)));
            continue;
        }
        let message = Cron::parse(text).unwrap_err().to_string();
        println!("{message}");
        let fix = match keyword {
            "EventBridge" => "`0 20 4 * * ?`",
            "SpEL" => "`${key}`",
            _ => keyword,
        };
        assert!(message.contains(keyword) && message.contains(fix), "{message}");
    }
}
