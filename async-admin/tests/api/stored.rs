//! Stored calls, schedules and batches, on a temporary database and the real clock.

use serde_json::{Value, json};
use springtide::async_task;
use springtide::cluster::Batch;
use springtide::testing::TestRuntime;
use springtide::trigger::CronTrigger;
use springtide_admin::{Admin, Role, Thresholds};
use springtide_cluster::sqlx::{self, SqlitePool};

use crate::client::{Client, TOKEN, percent_encode};
use crate::cluster::{create_cluster_builder, wait_for_overview};
use crate::log::CapturedLog;
use crate::metrics::assert_contains_lines;
use crate::{MINUTE, SECOND, SPECIAL_CHARACTERS};

#[async_task(durable, key = account, max_concurrency = 8)]
fn charge(account: u64, card: String) -> Result<(), &'static str> {
    drop((account, card));
    Err("declined")
}

async fn store_delayed_call(account: u64) -> String {
    charge(account, "4242".into()).delay(60 * MINUTE).await.unwrap().id().to_owned()
}

async fn count_calls(client: &Client, query: &str) -> Value {
    client.get(&format!("/api/cluster/calls/count?{query}")).await.expect_json()["count"].take()
}

#[springtide::test(runtime = create_cluster_builder().await, clock = "real")]
async fn lists_each_matching_call_once(test: TestRuntime) {
    let (client, mut expected) = (Client::new(&test), Vec::new());
    for account in [1, 2].repeat(6) {
        let id = store_delayed_call(account).await;
        expected.extend((account == 1).then_some(id));
    }
    expected.sort_by(|first, second| second.cmp(first));
    for limit in 1..=7 {
        let (mut ids, mut cursor) = (Vec::new(), Some(String::new()));
        while let Some(parameter) = cursor {
            let query =
                format!("function=charge&state=ready,delayed&key=1&limit={limit}{parameter}");
            let page = client.get(&format!("/api/cluster/calls?{query}")).await.expect_json();
            assert_ne!(page["items"], json!([]));
            ids.extend(page["items"].as_array().unwrap().iter().map(|call| call["id"].clone()));
            cursor = page["next_cursor"].as_str().map(|cursor| format!("&cursor={cursor}"));
        }
        assert_eq!(json!(ids), json!(expected));
    }
}

#[springtide::test(runtime = create_cluster_builder().await, clock = "real")]
async fn rejects_an_invalid_filter_and_changes_nothing(test: TestRuntime) {
    let client = Client::new(&test);
    store_delayed_call(1).await;
    let cases = [
        ("", "`state` is required"),
        ("state=", "ready"),
        ("state=sleeping", "sleeping"),
        ("state=delayed&fucntion=other", "fucntion"),
        ("state=delayed&limit=1", "every match"),
        ("state=delayed&batch=x", "batch"),
        ("state=delayed&created_before=noon", "created_before"),
    ];
    for (query, cause) in cases {
        client
            .post(&format!("/api/cluster/calls/cancel?{query}"), "")
            .await
            .assert_error(400, cause);
    }
    client.get("/api/cluster/calls?cursor=x").await.assert_error(400, "`cursor`");
    client.get("/api/cluster/call?id=x").await.assert_error(404, "no stored call");
    client.post("/api/function/pause?name=convert", "").await.assert_error(404, "convert");
    assert_eq!(count_calls(&client, "state=delayed").await, 1);
}

