use springtide::scheduled;

#[scheduled(fixed_rate = 5s, overlap = queue)]
fn job() {}

fn main() {}
