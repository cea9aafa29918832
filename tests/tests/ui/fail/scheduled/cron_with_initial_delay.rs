use springtide::scheduled;

#[scheduled(cron = "@daily", initial_delay = "5s")]
fn job() {}

fn main() {}
