use springtide::async_task;

#[async_task(priority = is_urgent)]
fn send(is_urgent: bool) {
    let _ = is_urgent;
}

fn main() {}
