use springtide::async_task;

#[async_task(rate_limit = "10 per second")]
fn send() {}

fn main() {}
