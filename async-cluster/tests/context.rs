//! What a durable attempt receives and records: state, propagated values, history and progress.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use springtide::cluster::{ClusterErrorKind, Propagator};
use springtide::testing::TestRuntime;
use springtide::{Builder, CallContext, Runtime, async_task};
use springtide_cluster::Cluster;
use tokio::sync::Semaphore;

thread_local!(static TENANT: RefCell<Option<String>> = const { RefCell::new(None) });

struct TenantPropagator;

impl Propagator for TenantPropagator {
    fn capture(&self, values: &mut BTreeMap<String, String>) {
        values.extend(TENANT.take().map(|tenant| ("tenant".into(), tenant)));
    }

    fn scope(&self, values: &BTreeMap<String, String>, call: &mut dyn FnMut()) {
        let outer = TENANT.replace(values.get("tenant").cloned());
        call();
        TENANT.set(outer);
    }
}

struct Service {
    barrier: Semaphore,
}

impl Service {
    const NAME: &str = "billing";
}

#[springtide::jobs]
impl Service {
    #[async_task(durable, retry = 2, backoff = "1ms", key = key, max_concurrency = 1)]
    async fn describe(&self, key: &str, #[inject] context: CallContext) -> Result<String, String> {
        if context.attempt < 3 {
            return Err(format!("error {}", context.attempt));
        }
        context.report_progress(1, 2, "waiting");
        drop(self.barrier.acquire().await);
        Ok(format!("{} {} {:?}", Self::NAME, context.call_id, TENANT.with_borrow(Clone::clone)))
    }
}

async fn create_builder() -> Builder {
    let directory = tempfile::TempDir::new().unwrap();
    let cluster = Cluster::connect(format!("sqlite://{}/calls.db", directory.path().display()));
    let builder = Runtime::builder().cluster(cluster.await.unwrap()).propagator(TenantPropagator);
    builder.state(Service { barrier: Semaphore::new(0) }).state(directory)
}

async fn wait_until(mut condition: impl AsyncFnMut() -> bool) {
    let wait = async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(Duration::from_mins(1), wait).await.unwrap();
}

#[springtide::test(clock = "real", runtime = create_builder().await)]
async fn method_gets_its_context_and_records_its_attempts(test: TestRuntime) {
    let (service, cluster) = (test.state::<Service>().unwrap(), test.cluster().unwrap());
    TENANT.set(Some("acme".into()));
    let call = service.describe("a\0b").await.unwrap();
    wait_until(async || {
        cluster.get_progress(call.id()).await.unwrap().is_some_and(|it| it.total == 2)
    })
    .await;
    let blocked = service.describe("a\0b").await.unwrap();
    wait_until(async || cluster.status().await.unwrap().queues.iter().any(|it| it.limited == 1))
        .await;

    service.barrier.add_permits(1);
    assert_eq!(call.result().await.unwrap(), format!("billing {} Some(\"acme\")", call.id()));
    assert!(blocked.result().await.unwrap().ends_with("None"));
    let failed = cluster.list_failed_attempts(call.id()).await.unwrap();
    let failed: Vec<_> = failed.iter().map(|it| (it.attempt, &*it.error)).collect();
    assert_eq!(failed, [(1, "error 1"), (2, "error 2")]);
}

#[springtide::test(clock = "real", runtime = create_builder().await)]
async fn refuses_another_receiver_a_long_key_and_a_large_context(test: TestRuntime) {
    let service = test.state::<Service>().unwrap();
    let other = Service { barrier: Semaphore::new(0) }.describe("a");
    let long_key = service.describe(&"x".repeat(513));
    TENANT.set(Some("x".repeat(9000)));
    for (call, expected) in
        [(other, "other than"), (long_key, "513 bytes"), (service.describe("a"), "9006 bytes")]
    {
        let error = call.await.unwrap_err();
        assert_eq!(error.kind(), ClusterErrorKind::Unstorable);
        assert!(error.to_string().contains(expected), "{error}");
    }
}
