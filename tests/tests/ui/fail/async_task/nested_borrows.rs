use springtide::async_task;

#[async_task]
fn join(_words: &[&str], _separator: std::borrow::Cow<'_, str>) {}

fn main() {}
