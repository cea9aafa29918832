//! The controls of a `cluster` job respond only when the database has the change.

use serde_json::Value;
use springtide::testing::TestRuntime;
use springtide::{Builder, scheduled};
use springtide_cluster::Cluster;
use springtide_cluster::sqlx::{self, SqlitePool};

use crate::MINUTE;
use crate::client::{Client, Response};

#[scheduled(fixed_rate = "1d", initial_delay = "1d", cluster)]
async fn archive() {
    tokio::time::sleep(MINUTE).await;
}

async fn create_builder() -> Builder {
    let cluster = Cluster::create_in_memory().await;
    crate::create_builder().state(cluster.get_test_pool()).cluster(cluster)
}

async fn send_control(client: &Client, action: &str) -> Response {
    let body = if action == "reschedule" { r#"{"fixed_rate": "2d"}"# } else { "" };
    client.post(&format!("/api/job/{action}?name=archive"), body).await
}

/// Whether the stored job is paused, is rescheduled, and has an active run.
async fn read_stored_flags(pool: &SqlitePool) -> (bool, bool, bool) {
    const READ: &str = "SELECT is_paused, override_trigger IS NOT NULL,
         active_run_planned_at IS NOT NULL FROM springtide_cluster_jobs";
    sqlx::query_as(READ).fetch_one(pool).await.unwrap()
}

#[track_caller]
fn assert_uncertain(response: &Response, cause: &str) {
    response.assert_error(503, cause);
    assert_eq!(serde_json::from_str::<Value>(&response.text).unwrap()["may_have_changed"], true);
}

#[springtide::test(runtime = create_builder().await, jobs = ["archive"])]
async fn stores_each_change_before_responding(test: TestRuntime) {
    let (client, pool) = (Client::new(&test), test.state::<SqlitePool>().unwrap());
    for (action, expected) in [
        ("pause", (true, false, false)),
        ("reschedule", (true, true, false)),
        ("resume", (false, true, false)),
        ("reset", (false, false, false)),
        ("run", (false, false, true)),
    ] {
        send_control(&client, action).await.expect_json();
        assert_eq!(read_stored_flags(&pool).await, expected, "{action}");
    }

    // A run that waits for the active one delays no other control, and starts later.
    test.settle().await;
    send_control(&client, "run").await.expect_json();
    send_control(&client, "pause").await.expect_json();
    test.job("archive").wait_until_run_claimed().await.unwrap();
    test.advance(2 * MINUTE).await;
    assert_eq!(test.job("archive").snapshot().runs, 2);
}

#[springtide::test(runtime = create_builder().await, jobs = ["archive"])]
async fn responds_with_503_during_outage_and_stores_change_afterwards(test: TestRuntime) {
    let (client, pool) = (Client::new(&test), test.state::<SqlitePool>().unwrap());
    let execute = async |sql: &'static str| sqlx::query(sql).execute(&*pool).await.unwrap();
    test.settle().await;
    execute("ALTER TABLE springtide_cluster_jobs RENAME TO renamed").await;
    for action in ["reset", "reschedule", "resume", "pause"] {
        assert_uncertain(&send_control(&client, action).await, "has not stored the change");
    }
    execute("ALTER TABLE renamed RENAME TO springtide_cluster_jobs").await;
    test.job("archive").wait_until_stored().await.unwrap();
    assert_eq!(read_stored_flags(&pool).await, (true, true, false));
}
