#[springtide::test(start = "2027-01-01T00:00:00Z", clock = "real")]
async fn bills() {}

fn main() {}
