//! Replicas that die, freeze or are shut down in the middle of their work.

use std::collections::HashSet;
use std::thread::sleep;
use std::time::Duration;

use crate::harness::{TestCluster, read_clock};
use crate::protocol::{Call, Command, DeadCall, Phase, StoreOptions};

/// Starts a replica that is running a call and both one-time jobs, and then two idle ones.
fn start_one_busy_and_two_idle_replicas(
    cluster: &mut TestCluster,
    more_configuration: &str,
) -> (usize, usize, String) {
    cluster.write_config(&format!("once = '0s'\n{more_configuration}"));
    let [busy] = cluster.start_replicas();
    let call = cluster.store_call(busy, Call::Wide(7, Some("call".into())));
    for name in ["wide", "rerun", "no_rerun"] {
        cluster.wait_for_events(1, name, Phase::Started);
    }
    let [other, _] = cluster.start_replicas();
    (busy, other, call)
}

/// With the default timings.
pub(crate) fn takes_over_work_within_15_seconds_of_kill(cluster: &mut TestCluster) {
    let (busy, other, call) = start_one_busy_and_two_idle_replicas(cluster, "");
    cluster.kill_replica(busy);
    let killed = read_clock();

    for name in ["wide", "rerun"] {
        let starts = cluster.wait_for_events(2, name, Phase::Started);
        assert_eq!(starts[1].tag, starts[0].tag);
        assert!(starts[1].at - killed <= 15_000, "{name} after {} ms", starts[1].at - killed);
    }
    assert!(cluster.wait_for_failure("is being run again").contains("`rerun`"));
    // The daily job may be reported too, and in either order.
    cluster.wait_until("the report of `no_rerun`", |cluster| {
        cluster.list_failures("is not run again").iter().any(|it| it.contains("`no_rerun`"))
    });
    cluster.open_barrier("call");
    assert_eq!(cluster.wait_for_result(other, &call), Ok(7));
    assert_eq!(cluster.read_status(other).replicas.len(), 2);
    assert_eq!(
        (
            cluster.list_starts("no_rerun").len(),
            cluster
                .list_failures("was aborted")
                .iter()
                .filter(|failure| !failure.contains("`daily`"))
                .count()
        ),
        (1, 2)
    );
}

/// Every replica that held calls is gone, and the last is replaced on the same host.
pub(crate) fn loses_no_call_when_every_replica_is_killed(cluster: &mut TestCluster) {
    cluster.options.dead_after_secs = Some(3);
    let replicas = cluster.start_replicas::<3>();
    let mut numbers = 0..;
    for victim in replicas {
        for number in numbers.by_ref().take(60) {
            let barrier = (number % 3 == 0).then(|| "go".to_owned());
            cluster.store_call(
                victim,
                if number % 2 == 0 {
                    Call::Wide(number, barrier)
                } else {
                    Call::Narrow(number, barrier)
                },
            );
        }
        cluster.kill_replica(victim);
    }
    assert!(
        cluster.database.count_calls("state = 'running'") > 0,
        "the replicas died with claimed calls"
    );

    cluster.open_barrier("go");
    cluster.start_replicas::<1>();
    cluster.wait_until("all to be done", |cluster| {
        cluster.database.count_finished("succeeded") == 180
    });
    cluster.wait_until("every call's events", |cluster| {
        let finished =
            ["wide", "narrow"].map(|name| cluster.list_events(name, Phase::Finished)).concat();
        finished.iter().map(|event| event.tag).collect::<HashSet<_>>().len() == 180
    });
}

