//! `DeferredResult` and `Waiters`, over sockets and with no runtime at all.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use springtide::web::{DeferredResult, Waiters, WebOptions, WebTask};
use springtide::{Builder, Cause};

use crate::event_log::{EventLog, get_error_kind};
use crate::handlers::{SECRET, SHORT_TIMEOUT, Teapot};
use crate::server::{RUNTIME_LOCK, TestServer};

fn record_callbacks(result: DeferredResult<String>, log: &EventLog) -> DeferredResult<String> {
    let errors = log.clone();
    let on_error = move |error| {
        errors.record(format!("error: {}", get_error_kind(&Cause::Task(error))));
        String::new()
    };
    result.on_error(on_error).on_completion(log.create_recorder("completed"))
}

fn limit_parked_to_two(builder: Builder) -> Builder {
    builder.web(WebOptions::new().max_parked(2))
}

test_on_both_frameworks! {
    publish_completes_waiters_of_its_key,
    keeps_first_result_set_before_await,
    accepts_error_as_result,
    timeout_removes_waiter,
    fallback_panic_returns_500_and_is_reported,
    disconnect_removes_waiter,
    returns_503_above_max_parked with limit_parked_to_two,
}

async fn publish_completes_waiters_of_its_key(server: &TestServer) {
    let waiters = Waiters::<&str, String>::new();
    assert_eq!(waiters.publish(&"x", "early".into()), 0);
    let first = server.serve(waiters.wait("x")).await;
    let second = server.serve(waiters.wait("x")).await;
    let other = server.serve(waiters.wait("y")).await;
    assert_eq!((waiters.len(), server.runtime.parked_requests()), (3, 3));

    assert_eq!(waiters.publish(&"x", "hi".into()), 2);
    assert_eq!(first.read_status_and_body().await, (200, "hi".into()));
    assert_eq!(second.read_status_and_body().await, (200, "hi".into()));
    assert_eq!((waiters.len(), server.runtime.parked_requests()), (1, 1));
    drop(other);
}

async fn keeps_first_result_set_before_await(server: &TestServer) {
    let result = record_callbacks(DeferredResult::new(), &server.log);
    assert!(result.set_result("first".into()));
    assert!(!result.set_result("second".into()));
    assert_eq!(server.serve(result).await.read_status_and_body().await, (200, "first".into()));
    assert_eq!(server.log.get_entries(), ["completed"]);
}

async fn accepts_error_as_result(server: &TestServer) {
    let result = DeferredResult::<Result<String, Teapot>>::new();
    let request = server.serve(result.clone()).await;
    assert!(result.set_result(Err(Teapot)));
    assert_eq!(request.read_status_and_body().await, (418, "teapot".into()));
}

async fn timeout_removes_waiter(server: &TestServer) {
    let waiters = Waiters::<u8, String>::new();
    let result = record_callbacks(waiters.wait(1), &server.log).timeout(SHORT_TIMEOUT);
    assert_eq!(server.serve(result.clone()).await.read_status_and_body().await.0, 503);
    assert!(!result.set_result("late".into()));
    assert_eq!(server.log.get_entries(), ["completed"]);

    let result = waiters.wait(1).timeout(SHORT_TIMEOUT).on_timeout(|| "no update".into());
    assert_eq!(server.serve(result).await.read_status_and_body().await, (200, "no update".into()));
    assert_eq!((waiters.len(), server.runtime.parked_requests()), (0, 0));
}

async fn fallback_panic_returns_500_and_is_reported(server: &TestServer) {
    let result = record_callbacks(DeferredResult::new(), &server.log).timeout(SHORT_TIMEOUT);
    let response =
        server.serve(result.on_timeout(|| panic!("{SECRET}"))).await.read_status_and_body().await;
    assert_eq!(response, (500, "The request failed.\n".into()));
    assert_eq!(server.reports.get_entries(), [format!("`DeferredResult` panicked: {SECRET}")]);
    assert_eq!(server.log.get_entries(), ["completed"]);
}

async fn disconnect_removes_waiter(server: &TestServer) {
    let waiters = Waiters::new();
    let result = record_callbacks(waiters.wait(1), &server.log);
    drop(server.serve(result.clone()).await);
    assert_eq!(server.log.wait_for_entry("completed").await, ["error: cancelled", "completed"]);
    assert_eq!((waiters.len(), server.runtime.parked_requests()), (0, 0));
    assert!(!result.set_result("late".into()));
}

