//! `spring.task.*` and `spring.mvc.async.*`.

use std::time::Duration;

use springtide::web::DeferredResult;
use springtide::{Limits, Pool};
use springtide_tests::{builder, get_thread_name};

use crate::{
    assert_load_fails, load_file, measure_request_timeout, start_runtime, start_with_files,
};

const POOLS: &str = "spring.task:
  execution.pool: {core-size: 5, max-size: 9, queue-capacity: 70, keep-alive: 10s}
  scheduling.pool.size: 4
";

#[test]
fn applies_pool_keys_from_files_and_variables() {
    let variables = [
        ("SPRING_TASK_EXECUTION_POOL_CORESIZE", "5"),
        ("SPRING_TASK_EXECUTION_POOL_MAX_SIZE", "9"),
        ("spring.task.execution.pool.queue-capacity", "70"),
        ("SPRING_TASK_EXECUTION_POOL_KEEPALIVE", "PT10S"),
        ("SPRING_APPLICATION_JSON", r#"{"spring":{"task.scheduling.pool.size":4}}"#),
    ];
    let expected = Limits {
        core_size: Some(5),
        max_size: Some(9),
        queue_capacity: Some(70),
        keep_alive: Some(Duration::from_secs(10)),
    };
    let overridden = POOLS.replace(['4', '5', '9'], "8");
    for (builder, text) in [
        (builder().executor("default", Pool::new().max_size(1)), POOLS),
        (builder().environment(variables), &overridden),
    ] {
        let runtime = start_with_files(builder, &[("application.yml", text)], 1).unwrap();
        assert_eq!(runtime.get_limits("default"), expected);
        assert_eq!(runtime.get_limits("scheduling").max_size, Some(4));
        assert_eq!(runtime.list_warnings(), [""; 0]);
    }
}

#[test]
fn springtide_key_wins_from_any_layer() {
    let builder = builder()
        .environment([("SPRING_TASK_EXECUTION_POOL_MAXSIZE", "50")])
        .property("executors.default.max_size", "2")
        .property("executors.default.keep_alive_seconds", "3");
    let runtime = start_with_files(builder, &[("application.yml", POOLS)], 1).unwrap();
    let Limits { core_size, max_size, keep_alive, .. } = runtime.get_limits("default");
    assert_eq!((core_size, max_size, keep_alive), (Some(2), Some(2), Some(Duration::from_secs(3))));
    drop(runtime);
    let inline = load_file("a.yml", format!("{POOLS}springtide.executors.default.kind: inline"));
    assert_eq!(inline.get_limits("default"), Limits::default());
}

#[test]
fn virtual_threads_select_the_concurrency_limit() {
    for (is_virtual, limit, expected) in
        [(true, 30, Some(30)), (true, -1, None), (false, 30, Some(9))]
    {
        let text = format!(
            "{POOLS}spring.threads.virtual.enabled: {is_virtual}\n\
             spring.task.execution.simple.concurrency-limit: {limit}"
        );
        let runtime = load_file("application.yml", text);
        assert_eq!(runtime.get_limits("default").max_size, expected);
        assert_eq!(runtime.list_warnings().len(), if is_virtual { 5 } else { 1 });
    }
}

#[test]
fn translates_special_values() {
    let text = "spring.task:
  execution: {pool: {queue-capacity: -1, core-size: }, shutdown.await-termination-period: 40s}
  scheduling.shutdown.await-termination-period: 1m";
    let runtime = load_file("application.yml", text);
    let expected = Limits { queue_capacity: Some(0), ..Limits::default() };
    assert_eq!(runtime.get_limits("default"), expected);
    assert!(runtime.log.contains("shutdown.grace = \"1m\""), "{}", runtime.log);
    drop(runtime);
    let error = "`spring.task.scheduling.pool.size`: `many` is not a count";
    assert_load_fails("a.properties", "spring.task.scheduling.pool.size=many", error);
}

#[test]
fn pool_with_bounded_queue_and_no_max_size_grows() {
    let files = [("a.yml", "spring.task.execution.pool: {core-size: 5, queue-capacity: 70}")];
    for (pool, expected) in [(Pool::new(), 512), (Pool::new().max_size(9), 9)] {
        let runtime = start_with_files(builder().executor("default", pool), &files, 1).unwrap();
        assert_eq!(runtime.get_limits("default").max_size, Some(expected));
    }
}

#[test]
fn thread_name_prefix_does_not_move_async_calls() {
    let get_thread_names = |key| {
        let runtime = start_runtime(builder().property(key, "job-")).unwrap();
        let executor = runtime.executor("default").unwrap();
        [executor.spawn_blocking(get_thread_name), executor.spawn(async { get_thread_name() })]
            .map(|call| call.join().unwrap().starts_with("job-"))
    };
    assert_eq!(get_thread_names("spring.task.execution.thread-name-prefix"), [true, false]);
    assert_eq!(get_thread_names("executors.default.thread-name-prefix"), [true, true]);
}

#[test]
fn names_each_key_without_equivalent_once() {
    let text = "spring:\n  datasource.url: x\n  \
        task.execution.pool.allow-core-thread-timeout: true";
    let builder =
        builder().environment([("SPRING_TASK_EXECUTION_POOL_ALLOWCORETHREADTIMEOUT", "true")]);
    let runtime = start_with_files(builder, &[("a.yml", text), ("b.yml", text)], 2).unwrap();
    let [timeout] = runtime.list_warnings()[..] else { panic!("{}", runtime.log) };
    assert!(timeout.contains("ALLOWCORETHREADTIMEOUT` has no effect"), "{timeout}");
}

#[springtide::test(runtime = builder().environment([("SPRING_MVC_ASYNC_REQUESTTIMEOUT", "750")]))]
async fn applies_request_timeout() {
    assert_eq!(measure_request_timeout().await, Duration::from_millis(750));
}

#[springtide::test(runtime = builder().property("spring.mvc.async.request-timeout", "0"))]
async fn zero_request_timeout_disables_it() {
    let request = DeferredResult::<()>::new();
    assert!(tokio::time::timeout(Duration::from_hours(1), request).await.is_err());
}
