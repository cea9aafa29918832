use springtide::scheduled;

#[scheduled(cron = "0 0 0 30 2 *")]
fn job() {}

fn main() {}
