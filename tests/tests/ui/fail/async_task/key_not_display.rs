use springtide::async_task;

#[async_task(key = ids, max_concurrency = 1)]
fn sync(ids: Vec<u32>) {
    drop(ids);
}

fn main() {}
