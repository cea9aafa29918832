#[springtide::test(start = "2027-01-01")]
async fn bills() {}

fn main() {}
