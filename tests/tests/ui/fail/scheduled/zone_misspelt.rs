use springtide::scheduled;

#[scheduled(cron = "@daily", zone = "Europe/Berln")]
fn job() {}

fn main() {}
