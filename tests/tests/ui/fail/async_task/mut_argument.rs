use springtide::async_task;

#[async_task]
fn fill(buffer: &mut [u8]) {
    buffer.fill(0);
}

fn main() {}
