#[springtide::jobs]
struct Cache;

fn main() {}
