//! `priority`.

use springtide::async_task;
use springtide::testing::TestRuntime;
use springtide_tests::Log;

use crate::{create_builder, sleep_millis};

struct Event {
    name: &'static str,
    priority: i8,
}

#[async_task("single", priority = event.priority)]
async fn handle_event(event: Event, order: Log<&'static str>) {
    order.push(event.name);
}

#[async_task("single")]
fn handle_plain(name: &'static str, order: Log<&'static str>) {
    order.push(name);
}

#[springtide::test(runtime = create_builder())]
async fn higher_priority_starts_first_across_functions(test: TestRuntime) {
    let order = Log::default();
    test.executor("single").unwrap().spawn(sleep_millis(10));
    handle_event(Event { name: "low", priority: -1 }, order.clone());
    handle_plain("plain", order.clone());
    handle_event(Event { name: "zero", priority: 0 }, order.clone());
    handle_event(Event { name: "high", priority: 1 }, order.clone());
    assert_eq!(order.wait_for_len(4).await, ["high", "plain", "zero", "low"]);
}

#[springtide::test(runtime = create_builder())]
async fn each_hour_of_waiting_counts_as_one_level(test: TestRuntime) {
    let order = Log::default();
    test.executor("single").unwrap().spawn(sleep_millis(4 * 3_600_000));
    handle_plain("old", order.clone());
    sleep_millis(150 * 60_000).await;
    handle_event(Event { name: "two", priority: 2 }, order.clone());
    handle_event(Event { name: "three", priority: 3 }, order.clone());
    assert_eq!(order.wait_for_len(3).await, ["three", "old", "two"]);
}

#[async_task(max_concurrency = 1, priority = level)]
async fn handle_alone((level, name): (u64, &'static str), order: Log<&'static str>) {
    order.push(name);
    sleep_millis(level.min(1)).await;
}

#[springtide::test(runtime = create_builder())]
async fn priority_orders_the_calls_that_wait_for_a_limit() {
    let order = Log::default();
    for call in [(0, "first"), (1, "a"), (u64::MAX, "urgent"), (1, "b")] {
        handle_alone(call, order.clone());
    }
    assert_eq!(order.wait_for_len(4).await, ["first", "urgent", "a", "b"]);
}
