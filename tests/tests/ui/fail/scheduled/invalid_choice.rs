use springtide::scheduled;

#[scheduled(fixed_rate = "5s", overlap = "skipp")]
fn job() {}

fn main() {}
