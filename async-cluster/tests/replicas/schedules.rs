//! Stored schedules, and what is stored about cluster jobs.

use std::collections::{BTreeMap, BTreeSet};
use std::thread::sleep;
use std::time::Duration;

use crate::harness::{TestCluster, assert_contains, assert_distinct, read_clock};
use crate::protocol::{Command, Phase};
use crate::schedule_commands::{JobView, NewSchedule, ScheduleCommand, ScheduleView, TestTrigger};

const HOUR: i64 = 3_600_000;

impl TestCluster {
    #[track_caller]
    fn change_schedule(&mut self, replica: usize, command: ScheduleCommand) -> bool {
        self.request(replica, &Command::Schedule(command)).unwrap()
    }

    #[track_caller]
    fn upsert_schedule(&mut self, replica: usize, schedule: NewSchedule) -> bool {
        self.change_schedule(replica, ScheduleCommand::Upsert(schedule))
    }

    fn list_schedules(&mut self, replica: usize) -> Vec<ScheduleView> {
        self.request(replica, &Command::Schedule(ScheduleCommand::List)).unwrap()
    }

    fn read_job(&mut self, replica: usize, name: &str) -> JobView {
        self.request(replica, &Command::Schedule(ScheduleCommand::ReadJob(name.into()))).unwrap()
    }

    fn reschedule_job(&mut self, replica: usize, name: &str, trigger: Option<TestTrigger>) {
        self.execute(
            replica,
            &Command::Schedule(ScheduleCommand::Reschedule(name.into(), trigger)),
        );
    }

    /// Moves every time in the schedules' rows, as if the clock had moved the other way.
    fn shift_schedules(&self, millis: i64) {
        let columns = ["created_at", "max_seen_at", "due_at", "next_planned_at", "last_planned_at"];
        let updates = columns.map(|column| format!("{column} = {column} + {millis}")).join(", ");
        self.database.execute(&format!("UPDATE {{schedules}} SET {updates}"));
    }
}

/// A call may run twice after a kill, so this compares the ids of the calls.
pub(crate) fn stores_each_occurrence_once_through_kills(cluster: &mut TestCluster) {
    const SCHEDULE_COUNT: usize = 10;
    const PERIOD: i64 = 250;

    cluster.options.dead_after_secs = Some(3);
    let mut replicas = cluster.start_replicas::<3>();
    let upsert_all = |cluster: &mut TestCluster, replica| {
        for index in 0..SCHEDULE_COUNT {
            let schedule = NewSchedule::new(&format!("tenant/{index}"), TestTrigger::Rate(PERIOD));
            cluster.upsert_schedule(replica, schedule.with_policies("run_all", "allow"));
        }
    };
    upsert_all(cluster, replicas[0]);
    let mut random = fastrand::Rng::with_seed(17);
    for round in 0..6 {
        sleep(Duration::from_millis(random.u64(200..700)));
        let killed = if round == 3 { 0..3 } else { round % 3..round % 3 + 1 };
        killed.clone().for_each(|index| cluster.kill_replica(replicas[index]));
        for index in killed {
            [replicas[index]] = cluster.start_replicas();
            upsert_all(cluster, replicas[index]);
        }
    }
    let end = read_clock();
    cluster.wait_until("every schedule has passed the last kill", |cluster| {
        cluster.list_schedules(replicas[0]).iter().all(|it| it.last_planned > Some(end))
    });
    for index in 0..SCHEDULE_COUNT {
        cluster.change_schedule(replicas[1], ScheduleCommand::Pause(format!("tenant/{index}")));
    }
    cluster.wait_until("every call has finished", |cluster| {
        cluster.database.fetch_number("SELECT count(*) FROM {calls}") == 0
    });

    let schedules = cluster.list_schedules(replicas[2]);
    let call_count: usize = schedules.iter().map(|schedule| schedule.call_count).sum();
    let stored_count = cluster.database.fetch_number("SELECT count(*) FROM {finished_calls}");
    assert_eq!((schedules.len(), stored_count), (SCHEDULE_COUNT, call_count.try_into().unwrap()));
    for schedule in schedules {
        let mut call_ids = BTreeMap::<i64, BTreeSet<String>>::new();
        cluster.wait_until("every call has been logged", |cluster| {
            for line in cluster.format_log() {
                let Some((_, fields)) = line.split_once(&format!("occurrence {} ", schedule.id))
                else {
                    continue;
                };
                let (planned, call_id) = fields.split_once(' ').unwrap();
                call_ids.entry(planned.parse().unwrap()).or_default().insert(call_id.into());
            }
            call_ids.values().map(BTreeSet::len).sum::<usize>() >= schedule.call_count
        });
        let expected = (0..).map(|index| schedule.created_at + index * PERIOD);
        assert!(call_ids.keys().copied().eq(expected.take(schedule.call_count)), "{call_ids:?}");
        assert!(call_ids.values().all(|ids| ids.len() == 1), "{call_ids:?}");
    }
}

