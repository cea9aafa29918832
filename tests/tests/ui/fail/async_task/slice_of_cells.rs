use springtide::async_task;

#[async_task]
fn bump(counters: &[std::cell::Cell<u32>]) {
    counters[0].set(1);
}

fn main() {}
