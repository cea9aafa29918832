use std::future::pending;

use serde_json::{Value, json};
use springtide::JobOptions;
use springtide::testing::TestRuntime;
use springtide::trigger::{FixedDelay, FixedRate};
use springtide_admin::{Admin, Thresholds};

use crate::client::{Client, TOKEN};
use crate::{MINUTE, SECOND, create_builder};

/// Each problem of a component, as "kind name: message".
async fn list_problems(client: &Client, component: &str) -> Vec<String> {
    let health = client.get("/actuator/health").await.expect_json();
    let format_problem = |problem: &Value| {
        let [kind, name, message] =
            ["kind", "name", "message"].map(|key| problem[key].as_str().unwrap());
        format!("{kind} {name}: {message}")
    };
    health["components"][component]["details"]["problems"]
        .as_array()
        .unwrap()
        .iter()
        .map(format_problem)
        .collect()
}

#[springtide::test(runtime = create_builder(), jobs = ["import"])]
async fn degrades_health_for_failing_job_but_fails_no_probe(test: TestRuntime) {
    let client = Client::new(&test);
    test.advance(20 * SECOND).await;
    assert_eq!(client.get("/actuator/health?strict").await.expect_json()["status"], "UP");

    test.advance(SECOND).await;
    assert_eq!(
        list_problems(&client, "jobs").await,
        ["failing import: has failed 3 times in a row"]
    );
    assert_eq!(
        client.get_unauthenticated("/actuator/health").await.expect_json(),
        json!({ "status": "DEGRADED" })
    );
    assert_eq!(client.get_unauthenticated("/actuator/health?strict").await.status, 503);
    assert_eq!(client.get_unauthenticated("/actuator/health?strict=false").await.status, 200);
    for probe in ["/actuator/health/liveness", "/actuator/health/readiness"] {
        assert_eq!(
            client.get_unauthenticated(probe).await.expect_json(),
            json!({ "status": "UP" })
        );
    }

    test.job("import").pause();
    assert_eq!(client.get("/actuator/health").await.expect_json()["status"], "UP");
}

#[springtide::test(runtime = create_builder(), jobs = ["import"])]
async fn applies_custom_thresholds(test: TestRuntime) {
    let thresholds = Thresholds { failures_in_a_row: 1, ..Thresholds::default() };
    let client = Client(Admin::new(&test).thresholds(thresholds).token(TOKEN).router());
    test.advance(SECOND).await;
    assert_eq!(
        list_problems(&client, "jobs").await,
        ["failing import: has failed 1 time in a row"]
    );
}

#[springtide::test]
async fn reports_skips_until_long_run_ends(test: TestRuntime) {
    let client = Client::new(&test);
    let slow = |_| tokio::time::sleep(35 * SECOND);
    test.scheduler().schedule("slow", FixedRate::new(10 * SECOND), slow).unwrap();
    test.advance(30 * SECOND).await;
    let skipping = "skipping slow: was skipped 3 times in a row, because one run is still going";
    assert_eq!(list_problems(&client, "jobs").await, [skipping]);
    test.advance(5 * SECOND).await;
    assert!(list_problems(&client, "jobs").await.is_empty());
}

#[springtide::test(runtime = create_builder())]
async fn reports_run_without_permit_as_overdue(test: TestRuntime) {
    let (client, mail) = (Client::new(&test), test.executor("mail").unwrap());
    let blockers = [mail.spawn(pending::<()>()), mail.spawn(pending::<()>())];
    let on_mail = test.scheduler().with_options(JobOptions::new().executor("mail").keep_history());
    on_mail.unwrap().schedule("digest", FixedDelay::new(SECOND), |_| async {}).unwrap();
    test.advance(MINUTE).await;
    assert!(list_problems(&client, "jobs").await.is_empty());

    test.advance(SECOND).await;
    let overdue =
        "overdue digest: was due 1m 1s ago and has not started; it waits for executor `mail`";
    assert_eq!(list_problems(&client, "jobs").await, [overdue]);
    blockers[0].cancel();
    test.settle().await;
    assert!(list_problems(&client, "jobs").await.is_empty());
}

