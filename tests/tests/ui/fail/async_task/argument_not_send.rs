use springtide::async_task;

#[async_task]
fn count(_label: String, _shared: std::rc::Rc<u32>) {}

fn main() {}
