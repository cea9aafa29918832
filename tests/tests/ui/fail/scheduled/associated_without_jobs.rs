use springtide::scheduled;

struct Cache;

impl Cache {
    #[scheduled(fixed_rate = "5s")]
    fn refresh() {}
}

// The job must not resolve to this function.
fn refresh() {}

fn main() {}
