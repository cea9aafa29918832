use springtide::async_task;

struct Counter(std::cell::Cell<u32>);

impl Counter {
    #[async_task]
    fn bump(self: std::sync::Arc<Self>) {
        self.0.set(1);
    }
}

fn main() {}
