use springtide::scheduled;

#[scheduled(fixedDelay = 5000)]
fn job() {}

fn main() {}
