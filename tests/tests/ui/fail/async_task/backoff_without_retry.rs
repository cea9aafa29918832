use springtide::async_task;

#[async_task(backoff = "1s")]
fn send() {}

fn main() {}
