use springtide::async_task;

#[async_task(key = id)]
fn sync(id: u32) {
    let _ = id;
}

fn main() {}
