use springtide::scheduled;

#[scheduled(cron = "0 61 * * * *", zone = "Asia/Tokio", retry = -1, colour = "red")]
fn job() {}

fn main() {}
