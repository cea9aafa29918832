use springtide::scheduled;

#[scheduled(fixed_rate = 0)]
fn job() {}

fn main() {}
