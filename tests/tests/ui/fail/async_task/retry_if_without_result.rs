use springtide::async_task;

#[async_task(retry = 3, retry_if = String::is_empty)]
fn send() {}

fn main() {}
