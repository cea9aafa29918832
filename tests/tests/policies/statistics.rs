//! The counts of each function, its running calls, and changing an executor's limits.

use std::future::pending;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use springtide::testing::TestRuntime;
use springtide::{CallContext, FunctionSnapshot, Limits, LimitsError, async_task};

use crate::{create_builder, sleep_millis};

#[async_task("single", timeout = "10s")]
async fn compress(millis: u64, is_valid: bool) -> Result<(), &'static str> {
    sleep_millis(millis).await;
    if is_valid { Ok(()) } else { Err("invalid") }
}

#[async_task("single", max_concurrency = 1, debounce = "1s", key = key)]
async fn reindex(key: u32) {
    let _ = key;
    pending::<()>().await;
}

#[async_task(max_concurrency = 1, retry = 1, backoff = "10s", max_backoff = "10s")]
async fn upload(#[inject] context: CallContext) -> Result<(), &'static str> {
    context.report_progress(context.attempt.into(), 2, "uploading");
    sleep_millis(5000).await;
    Err("unreachable host")
}

fn find_function(test: &TestRuntime, name: &str) -> FunctionSnapshot {
    let is_match = |it: &FunctionSnapshot| it.name == name && it.module == module_path!();
    test.list_functions().into_iter().find(is_match).unwrap()
}

/// Active, queued, limited, debouncing and backing off.
fn get_levels(test: &TestRuntime, name: &str) -> [usize; 5] {
    let it = find_function(test, name);
    [it.active, it.queued, it.limited, it.debouncing, it.backing_off]
}

#[springtide::test(runtime = create_builder())]
async fn counts_outcomes_for_each_function(test: TestRuntime) {
    compress(2000, true).await.unwrap().unwrap();
    compress(4000, false).await.unwrap().unwrap_err();
    assert!(compress(60_000, true).await.unwrap_err().is_timeout());
    test.executor("single").unwrap().spawn(async {}).await.unwrap();
    let calls: Vec<_> = (0..6).map(|_| compress(1000, true)).collect();
    calls[2].cancel();
    test.settle().await;

    let it = find_function(&test, "compress");
    assert_eq!([it.completed, it.failed, it.timed_out, it.rejected, it.cancelled], [3, 1, 1, 1, 1]);
    assert_eq!((it.active, it.queued, &*it.executor), (1, 3, "single"));
    assert_eq!(it.run_time.total(), Duration::from_secs(16));
    assert_eq!(it.options, [("timeout", "10s".to_owned())]);
    assert_eq!(find_function(&test, "reindex").completed, 0);
}

#[springtide::test(runtime = create_builder())]
async fn tells_what_each_call_waits_for(test: TestRuntime) {
    let calls = [reindex(1), reindex(2)];
    let uploads = [upload(), upload(), upload()];
    test.settle().await;
    assert_eq!(get_levels(&test, "reindex"), [0, 0, 0, 2, 0]);
    assert_eq!(get_levels(&test, "upload"), [1, 0, 2, 0, 0]);

    sleep_millis(6000).await;
    assert_eq!(get_levels(&test, "reindex"), [1, 1, 0, 0, 0]);
    assert_eq!(get_levels(&test, "upload"), [1, 0, 1, 0, 1]);

    for call in calls {
        call.cancel();
    }
    for call in uploads {
        call.cancel();
    }
    test.settle().await;
    assert_eq!([get_levels(&test, "reindex"), get_levels(&test, "upload")], [[0; 5]; 2]);
}

#[springtide::test(runtime = create_builder())]
async fn lists_running_calls_oldest_first(test: TestRuntime) {
    let executor = test.executor("default").unwrap();
    let closure = executor.spawn(pending::<()>());
    assert_eq!(executor.list_running_calls(None, 10).len(), 1);
    let call = upload();
    sleep_millis(16_000).await;

    let calls = executor.list_running_calls(None, 10);
    let summary: Vec<_> = calls.iter().map(|it| (&*it.function, it.attempt)).collect();
    assert_eq!(summary, [("closure", 1), ("upload", 2)]);
    assert_eq!(calls[0].age, Duration::from_secs(16));
    assert_eq!(calls[1].progress.as_ref().unwrap().completed, 2);
    assert_eq!(executor.list_running_calls(Some("upload"), 1)[0].call_id, calls[1].call_id);
    assert_eq!(executor.list_running_calls(None, 1).len(), 1);
    closure.cancel();
    call.cancel();
}

#[springtide::test(runtime = create_builder(), clock = "real")]
async fn knows_the_age_of_a_call_at_its_first_listing(test: TestRuntime) {
    let executor = test.executor("single").unwrap();
    // A listing records an age itself, so each try needs a new call.
    for seconds in [2, 5, 20] {
        let (started_at, (sender, receiver)) = (Instant::now(), mpsc::channel::<()>());
        let call = executor.spawn_blocking(move || receiver.recv().is_ok());
        sleep_millis(seconds * 1000).await;
        let age = executor.list_running_calls(None, 1)[0].age;
        assert!(age <= started_at.elapsed() + Duration::from_millis(100));
        drop(sender);
        call.await.unwrap();
        if !age.is_zero() {
            return;
        }
    }
    panic!("the monitor recorded no age");
}

#[springtide::test(runtime = create_builder())]
async fn unsetting_a_limit_starts_queued_calls(test: TestRuntime) {
    let executor = test.executor("single").unwrap();
    let calls: Vec<_> = (0..3).map(|_| executor.spawn(pending::<()>())).collect();
    let declared = executor.limits();
    let error = executor.update_limits(|limits| Limits { max_size: Some(0), ..limits });
    assert_eq!((error, executor.limits()), (Err(LimitsError::Zero("max_size")), declared));

    let replaced = executor.update_limits(|limits| Limits { max_size: None, ..limits });
    assert_eq!(replaced, Ok(declared));
    assert_eq!((executor.stats().active, executor.limits().queue_capacity), (3, Some(4)));
    for call in calls {
        call.cancel();
    }
}

#[springtide::test(runtime = create_builder())]
async fn keeps_a_concurrent_change_of_limits(test: TestRuntime) {
    let executor = test.executor("single").unwrap();
    let update = |limits| {
        executor.resize(Limits { queue_capacity: Some(9), ..Limits::default() }).unwrap();
        Limits { max_size: Some(3), ..limits }
    };
    executor.update_limits(update).unwrap();
    assert_eq!((executor.limits().max_size, executor.limits().queue_capacity), (Some(3), Some(9)));
}
