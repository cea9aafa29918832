use springtide::scheduled;

#[scheduled(fixedRateString = "${rate}")]
fn job() {}

fn main() {}
