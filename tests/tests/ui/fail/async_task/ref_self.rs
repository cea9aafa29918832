use springtide::async_task;

struct Mailer {
    sent: usize,
}

impl Mailer {
    #[async_task]
    fn count(&self) -> usize {
        self.sent
    }
}

fn main() {
    // The call still returns a handle, so it causes no further error.
    let _: usize = Mailer { sent: 0 }.count().join().unwrap();
}
