//! Durable calls and the application's own transactions.

use std::time::{Duration, Instant};

use crate::harness::{TestCluster, assert_contains};
use crate::protocol::{Call, Command, Phase, StoreMode, StoreOptions};

fn begin_transaction(cluster: &mut TestCluster, replica: usize) {
    let sql = if cluster.database.is_sqlite() { "BEGIN IMMEDIATE" } else { "BEGIN" };
    cluster.execute(replica, &Command::Begin(sql.to_owned()));
}

fn store_in_transaction(
    cluster: &mut TestCluster,
    replica: usize,
    number: u32,
    key: &str,
) -> Result<(String, bool), String> {
    let options = StoreOptions::from_key(key).with_mode(StoreMode::Transaction);
    cluster.try_store_call(replica, Call::Wide(number, None), options)
}

pub(crate) fn stores_call_only_with_commit(cluster: &mut TestCluster) {
    cluster.options.uses_application_pool = true;
    let [replica] = cluster.start_replicas();
    begin_transaction(cluster, replica);
    let (rolled_back, _) = store_in_transaction(cluster, replica, 1, "order 7").unwrap();
    cluster.execute(replica, &Command::RollBack);
    assert_contains(
        &cluster.wait_for_result::<u32>(replica, &rolled_back).unwrap_err(),
        "there is no call",
    );

    // Neither a taken key nor a refused call aborts the transaction.
    begin_transaction(cluster, replica);
    let (id, is_new) = store_in_transaction(cluster, replica, 2, "order 7").unwrap();
    assert!(is_new);
    assert_eq!(store_in_transaction(cluster, replica, 3, "order 7"), Ok((id.clone(), false)));
    assert_contains(&store_in_transaction(cluster, replica, 4, "").unwrap_err(), "a key must have");
    cluster.execute(replica, &Command::Commit);
    assert_eq!(cluster.wait_for_result(replica, &id), Ok(2));
    assert_eq!(cluster.database.count_all_calls(), 1);
}

pub(crate) fn locked_key_delays_only_its_own_calls(cluster: &mut TestCluster) {
    let [replica] = cluster.start_replicas();
    begin_transaction(cluster, replica);
    for key in ["a", "b", "c"] {
        store_in_transaction(cluster, replica, 0, key).unwrap();
    }
    for (number, key) in (1..).zip(["a", "b", "c", "a", "b", "c"]) {
        cluster.drop_call(replica, Call::Wide(number, None), StoreOptions::from_key(key));
    }
    let started_at = Instant::now();
    let (id, _) = cluster
        .try_store_call(replica, Call::Wide(9, None), StoreOptions::from_key("other"))
        .unwrap();
    assert!(started_at.elapsed() < Duration::from_secs(5), "it waited for a timeout");
    assert_eq!(cluster.wait_for_result(replica, &id), Ok(9));

    let error = cluster
        .try_store_call(replica, Call::Wide(8, None), StoreOptions::from_key("a"))
        .unwrap_err();
    assert_contains(&error, "the call was not stored. An open transaction holds its key");
    assert_eq!(cluster.read_problem(replica), None);

    cluster.execute(replica, &Command::RollBack);
    cluster.wait_for_events(4, "wide", Phase::Finished);
    cluster.execute(replica, &Command::ShutDown);
    assert_eq!((cluster.database.count_all_calls(), cluster.list_failures("").len()), (4, 0));
}

pub(crate) fn taken_key_does_not_abort_repeatable_read(cluster: &mut TestCluster) {
    let [replica] = cluster.start_replicas();
    let call = Call::Wide(1, Some("go".into()));
    let (id, _) = cluster.try_store_call(replica, call, StoreOptions::from_key("old")).unwrap();
    let begin = "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM pg_class";
    cluster.execute(replica, &Command::Begin(begin.to_owned()));
    cluster.open_barrier("go");
    assert_eq!(cluster.wait_for_result(replica, &id), Ok(1));
    assert_eq!(store_in_transaction(cluster, replica, 2, "old"), Ok((id, false)));

    // A key that was taken after the snapshot is a real serialisation failure.
    cluster.try_store_call(replica, Call::Wide(3, None), StoreOptions::from_key("new")).unwrap();
    assert_contains(&store_in_transaction(cluster, replica, 4, "new").unwrap_err(), "[code 40001]");
}

pub(crate) fn await_inside_write_transaction_points_to_store_in(cluster: &mut TestCluster) {
    let [replica] = cluster.start_replicas();
    begin_transaction(cluster, replica);
    let error =
        cluster.try_store_call(replica, Call::Wide(1, None), StoreOptions::default()).unwrap_err();
    assert_contains(&error, "the call was not stored");
    assert_contains(&error, "`store_in(&mut transaction)`");

    cluster.execute(replica, &Command::Commit);
    assert_eq!(cluster.run_call(replica, Call::Wide(2, None)), Ok(2));
    cluster.execute(replica, &Command::ShutDown);
    assert_eq!(cluster.database.count_all_calls(), 1);
}
