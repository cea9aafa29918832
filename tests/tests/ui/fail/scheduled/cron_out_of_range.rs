use springtide::scheduled;

#[scheduled(cron = "0 0 25 * * *")]
fn job() {}

fn main() {}
