use springtide::async_task;

#[async_task]
async fn count() -> u32 {
    "three"
}

fn main() {}
