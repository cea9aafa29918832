use springtide::scheduled;

struct Db;

#[scheduled(fixed_rate = "5s")]
fn job(_db: &Db) {}

fn main() {}
