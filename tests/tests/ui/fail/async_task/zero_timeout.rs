use springtide::async_task;

#[async_task(timeout = "0s")]
fn send() {}

fn main() {}
