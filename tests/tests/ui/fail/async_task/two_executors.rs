use springtide::async_task;

#[async_task("mail", "reports")]
fn send() {}

fn main() {}
