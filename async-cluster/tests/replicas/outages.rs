//! A database that is unavailable for a while, and replicas that are overloaded.

use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::database::control_server;
use crate::harness::{TestCluster, assert_contains, assert_distinct, read_clock};
use crate::protocol::{Call, Command, Phase, StoreOptions};

/// Three replicas that are running calls and jobs go through 20 s between `begin_outage` and the
/// drop of its result.
fn run_outage_scenario<G>(cluster: &mut TestCluster, begin_outage: impl FnOnce() -> G) {
    cluster.write_config("by_rate = '0s'\nonce = '0s'");
    cluster.options.dead_after_secs = Some(5);
    let replicas = cluster.start_replicas::<3>();
    cluster.execute(replicas[0], &Command::StoreMany(0..10, Some("go".into())));
    cluster.wait_for_events(6, "narrow", Phase::Started);
    cluster.wait_for_events(1, "rerun", Phase::Started);
    let holder = cluster.wait_for_events(1, "daily", Phase::Started)[0].replica;

    let outage = begin_outage();
    cluster.execute(replicas[(holder + 1) % 3], &Command::RunNow("daily".into()));
    cluster.send_command(replicas[2], &Command::Call(Call::Flaky, StoreOptions::default()));
    for first in (10..460).step_by(10) {
        cluster.execute(replicas[1], &Command::StoreMany(first..first + 10, None));
        sleep(Duration::from_secs(20) / 45);
    }
    assert_contains(
        &cluster.receive_reply::<()>(replicas[2]).unwrap_err(),
        "could not store a call of `flaky`",
    );
    assert!(replicas.iter().all(|replica| cluster.read_problem(*replica).is_some()));
    // Another replica could have started this run again.
    cluster.wait_for_events(1, "rerun", Phase::Cancelled);
    drop(outage);

    cluster.wait_until("health to return", |cluster| {
        replicas.iter().all(|replica| cluster.read_problem(*replica).is_none())
    });
    cluster.wait_for_events(2, "rerun", Phase::Started);
    // By the end of these runs the replicas may take over each other's work again.
    let run_count = cluster.list_starts("by_rate").len();
    assert_distinct(&cluster.wait_for_events(run_count + 25, "by_rate", Phase::Started));

    assert_eq!(cluster.list_starts("daily").len(), 1, "the manual run waits for the holder");
    cluster.open_barrier("daily");
    assert_eq!(cluster.wait_for_events(2, "daily", Phase::Finished)[0].replica, holder);
    assert!(cluster.list_events("daily", Phase::Cancelled).is_empty());
    assert_eq!(cluster.list_failures("`daily`"), [""; 0]);

    cluster.open_barrier("go");
    cluster.wait_for_events(460, "narrow", Phase::Finished);
    assert_distinct(&cluster.list_starts("narrow"));
    assert_eq!(cluster.list_failures("could not store"), [""; 0]);
    assert!(cluster.list_starts("flaky").is_empty(), "the call that failed to store was withdrawn");
    for replica in replicas {
        assert_eq!(cluster.run_call(replica, Call::Wide(1, None)), Ok(1));
    }
}

pub(crate) fn survives_long_write_lock(cluster: &mut TestCluster) {
    let database = cluster.database.clone();
    run_outage_scenario(cluster, || database.lock_calls());
}

pub(crate) fn survives_server_restart(cluster: &mut TestCluster) {
    struct StoppedServer;

    impl Drop for StoppedServer {
        fn drop(&mut self) {
            control_server("start", &[]);
        }
    }

    run_outage_scenario(cluster, || {
        control_server("stop", &[]);
        StoppedServer
    });
}

pub(crate) fn shutdown_reports_calls_that_were_not_stored(cluster: &mut TestCluster) {
    cluster.write_config("[shutdown]\ngrace = '200ms'");
    let [replica] = cluster.start_replicas();
    let database = cluster.database.clone();
    let lock = database.lock_calls();
    cluster.execute(replica, &Command::StoreMany(0..200, None));
    cluster.execute(replica, &Command::ShutDown);
    cluster.wait_until("every report", |cluster| {
        cluster.list_failures("the call was not stored").len() == 200
    });
    cluster.wait_until("the shutdown's report", |cluster| {
        cluster.format_log().iter().any(|line| line.contains("(200 waiting)"))
    });
    drop(lock);
    assert_eq!(cluster.database.count_all_calls(), 0);
}

pub(crate) fn shutdown_reports_job_commands_that_were_not_stored(cluster: &mut TestCluster) {
    cluster.write_config("[shutdown]\ngrace = '200ms'");
    let [replica] = cluster.start_replicas();
    let database = cluster.database.clone();
    let _lock = database.lock_calls();
    cluster.execute(replica, &Command::Pause("by_rate".into()));
    cluster.execute(replica, &Command::RunNow("slow".into()));
    cluster.execute(replica, &Command::ShutDown);
    assert_contains(&cluster.wait_for_failure("had confirmed `pause`"), "`by_rate`");
    assert_contains(&cluster.wait_for_failure("had confirmed `run_now`"), "`slow`");
}

