use springtide::scheduled;

#[scheduled(cron = "@daily" zone = "UTC")]
fn job() {}

fn main() {}
