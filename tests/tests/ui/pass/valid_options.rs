//! Unusual but valid literals. No runtime starts, so nothing needs to be configured.

use springtide::{async_task, scheduled};

#[scheduled(cron = "-")]
#[scheduled(cron = "@daily", zone = "America/New_York")]
#[scheduled(cron = "30 2 * * mon-fri")]
#[scheduled(cron = "0 15 10 ? * 5#3", dialect = "quartz")]
#[scheduled(cron = "0 15 10 ? * 5#3", dialect = "${dialect}")]
#[scheduled(cron = "${billing.cron:0 0 2 * * *}", zone = "${zone}")]
#[scheduled(cron = "0 0 9 5C * ?", calendar = "workdays")]
fn crons() {}

#[scheduled(fixed_rate = 5_000, initial_delay = 0, overlap = "queue", missed = "run_all")]
#[scheduled(fixed_delay = "PT5S", overlap = "queue", jitter = "1s")]
#[scheduled(initial_delay = "1h30m", cluster, rerun, min_hold = "10s")]
fn periods() {}

#[async_task(executor = "${pool:mail}", name = "mail.send", retry = "${retries}", backoff = 100)]
fn send() {}

fn main() {
    assert!(send().join().unwrap_err().is_not_running());
}
