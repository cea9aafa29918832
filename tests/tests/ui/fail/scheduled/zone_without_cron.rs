use springtide::scheduled;

#[scheduled(fixed_rate = "5s", zone = "UTC")]
fn job() {}

fn main() {}