pub(crate) fn edit_applies_on_other_replicas(cluster: &mut TestCluster) {
    let [editor, other] = cluster.start_replicas();
    let id = "größe/'7\"";
    let yearly = NewSchedule::new(id, TestTrigger::Cron("@yearly".into()));
    assert!(cluster.upsert_schedule(editor, yearly));
    assert!(!cluster.upsert_schedule(editor, NewSchedule::new(id, TestTrigger::Rate(200))));
    cluster.execute(editor, &Command::ShutDown);
    let count = cluster.list_starts(id).len();
    let starts = cluster.wait_for_events(count + 3, id, Phase::Started);
    assert_distinct(&starts);
    assert!(starts.iter().all(|event| event.at >= event.tag), "never early: {starts:?}");

    assert!(cluster.change_schedule(other, ScheduleCommand::Pause(id.into())));
    let paused = cluster.list_schedules(other).remove(0);
    assert_eq!((&*paused.status, paused.next_run), ("Paused", None));
    assert!(cluster.change_schedule(other, ScheduleCommand::RunNow(id.into())));
    cluster.wait_for_events(paused.call_count + 1, id, Phase::Finished);
    sleep(Duration::from_millis(600));
    assert_eq!(cluster.list_schedules(other)[0].call_count, paused.call_count + 1);

    assert!(cluster.change_schedule(other, ScheduleCommand::Resume(id.into())));
    cluster.wait_for_events(paused.call_count + 3, id, Phase::Started);
    assert!(cluster.change_schedule(other, ScheduleCommand::Delete(id.into())));
    assert!(!cluster.change_schedule(other, ScheduleCommand::Resume(id.into())));
    assert_eq!(cluster.list_schedules(other), []);
}

pub(crate) fn catches_up_after_a_day_of_downtime(cluster: &mut TestCluster) {
    let [first] = cluster.start_replicas();
    for missed in ["run_all", "run_once", "skip"] {
        let schedule = NewSchedule::new(missed, TestTrigger::Rate(HOUR));
        cluster.upsert_schedule(first, schedule.with_policies(missed, "skip"));
        cluster.wait_for_events(1, missed, Phase::Finished);
    }
    cluster.execute(first, &Command::ShutDown);
    cluster.shift_schedules(-24 * HOUR - HOUR / 2);

    let [second] = cluster.start_replicas();
    let replayed = cluster.wait_for_events(25, "run_all", Phase::Started);
    assert!(replayed[1..].windows(2).all(|pair| pair[1].tag - pair[0].tag == HOUR), "{replayed:?}");
    cluster.wait_for_events(2, "run_once", Phase::Started);
    let counts: Vec<_> =
        cluster.list_schedules(second).iter().map(|it| (it.call_count, it.missed_count)).collect();
    assert_eq!(counts, [(25, 0), (2, 23), (1, 24)]);
}

pub(crate) fn continues_after_clock_is_set_back(cluster: &mut TestCluster) {
    let [first] = cluster.start_replicas();
    cluster.upsert_schedule(first, NewSchedule::new("rate", TestTrigger::Rate(200)));
    cluster.wait_for_events(1, "rate", Phase::Finished);
    cluster.execute(first, &Command::ShutDown);
    cluster.shift_schedules(HOUR);
    cluster
        .database
        .execute(&format!("UPDATE {{replicas}} SET max_seen_at = max_seen_at + {HOUR}"));

    let count = cluster.list_starts("rate").len();
    cluster.start_replicas::<1>();
    cluster.wait_for_events(count + 3, "rate", Phase::Started);
}

