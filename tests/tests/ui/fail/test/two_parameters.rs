#[springtide::test]
async fn bills(_test: springtide::testing::TestRuntime, _days: u32) {}

fn main() {}
