use springtide::scheduled;

#[scheduled(cron = "0 0 2 * * *", dialect = "unix")]
fn job() {}

fn main() {}