pub(crate) fn waits_for_unfinished_call(cluster: &mut TestCluster) {
    let [replica, _] = cluster.start_replicas();
    let cases = [
        ("delay", TestTrigger::Delay(200), "skip"),
        ("queue", TestTrigger::Rate(200), "queue"),
        ("skip", TestTrigger::Rate(200), "skip"),
    ];
    for (id, trigger, overlap) in cases {
        let schedule = NewSchedule { barrier: Some("go".into()), ..NewSchedule::new(id, trigger) };
        cluster.upsert_schedule(replica, schedule.with_policies("run_once", overlap));
    }
    cluster.wait_until("occurrences are skipped", |cluster| {
        cluster.list_schedules(replica)[1..].iter().all(|it| it.skipped_count >= 3)
    });
    assert!(cluster.list_schedules(replica).iter().all(|schedule| schedule.call_count == 1));
    let opened_at = read_clock();
    cluster.open_barrier("go");

    let [delay, queue, skip] =
        ["delay", "queue", "skip"].map(|id| cluster.wait_for_events(2, id, Phase::Started));
    assert!(delay[1].tag >= opened_at + 200, "{delay:?}");
    assert_eq!(queue[1].tag - queue[0].tag, 200);
    assert!(skip[1].tag - skip[0].tag >= 800, "{skip:?}");
}

pub(crate) fn changes_schedule_only_with_commit(cluster: &mut TestCluster) {
    let [replica] = cluster.start_replicas();
    let change = |cluster: &mut TestCluster, command: ScheduleCommand, ending: Command| {
        cluster.execute(replica, &Command::Begin("BEGIN".into()));
        assert!(cluster.change_schedule(replica, ScheduleCommand::InTransaction(command.into())));
        cluster.execute(replica, &ending);
        cluster.list_schedules(replica).pop().map(|schedule| schedule.status)
    };
    let upsert = |id| ScheduleCommand::Upsert(NewSchedule::new(id, TestTrigger::Rate(HOUR)));
    assert_eq!(change(cluster, upsert("rolled back"), Command::RollBack), None);
    assert_eq!(change(cluster, upsert("kept"), Command::Commit).unwrap(), "Scheduled");
    cluster.wait_for_events(1, "kept", Phase::Finished);
    let id = || "kept".to_owned();
    assert_eq!(
        change(cluster, ScheduleCommand::Delete(id()), Command::RollBack).unwrap(),
        "Scheduled"
    );
    assert_eq!(change(cluster, ScheduleCommand::Pause(id()), Command::Commit).unwrap(), "Paused");
    assert_eq!(change(cluster, ScheduleCommand::RunNow(id()), Command::Commit).unwrap(), "Paused");
    assert_eq!(
        change(cluster, ScheduleCommand::Resume(id()), Command::Commit).unwrap(),
        "Scheduled"
    );
    cluster.wait_for_events(2, "kept", Phase::Finished);
    assert!(cluster.list_starts("rolled back").is_empty());
}

pub(crate) fn locked_schedule_delays_no_other(cluster: &mut TestCluster) {
    let [replica] = cluster.start_replicas();
    let create = |id| NewSchedule::new(id, TestTrigger::Rate(200));
    cluster.upsert_schedule(replica, create("locked"));
    cluster.execute(replica, &Command::Begin("BEGIN".into()));
    let upsert = ScheduleCommand::Upsert(create("locked"));
    cluster.change_schedule(replica, ScheduleCommand::InTransaction(upsert.into()));
    cluster.upsert_schedule(replica, create("other"));
    cluster.wait_for_events(5, "other", Phase::Finished);
    let count = cluster.list_starts("locked").len();
    cluster.execute(replica, &Command::Commit);
    assert_distinct(&cluster.wait_for_events(count + 2, "locked", Phase::Started));
}

pub(crate) fn unreadable_trigger_stops_no_other_schedule(cluster: &mut TestCluster) {
    let [replica] = cluster.start_replicas();
    cluster.upsert_schedule(replica, NewSchedule::new("broken", TestTrigger::Rate(200)));
    cluster
        .database
        .execute("UPDATE {schedules} SET trigger_text = 'cron spring Mars/Base @daily'");
    assert_contains(&cluster.wait_for_failure("stores no call"), "Mars/Base");
    cluster.upsert_schedule(replica, NewSchedule::new("other", TestTrigger::Rate(200)));
    cluster.wait_for_events(2, "other", Phase::Started);
    assert_eq!(cluster.list_schedules(replica).len(), 2);
    assert!(cluster.change_schedule(replica, ScheduleCommand::Delete("broken".into())));
}

