use springtide::scheduled;

#[scheduled(fixed_rate = 60 * 1000)]
fn job() {}

fn main() {}
