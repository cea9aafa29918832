use springtide::async_task;

#[async_task(timeout = "soon")]
#[tracing::instrument]
fn send() {}

fn main() {}
