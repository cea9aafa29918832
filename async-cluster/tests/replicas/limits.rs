//! Limits across replicas, through a crash and through a change of configuration.

use crate::harness::{TestCluster, read_clock};
use crate::protocol::{Call, Phase};

/// The killed replica's permits stay taken until its calls are recovered.
pub(crate) fn three_replicas_keep_the_limits_through_a_kill(cluster: &mut TestCluster) {
    cluster.options.dead_after_secs = Some(3);
    cluster.write_config("[functions.wide]\nmax_concurrency = 3\nrate_limit = '10/500ms'");
    let replicas = cluster.start_replicas::<3>();
    for number in 0..60 {
        cluster.store_call(replicas[number as usize % 3], Call::Wide(number, Some("go".into())));
    }
    let victim = cluster.wait_for_events(3, "wide", Phase::Started)[0].replica;
    cluster.wait_until("57 blocked calls", |it| it.database.count_calls("state = 'blocked'") == 57);
    cluster.kill_replica(victim);
    let killed_at = read_clock();
    let starts = cluster.list_starts("wide");
    let lost_count = starts.iter().filter(|start| start.replica == victim).count();
    assert_eq!(starts.len(), 3);
    cluster.wait_for_events(3 + lost_count, "wide", Phase::Started);
    cluster.open_barrier("go");

    let ends = cluster.wait_for_events(60, "wide", Phase::Finished);
    let starts = cluster.list_starts("wide");
    assert_eq!(starts.len(), 60 + lost_count);
    for (index, start) in starts.iter().enumerate() {
        let ended_count = ends.iter().filter(|end| end.at <= start.at).count();
        let killed_count = if start.at >= killed_at { lost_count } else { 0 };
        assert!(index < 3 + ended_count + killed_count, "{start:?}");
    }
    assert!(starts.windows(11).all(|window| window[10].at - window[0].at >= 500));
    cluster.wait_until("no row of an idle key", |cluster| {
        cluster.database.fetch_number("SELECT count(*) FROM {limit_events}") == 0
    });
}

pub(crate) fn removing_a_limit_unblocks_its_calls(cluster: &mut TestCluster) {
    cluster.write_config("[functions.wide]\nrate_limit = '1/d'");
    let [old] = cluster.start_replicas();
    for number in 0..3 {
        cluster.store_call(old, Call::Wide(number, None));
    }
    cluster.wait_until("2 blocked calls", |it| it.database.count_calls("state = 'blocked'") == 2);
    cluster.wait_until("1 result", |it| it.database.count_finished("succeeded") == 1);
    cluster.kill_replica(old);
    cluster.write_config("");
    cluster.start_replicas::<1>();
    cluster.wait_for_events(3, "wide", Phase::Finished);
}

pub(crate) fn raising_a_limit_unblocks_its_calls(cluster: &mut TestCluster) {
    cluster.write_config("[functions.wide]\nrate_limit = '1/d'");
    let [old] = cluster.start_replicas();
    for number in 0..4 {
        cluster.store_call(old, Call::Wide(number, None));
    }
    cluster.wait_until("3 blocked calls", |it| it.database.count_calls("state = 'blocked'") == 3);
    cluster.wait_until("1 result", |it| it.database.count_finished("succeeded") == 1);
    cluster.kill_replica(old);
    cluster.write_config("[functions.wide]\nrate_limit = '3/d'");
    cluster.start_replicas::<1>();
    cluster.wait_until("3 results", |it| it.database.count_finished("succeeded") == 3);
    assert_eq!(cluster.database.count_calls("state = 'blocked'"), 1);
}
