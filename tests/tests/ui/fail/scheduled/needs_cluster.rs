use springtide::scheduled;

#[scheduled(cron = "@daily", rerun, min_hold = "5s")]
fn job() {}

fn main() {}
