//! The job options that configuration can override.

use springtide::testing::TestRuntime;
use springtide::{Builder, JobStatus, scheduled};
use springtide_tests::{builder, parse_timestamp};

use crate::HOUR;

#[scheduled(cron = "${report.cron:0 0 2 * * *}", zone = "Europe/Berlin", name = "daily-report")]
fn report() {}

fn with_variables<const N: usize>(variables: [(&str, &str); N]) -> Builder {
    builder().environment(variables)
}

macro_rules! test_first_run {
    ($test:ident, $runtime:expr, $expected:literal) => {
        #[springtide::test(start = "2027-01-01T00:00:00Z", jobs = ["daily-report"], runtime = $runtime)]
        async fn $test(test: TestRuntime) {
            assert_eq!(test.job("daily-report").next_run(), Some(parse_timestamp($expected)));
        }
    };
}

test_first_run!(placeholder_uses_default, builder(), "2027-01-01T01:00:00Z");
test_first_run!(
    property_resolves_placeholder,
    builder().property("report.cron", "0 0 5 * * *"),
    "2027-01-01T04:00:00Z"
);
test_first_run!(
    variable_overrides_property,
    with_variables([("REPORT_CRON", "0 0 6 * * *")]).property("report.cron", "@daily"),
    "2027-01-01T05:00:00Z"
);
test_first_run!(
    cron_override_keeps_zone,
    with_variables([("SPRINGTIDE__JOBS__DAILY_REPORT__CRON", "0 0 7 * * *")]),
    "2027-01-01T06:00:00Z"
);
test_first_run!(
    zone_override_keeps_cron,
    builder().property("jobs.dailyReport.zone", "utc"),
    "2027-01-01T02:00:00Z"
);
test_first_run!(
    later_layer_selects_trigger_kind,
    with_variables([("SPRINGTIDE__JOBS__DAILY_REPORT__FIXED_RATE", "1h")])
        .property("jobs.daily-report.cron", "@daily")
        .property("jobs.daily-report.initialDelay", "PT10M"),
    "2027-01-01T00:10:00Z"
);
test_first_run!(
    configuration_adds_calendar,
    builder()
        .property("calendars.open.exclude", "01-01, saturday,SUN")
        .property("jobs.daily-report.calendar", "Open"),
    "2027-01-04T01:00:00Z"
);

#[springtide::test(jobs = ["daily-report"], runtime = builder().property("jobs.daily-report.enabled", "No"))]
async fn disabled_job_is_paused_until_resumed(test: TestRuntime) {
    let job = test.job("daily-report");
    test.advance(48 * HOUR).await;
    assert_eq!((job.snapshot().status, job.snapshot().runs), (JobStatus::Paused, 0));
    job.resume();
    test.advance(24 * HOUR).await;
    assert_eq!((job.snapshot().runs, job.snapshot().missed), (1, 0));
}

#[springtide::test(jobs = ["daily-report"], runtime = builder()
    .property("executors.night.max_size", "1")
    .property("jobs.daily-report.executor", "night"))]
async fn configuration_moves_job_to_new_pool(test: TestRuntime) {
    test.advance(24 * HOUR).await;
    assert_eq!(test.executor("night").unwrap().stats().completed, 1);
}
