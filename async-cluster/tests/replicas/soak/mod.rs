//! The fault soak: three replicas use every policy while faults are injected, and the recorded
//! history is then checked against the manual's guarantees.
//!
//! A round injects every kind of fault, and then waits until all calls have finished. Rounds repeat
//! until `SOAK_CALLS` calls have been acknowledged. `SOAK_SEED` selects the order and the victims
//! of the faults, and the mix of calls; the operating system's scheduling is not reproduced.

mod checks;
mod faults;
mod proxy;
pub(crate) mod record;
pub(crate) mod workload;

use std::time::Instant;

use self::checks::History;
use self::faults::FaultInjector;
use self::record::Record;
use crate::harness::TestCluster;
use crate::protocol::{Command, Event};
use crate::schedule_commands::{NewSchedule, ScheduleCommand, TestTrigger};

const CONFIGURATION: &str = "
    cron = '* * * * * *'
    by_delay = '0s'
    soak = '0s'
    shutdown.grace = '200ms'
    executors.ranked.max_size = 8
    functions.soak_urgent = { executor = 'ranked', priority = 5 }
    functions.soak_retried.executor = 'ranked'";

const JOBS: [&str; 3] = ["by_cron", "by_delay", "soak"];
const SCHEDULES: [&str; 3] = ["every_second", "at_rate", "after_delay"];

pub(crate) fn keeps_guarantees_through_faults(cluster: &mut TestCluster) {
    let (seed, min_call_count) = (read_number("SOAK_SEED", 1), read_number("SOAK_CALLS", 1));
    let started_at = Instant::now();
    cluster.write_config(CONFIGURATION);
    // A forward step of the clock must not prune the rows that the checks read.
    cluster.options.keep_finished_secs = Some(100 * 365 * 86_400);
    let mut injector = FaultInjector::start_replicas(cluster, seed);
    create_schedules(cluster, injector.list_replicas()[0]);

    let call_count = loop {
        injector.run_round(cluster);
        wait_for_drain(cluster, &injector.list_replicas());
        let call_count = count_acknowledged_calls(cluster);
        println!("seed {seed}: {call_count} calls after {:.0?}", started_at.elapsed());
        if call_count >= min_call_count {
            break call_count;
        }
    };
    let replicas = injector.list_replicas();
    for id in SCHEDULES {
        let pause = Command::Schedule(ScheduleCommand::Pause(id.into()));
        assert_eq!(cluster.request(replicas[0], &pause), Ok(true));
    }
    cluster.wait_until("the last occurrences", |it| it.database.count_calls("true") == 0);
    // Each reply follows all of its replica's records.
    for replica in replicas {
        cluster.execute(replica, &Command::ShutDown);
    }

    let history = History::collect(cluster, &injector.timeline);
    println!("seed {seed}: {call_count} calls, {}", history.format_summary());
    let violations = history.list_violations();
    assert!(violations.is_empty(), "with SOAK_SEED={seed}:\n{}", violations.join("\n"));
}

fn read_number(name: &str, default: u64) -> u64 {
    let parse = |text: String| {
        text.parse().unwrap_or_else(|_| panic!("{name} is {text:?}; expected a whole number"))
    };
    std::env::var(name).map_or(default, parse)
}

fn create_schedules(cluster: &mut TestCluster, replica: usize) {
    let [cron_id, rate_id, delay_id] = SCHEDULES;
    for schedule in [
        NewSchedule::new(cron_id, TestTrigger::Cron("* * * * * *".into())),
        NewSchedule::new(rate_id, TestTrigger::Rate(100)).with_policies("run_all", "allow"),
        NewSchedule::new(delay_id, TestTrigger::Delay(100)),
    ] {
        let upsert = Command::Schedule(ScheduleCommand::Upsert(schedule));
        cluster.request::<bool>(replica, &upsert).unwrap();
    }
}

/// Stops the producers. Fails if a call, a job or a schedule makes no progress after the faults.
fn wait_for_drain(cluster: &mut TestCluster, replicas: &[usize]) {
    for &replica in replicas {
        cluster.execute(replica, &Command::StopProducer);
    }
    let start_counts = [JOBS, SCHEDULES].concat().into_iter();
    let start_counts: Vec<_> = start_counts.map(|it| (it, cluster.list_starts(it).len())).collect();
    for function in workload::FUNCTIONS {
        cluster.wait_until(&format!("the calls of `{function}` to finish"), |cluster| {
            cancel_deadlocked_statements(cluster);
            cluster.database.count_calls(&format!("function_name = '{function}'")) == 0
        });
    }
    for (name, count) in start_counts {
        cluster.wait_until(name, |cluster| cluster.list_starts(name).len() > count);
    }
}

/// Under libfaketime, PostgreSQL's timeouts do not fire during a lock wait, so it cannot detect a
/// deadlock itself.
fn cancel_deadlocked_statements(cluster: &TestCluster) {
    const CANCEL: &str = "WITH RECURSIVE waits (waiter, blocker) AS (
             SELECT pid, unnest(pg_blocking_pids(pid)) FROM pg_stat_activity
             WHERE datname = current_database() AND wait_event_type = 'Lock'
             UNION SELECT waiter, unnest(pg_blocking_pids(blocker)) FROM waits
         ) SELECT count(pg_cancel_backend(waiter)) FROM waits WHERE waiter = blocker";

    if !cluster.database.is_sqlite()
        && let count @ 1.. = cluster.database.fetch_number(CANCEL)
    {
        println!("cancelled {count} deadlocked statements");
    }
}

fn count_acknowledged_calls(cluster: &TestCluster) -> u64 {
    let counts = cluster.filter_log(|_, _, event| match event {
        Event::Soak(Record::Stored(stored)) => Some(stored.numbers.len() as u64),
        _ => None,
    });
    counts.into_iter().sum()
}
