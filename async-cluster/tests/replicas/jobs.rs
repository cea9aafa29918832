//! Cluster jobs while nothing crashes.

use std::thread::sleep;
use std::time::Duration;

use crate::database::read_variable;
use crate::harness::{
    TestCluster, WorkEvent, assert_contains, assert_distinct, create_faketime_environment,
    read_clock, write_clock_offset,
};
use crate::protocol::{Call, Command, Phase, StoreOptions};

const ALL_TRIGGERS: &str = "cron = '* * * * * *'\nby_rate = '0s'\nby_delay = '0s'";
pub(crate) const CREATE_SHEDLOCK: &str =
    "CREATE TABLE shedlock (name VARCHAR(64) PRIMARY KEY, lock_until TIMESTAMP,
    locked_at TIMESTAMP, locked_by VARCHAR(255))";
const HOUR: i64 = 3_600_000;

/// Checks the planned times of the three short jobs, which are the database's.
fn assert_one_schedule(cluster: &mut TestCluster) {
    let cron = cluster.wait_for_events(4, "by_cron", Phase::Started);
    let rate = cluster.wait_for_events(15, "by_rate", Phase::Started);
    let delay = cluster.wait_for_events(10, "by_delay", Phase::Started);
    for starts in [&cron, &rate, &delay] {
        assert_distinct(starts);
    }
    assert!(cron.iter().all(|event| event.tag % 1000 == 0), "{cron:?}");
    assert!(
        rate.iter().all(|event| (event.tag - rate[0].tag) % 200 == 0),
        "one grid for all: {rate:?}"
    );
    let mut planned: Vec<_> = delay.iter().map(|event| event.tag).collect();
    planned.sort_unstable();
    assert!(
        planned.windows(2).all(|pair| pair[1] - pair[0] >= 200),
        "one delay for all: {planned:?}"
    );
}

/// The runs are far shorter than the replicas' differences in timing, so the lease alone would
/// let each occurrence run several times.
pub(crate) fn claims_no_occurrence_twice(cluster: &mut TestCluster) {
    cluster.write_config(ALL_TRIGGERS);
    let [first, ..] = cluster.start_replicas::<3>();
    assert_one_schedule(cluster);

    // A replica that wakes up late finds its occurrences done.
    cluster.freeze_replica(first);
    let count = cluster.list_starts("by_rate").len();
    cluster.wait_for_events(count + 3, "by_rate", Phase::Started);
    cluster.resume_replica(first);
    cluster.wait_for_events(count + 10, "by_rate", Phase::Started);
    assert_one_schedule(cluster);

    for name in ["by_cron", "by_rate", "by_delay"] {
        let early: Vec<_> = cluster
            .list_starts(name)
            .into_iter()
            .filter(|event| event.at + 1 < event.tag)
            .collect();
        assert!(early.is_empty(), "{name}: {early:?}");
    }
    let (starts, ends) =
        (cluster.list_starts("by_delay"), cluster.list_events("by_delay", Phase::Finished));
    assert!(
        ends.iter().zip(&starts[1..]).all(|(end, next)| next.at - end.at >= 199),
        "{starts:?} {ends:?}"
    );
}

pub(crate) fn tolerates_different_clocks_and_zones(cluster: &mut TestCluster) {
    cluster.write_config(&format!("{ALL_TRIGGERS}\nslow = '0s'"));
    cluster.options.dead_after_secs = Some(5);
    cluster.database.execute(CREATE_SHEDLOCK);
    let (url, started_at) = (cluster.database.url.clone(), read_clock());
    let replicas = [("+3h", "Asia/Tokyo"), ("-3h", "America/Denver"), ("+0.3", "UTC")].map(
        |(offset, zone)| {
            cluster.environment = vec![
                ("LD_PRELOAD", read_variable("CLUSTER_TEST_FAKETIME")),
                ("FAKETIME", offset.to_owned()),
                ("FAKETIME_DONT_FAKE_MONOTONIC", "1".to_owned()),
                ("TZ", zone.to_owned()),
            ];
            cluster.options.url = format!("{url}?options[timezone]={zone}");
            let [replica] = cluster.start_replicas();
            // These use its two permits, so each clock shows in some call.
            cluster.store_call(replica, Call::Narrow(0, Some("go".into())));
            cluster.store_call(replica, Call::Narrow(0, Some("go".into())));
            replica
        },
    );
    let compute_offset = |event: &WorkEvent| (event.at - started_at + HOUR / 2).div_euclid(HOUR);
    let mut offsets: Vec<_> =
        cluster.wait_for_events(6, "narrow", Phase::Started).iter().map(compute_offset).collect();
    offsets.dedup();
    assert_eq!(offsets, [-3, 0, 3], "the clocks do differ");

    sleep(Duration::from_secs(8));
    assert_one_schedule(cluster);
    assert!(
        cluster
            .list_starts("by_cron")
            .iter()
            .all(|event| (started_at..=read_clock()).contains(&event.tag))
    );
    assert_eq!((cluster.list_starts("slow").len(), cluster.list_starts("narrow").len()), (1, 6));
    for replica in replicas {
        let status = cluster.read_status(replica);
        assert!(status.replicas.len() == 3 && status.leases.contains_key("slow"), "{status:?}");
    }
    let age = "SELECT abs(extract(epoch FROM timezone('utc', now()) - locked_at))::bigint FROM shedlock WHERE name = 'slow'";
    assert!(cluster.database.fetch_number(age) < 600, "the lease is in UTC");
}

