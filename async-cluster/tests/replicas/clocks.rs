//! Calls that were stored while a clock was a day ahead.

use crate::harness::{TestCluster, create_faketime_environment, write_clock_offset};
use crate::protocol::{Call, Command, Phase, StoreOptions};
use crate::schedule_commands::{NewSchedule, ScheduleCommand, TestTrigger};

/// Calls `store` with a replica whose clock is a day ahead, and replaces that with one whose clock
/// is right. No heartbeat shows the step, as if the clock had been ahead only between two of them.
fn store_in_future(
    cluster: &mut TestCluster,
    store: impl FnOnce(&mut TestCluster, usize),
) -> usize {
    let offset_file = cluster.get_directory().join("faketime");
    cluster.environment = create_faketime_environment(&offset_file);
    cluster.options.dead_after_secs = Some(3);
    write_clock_offset(&offset_file, "+1d");
    let [replica] = cluster.start_replicas();
    store(cluster, replica);
    cluster.kill_replica(replica);
    cluster.database.execute("DELETE FROM {replicas}");
    write_clock_offset(&offset_file, "+0");
    cluster.start_replicas::<1>()[0]
}

pub(crate) fn rate_window_starts_again(cluster: &mut TestCluster) {
    cluster.write_config("[functions.wide]\nrate_limit = '1/4s'");
    let replica = store_in_future(cluster, |cluster, replica| {
        assert_eq!(cluster.run_call(replica, Call::Wide(1, None)), Ok(1));
    });
    assert_eq!(cluster.run_call(replica, Call::Wide(2, None)), Ok(2));
    let [second, first] = cluster.wait_for_events(2, "wide", Phase::Started).try_into().unwrap();
    assert!(second.at + 86_400_000 - first.at >= 4000, "{first:?}, {second:?}");
}

pub(crate) fn continuation_follows_its_members(cluster: &mut TestCluster) {
    store_in_future(cluster, |cluster, replica| {
        let store = Command::StoreBatch(0..3, Some("go".into()));
        cluster.request::<String>(replica, &store).unwrap();
    });
    cluster.open_barrier("go");
    cluster.wait_for_events(1, "summary", Phase::Finished);
}

pub(crate) fn delay_starts_again(cluster: &mut TestCluster) {
    store_in_future(cluster, |cluster, replica| {
        let options = StoreOptions::from_delay(2000);
        cluster.try_store_call(replica, Call::Wide(1, None), options).unwrap();
    });
    cluster.wait_until("the result", |cluster| cluster.database.count_finished("succeeded") == 1);
}

pub(crate) fn schedule_continues(cluster: &mut TestCluster) {
    store_in_future(cluster, |cluster, replica| {
        let upsert = ScheduleCommand::Upsert(NewSchedule::new("rate", TestTrigger::Rate(1000)));
        cluster.request::<bool>(replica, &Command::Schedule(upsert)).unwrap();
    });
    let start_count = cluster.list_starts("rate").len();
    cluster.wait_for_events(start_count + 3, "rate", Phase::Started);
}

/// The newer call has the lower id.
pub(crate) fn debounce_keeps_call_that_was_stored_last(cluster: &mut TestCluster) {
    cluster.write_config("[functions.wide]\ndebounce = '100ms'");
    let replica = store_in_future(cluster, |cluster, replica| {
        cluster.execute(replica, &Command::PauseFunction("wide".into()));
        cluster.store_call(replica, Call::Wide(1, None));
    });
    let id = cluster.store_call(replica, Call::Wide(2, None));
    assert_eq!(cluster.request(replica, &Command::ResumeFunction("wide".into())), Ok(true));
    assert_eq!(cluster.wait_for_result(replica, &id), Ok(2));
    assert_eq!(cluster.database.count_finished("cancelled"), 1);
}
