//! On a temporary database and the real clock, because a database file cannot follow a virtual one.

use std::future::pending;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use springtide::metrics::{gather, gather_cluster, gather_stored_calls};
use springtide::testing::TestRuntime;
use springtide::{Builder, Pool, Runtime, async_task, scheduled};
use springtide_admin::{Admin, Thresholds};
use springtide_cluster::Cluster;
use springtide_cluster::sqlx::{self, SqlitePool};
use tempfile::TempDir;

use crate::client::{Client, TOKEN};
use crate::metrics::assert_contains_lines;
use crate::{MINUTE, SECOND};

#[scheduled(fixed_rate = "1h", cluster)]
async fn reconcile() {
    pending::<()>().await;
}

#[async_task("mail", durable)]
async fn reject_mail(to: String) -> Result<(), String> {
    tokio::task::yield_now().await;
    Err(format!("no mailbox {to}"))
}

#[async_task("mail", durable)]
pub(crate) async fn hang() {
    pending::<()>().await;
}

pub(crate) async fn create_cluster_builder() -> Builder {
    let directory = TempDir::new().unwrap();
    let url = format!("sqlite://{}/jobs.db?mode=rwc", directory.path().display());
    let builder = Runtime::builder().executor("mail", Pool::new().max_size(1).queue_capacity(0));
    let own_pool = SqlitePool::connect(&url).await.unwrap();
    builder
        .cluster(Cluster::connect(&url).await.unwrap())
        .state(own_pool)
        .state(directory)
        .on_error(|_| ())
}

/// The first overview that satisfies `condition`.
pub(crate) async fn wait_for_overview(
    client: &Client,
    condition: impl Fn(&Value) -> bool,
) -> Value {
    let deadline = Instant::now() + MINUTE;
    loop {
        let overview = client.get("/api/overview").await.expect_json();
        if condition(&overview) {
            return overview;
        }
        assert!(Instant::now() < deadline, "timed out: {}", overview["cluster"]);
        tokio::time::sleep(SECOND / 20).await;
    }
}

#[springtide::test]
async fn serves_runtime_without_cluster(test: TestRuntime) {
    let client = Client::new(&test);
    assert_eq!(client.get("/api/overview").await.expect_json()["cluster"], Value::Null);
    assert!(!client.get("/metrics").await.text.contains("cluster"));
    client.post("/api/cluster/requeue?id=1", "").await.assert_error(404, "no cluster");
}

