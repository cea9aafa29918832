use springtide::async_task;

#[async_task]
const fn one() -> u32 {
    1
}

fn main() {}
