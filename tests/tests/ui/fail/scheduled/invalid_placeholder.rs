use springtide::scheduled;

#[scheduled(fixed_delay = "${sweep.delay")]
fn job() {}

fn main() {}