pub(crate) fn renews_lease_during_long_run(cluster: &mut TestCluster) {
    cluster.write_config("slow = '0s'");
    cluster.options.dead_after_secs = Some(5);
    let [first, ..] = cluster.start_replicas::<3>();
    let run = cluster.wait_for_events(1, "slow", Phase::Started)[0];
    let holder = cluster.read_status(first).leases["slow"].clone();
    sleep(Duration::from_secs(8));
    assert_eq!(cluster.list_starts("slow").len(), 1);
    assert_eq!(cluster.read_status(first).leases["slow"], holder);

    let opened_at = read_clock();
    cluster.open_barrier("slow");
    let next = cluster.wait_for_events(2, "slow", Phase::Started)[1];
    assert!(next.tag >= opened_at, "what fell due during {run:?} is skipped: {next:?}");
    assert!(cluster.list_events("slow", Phase::Cancelled).is_empty());
}

pub(crate) fn applies_missed_policy_after_downtime(cluster: &mut TestCluster) {
    cluster.write_config("hourly = '0s'");
    let [first] = cluster.start_replicas();
    cluster.wait_for_events(1, "run_once", Phase::Finished);
    cluster.wait_for_events(1, "run_all", Phase::Finished);
    cluster.wait_until("the first occurrences", |cluster| {
        cluster
            .database
            .fetch_number("SELECT count(*) FROM {cluster_jobs} WHERE last_planned_at IS NOT NULL")
            == 3
    });
    cluster.execute(first, &Command::ShutDown);

    // As if all that had been four and a half hours ago.
    let shift = 9 * HOUR / 2;
    cluster.database.execute(&format!(
        "UPDATE {{cluster_jobs}} SET first_seen_at = first_seen_at - {shift}, last_planned_at = last_planned_at - {shift},
             claimed_as_of = NULL, lease_expires_at = NULL"
    ));
    cluster.start_replicas::<3>();
    cluster.wait_until("the catch-up", |cluster| {
        cluster.database.fetch_number(&format!("SELECT count(*) FROM {{cluster_jobs}} WHERE last_planned_at = first_seen_at + {} AND active_run_planned_at IS NULL", 4 * HOUR)) == 3
    });
    let list_hours = |cluster: &mut TestCluster, count, name| {
        let starts = cluster.wait_for_events(count, name, Phase::Started);
        starts[1..]
            .iter()
            .map(|event| (event.tag - starts[0].tag + shift) / HOUR)
            .collect::<Vec<_>>()
    };
    assert_eq!(list_hours(cluster, 5, "run_all"), [1, 2, 3, 4]);
    assert_eq!(list_hours(cluster, 2, "run_once"), [4]);
    assert!(cluster.list_starts("skip").iter().all(|event| event.replica == first));
}

pub(crate) fn pause_applies_on_every_replica(cluster: &mut TestCluster) {
    let is_paused = |cluster: &mut TestCluster, replica| {
        cluster.request(replica, &Command::IsPaused("by_rate".into())) == Ok(true)
    };
    cluster.write_config("by_rate = '0s'\nby_delay = '0s'");
    let [a, b, c] = cluster.start_replicas();
    cluster.wait_for_events(2, "by_rate", Phase::Started);
    cluster.execute(a, &Command::Pause("by_rate".into()));
    assert!(is_paused(cluster, a));
    cluster
        .wait_until("the others to know", |cluster| is_paused(cluster, b) && is_paused(cluster, c));
    let paused = read_clock();

    // It persists after the replica that requested it, and applies to one that starts later.
    cluster.execute(a, &Command::ShutDown);
    let [late] = cluster.start_replicas();
    cluster.wait_until("the new replica to know", |cluster| is_paused(cluster, late));
    let count = cluster.list_starts("by_delay").len();
    cluster.wait_for_events(count + 5, "by_delay", Phase::Started);

    let resumed = read_clock();
    let count = cluster.list_starts("by_rate").len();
    cluster.execute(late, &Command::Resume("by_rate".into()));
    let starts = cluster.wait_for_events(count + 3, "by_rate", Phase::Started);
    assert!(
        starts.iter().all(|event| !(paused + 1..resumed).contains(&event.tag)),
        "{paused} {resumed} {starts:?}"
    );
    cluster.wait_until("the others to know", |cluster| !is_paused(cluster, b));
}

