use springtide::async_task;

#[async_task]
fn first_word(text: &str) -> &str {
    &text[..1]
}

fn main() {}
