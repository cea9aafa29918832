use springtide::{State, scheduled};

#[scheduled(fixed_rate = "5s")]
fn job<T>(_state: State<T>) {}

fn main() {}
