//! The upgrade from format 1, on databases that version 0.1.0 wrote.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use crate::database::Database;
use crate::harness::{TestCluster, assert_contains, assert_setup_error, read_clock};
use crate::protocol::{Call, Command, DeadCall, Phase, StoreOptions};

/// The calls in each dump: succeeded, succeeded without a result, dead, delayed, claimed after an
/// interruption, claimed, ready, and waiting for a retry.
const SQLITE_IDS: [&str; 8] = [
    "01MBTZAVHKFQ5JGB4CBWPYNFSQ",
    "01MBTZAVK17W935CM9G0W6NSY0",
    "01MBTZAVKZP3GXN617C97R1AWH",
    "01MBTZAZA80DHBVW21CDKDYTZY",
    "01MBTZAZAEWCY0Q74BDDEM27XW",
    "01MBTZBC1Y5FDN1FBH0HWX2TQT",
    "01MBTZBCJJMX1G0RSGT6KWG9XM",
    "01MBTZBCJRNH97J52MPPWP3X0P",
];
const POSTGRES_IDS: [&str; 8] = [
    "01MBTZAVVMDVYGFZZ407M931PX",
    "01MBTZAVY1FRHBDP0YMQ83D9FR",
    "01MBTZAVZHP8R6FGTFX7CGKHX8",
    "01MBTZAYT5JC5KC171YPZ63MBK",
    "01MBTZAYTCWPRRYTE96B9DEQSF",
    "01MBTZBBJP4BWM6KCHCF8GQRSG",
    "01MBTZBC2E0VB0YV28EGZH2EX8",
    "01MBTZBC2S8B6XKZWNRDSMGP8G",
];
/// A minute after the dumps were written, in seconds since 1970.
const DUMP_TIME: i64 = 1_799_422_910;

