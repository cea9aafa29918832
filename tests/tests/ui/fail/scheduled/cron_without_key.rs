use springtide::scheduled;

#[scheduled("0 0 2 * * *")]
fn job() {}

fn main() {}
