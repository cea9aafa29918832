use springtide::async_task;

pub const MAIL: &str = "mail";

#[async_task(MAIL)]
fn send() {}

fn main() {}
