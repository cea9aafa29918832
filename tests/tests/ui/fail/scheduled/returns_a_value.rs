use springtide::scheduled;

#[scheduled(fixed_rate = "5s")]
fn job() -> u32 {
    1
}

fn main() {}