#[springtide::test]
async fn excludes_jitter_from_lateness(test: TestRuntime) {
    let client = Client::new(&test);
    let jittery = test.scheduler().with_options(JobOptions::new().jitter(600 * MINUTE)).unwrap();
    for name in 0..20 {
        jittery.schedule(name.to_string(), FixedRate::new(900 * MINUTE), |_| async {}).unwrap();
    }
    test.advance(5 * MINUTE).await;
    assert!(list_problems(&client, "jobs").await.is_empty());
}

#[springtide::test(runtime = create_builder())]
async fn reports_saturation_for_backlog_full_queue_and_rejections(test: TestRuntime) {
    let (client, mail) = (Client::new(&test), test.executor("mail").unwrap());
    let call = |_| mail.spawn(pending::<()>());
    let mut calls: Vec<_> = (0..3).map(call).collect();
    test.settle().await;
    assert!(list_problems(&client, "executors").await.is_empty());
    // Calls keep finishing, so this is no stall.
    for index in 0..12 {
        test.advance(5 * SECOND).await;
        calls.push(call(index));
        calls.remove(0).cancel();
    }
    test.settle().await;
    let backlog = "saturated mail: has had calls waiting for 1m; 1 in the queue now";
    assert_eq!(list_problems(&client, "executors").await, [backlog]);

    calls.extend((0..3).map(call));
    let full = "saturated mail: is full, with 2 running and 3 queued";
    assert_eq!(list_problems(&client, "executors").await, [full]);

    for call in calls.iter().rev() {
        call.cancel();
    }
    test.advance(59 * SECOND).await;
    assert_eq!(
        list_problems(&client, "executors").await,
        ["saturated mail: rejected calls 59s ago"]
    );
    test.advance(SECOND).await;
    assert!(list_problems(&client, "executors").await.is_empty());
}

#[springtide::test(runtime = create_builder())]
async fn reports_stalled_executor_until_a_call_finishes(test: TestRuntime) {
    let (client, mail) = (Client::new(&test), test.executor("mail").unwrap());
    let calls: Vec<_> = (0..3).map(|_| mail.spawn(pending::<()>())).collect();
    test.advance(15 * SECOND).await;
    let [entry] = &list_problems(&client, "executors").await[..] else {
        panic!("expected one entry")
    };
    assert!(entry.starts_with("stalled mail: is full, has queued calls, and has finished none"));
    assert!(entry.contains("it is running `closure` (2)"), "{entry}");

    calls[0].cancel();
    test.settle().await;
    assert!(list_problems(&client, "executors").await.is_empty());
}

#[springtide::test]
async fn reports_hung_run_of_fixed_delay_job_until_it_ends(test: TestRuntime) {
    let client = Client::new(&test);
    let body = |_| tokio::time::sleep(2 * MINUTE);
    test.scheduler().schedule("poll", FixedDelay::new(SECOND), body).unwrap();
    test.advance(59 * SECOND).await;
    assert!(list_problems(&client, "jobs").await.is_empty());
    test.advance(SECOND).await;
    let hung = "hung poll: has been running for 1m, and its next run waits for that";
    assert_eq!(list_problems(&client, "jobs").await, [hung]);
    test.advance(MINUTE).await;
    assert!(list_problems(&client, "jobs").await.is_empty());
}

#[springtide::test(runtime = create_builder())]
async fn counts_all_problems_and_lists_20(test: TestRuntime) {
    for name in 0..50 {
        let broken = |_| async { Err::<(), _>("broken") };
        test.scheduler().schedule(name.to_string(), FixedRate::new(SECOND), broken).unwrap();
    }
    test.advance(2 * SECOND).await;
    let health = Client::new(&test).get("/actuator/health").await.expect_json();
    let details = &health["components"]["jobs"]["details"];
    assert_eq!(
        (&details["count"], details["problems"].as_array().unwrap().len()),
        (&json!(50), 20)
    );
}

#[springtide::test]
async fn fails_readiness_but_not_liveness_at_shutdown(test: TestRuntime) {
    let client = Client::new(&test);
    test.begin_shutdown();
    for path in ["/actuator/health", "/actuator/health/readiness"] {
        let response = client.get_unauthenticated(path).await;
        assert_eq!((response.status, &*response.text), (503, r#"{"status":"OUT_OF_SERVICE"}"#));
    }
    client.get_unauthenticated("/actuator/health/liveness").await.expect_json();
}
