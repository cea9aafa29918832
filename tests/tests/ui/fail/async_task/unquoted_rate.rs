use springtide::async_task;

#[async_task(rate_limit = 10/s)]
fn send() {}

fn main() {}
