use springtide::scheduled;

struct Cache<T>(T);

#[springtide::jobs]
impl<T> Cache<T> {
    #[scheduled(fixed_rate = "5s")]
    fn refresh(&self) {}

    #[scheduled(fixed_rate = "1h")]
    fn evict(&self) {}
}

fn main() {}