#[springtide::test(runtime = create_cluster_builder().await, clock = "real")]
async fn shows_arguments_and_keys_by_role_and_redacts_them(test: TestRuntime) {
    let id = store_delayed_call(u64::MAX).await;
    let trigger = CronTrigger::parse("@yearly").unwrap().in_zone(jiff::tz::TimeZone::UTC);
    let call = charge(u64::MAX, "4242".into());
    test.cluster().unwrap().upsert_schedule("renewal", trigger, call).await.unwrap();
    let create_viewer = || Admin::new(&test).token("other").read_only_token(TOKEN);
    let redact = |function: &str, arguments: &mut Value| arguments["card"] = function.into();
    // Each with whether it shows the account and the card.
    let cases = [
        (Admin::new(&test).token(TOKEN), true, true),
        (Admin::new(&test).token(TOKEN).redact_arguments(redact), true, false),
        (create_viewer(), false, false),
        (create_viewer().show_arguments_to(Role::ReadOnly).redact_arguments(redact), true, false),
    ];
    for (admin, shows_account, shows_card) in cases {
        let client = Client(admin.router());
        for (path, has_arguments) in [
            (format!("call?id={id}"), true),
            ("schedule?id=renewal".into(), true),
            ("calls".into(), false),
        ] {
            let body = client.get(&format!("/api/cluster/{path}")).await.expect_json().to_string();
            assert_eq!(body.contains("18446744073709551615"), shows_account, "{body}");
            assert_eq!(body.contains(r#"\"4242\""#), shows_card && has_arguments, "{body}");
        }
        for path in ["calls", "calls/count"] {
            let response = client.get(&format!("/api/cluster/{path}?key=1")).await;
            assert_eq!(response.status, if shows_account { 200 } else { 403 }, "{path}");
        }
    }
}

#[springtide::test(runtime = create_cluster_builder().await, clock = "real")]
async fn reports_recent_dead_calls_until_they_are_discarded(test: TestRuntime) {
    let thresholds = Thresholds { dead_call_count: 3, ..Thresholds::default() };
    let client = Client(Admin::new(&test).token(TOKEN).thresholds(thresholds).router());
    for account in [1, 1, 2] {
        charge(account, String::new()).await.unwrap();
    }
    let pointer = "/health/components/cluster/details/problems/0/kind";
    wait_for_overview(&client, |it| it.pointer(pointer).is_some_and(|kind| kind == "dead")).await;

    let path = "/api/cluster/calls/discard?state=dead&key=1";
    let earlier = format!("{path}&finished_before={}", test.now() - MINUTE);
    assert_eq!(client.post(&earlier, "").await.expect_json()["count"], 0);
    assert_eq!(client.post(path, "").await.expect_json()["count"], 2);
    wait_for_overview(&client, |it| it["health"]["status"] == "UP").await;
    assert_eq!(count_calls(&client, "state=dead").await, 1);
}

#[springtide::test(runtime = create_cluster_builder().await, clock = "real")]
async fn reports_a_backlog_and_a_stall_unless_their_function_is_paused(test: TestRuntime) {
    let thresholds = Thresholds { backlog_size: 5, stalled_after: SECOND, ..Thresholds::default() };
    let client = Client(Admin::new(&test).token(TOKEN).thresholds(thresholds).router());
    let calls = (0..10).map(|index| crate::cluster::hang().unique(index % 8));
    let batch = Batch::new().add_calls(calls).await.unwrap();
    let pointer = "/health/components/cluster/details";
    let overview =
        wait_for_overview(&client, |it| it.pointer(pointer).unwrap()["count"] == 2).await;
    let problem = &overview.pointer(pointer).unwrap()["problems"][0];
    assert_eq!((&problem["kind"], &problem["name"]), (&json!("backlog"), &json!("hang")));

    client.post("/api/function/pause?name=hang", "").await.expect_json();
    wait_for_overview(&client, |it| it.pointer(pointer).unwrap()["count"] == 0).await;
    assert_contains_lines(
        &client.get("/metrics").await.text,
        r#"cluster_function_paused{name="hang"} 1"#,
    );

    let page = client.get("/api/cluster/batches").await.expect_json();
    assert_eq!(
        (&page["items"][0]["id"], &page["items"][0]["total"]),
        (&json!(batch.id()), &json!(8))
    );
    assert_eq!(page["items"][0]["skipped"], 2);
    client.post(&format!("/api/cluster/batch/cancel?id={}", batch.id()), "").await.expect_json();
    assert_eq!(count_calls(&client, "state=ready").await, 0);
}

#[springtide::test(runtime = create_cluster_builder().await, clock = "real")]
async fn controls_a_schedule_with_any_id(test: TestRuntime) {
    let (client, cluster) = (Client::new(&test), test.cluster().unwrap());
    let trigger = CronTrigger::parse("@yearly").unwrap().in_zone(jiff::tz::TimeZone::UTC);
    cluster.upsert_schedule(SPECIAL_CHARACTERS, trigger, charge(1, String::new())).await.unwrap();
    let query = format!("?id={}", percent_encode(SPECIAL_CHARACTERS));
    for (action, status) in [("pause", "paused"), ("resume", "scheduled")] {
        client.post(&format!("/api/cluster/schedule/{action}{query}"), "").await.expect_json();
        let page = client.get("/api/cluster/schedules?prefix=%3Cb").await.expect_json();
        assert_eq!(page["items"][0]["status"], status);
    }
    let delete = format!("/api/cluster/schedule/delete{query}");
    client.post(&delete, "").await.expect_json();
    client.post(&delete, "").await.assert_error(404, "no schedule");
}

#[springtide::test(runtime = create_cluster_builder().await, clock = "real")]
async fn reports_whether_failed_change_may_have_been_made(test: TestRuntime) {
    let (client, id) = (Client::new(&test), store_delayed_call(1).await);
    let requeue = async || {
        let response = client.post(&format!("/api/cluster/requeue?id={id}"), "").await;
        (response.status, response.text.contains(r#""may_have_changed":true"#))
    };
    assert_eq!(requeue().await, (404, false));
    let pool = test.state::<SqlitePool>().unwrap();
    sqlx::query("DROP TABLE springtide_finished_calls").execute(&*pool).await.unwrap();
    assert_eq!(requeue().await, (503, true));
}

#[springtide::test(runtime = create_cluster_builder().await, clock = "real")]
async fn logs_time_bounds_of_bulk_change_but_not_its_key(test: TestRuntime) {
    let (client, log) = (Client::new(&test), CapturedLog::start());
    let bounds = "created_before=2020-01-01T00:00:00Z&finished_before=2021-01-01T00:00:00Z";
    let path = format!("/api/cluster/calls/discard?state=dead&key=hunter2&{bounds}");
    client.post(&path, "").await.expect_json();
    let log = log.read_text();
    assert!(log.contains(r#""created_before":"2020-01-01T00:00:00Z""#), "{log}");
    assert!(log.contains(r#""finished_before":"2021-01-01T00:00:00Z""#), "{log}");
    assert!(!log.contains("hunter2"), "{log}");
}
