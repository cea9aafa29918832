use springtide::scheduled;

struct Cache;

#[springtide::jobs]
impl Cache {
    #[scheduled(fixed_rate = "5s")]
    fn refresh(&mut self) {}
}

fn main() {}
