//! The runtime publishes by itself. The recorder and the runtime are process-wide, so this test
//! has a binary of its own.

use std::sync::Arc;
use std::time::{Duration, Instant};

use metrics_util::debugging::{DebugValue, DebuggingRecorder};
use springtide::{Pool, Runtime, async_task};
use springtide_cluster::Cluster;

#[async_task("mail", durable)]
fn remind() {}

#[tokio::test]
async fn publishes_periodically_and_at_shutdown_without_retaining_runtime() {
    let recorder = DebuggingRecorder::new();
    let snapshotter = recorder.snapshotter();
    recorder.install().unwrap();
    let has_value = |name: &str, expected: DebugValue| {
        snapshotter.snapshot().into_vec().iter().any(|(key, .., value)| {
            let is_mail = key.key().labels().any(|label| label.value() == "mail");
            key.key().name() == name && is_mail && *value == expected
        })
    };
    let wait_for_value = async |name: &str, expected: fn() -> DebugValue| {
        let deadline = Instant::now() + Duration::from_mins(2);
        while !has_value(name, expected()) {
            assert!(Instant::now() < deadline, "{name} was not published");
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };

    let (directory, state) = (tempfile::tempdir().unwrap(), Arc::new(()));
    let url = format!("sqlite://{}/jobs.db", directory.path().display());
    let runtime = Runtime::builder()
        .executor("mail", Pool::new())
        .cluster(Cluster::connect(&url).await.unwrap())
        .shared_state(Arc::clone(&state))
        .start()
        .unwrap();
    let send = || runtime.executor("mail").unwrap().spawn_blocking(|| ());

    remind().delay(Duration::from_hours(1)).await.unwrap();
    send().await.unwrap();
    wait_for_value("executor.completed", || DebugValue::Counter(1)).await;
    wait_for_value("cluster.queue.waiting", || DebugValue::Gauge(1.0.into())).await;

    send().await.unwrap();
    runtime.begin_shutdown();
    assert!(has_value("executor.completed", DebugValue::Counter(2)));

    send().await.unwrap();
    runtime.shutdown().await;
    assert!(has_value("executor.completed", DebugValue::Counter(3)));
    assert_eq!(Arc::strong_count(&state), 1);
}
