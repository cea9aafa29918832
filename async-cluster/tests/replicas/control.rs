//! Cancelling, pausing and batches across replicas, and through crashes.

use std::collections::HashSet;
use std::thread::sleep;
use std::time::Duration;

use crate::harness::{TestCluster, assert_contains, assert_distinct, read_clock};
use crate::protocol::{Call, Command, Phase, StoreOptions};

pub(crate) fn cancels_a_call_on_another_replica_within_2_seconds(cluster: &mut TestCluster) {
    let [runner] = cluster.start_replicas();
    let id = cluster.store_call(runner, Call::Wide(1, Some("never".into())));
    cluster.wait_for_events(1, "wide", Phase::Started);
    let [operator] = cluster.start_replicas();
    assert_eq!(cluster.request(operator, &Command::CancelCall(id.clone())), Ok(true));
    let requested_at = read_clock();
    let delay = cluster.wait_for_events(1, "wide", Phase::Cancelled)[0].at - requested_at;
    assert!(delay <= 2000, "cancelled after {delay} ms");
    assert_contains(&cluster.wait_for_result::<u32>(operator, &id).unwrap_err(), "was cancelled");
    assert_eq!(cluster.list_starts("wide").len(), 1);
}

/// The replica that runs the call never learns of the request.
pub(crate) fn cancellation_survives_a_kill(cluster: &mut TestCluster) {
    cluster.options.dead_after_secs = Some(3);
    let [runner] = cluster.start_replicas();
    let id = cluster.store_call(runner, Call::Wide(1, Some("never".into())));
    cluster.wait_for_events(1, "wide", Phase::Started);
    cluster.kill_replica(runner);
    let [operator] = cluster.start_replicas();
    assert_eq!(cluster.request(operator, &Command::CancelCall(id.clone())), Ok(true));
    assert_contains(&cluster.wait_for_result::<u32>(operator, &id).unwrap_err(), "was cancelled");
    assert_eq!(cluster.list_starts("wide").len(), 1);
}

pub(crate) fn pruning_a_cancelled_call_keeps_its_successors_key(cluster: &mut TestCluster) {
    cluster.options.keep_finished_secs = Some(1);
    let [replica] = cluster.start_replicas();
    let store = |cluster: &mut TestCluster| {
        let options = StoreOptions { delay_millis: Some(3_600_000), ..StoreOptions::from_key("a") };
        cluster.try_store_call(replica, Call::Wide(1, None), options).unwrap()
    };
    let (first_id, _) = store(cluster);
    assert_eq!(cluster.request(replica, &Command::CancelCall(first_id)), Ok(true));
    let (second_id, _) = store(cluster);
    cluster.request::<String>(replica, &Command::StoreBatch(0..3, None)).unwrap();
    cluster.wait_until("the batch and the cancelled call to be pruned", |cluster| {
        cluster.database.fetch_number("SELECT count(*) FROM {batches}") == 0
    });
    assert_eq!(cluster.database.count_all_calls(), 1);
    assert_eq!(store(cluster), (second_id, false));
}

pub(crate) fn pause_holds_on_every_replica_and_across_restarts(cluster: &mut TestCluster) {
    let replicas = cluster.start_replicas::<2>();
    cluster.run_call::<u32>(replicas[1], Call::Narrow(0, None)).unwrap();
    cluster.execute(replicas[0], &Command::PauseFunction("wide".into()));
    // This replica has probably not polled since, and would claim the call as it inserts it.
    cluster.store_call(replicas[1], Call::Wide(1, None));
    cluster.store_call(replicas[0], Call::Wide(2, None));
    for replica in replicas {
        cluster.execute(replica, &Command::ShutDown);
    }
    let [restarted] = cluster.start_replicas();
    cluster.store_call(restarted, Call::Wide(3, None));
    cluster.run_call::<u32>(restarted, Call::Narrow(0, None)).unwrap();
    cluster.wait_until("3 ready calls", |it| it.database.count_calls("state = 'ready'") == 3);
    assert!(cluster.list_starts("wide").is_empty());

    assert_eq!(cluster.request(restarted, &Command::ResumeFunction("wide".into())), Ok(true));
    cluster.wait_for_events(3, "wide", Phase::Finished);
}

/// Replicas are killed while they store batches, run members and record their outcomes. The
/// continuations' function is paused meanwhile, since a kill could repeat any call that it hits.
pub(crate) fn each_continuation_runs_once_after_its_last_member(cluster: &mut TestCluster) {
    const BATCH_SIZE: u32 = 40;

    cluster.options.dead_after_secs = Some(3);
    let mut replicas = cluster.start_replicas::<3>();
    cluster.execute(replicas[0], &Command::PauseFunction("summary".into()));
    let mut ranges = (0..).map(|index| index * BATCH_SIZE..(index + 1) * BATCH_SIZE);
    let mut random = fastrand::Rng::with_seed(17);
    for round in 0..4 {
        // The members of the first two rounds are certain to be running at a kill.
        let barrier = (round < 2).then(|| "go".to_owned());
        for replica in replicas {
            let command = Command::StoreBatch(ranges.next().unwrap(), barrier.clone());
            cluster.request::<String>(replica, &command).unwrap();
        }
        let victim = &mut replicas[round % 3];
        cluster.send_command(*victim, &Command::StoreBatch(ranges.next().unwrap(), None));
        sleep(Duration::from_millis(random.u64(..30)));
        cluster.kill_replica(*victim);
        [*victim] = cluster.start_replicas();
        // No continuation is ready while one of its members is unfinished.
        let early_count = cluster.database.count_calls(
            "id = batch_id AND state <> 'pending' AND batch_id IN (SELECT batch_id FROM {calls} WHERE id <> batch_id)",
        );
        assert_eq!(early_count, 0);
    }
    assert_eq!(cluster.request(replicas[0], &Command::ResumeFunction("summary".into())), Ok(true));
    cluster.open_barrier("go");
    cluster.wait_until("every call to finish", |it| it.database.count_calls("true") == 0);

    let batch_count = cluster.database.fetch_number("SELECT count(*) FROM {batches}");
    assert!((12..=16).contains(&batch_count));
    let size = i64::from(BATCH_SIZE);
    assert_eq!(cluster.database.count_finished("succeeded"), batch_count * (size + 1));
    let summaries =
        cluster.wait_for_events(batch_count.try_into().unwrap(), "summary", Phase::Started);
    assert_eq!(i64::try_from(summaries.len()), Ok(batch_count));
    assert_distinct(&summaries);
    let ends = cluster.list_events("wide", Phase::Finished);
    for summary in summaries {
        let members = ends.iter().filter(|end| end.tag / size == summary.tag / size);
        assert!(members.clone().all(|end| end.at <= summary.at), "{summary:?}");
        let numbers: HashSet<_> = members.map(|end| end.tag).collect();
        assert_eq!(numbers.len(), BATCH_SIZE as usize);
    }
    let recovered = "SELECT count(*) FROM {finished_calls} WHERE interruption_count > 0";
    assert!(cluster.database.fetch_number(recovered) > 0, "no kill interrupted a member");
}

pub(crate) fn shutdown_stores_a_dropped_batch(cluster: &mut TestCluster) {
    let [replica] = cluster.start_replicas();
    cluster.execute(replica, &Command::PauseFunction("wide".into()));
    cluster.execute(replica, &Command::DropBatch(0..2000));
    cluster.execute(replica, &Command::ShutDown);
    assert_eq!(cluster.database.count_all_calls(), 2001);
}
