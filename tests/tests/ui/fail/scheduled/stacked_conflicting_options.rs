use springtide::scheduled;

#[scheduled(cron = "@daily", name = "first")]
#[scheduled(cron = "@hourly", name = "second")]
fn job() {}

fn main() {}
