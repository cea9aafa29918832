use springtide::scheduled;

#[scheduled(fixed_delay = "soon")]
fn job() {}

fn main() {}
