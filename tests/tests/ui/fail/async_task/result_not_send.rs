use springtide::async_task;

#[async_task]
fn make() -> std::rc::Rc<u32> {
    std::rc::Rc::new(1)
}

fn main() {}
