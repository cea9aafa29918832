//! The repair of stored times beside PostgreSQL's row locks.

use springtide::jiff::Timestamp;
use springtide::testing::TestRuntime;
use springtide_cluster::sqlx::{self, PgPool};

use crate::fixture::{
    Fixture, HOUR, TIMEOUT, create_builder, read_call, record_number, wait_until,
};

#[springtide::test(clock = "real", runtime = create_builder(true).await)]
#[ignore = "needs PostgreSQL"]
async fn repair_skips_locked_call_and_returns_to_it(test: TestRuntime) {
    const LOCK: &str = "SELECT 1 FROM springtide.springtide_calls WHERE id = $1 FOR SHARE";
    // The calls are ready, so only the replica's row shows the step.
    const MOVE_CALLS: &str = "UPDATE springtide.springtide_calls SET run_at = run_at + 86400000";
    const MOVE_REPLICA: &str =
        "UPDATE springtide.springtide_replicas SET max_seen_at = max_seen_at + 86400000";

    let (cluster, fixture) = (test.cluster().unwrap(), test.state::<Fixture>().unwrap());
    let pool = PgPool::connect(&fixture.url).await.unwrap();
    cluster.pause_function("record_number").await.unwrap();
    let (locked, other) = (record_number(0).await.unwrap(), record_number(1).await.unwrap());
    let is_repaired =
        async |id| read_call(&cluster, id).await.run_at.unwrap() < Timestamp::now() + HOUR;

    let scenario = async {
        sqlx::query(MOVE_CALLS).execute(&pool).await.unwrap();
        let mut transaction = pool.begin().await.unwrap();
        sqlx::query(LOCK).bind(locked.id()).execute(&mut *transaction).await.unwrap();
        let move_replica = async || sqlx::query(MOVE_REPLICA).execute(&pool).await.unwrap();
        wait_until(async || move_replica().await.rows_affected() == 1).await;
        wait_until(async || is_repaired(other.id()).await).await;
        assert!(!is_repaired(locked.id()).await);
        transaction.commit().await.unwrap();
        wait_until(async || is_repaired(locked.id()).await).await;
    };
    tokio::time::timeout(TIMEOUT, scenario).await.expect("both calls are repaired");
    assert_eq!(cluster.problem(), None);
}
