use springtide::scheduled;

#[scheduled(fixed_rate = "5s", fixed_delay = "5s")]
fn job() {}

fn main() {}