pub(crate) fn stores_zone_of_cron_trigger(cluster: &mut TestCluster) {
    let views = ["Asia/Tokyo", "America/Denver"].map(|zone| {
        cluster.environment = vec![("TZ", zone.to_owned())];
        let [replica] = cluster.start_replicas();
        cluster.upsert_schedule(
            replica,
            NewSchedule::new("yearly", TestTrigger::Cron("@yearly".into())),
        );
        cluster.list_schedules(replica).remove(0)
    });
    assert_eq!(views[0], views[1]);
    assert_contains(&views[1].trigger, "Asia/Tokyo");
    assert_eq!(views[1].next_run.unwrap() % (24 * HOUR), 15 * HOUR);
}

pub(crate) fn job_override_lasts_until_reset_or_new_declaration(cluster: &mut TestCluster) {
    cluster.write_config("cron = '@yearly'");
    let [first] = cluster.start_replicas();
    let declared = cluster.read_job(first, "by_cron");
    cluster.reschedule_job(first, "by_cron", Some(TestTrigger::Rate(200)));
    cluster.execute(first, &Command::ShutDown);

    let [second, third] = cluster.start_replicas();
    let overridden = cluster.read_job(second, "by_cron");
    assert_eq!((overridden.is_rescheduled, &*overridden.trigger), (true, "every 200ms"));
    let count = cluster.list_starts("by_cron").len();
    let starts = cluster.wait_for_events(count + 5, "by_cron", Phase::Started);
    assert_distinct(&starts);
    assert!(starts.iter().all(|event| (event.tag - starts[0].tag) % 200 == 0), "{starts:?}");

    cluster.reschedule_job(second, "by_cron", None);
    cluster.wait_until("the reset has reached the other replica", |cluster| {
        let job = cluster.read_job(third, "by_cron");
        (job.is_rescheduled, &job.trigger, job.next_run)
            == (false, &declared.trigger, declared.next_run)
    });

    cluster.reschedule_job(third, "by_cron", Some(TestTrigger::Rate(HOUR)));
    cluster.wait_until("it is overridden", |cluster| {
        cluster.read_job(second, "by_cron").is_rescheduled
    });
    cluster.write_config("cron = '@monthly'");
    let [fourth] = cluster.start_replicas();
    assert!(!cluster.read_job(fourth, "by_cron").is_rescheduled);
    cluster
        .wait_until("it has ended", |cluster| !cluster.read_job(second, "by_cron").is_rescheduled);
}

pub(crate) fn job_history_is_bounded_and_equal_on_all_replicas(cluster: &mut TestCluster) {
    cluster.write_config("cron = '@yearly'\nonce = '0s'");
    cluster.options.dead_after_secs = Some(3);
    let [killed] = cluster.start_replicas();
    cluster.wait_for_events(1, "no_rerun", Phase::Started);
    cluster.kill_replica(killed);

    let [first, second] = cluster.start_replicas();
    cluster.reschedule_job(first, "by_cron", Some(TestTrigger::Delay(1)));
    cluster.wait_for_events(55, "by_cron", Phase::Finished);
    cluster.reschedule_job(second, "by_cron", None);
    cluster.wait_for_failure("`no_rerun`");
    let [late] = cluster.start_replicas();
    for name in ["by_cron", "no_rerun"] {
        cluster.wait_until("the histories are equal", |cluster| {
            let [one, two, three] =
                [first, second, late].map(|it| cluster.read_job(it, name).history);
            one == two && two == three
        });
    }
    let history = cluster.read_job(late, "by_cron").history;
    assert!(history.is_sorted() && history.iter().all(|(_, outcome)| outcome == "Succeeded"));
    let count = "SELECT count(*) FROM {job_runs} WHERE job_name = 'by_cron'";
    assert_eq!((history.len(), cluster.database.fetch_number(count)), (50, 50));
    assert_contains(&cluster.read_job(late, "no_rerun").history[0].1, "was aborted");
}
