use serde_json::{Value, json};
use springtide::testing::TestRuntime;
use springtide::{CallContext, async_task};

use crate::client::Client;
use crate::metrics::assert_contains_lines;
use crate::{SECOND, create_builder};

#[async_task("mail", max_concurrency = 1)]
pub(crate) async fn convert(seconds: u32, #[inject] context: CallContext) -> Result<(), String> {
    context.report_progress(1, 3, "decoding");
    tokio::time::sleep(seconds * SECOND).await;
    if seconds == 3 { Err("corrupt".into()) } else { Ok(()) }
}

async fn get_function(client: &Client) -> Value {
    let list = client.get("/api/functions").await.expect_json();
    list["functions"].as_array().unwrap().iter().find(|it| it["name"] == "convert").unwrap().clone()
}

#[springtide::test(runtime = create_builder())]
async fn shows_the_same_counts_as_the_metrics(test: TestRuntime) {
    let client = Client::new(&test);
    let calls = [1, 3, 100, 100].map(convert);
    test.advance(10 * SECOND).await;

    let function = get_function(&client).await;
    let keys =
        ["executor", "active", "queued", "limited", "completed", "failed", "seconds_running"];
    assert_eq!(json!(keys.map(|key| &function[key])), json!(["mail", 1, 0, 1, 2, 1, 4.0]));
    assert_eq!(function["options"], json!([["max_concurrency", "1"]]));
    let labels = r#"name="convert",code_namespace="api::functions",executor="mail""#;
    assert_contains_lines(
        &client.get("/metrics").await.text,
        &format!(
            r#"function_active_tasks{{{labels}}} 1
            function_waiting_tasks{{{labels},reason="limit"}} 1
            function_waiting_tasks{{{labels},reason="permit"}} 0
            function_completed_tasks_total{{{labels}}} 2
            function_failed_tasks_total{{{labels}}} 1
            function_run_time_seconds_sum{{{labels}}} 4"#
        ),
    );
    for call in calls {
        call.cancel();
    }
}

#[springtide::test(runtime = create_builder())]
async fn computes_recent_counts_over_a_minute(test: TestRuntime) {
    let client = Client::new(&test);
    for _ in 0..90 {
        convert(1).await.unwrap().unwrap();
        get_function(&client).await;
    }
    let recent = &get_function(&client).await["recent"];
    assert_eq!((&recent["seconds"], &recent["completed"]), (&json!(60.0), &json!(60)));
}

#[springtide::test(runtime = create_builder())]
async fn lists_running_calls_with_age_and_progress(test: TestRuntime) {
    let (client, call) = (Client::new(&test), convert(100));
    test.settle().await;
    client.get("/api/running").await.expect_json();
    test.advance(7 * SECOND).await;

    let running = client.get("/api/running?executor=mail&function=convert").await.expect_json();
    assert_eq!(running["calls"][0]["age_seconds"], 7.0);
    assert_eq!(
        running["calls"][0]["progress"],
        json!({ "completed": 1, "total": 3, "message": "decoding" })
    );
    assert_eq!(client.get("/api/running?executor=default").await.expect_json()["calls"], json!([]));
    client.get("/api/running?limit=201").await.assert_error(400, "at most 200");
    call.cancel();
}
