//! A business-day calendar, and a virtual-clock test of a year of it.
//!
//! `cargo run --example business_days` lists the next runs, and `cargo test --example
//! business_days` runs the test.

use springtide::jiff::Timestamp;
use springtide::jiff::civil::Weekday::{Saturday, Sunday};
use springtide::{Builder, Calendar, Run, Runtime, scheduled};

/// On every business day.
#[scheduled(cron = "0 0 18 * * *", zone = "Europe/Berlin", calendar = "business")]
fn settle(run: Run) {
    println!("settling for {}", run.planned());
}

/// On the 25th, or the first business day after it.
#[scheduled(cron = "0 0 9 25C * ?", zone = "Europe/Berlin", calendar = "business")]
fn payroll(run: Run) {
    println!("paying for {}", run.planned());
}

fn configure_runtime() -> Builder {
    let holidays =
        Calendar::new().exclude_yearly(1, 1).exclude_yearly(12, 25).exclude_yearly(12, 26);
    Runtime::builder().calendar("business", holidays.exclude_weekdays([Saturday, Sunday]))
}

fn main() -> anyhow::Result<()> {
    let runtime = configure_runtime().start()?;
    for job in runtime.scheduler().jobs() {
        println!("{}: {:?}", job.name(), job.upcoming(Timestamp::MAX, 4));
    }
    Ok(())
}

#[cfg(test)]
#[springtide::test(
    start = "2027-01-01T00:00:00Z",
    jobs = ["settle", "payroll"],
    runtime = configure_runtime(),
)]
async fn runs_only_on_business_days_for_one_year(
    test: springtide::testing::TestRuntime,
) -> anyhow::Result<()> {
    test.advance_to("2028-01-01T00:00:00Z".parse()?).await;

    // 2027 has 261 weekdays, and of the holidays only New Year's Day is one.
    assert_eq!(test.job("settle").snapshot().runs, 260);
    // Christmas Day is a Saturday, so December's payroll runs on Monday.
    assert_eq!(test.job("payroll").last_run().unwrap().planned, "2027-12-27T08:00:00Z".parse()?);
    Ok(())
}
