use springtide::scheduled;

#[scheduled(name = "sweep")]
fn job() {}

fn main() {}