pub(crate) fn manual_run_acquires_the_lease(cluster: &mut TestCluster) {
    let [a, b] = cluster.start_replicas();
    cluster.execute(a, &Command::RunNow("slow".into()));
    assert_eq!(cluster.wait_for_events(1, "slow", Phase::Started)[0].replica, a);
    // By the time of another job's second run, this request has been looked at.
    cluster.execute(b, &Command::RunNow("slow".into()));
    for count in [1, 2] {
        cluster.execute(b, &Command::RunNow("by_rate".into()));
        cluster.wait_for_events(count, "by_rate", Phase::Finished);
    }
    assert_eq!(cluster.list_starts("slow").len(), 1);
    cluster.open_barrier("slow");
    assert_eq!(cluster.wait_for_events(2, "slow", Phase::Started)[1].replica, b);
}

/// The statements are those of a Java node under `usingDbTime()`.
pub(crate) fn shares_lease_with_shedlock(cluster: &mut TestCluster) {
    const NOW: &str = "timezone('utc', CURRENT_TIMESTAMP)";
    let try_java_lock = |cluster: &TestCluster, job: &str| {
        1 == cluster.database.execute(&format!(
            "UPDATE shedlock SET lock_until = {NOW} + interval '1 hour', locked_at = {NOW}, locked_by = 'java'
             WHERE name = '{job}' AND lock_until <= {NOW}"
        ))
    };
    cluster.database.execute(&format!(
        "CREATE SCHEMA application; {CREATE_SHEDLOCK};
         INSERT INTO shedlock VALUES ('by_rate', {NOW} + interval '1 hour', {NOW}, 'java')"
    ));
    // A new `shedlock` in the replica's default schema would hide the existing one.
    cluster.options.url += "?options[search_path]=application,public";
    cluster.write_config("by_rate = '0s'\nslow = '0s'\nmin_hold = '1h'");
    let [replica] = cluster.start_replicas();

    cluster.wait_for_events(1, "slow", Phase::Started);
    assert!(!try_java_lock(cluster, "slow"));
    let passed = "SELECT count(*) FROM {cluster_jobs} WHERE name = 'by_rate' AND last_planned_at > first_seen_at + 500";
    cluster.wait_until("occurrences to be left to Java", |cluster| {
        cluster.database.fetch_number(passed) == 1
    });
    assert!(cluster.list_starts("by_rate").is_empty());
    assert_eq!(cluster.read_status(replica).leases["by_rate"], "java");

    cluster
        .database
        .execute(&format!("UPDATE shedlock SET lock_until = {NOW} WHERE locked_by = 'java'"));
    cluster.wait_for_events(1, "by_rate", Phase::Finished);
    cluster.open_barrier("slow");
    cluster.execute(replica, &Command::ShutDown);
    assert!(try_java_lock(cluster, "slow"), "released, and the row is still there");
    assert!(!try_java_lock(cluster, "by_rate"), "held for the minimum time");
    let hold = "SELECT extract(epoch FROM lock_until - locked_at)::bigint FROM shedlock WHERE name = 'by_rate'";
    assert_eq!(
        (cluster.database.fetch_number(hold), cluster.list_starts("by_rate").len()),
        (3600, 1)
    );
}

/// Occurrences pass between a replica's reading of the job and its claim.
pub(crate) fn slow_claim_does_not_turn_overlaps_into_misses(cluster: &mut TestCluster) {
    cluster.write_config("slow = '2s'");
    cluster.start_replicas::<1>();
    let registered = "SELECT count(*) FROM {cluster_jobs} WHERE name = 'slow'";
    cluster.wait_until("the job's row", |cluster| cluster.database.fetch_number(registered) == 1);
    let database = cluster.database.clone();
    let mut blocker = database.connect();
    blocker.execute("BEGIN; UPDATE {cluster_jobs} SET is_paused = false WHERE name = 'slow'");
    sleep(Duration::from_secs(3));
    blocker.execute("COMMIT");

    cluster.wait_for_events(1, "slow", Phase::Started);
    sleep(Duration::from_millis(500));
    let opened_at = read_clock();
    cluster.open_barrier("slow");
    assert!(cluster.wait_for_events(2, "slow", Phase::Started)[1].tag >= opened_at);
}

pub(crate) fn queues_first_overlapped_occurrence(cluster: &mut TestCluster) {
    cluster.write_config("queued = '1s'");
    cluster.start_replicas::<2>();
    let first = cluster.wait_for_events(1, "queued", Phase::Started)[0];
    sleep(Duration::from_secs(1));
    let opened_at = read_clock();
    cluster.open_barrier("queued");
    let starts = cluster.wait_for_events(3, "queued", Phase::Started);
    assert_eq!(starts[1].tag, first.tag + 200, "{starts:?}");
    assert!(starts[2].tag >= opened_at, "{starts:?}");
}

