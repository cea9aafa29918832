use springtide::async_task;

trait Mailer {
    #[async_task("mail")]
    fn send(to: String);
}

fn main() {}