/// The lock lasts for several statement timeouts.
pub(crate) fn keeps_connection_limit_while_table_is_locked(cluster: &mut TestCluster) {
    const COUNT_CONNECTIONS: &str = "SELECT count(*) FROM pg_stat_activity
         WHERE datname = current_database() AND application_name = 'replica'";

    cluster.options.url += "?application_name=replica";
    let [replica] = cluster.start_replicas();
    let database = cluster.database.clone();
    let (lock, locked_at, mut max_count) = (database.lock_calls(), Instant::now(), 0);
    cluster.execute(replica, &Command::PollStatus);
    cluster.execute(replica, &Command::StoreMany(0..10, None));
    while locked_at.elapsed() < Duration::from_secs(35) {
        // A closed connection's server process takes a moment to exit.
        let count = (0..3).map(|_| database.fetch_number(COUNT_CONNECTIONS)).min().unwrap();
        max_count = max_count.max(count);
        sleep(Duration::from_millis(500));
    }
    assert!((6..=8).contains(&max_count), "{max_count} connections");
    drop(lock);
    cluster.wait_for_events(10, "narrow", Phase::Finished);
}

/// Starts a replica that runs a call and a job, and a second one that would take them over.
fn start_busy_and_idle_replica(cluster: &mut TestCluster) -> (usize, usize) {
    cluster.write_config("once = '0s'");
    cluster.options.dead_after_secs = Some(5);
    cluster.options.uses_application_pool = true;
    let [busy] = cluster.start_replicas();
    cluster.store_call(busy, Call::Wide(1, Some("go".into())));
    cluster.wait_for_events(1, "wide", Phase::Started);
    cluster.wait_for_events(1, "rerun", Phase::Started);
    (busy, cluster.start_replicas::<1>()[0])
}

/// For longer than `dead_after` and a lease, no heartbeat is old and nothing is taken over.
fn assert_heartbeats_continue(cluster: &mut TestCluster) {
    for _ in 0..16 {
        sleep(Duration::from_millis(500));
        let age = read_clock()
            - cluster.database.fetch_number("SELECT min(last_seen_at) FROM {replicas}");
        assert!(age < 5000, "a heartbeat is {age} ms old");
    }
    assert_eq!((cluster.list_starts("wide").len(), cluster.list_starts("rerun").len()), (1, 1));
}

pub(crate) fn heartbeats_continue_with_exhausted_pool(cluster: &mut TestCluster) {
    let (busy, _) = start_busy_and_idle_replica(cluster);
    cluster.execute(busy, &Command::ExhaustPool);
    assert_heartbeats_continue(cluster);
    cluster.open_barrier("pool");
    cluster.open_barrier("go");
    cluster.wait_until("the call's result", |cluster| {
        cluster.database.count_finished("succeeded") == 1
    });
}

pub(crate) fn heartbeats_continue_with_blocked_application(cluster: &mut TestCluster) {
    let (busy, _) = start_busy_and_idle_replica(cluster);
    cluster.send_command(busy, &Command::BlockThread);
    assert_heartbeats_continue(cluster);
    cluster.open_barrier("thread");
    cluster.receive_reply::<()>(busy).unwrap();
    assert_eq!(cluster.run_call(busy, Call::Echo("a".into(), 2)), Ok("aa".to_owned()));
}

/// Decoding the calls takes 12 s in total, and they are due together.
pub(crate) fn heartbeats_continue_while_arguments_are_decoded(cluster: &mut TestCluster) {
    let (busy, _) = start_busy_and_idle_replica(cluster);
    for _ in 0..60 {
        let options = StoreOptions::from_delay(3_600_000);
        cluster.try_store_call(busy, Call::DecodeSlowly(200_000), options).unwrap();
    }
    cluster.database.execute("UPDATE {calls} SET run_at = 0 WHERE state = 'delayed'");
    assert_heartbeats_continue(cluster);
    cluster.wait_until("every call", |cluster| cluster.database.count_finished("succeeded") == 60);
}

/// As when the connection breaks between a commit and its response.
pub(crate) fn releases_call_whose_claim_response_was_lost(cluster: &mut TestCluster) {
    let [replica] = cluster.start_replicas();
    let (id, _) = cluster
        .try_store_call(replica, Call::Wide(1, None), StoreOptions::from_delay(3_600_000))
        .unwrap();
    cluster.wait_until("its heartbeat", |cluster| cluster.read_status(replica).replicas.len() == 1);
    cluster
        .database
        .execute("UPDATE {calls} SET state = 'running', claimed_by = (SELECT id FROM {replicas})");
    assert_eq!(cluster.wait_for_result(replica, &id), Ok(1));
}
