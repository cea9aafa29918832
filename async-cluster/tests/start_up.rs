//! Errors with `cluster` and `durable` that are found at start-up. This program has them all.

use springtide::{Builder, Inline, OnFull, Pool, Runtime, async_task, scheduled};
use springtide_cluster::Cluster;

#[scheduled(fixed_rate = "1h", cluster, overlap = "allow")]
fn allow_overlap() {}

#[scheduled(
    fixed_rate = "1h",
    cluster,
    name = "a_name_that_goes_on_for_longer_than_the_lock_table_has_room_for_it"
)]
fn use_long_name() {}

#[scheduled(fixed_rate = "1h", cluster, min_hold = "${hold:soon}")]
fn use_invalid_min_hold() {}

#[async_task("inline", durable)]
fn send() {}

#[async_task("caller", durable, name = "send")]
fn send_again() {}

fn create_builder() -> Builder {
    Runtime::builder()
        .executor("inline", Inline)
        .executor("caller", Pool::new().on_full(OnFull::CallerRuns))
}

#[test]
fn reports_missing_cluster_for_each_declaration() {
    let report = create_builder().start().unwrap_err().to_string();
    assert_eq!(report.matches("add `.cluster(..)` to the builder").count(), 5, "{report}");
}

#[tokio::test]
async fn reports_all_errors_together() {
    let directory = tempfile::tempdir().unwrap();
    let cluster =
        Cluster::connect(format!("sqlite://{}/jobs.db", directory.path().display())).await.unwrap();
    let report = create_builder().cluster(cluster).start().unwrap_err().to_string();
    for expected_error in [
        "never overlap",
        "at most 64 characters",
        "`min_hold`",
        "executor `inline` runs calls on their caller",
        "executor `caller` runs calls on their caller",
        "two durable functions are named `send`",
    ] {
        assert!(report.contains(expected_error), "{expected_error} is not in {report}");
    }
    assert!(!report.contains(".cluster(..)"), "{report}");
}

#[test]
fn call_without_runtime_names_the_cause() {
    for call in [send(), send_again()] {
        assert!(call.join().unwrap_err().to_string().contains("no runtime is running"));
    }
}
