//! The admin's endpoints, called as a client would call them, on a virtual clock.

mod access;
mod client;
mod cluster;
mod cluster_jobs;
mod controls;
mod functions;
mod health;
mod listing;
mod log;
mod metrics;
mod mounting;
mod roles;
mod scheduled_tasks;
mod stored;

use std::time::Duration;

use springtide::{Builder, JobOptions, Pool, Runtime, Scheduler, scheduled};

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_mins(1);

/// Text with the characters that HTML, JSON, URLs and Prometheus labels must escape.
const SPECIAL_CHARACTERS: &str = "<b>\"a\\b\"</b>\n&name=/../?#% é";

#[scheduled(cron = "0 30 2 * * *", zone = "Europe/Berlin")]
async fn billing() {
    tokio::time::sleep(2 * SECOND).await;
}

#[scheduled(fixed_rate = "10s", initial_delay = "1s")]
fn import() -> Result<(), std::num::ParseIntError> {
    "many".parse::<u8>().map(drop)
}

#[scheduled(fixed_delay = "5s")]
fn sweep() {}

fn create_builder() -> Builder {
    Runtime::builder().executor("mail", Pool::new().max_size(2).queue_capacity(3)).on_error(|_| ())
}

fn create_history_scheduler(scheduler: &Scheduler) -> Scheduler {
    scheduler.with_options(JobOptions::new().keep_history()).unwrap()
}
