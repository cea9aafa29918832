use springtide::scheduled;

#[scheduled(fixed_rate = "5s")]
fn job(_count: u32) {}

fn main() {}
