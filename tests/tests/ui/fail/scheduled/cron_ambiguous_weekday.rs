use springtide::scheduled;

#[scheduled(cron = "0 15 10 ? * 5#3")]
fn job() {}

fn main() {}
