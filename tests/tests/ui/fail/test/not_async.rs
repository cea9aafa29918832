#[springtide::test]
fn bills() {}

fn main() {}
