use springtide::async_task;

struct Counter(u32);

impl Counter {
    #[async_task]
    async fn bump(&mut self) {
        self.0 += 1;
    }
}

fn main() {}
