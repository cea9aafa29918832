use springtide::async_task;

#[async_task(mail)]
fn send() {}

fn main() {}