struct Dump {
    ids: [&'static str; 8],
    calls_table: &'static str,
    workers_table: &'static str,
    /// What was added to every time, in milliseconds.
    shift: i64,
}

/// Loads the dump as if it had been written a minute ago, beside rows of the application's own apalis.
fn load_dump(database: &Database) -> Dump {
    let seconds = read_clock() / 1000 - DUMP_TIME;
    let (shift, interval) = (seconds * 1000, format!("interval '{seconds} s'"));
    let (dump, script, call_shift, lock_shift) = if database.is_sqlite() {
        let dump = Dump { ids: SQLITE_IDS, calls_table: "Jobs", workers_table: "Workers", shift };
        (dump, include_str!("format_1/sqlite.sql"), seconds.to_string(), shift.to_string())
    } else {
        let dump = Dump {
            ids: POSTGRES_IDS,
            calls_table: "apalis.jobs",
            workers_table: "apalis.workers",
            shift,
        };
        (dump, include_str!("format_1/postgres.sql"), interval.clone(), interval)
    };
    let Dump { calls_table, workers_table, .. } = dump;
    let job_columns = [
        "first_seen",
        "not_before",
        "last_planned",
        "last_finished",
        "last_success",
        "claimed_as_of",
        "unfinished",
    ];
    let job_shift = job_columns.map(|column| format!("{column} = {column} + {shift}")).join(", ");
    database.execute(script);
    database.execute(&format!(
        "UPDATE {calls_table} SET run_at = run_at + {call_shift}, done_at = done_at + {call_shift};
         UPDATE {workers_table} SET last_seen = last_seen + {call_shift};
         UPDATE shedlock SET locked_at = locked_at + {lock_shift}, lock_until = lock_until + {lock_shift};
         UPDATE springtide_jobs SET {job_shift};
         INSERT INTO {workers_table} (id, worker_type, storage_name) VALUES ('mailer', 'mail', '');
         INSERT INTO {calls_table} (id, job_type, job, lock_by) VALUES ('own', 'mail', '', 'mailer')"
    ));
    dump
}

fn count_rows(database: &Database, table: &str) -> i64 {
    database.fetch_number(&format!("SELECT count(*) FROM {table}"))
}

fn assert_format_1_is_intact(database: &Database, dump: &Dump) {
    assert_eq!(count_rows(database, dump.calls_table), 9);
    assert_eq!(count_rows(database, "springtide_jobs"), 9);
    assert_eq!(database.fetch_number("SELECT version FROM springtide_format"), 1);
}

pub(crate) fn imports_calls_in_every_state(cluster: &mut TestCluster) {
    let database = cluster.database.clone();
    let dump = load_dump(&database);
    let [succeeded, without_result, dead, delayed, interrupted, claimed, ready, retried] = dump.ids;
    drop(cluster.connect(&database.url).unwrap());
    for (id, state, failure_count, interruption_count) in [
        (delayed, "delayed", 0, 0),
        (interrupted, "ready", 0, 1),
        (claimed, "ready", 0, 0),
        (ready, "ready", 0, 0),
        (retried, "ready", 1, 0),
    ] {
        let condition = format!(
            "id = '{id}' AND state = '{state}' AND failure_count = {failure_count} AND interruption_count = {interruption_count}"
        );
        assert_eq!(database.count_calls(&condition), 1, "{condition}");
    }
    let run_at =
        database.fetch_number("SELECT run_at FROM {calls} WHERE state = 'delayed'") - dump.shift;
    assert_eq!(run_at, if database.is_sqlite() { 4_953_022_837_000 } else { 4_953_022_835_530 });
    assert_eq!(
        [dump.calls_table, dump.workers_table].map(|table| count_rows(&database, table)),
        [1, 1]
    );
    // A build of format 1 reads this table, and refuses to connect.
    let format_table =
        if database.is_sqlite() { "springtide_format" } else { "public.springtide_format" };
    assert_eq!(database.fetch_number(&format!("SELECT version FROM {format_table}")), 2);

    cluster.open_barrier("go");
    let [replica] = cluster.start_replicas();
    assert_eq!(cluster.wait_for_result(replica, succeeded), Ok("größe € \"q\" \0".repeat(2)));
    assert_contains(
        &cluster.wait_for_result::<f64>(replica, without_result).unwrap_err(),
        "succeeded, but its result",
    );
    assert_eq!(
        [interrupted, claimed, ready].map(|id| cluster.wait_for_result(replica, id)),
        [Ok(4), Ok(5), Ok(6)]
    );
    cluster.wait_for_result::<()>(replica, retried).unwrap_err();
    assert_eq!(cluster.list_starts("flaky").len(), 2, "one of its three attempts was used");

    let dead_calls: Vec<DeadCall> = cluster.request(replica, &Command::ListDeadCalls).unwrap();
    let call = dead_calls.iter().find(|call| call.id == dead).unwrap();
    assert_eq!(
        (&*call.function, call.attempts, &*call.error),
        ("flaky", 3, "still broken: a \u{fffd} in the works")
    );
    for (call, key, id) in [
        (Call::Echo(String::new(), 0), "succeeded €", succeeded),
        (Call::Flaky, "dead", dead),
        (Call::Wide(0, None), "delayed", delayed),
        (Call::Narrow(0, None), "ready", ready),
    ] {
        assert_eq!(
            cluster.try_store_call(replica, call, StoreOptions::from_key(key)),
            Ok((id.to_owned(), false))
        );
    }
    cluster.open_barrier("repaired");
    assert_eq!(cluster.request(replica, &Command::Requeue(dead.to_owned())), Ok(true));
    assert_eq!(cluster.wait_for_result(replica, dead), Ok(()));
}

pub(crate) fn imports_jobs_with_pauses_and_aborted_runs(cluster: &mut TestCluster) {
    load_dump(&cluster.database);
    let read_column = |column, name| {
        cluster
            .database
            .fetch_number(&format!("SELECT {column} FROM springtide_jobs WHERE name = '{name}'"))
    };
    let (aborted_run, last_planned) =
        (read_column("unfinished", "rerun"), read_column("last_planned", "run_all"));
    cluster.write_config("once = '0s'\nhourly = '0s'\nby_rate = '0s'");
    let [replica, ..] = cluster.start_replicas::<3>();

    assert_eq!(cluster.wait_for_events(1, "rerun", Phase::Started)[0].tag, aborted_run);
    assert_eq!(
        cluster
            .database
            .fetch_number("SELECT rerun_count FROM {cluster_jobs} WHERE name = 'rerun'"),
        2
    );
    assert_eq!(
        cluster.request(replica, &Command::ReadInitialNextRun("run_all".into())),
        Ok(last_planned + 3_600_000)
    );
    assert_eq!(cluster.request(replica, &Command::IsPaused("by_rate".into())), Ok(true));
    cluster.execute(replica, &Command::Resume("by_rate".into()));
    cluster.wait_for_events(3, "by_rate", Phase::Started);
    for name in ["no_rerun", "run_once", "run_all", "skip"] {
        assert!(cluster.list_starts(name).is_empty(), "{name} ran again");
    }
}

pub(crate) fn refuses_while_format_1_replica_is_alive(cluster: &mut TestCluster) {
    let (database, is_stopped) = (cluster.database.clone(), AtomicBool::new(false));
    let dump = load_dump(&database);
    let now = if database.is_sqlite() { "unixepoch()" } else { "now()" };
    let send_heartbeat =
        || database.execute(&format!("UPDATE {} SET last_seen = {now}", dump.workers_table));
    send_heartbeat();
    let result = thread::scope(|scope| {
        scope.spawn(|| {
            while !is_stopped.load(Ordering::Relaxed) {
                thread::sleep(Duration::from_millis(500));
                send_heartbeat();
            }
        });
        let result = database.tokio.block_on(springtide_cluster::Cluster::connect(&database.url));
        is_stopped.store(true, Ordering::Relaxed);
        result
    });
    assert_setup_error(result, "is still using it");
    assert_format_1_is_intact(&database, &dump);

    // It waits for the last heartbeat to expire.
    drop(cluster.connect(&database.url).unwrap());
    assert_eq!(database.count_all_calls(), 8);
}

pub(crate) fn failed_import_changes_nothing(cluster: &mut TestCluster) {
    let database = &cluster.database;
    let dump = load_dump(database);
    // This makes one of the import's last statements fail.
    database.execute(&format!(
        "CREATE TABLE audit (worker text REFERENCES {0} (id)); INSERT INTO audit SELECT id FROM {0}",
        dump.workers_table
    ));
    assert_contains(
        &cluster.connect(&database.url).unwrap_err().to_string().to_lowercase(),
        "foreign key",
    );
    assert_format_1_is_intact(database, &dump);

    database.execute("DROP TABLE audit");
    drop(cluster.connect(&database.url).unwrap());
    assert_eq!(database.count_all_calls(), 8);
}

pub(crate) fn only_default_namespace_imports(cluster: &mut TestCluster) {
    let database = &cluster.database;
    let dump = load_dump(database);
    drop(cluster.connect(&format!("{}?namespace=shop", database.url)).unwrap());
    if !database.is_sqlite() {
        let url = format!("{}?options[search_path]=shop", database.url);
        assert_setup_error(
            cluster.connect(&url),
            "the database's cluster was created from `public`",
        );
    }
    assert_format_1_is_intact(database, &dump);
}
