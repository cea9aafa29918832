use springtide::async_task;

#[async_task(timout = "1s", timeout = "2s")]
fn send() {}

fn main() {}
