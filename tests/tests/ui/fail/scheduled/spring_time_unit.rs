use springtide::scheduled;

#[scheduled(fixed_rate = 5, timeUnit = TimeUnit.SECONDS)]
fn job() {}

fn main() {}
