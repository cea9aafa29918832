use springtide::scheduled;

#[scheduled(cron = "0 0 9 5C * ?")]
fn job() {}

fn main() {}