#[springtide::test(runtime = create_cluster_builder().await, clock = "real", jobs = ["reconcile"])]
async fn shows_lease_and_controls_cluster_job(test: TestRuntime) {
    let client = Client::new(&test);
    let has_both =
        |it: &Value| ["leases", "replicas"].iter().all(|list| it["cluster"][list][0].is_object());
    let cluster = &wait_for_overview(&client, has_both).await["cluster"];
    let id = test.cluster().unwrap().replica_id().to_owned();
    assert_eq!(
        (&cluster["replicas"][0]["id"], &cluster["replicas"][0]["is_self"]),
        (&json!(id), &json!(true))
    );
    assert_eq!(cluster["leases"][0]["job"], "reconcile");
    assert!(cluster["leases"][0]["holder"].as_str().unwrap().starts_with(&id));

    let job = client.post("/api/job/pause?name=reconcile", "").await.expect_json();
    assert_eq!((&job["status"], &job["is_clustered"]), (&json!("paused"), &json!(true)));
    let response = client.post("/api/job/reschedule?name=reconcile", r#"{"cron": "@daily"}"#).await;
    assert_eq!(response.expect_json()["triggers"][0]["cron"], "@daily");
    let job = client.post("/api/job/reset?name=reconcile", "").await.expect_json();
    assert_eq!(job["triggers"][0]["fixed_rate"], "1h");
}

#[springtide::test(runtime = create_cluster_builder().await, clock = "real")]
async fn requeues_dead_call_once(test: TestRuntime) {
    let client = Client::new(&test);
    reject_mail("unknown".into()).await.unwrap();
    let overview =
        wait_for_overview(&client, |it| it["cluster"]["dead_calls"][0].is_object()).await;
    let call = &overview["cluster"]["dead_calls"][0];
    assert_eq!((&call["function"], &call["attempts"]), (&json!("reject_mail"), &json!(1)));
    assert!(call["error"].as_str().unwrap().contains("no mailbox unknown"));
    assert_contains_lines(
        &client.get("/metrics").await.text,
        r#"cluster_queue_dead_tasks{name="mail"} 1"#,
    );

    // From now on this replica claims nothing, so the call stays in the queue.
    test.begin_shutdown();
    let requeue = format!("/api/cluster/requeue?id={}", call["id"].as_str().unwrap());
    client.post(&requeue, "").await.expect_json();
    client.post(&requeue, "").await.assert_error(404, "no dead call");
    client.post("/api/cluster/requeue?id=nonsense", "").await.assert_error(404, "`nonsense`");
    wait_for_overview(&client, |it| {
        let queues = it["cluster"]["queues"].as_array().unwrap();
        let has_call = queues.iter().any(|it| it["executor"] == "mail" && it["waiting"] == 1);
        has_call && it["cluster"]["dead_calls"] == json!([])
    })
    .await;
}

#[springtide::test(runtime = create_cluster_builder().await, clock = "real")]
async fn reports_stalled_queue_in_health_and_metrics(test: TestRuntime) {
    let thresholds = Thresholds { stalled_after: Duration::from_secs(1), ..Thresholds::default() };
    let client = Client(Admin::new(&test).token(TOKEN).thresholds(thresholds).router());
    for _ in 0..3 {
        hang().await.unwrap();
    }
    let problems = "/health/components/cluster/details/problems/0";
    let overview = wait_for_overview(&client, |it| {
        it.pointer(problems).is_some_and(|one| one["kind"] == "stalled")
    })
    .await;
    assert_eq!(overview.pointer(problems).unwrap()["name"], "mail");

    let page = client.get("/metrics").await.text;
    let age = page
        .lines()
        .find_map(|line| line.strip_prefix(r#"cluster_queue_oldest_wait_seconds{name="mail"} "#));
    assert!(age.unwrap().parse::<f64>().unwrap() >= 1.0);
}

#[springtide::test(runtime = create_cluster_builder().await, clock = "real")]
async fn degrades_health_during_database_error(test: TestRuntime) {
    let (client, pool) = (Client::new(&test), test.state::<SqlitePool>().unwrap());
    sqlx::query("ALTER TABLE springtide_calls RENAME TO renamed").execute(&*pool).await.unwrap();
    let overview = wait_for_overview(&client, |it| it["cluster"]["fault"].is_string()).await;
    assert_eq!(
        overview["health"]["components"]["cluster"]["details"]["problems"][0]["kind"],
        "fault"
    );
    assert_eq!(
        client.get_unauthenticated("/actuator/health").await.expect_json(),
        json!({ "status": "DEGRADED" })
    );
    assert!(client.get("/metrics").await.text.contains("executor_completed_tasks_total"));

    sqlx::query("ALTER TABLE renamed RENAME TO springtide_calls").execute(&*pool).await.unwrap();
    wait_for_overview(&client, |it| {
        it["health"]["status"] == "UP" && it["cluster"]["queues"].is_array()
    })
    .await;
}

#[springtide::test(runtime = create_cluster_builder().await, clock = "real", jobs = ["sweep"])]
async fn documents_every_metric(test: TestRuntime) {
    let (client, manual) = (Client::new(&test), include_str!("../../../docs/operations.md"));
    crate::functions::convert(0).await.unwrap().unwrap();
    wait_for_overview(&client, |it| it["cluster"]["queues"].is_array()).await;
    let page = client.get("/metrics").await.text;
    let scraped = page.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next());
    let scraped: Vec<_> = scraped.collect();

    let cluster = test.cluster().unwrap();
    let (status, functions) = cluster.read_status_and_counts().await.unwrap();
    let metrics =
        [gather(&test), gather_cluster(&status), gather_stored_calls(&functions)].concat();
    assert_eq!(metrics.len(), scraped.len());
    for (metric, scraped) in metrics.iter().zip(scraped) {
        assert!(manual.contains(&format!("| `{}` | `{scraped}` |", metric.name)), "{scraped}");
    }
}
