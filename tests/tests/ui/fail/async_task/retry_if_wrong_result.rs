use springtide::async_task;

#[async_task(retry = 3, retry_if = String::len)]
fn send() -> Result<(), String> {
    Ok(())
}

fn main() {}