async fn returns_503_above_max_parked(server: &TestServer) {
    let waiters = Waiters::<u8, String>::new();
    let parked = [server.serve(waiters.wait(1)).await, server.serve(waiters.wait(2)).await];
    let response = server.serve(waiters.wait(3)).await.read_response().await;
    assert_eq!((response.status, response.get_header("retry-after")), (503, vec!["1"]));
    assert_eq!(waiters.len(), 2);

    let [first, _second] = parked;
    waiters.publish(&1, "go".into());
    assert_eq!(first.read_status_and_body().await.0, 200);
    let third = server.serve(waiters.wait(3)).await;
    waiters.publish(&3, "accepted".into());
    assert_eq!(third.read_status_and_body().await, (200, "accepted".into()));
}

#[tokio::test(start_paused = true)]
async fn uses_built_in_defaults_without_runtime() {
    let _runtime_guard = RUNTIME_LOCK.lock().await;
    let start_time = tokio::time::Instant::now();
    assert!(DeferredResult::<()>::new().await.unwrap_err().is_timeout());
    assert_eq!(start_time.elapsed(), Duration::from_secs(30));

    let waiters = Waiters::new();
    let waiting = tokio::spawn(waiters.wait("x"));
    tokio::task::yield_now().await;
    assert_eq!(waiters.publish(&"x", 7), 1);
    assert_eq!(waiting.await.unwrap().unwrap(), 7);
    assert!(WebTask::blocking(|| false).on_error(|error| error.is_not_running()).await.unwrap());
}

#[springtide::test]
async fn removes_unawaited_waiter_on_drop() {
    let (waiters, log) = (Waiters::new(), EventLog::default());
    let result = record_callbacks(waiters.wait(1), &log);
    let clone = result.clone();
    drop(result);
    assert_eq!(waiters.len(), 1);
    drop(clone);
    assert_eq!(waiters.len(), 0);
    assert_eq!(log.get_entries(), ["error: cancelled", "completed"]);
}

#[springtide::test]
async fn rejects_waiter_above_map_limit() {
    let waiters = Waiters::with_limit(1);
    let (first, second) = (waiters.wait(1), waiters.wait(1));
    assert_eq!(waiters.publish(&1, "hi"), 1);
    assert_eq!(first.await.unwrap(), "hi");
    assert!(second.await.unwrap_err().is_rejected());
}

#[springtide::test]
async fn only_first_awaited_clone_receives_result() {
    let mut first = DeferredResult::new();
    assert!(futures_util::poll!(&mut first).is_pending());
    assert!(first.clone().await.unwrap_err().is_cancelled());
    assert!(first.set_result(1));
    assert_eq!(first.await.unwrap(), 1);
}

#[springtide::test]
async fn allows_reentrant_keys_and_values_and_leaks_none() {
    /// Locks the map in each trait method. All values have the same hash.
    struct Reentrant(u8, Arc<OnceLock<Waiters<Self, Self>>>);
    impl Reentrant {
        fn lock_map_and_get(&self) -> u8 {
            self.1.get().unwrap().len();
            self.0
        }
    }
    impl Hash for Reentrant {
        fn hash<H: Hasher>(&self, _: &mut H) {
            self.lock_map_and_get();
        }
    }
    impl PartialEq for Reentrant {
        fn eq(&self, other: &Self) -> bool {
            self.lock_map_and_get() == other.0
        }
    }
    impl Eq for Reentrant {}
    impl Clone for Reentrant {
        fn clone(&self) -> Self {
            Self(self.lock_map_and_get(), Arc::clone(&self.1))
        }
    }
    impl Drop for Reentrant {
        fn drop(&mut self) {
            self.lock_map_and_get();
        }
    }

    let cell = Arc::new(OnceLock::new());
    let (waiters, create_value) =
        (cell.get_or_init(Waiters::new), |n| Reentrant(n, Arc::clone(&cell)));
    let (publisher, key, value) = (waiters.clone(), create_value(2), create_value(20));
    let first =
        waiters.wait(create_value(1)).on_completion(move || _ = publisher.publish(&key, value));
    let (duplicate, second) = (waiters.wait(create_value(1)), waiters.wait(create_value(2)));
    drop(waiters.wait(create_value(3)));

    assert_eq!(waiters.publish(&create_value(1), create_value(10)), 2);
    let results = (first.await.unwrap().0, duplicate.await.unwrap().0, second.await.unwrap().0);
    assert_eq!(results, (10, 10, 20));
    assert_eq!(Arc::strong_count(&cell), 1);
}
