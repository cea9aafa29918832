//! `[functions.<name>]`, and the start-up checks of limits.

use springtide::testing::TestRuntime;
use springtide::{Inline, Runtime, async_task};

use crate::{create_builder, read_elapsed, sleep_millis};

#[async_task]
async fn configured() -> u64 {
    sleep_millis(1000).await;
    read_elapsed().as_secs()
}

#[springtide::test(runtime = create_builder().environment([("SPRINGTIDE__FUNCTIONS__CONFIGURED__MAX_CONCURRENCY", "1")]))]
async fn configuration_adds_a_limit(test: TestRuntime) {
    let calls = (configured(), configured());
    assert_eq!(test.executor("default").unwrap().stats().limited, 1);
    assert_eq!((calls.0.await.unwrap(), calls.1.await.unwrap()), (1, 2));
}

#[test]
fn invalid_settings_are_start_up_errors() {
    for (key, value, expected) in [
        ("configured.rate_limit", "10", "invalid rate `10`"),
        ("configured.rate_limt", "1/s", "`rate_limit`"),
        ("configurd.timeout", "1s", "`configured`"),
        ("configured.retry", "3", "add `retry = 0`"),
        ("configured.multiplier", "0.5", "at least 1"),
        ("configured.max_debounce", "1s", "without `debounce`"),
        ("configured.limit_group", "empty", "limit group `empty` has no limit"),
        ("call_api_b.max_concurrency", "3", "has `max_concurrency` = 2 in `call_api_a`"),
        ("block_alone.executor", "inline", "executor `inline` is inline"),
        ("configured.timeout", "1s", "state of type `policies::injection::Mailer`"),
    ] {
        let builder = Runtime::builder().executor("inline", Inline);
        let error = builder.property(format!("functions.{key}"), value).start().unwrap_err();
        assert!(error.to_string().contains(expected), "{key}: {error}");
    }
}
