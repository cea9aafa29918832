//! Every shape of `#[springtide::test]`.

use std::num::ParseIntError;
use std::time::Duration;

use springtide::testing::TestRuntime;
use springtide::{Pool, Runtime, async_task};

#[async_task]
async fn parse(text: &str) -> Result<u8, ParseIntError> {
    text.parse()
}

#[springtide::test]
async fn supports_result_without_parameter() -> Result<(), Box<dyn std::error::Error>> {
    assert_eq!(parse("7").await??, 7);
    Ok(())
}

#[springtide::test(runtime = Runtime::builder().executor("spare", async { Pool::new() }.await))]
async fn supports_parameter_and_async_builder(test: TestRuntime) {
    let before = tokio::time::Instant::now();
    test.advance(Duration::from_hours(24)).await;
    assert!(before.elapsed() >= Duration::from_hours(24));
    assert!(test.executor("spare").is_some());
}

#[springtide::test(clock = "real")]
#[should_panic(expected = "InvalidDigit")]
async fn supports_should_panic(_: TestRuntime) {
    parse("x").await.unwrap().unwrap();
}

#[springtide::test]
async fn parameter_can_have_attributes(#[cfg(true)] test: TestRuntime) {
    assert!(!test.is_shutting_down());
}
