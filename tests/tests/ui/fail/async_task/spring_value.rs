use springtide::async_task;

#[async_task(value = "mail")]
fn send() {}

fn main() {}