pub(crate) fn frozen_replica_cancels_work_that_was_taken_over(cluster: &mut TestCluster) {
    cluster.options.dead_after_secs = Some(5);
    let (frozen, other, call) = start_one_busy_and_two_idle_replicas(cluster, "");
    cluster.freeze_replica(frozen);
    cluster.wait_for_events(2, "wide", Phase::Started);
    cluster.wait_for_events(2, "rerun", Phase::Started);
    let successor = cluster.read_status(other).leases["rerun"].clone();

    cluster.resume_replica(frozen);
    for name in ["wide", "rerun"] {
        assert_eq!(cluster.wait_for_events(1, name, Phase::Cancelled)[0].replica, frozen);
    }
    // No other run of this job has started, so the replica takes its lease back.
    cluster.open_barrier("no_rerun");
    cluster.open_barrier("daily");
    assert_eq!(cluster.wait_for_events(1, "no_rerun", Phase::Finished)[0].replica, frozen);
    cluster.wait_until("its return", |cluster| cluster.read_status(other).replicas.len() == 3);
    // Once it has shut down it has released all it ever will. None of that was the successor's.
    cluster.execute(frozen, &Command::ShutDown);
    assert_eq!(cluster.read_status(other).leases["rerun"], successor);
    assert_eq!(cluster.database.count_calls("state = 'running'"), 1);

    cluster.open_barrier("call");
    cluster.open_barrier("rerun");
    assert_eq!(cluster.wait_for_result(other, &call), Ok(7));
    assert_ne!(cluster.wait_for_events(1, "rerun", Phase::Finished)[0].replica, frozen);
    assert_eq!((cluster.list_starts("wide").len(), cluster.list_starts("rerun").len()), (2, 2));
}

pub(crate) fn call_that_crashes_its_replicas_becomes_dead(cluster: &mut TestCluster) {
    cluster.options.dead_after_secs = Some(3);
    let [mut replica] = cluster.start_replicas();
    let other_call = cluster.store_call(replica, Call::Wide(1, Some("go".into())));
    cluster.wait_for_events(1, "wide", Phase::Started);
    cluster.send_command(replica, &Command::Call(Call::Crash, StoreOptions::default()));
    cluster.wait_until("the first crash", |cluster| cluster.has_exited(replica));
    // As after two more such crashes, which would only make the test longer.
    assert_eq!(cluster.database.execute("UPDATE {calls} SET interruption_count = 2"), 2);

    cluster.open_barrier("go");
    cluster.wait_until("the call to become dead", |cluster| {
        if cluster.has_exited(replica) {
            replica = cluster.spawn_replica();
        }
        !cluster.list_failures("the call may be the cause").is_empty()
    });
    assert_eq!(cluster.list_starts("crash").len(), 3);
    let [observer] = cluster.start_replicas();
    assert_eq!(cluster.wait_for_result(observer, &other_call), Ok(1));
    cluster.wait_until("the death to be recorded", |cluster| {
        cluster.database.count_finished("dead") == 1
    });
    let dead: Vec<DeadCall> = cluster.request(observer, &Command::ListDeadCalls).unwrap();
    assert_eq!((&*dead[0].function, dead[0].attempts), ("crash", 5));
}

pub(crate) fn work_aborted_by_shutdown_continues_elsewhere(cluster: &mut TestCluster) {
    // Longer than the test waits for anything, so none of this is recovery from a crash.
    cluster.options.dead_after_secs = Some(600);
    let (leaving, other, call) =
        start_one_busy_and_two_idle_replicas(cluster, "[shutdown]\ngrace = '200ms'");
    cluster.execute(leaving, &Command::ShutDown);

    cluster.wait_for_events(2, "wide", Phase::Started);
    cluster.wait_for_events(2, "rerun", Phase::Started);
    cluster.wait_for_failure("is not run again");
    cluster.open_barrier("call");
    assert_eq!(cluster.wait_for_result(other, &call), Ok(7));
    assert_eq!(
        cluster
            .database
            .fetch_number("SELECT failure_count + interruption_count FROM {finished_calls}"),
        0,
        "the shutdown cost no attempt"
    );
    sleep(Duration::from_secs(1));
    assert_eq!(cluster.list_starts("no_rerun").len(), 1);
}