pub(crate) fn uses_one_zone_and_knows_next_run_at_start(cluster: &mut TestCluster) {
    cluster.write_config("zoneless = '0 0 2 * * *'");
    let started_at = read_clock();
    for zone in ["Asia/Tokyo", "America/Denver"] {
        cluster.environment = vec![("TZ", zone.to_owned())];
        let [replica] = cluster.start_replicas();
        let mut read_next_run = |name: &str| -> i64 {
            let command = Command::ReadInitialNextRun(name.to_owned());
            cluster.request::<Option<i64>>(replica, &command).unwrap().expect("a next run")
        };
        assert_eq!(read_next_run("zoneless") % (24 * HOUR), 17 * HOUR, "02:00 in Tokyo, on {zone}");
        let origin = read_next_run("by_rate") - 1000 * 24 * HOUR;
        assert!((started_at..=read_clock()).contains(&origin), "{origin}");
    }
    let log = cluster.format_log();
    let lines: Vec<_> = log.iter().filter(|line| line.contains("zoneless")).collect();
    assert_eq!(lines.len(), 2, "each start-up is logged: {lines:?}");
    for line in lines {
        assert_contains(line, "on one replica, next at");
        assert_contains(line, "T17:00:00Z");
    }
}

pub(crate) fn runs_no_occurrence_from_disabled_period(cluster: &mut TestCluster) {
    const ENABLED: &str = "cron = '* * * * * *'\nby_rate = '0s'";
    const DISABLED: &str = "cron = '-'\nby_rate = '0s'\n[jobs.by_rate]\nenabled = false";

    // First with downtime between the configurations, and then as a rolling deploy.
    cluster.write_config(ENABLED);
    let [mut enabled] = cluster.start_replicas();
    cluster.wait_for_events(1, "by_cron", Phase::Finished);
    for is_rolling in [false, true] {
        if !is_rolling {
            cluster.execute(enabled, &Command::ShutDown);
        }
        cluster.write_config(DISABLED);
        let [disabled] = cluster.start_replicas();
        sleep(Duration::from_secs(2));
        cluster.execute(enabled, &Command::ShutDown);
        sleep(Duration::from_millis(2500));
        cluster.execute(disabled, &Command::ShutDown);

        cluster.write_config(ENABLED);
        let enabled_at = read_clock();
        [enabled] = cluster.start_replicas();
        for name in ["by_cron", "by_rate"] {
            let find_run = |cluster: &TestCluster| {
                cluster.list_starts(name).into_iter().find(|run| run.replica == enabled)
            };
            cluster.wait_until(name, |cluster| find_run(cluster).is_some());
            assert!(find_run(cluster).unwrap().tag >= enabled_at, "{name}, rolling: {is_rolling}");
        }
    }
}

/// The clock is corrected once while a replica runs, and once while none does.
pub(crate) fn continues_after_clock_is_set_back(cluster: &mut TestCluster) {
    let offset_file = cluster.get_directory().join("faketime");
    let set_offset = |offset| write_clock_offset(&offset_file, offset);
    cluster.environment = create_faketime_environment(&offset_file);
    cluster.options.dead_after_secs = Some(3);
    cluster.write_config(ALL_TRIGGERS);
    let wait_for_jobs = |cluster: &mut TestCluster, day: i64| {
        for name in ["by_cron", "by_rate", "by_delay"] {
            let is_on_day =
                |run: &WorkEvent| (run.tag - read_clock() + HOUR).div_euclid(24 * HOUR) == day;
            cluster.wait_until(name, |cluster| cluster.list_starts(name).iter().any(is_on_day));
        }
    };
    set_offset("+2d");
    let [first] = cluster.start_replicas();
    wait_for_jobs(cluster, 2);
    let (delayed, _) =
        cluster.try_store_call(first, Call::Wide(1, None), StoreOptions::from_delay(3000)).unwrap();
    set_offset("+1d");
    wait_for_jobs(cluster, 1);
    assert_eq!(cluster.wait_for_result(first, &delayed), Ok(1));

    let ids =
        [0, 1, 2].map(|number| cluster.store_call(first, Call::Narrow(number, Some("go".into()))));
    cluster.wait_for_events(2, "narrow", Phase::Started);
    cluster.kill_replica(first);
    set_offset("+0");
    cluster.open_barrier("go");
    let [second] = cluster.start_replicas();
    wait_for_jobs(cluster, 0);
    assert_eq!(ids.map(|id| cluster.wait_for_result(second, &id)), [Ok(0), Ok(1), Ok(2)]);
}
