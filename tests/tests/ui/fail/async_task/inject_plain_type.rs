use springtide::async_task;

#[async_task]
fn send(#[inject] host: String) {
    drop(host);
}

fn main() {}
