use springtide::scheduled;

struct Cache;

impl Cache {
    #[scheduled(fixed_rate = "5s")]
    fn refresh(&self) {}
}

fn main() {}
