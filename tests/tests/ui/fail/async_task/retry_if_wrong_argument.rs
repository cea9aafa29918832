use springtide::async_task;

fn is_transient(_: &u32) -> bool {
    true
}

#[async_task(retry = 3, retry_if = is_transient)]
async fn send() -> Result<(), String> {
    Ok(())
}

fn main() {}
