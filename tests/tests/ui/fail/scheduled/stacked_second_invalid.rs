use springtide::scheduled;

#[scheduled(cron = "@daily")]
#[scheduled(fixed_rate = "0s")]
fn job() {}

fn main() {}
