use springtide::async_task;

#[async_task]
struct Mailer;

fn main() {
    let _ = Mailer;
}
