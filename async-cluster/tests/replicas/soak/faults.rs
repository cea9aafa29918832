//! Injects faults, and records those that the checks must allow for.

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::Duration;

use super::proxy::Proxy;
use super::record::read_true_clock;
use crate::database::control_server;
use crate::harness::{TestCluster, create_faketime_environment, write_clock_offset};
use crate::protocol::Command;

const DEAD_AFTER: Duration = Duration::from_secs(3);
/// Long enough for the other replicas to take over.
const LONG_OUTAGE: Duration = Duration::from_secs(5);
const SECONDS_PER_DAY: i64 = 86_400;
/// In seconds. The database's clock starts this far ahead, so its offset is never negative: a signal
/// handler can read the true time under libfaketime, and PostgreSQL's timeouts would fire early.
const MAX_SMALL_STEP: i64 = 4;

#[derive(Clone, Copy, Debug)]
enum Fault {
    Kill,
    KillAll,
    ShutDown,
    Freeze(Duration),
    /// On SQLite, which has no connection to lose, the write lock is held instead.
    LoseResponses(Duration),
    /// On SQLite, which has no server, the write lock is held instead.
    RestartDatabase,
    /// Forward the first time in a round, and back the second, each time to a day that the clock
    /// has not shown. So no planned time may repeat, and a time left in the future stalls the drain.
    StepDatabaseClock,
    /// By less than the step after which a planned time may repeat.
    SetDatabaseClockBack,
    /// On SQLite it has no effect, because the replicas share one machine's clock.
    StepReplicaClock,
}

const ROUND: [Fault; 15] = [
    Fault::Kill,
    Fault::Kill,
    Fault::KillAll,
    Fault::ShutDown,
    Fault::Freeze(Duration::from_millis(700)),
    Fault::Freeze(LONG_OUTAGE),
    Fault::LoseResponses(Duration::from_millis(300)),
    Fault::LoseResponses(Duration::from_millis(300)),
    Fault::LoseResponses(LONG_OUTAGE),
    Fault::RestartDatabase,
    Fault::StepDatabaseClock,
    Fault::StepDatabaseClock,
    Fault::SetDatabaseClockBack,
    Fault::StepReplicaClock,
    Fault::StepReplicaClock,
];

/// Times are those of [`read_true_clock`].
#[derive(Default)]
pub(super) struct Timeline {
    pub fault_count: usize,
    /// For each killed replica, a time at which it still held its permits.
    pub kills: HashMap<usize, i64>,
    pub shutdowns: Vec<usize>,
    pub freezes: Vec<(usize, Range<i64>)>,
    /// A replica was unreachable for over `dead_after`, or may not yet have noticed that.
    pub takeovers: Vec<(usize, Range<i64>)>,
    pub forward_steps: Vec<Range<i64>>,
}

/// A machine, on which one replica runs at a time.
struct Host {
    replica: usize,
    offset_file: PathBuf,
    proxy: Option<Proxy>,
}

pub(super) struct FaultInjector {
    pub timeline: Timeline,
    random: fastrand::Rng,
    hosts: Vec<Host>,
    /// Present on PostgreSQL.
    server: Option<SteppedServer>,
    database_offset_file: PathBuf,
    database_offset: i64,
    step_count: i64,
    producer_count: i64,
}

/// The PostgreSQL server, while it runs under libfaketime.
struct SteppedServer(Vec<(&'static str, String)>);

impl SteppedServer {
    fn start(offset_file: &Path) -> Self {
        let server = Self(create_faketime_environment(offset_file));
        server.restart(Duration::ZERO);
        server
    }

    fn restart(&self, downtime: Duration) {
        control_server("stop", &[]);
        sleep(downtime);
        control_server("start", &self.0);
    }
}

impl Drop for SteppedServer {
    fn drop(&mut self) {
        self.0.clear();
        self.restart(Duration::ZERO);
    }
}

impl FaultInjector {
    pub(super) fn start_replicas(cluster: &mut TestCluster, seed: u64) -> Self {
        cluster.options.dead_after_secs = Some(DEAD_AFTER.as_secs());
        let create_offset_file = |name: &str| {
            let file = cluster.get_directory().join(name);
            write_clock_offset(&file, &format!("{MAX_SMALL_STEP:+}"));
            file
        };
        let database_offset_file = create_offset_file("database_clock");
        let has_server = !cluster.database.is_sqlite();
        let create_host = |name| Host {
            replica: 0,
            offset_file: create_offset_file(if has_server { name } else { "database_clock" }),
            proxy: has_server.then(|| Proxy::start(&cluster.database.url)),
        };
        let mut injector = Self {
            timeline: Timeline::default(),
            random: fastrand::Rng::with_seed(seed),
            hosts: ["clock_0", "clock_1", "clock_2"].map(create_host).into(),
            server: has_server.then(|| SteppedServer::start(&database_offset_file)),
            database_offset_file,
            database_offset: MAX_SMALL_STEP,
            step_count: 0,
            producer_count: 0,
        };
        for host in 0..injector.hosts.len() {
            injector.step_replica_clock(host);
            injector.start_replica(cluster, host);
        }
        injector
    }

    pub(super) fn list_replicas(&self) -> Vec<usize> {
        self.hosts.iter().map(|host| host.replica).collect()
    }

    /// Starts the producers and injects every fault. Recovery from one overlaps the next.
    pub(super) fn run_round(&mut self, cluster: &mut TestCluster) {
        for host in 0..self.hosts.len() {
            self.start_producer(cluster, host);
        }
        let mut faults = ROUND;
        self.random.shuffle(&mut faults);
        for fault in faults {
            sleep(Duration::from_millis(self.random.u64(300..1500)));
            let host = self.random.usize(..self.hosts.len());
            cluster.append_log(self.hosts[host].replica, format!("injecting {fault:?}"));
            self.inject_fault(cluster, fault, host);
            self.timeline.fault_count += 1;
        }
    }

    fn inject_fault(&mut self, cluster: &mut TestCluster, fault: Fault, host: usize) {
        let (replica, began_at) = (self.hosts[host].replica, read_true_clock());
        match fault {
            Fault::Kill => self.replace_replicas(cluster, host..host + 1),
            Fault::KillAll => self.replace_replicas(cluster, 0..self.hosts.len()),
            Fault::ShutDown => {
                cluster.execute(replica, &Command::ShutDown);
                self.timeline.shutdowns.push(replica);
                self.replace_replicas(cluster, host..host + 1);
            }
            Fault::Freeze(duration) => {
                cluster.freeze_replica(replica);
                sleep(duration);
                cluster.resume_replica(replica);
                self.timeline.freezes.push((replica, began_at..read_true_clock()));
                self.record_outage(replica, began_at, duration);
            }
            Fault::LoseResponses(duration) => {
                let Some(proxy) = &self.hosts[host].proxy else {
                    return hold_write_lock(cluster, duration);
                };
                proxy.discard_responses();
                sleep(duration);
                proxy.reset_connections();
                self.record_outage(replica, began_at, duration);
            }
            Fault::RestartDatabase => match &self.server {
                Some(server) => server.restart(Duration::from_secs(1)),
                None => hold_write_lock(cluster, Duration::from_secs(1)),
            },
            Fault::StepDatabaseClock => {
                self.step_count += 1;
                let is_forward = self.step_count % 2 == 1;
                let day = self.step_count + if is_forward { 10 } else { 0 };
                self.set_database_offset(day * SECONDS_PER_DAY);
                self.timeline.forward_steps.extend(is_forward.then(|| began_at..read_true_clock()));
            }
            Fault::SetDatabaseClockBack => {
                let step = self.random.i64(1..=MAX_SMALL_STEP);
                self.set_database_offset(self.database_offset - step);
            }
            Fault::StepReplicaClock => self.step_replica_clock(host),
        }
    }

    fn step_replica_clock(&mut self, host: usize) {
        let offset = self.random.i64(-SECONDS_PER_DAY..SECONDS_PER_DAY);
        if self.server.is_some() {
            write_clock_offset(&self.hosts[host].offset_file, &format!("{offset:+}"));
        }
    }

    fn set_database_offset(&mut self, offset: i64) {
        self.database_offset = offset;
        write_clock_offset(&self.database_offset_file, &format!("{offset:+}"));
    }

    fn record_outage(&mut self, replica: usize, began_at: i64, duration: Duration) {
        if duration > DEAD_AFTER {
            let noticed_at = read_true_clock() + i64::try_from(DEAD_AFTER.as_millis()).unwrap();
            self.timeline.takeovers.push((replica, began_at..noticed_at));
        }
    }

    fn replace_replicas(&mut self, cluster: &mut TestCluster, hosts: Range<usize>) {
        for host in &self.hosts[hosts.clone()] {
            self.timeline.kills.insert(host.replica, read_true_clock());
            cluster.kill_replica(host.replica);
        }
        for host in hosts {
            self.start_replica(cluster, host);
            self.start_producer(cluster, host);
        }
    }

    fn start_replica(&mut self, cluster: &mut TestCluster, host: usize) {
        let host = &mut self.hosts[host];
        cluster.environment = create_faketime_environment(&host.offset_file);
        if let Some(proxy) = &host.proxy {
            cluster.options.url.clone_from(&proxy.url);
        }
        [host.replica] = cluster.start_replicas();
    }

    fn start_producer(&mut self, cluster: &mut TestCluster, host: usize) {
        self.producer_count += 1;
        let start = Command::StartProducer(self.producer_count, self.random.u64(..));
        cluster.execute(self.hosts[host].replica, &start);
    }
}

fn hold_write_lock(cluster: &TestCluster, duration: Duration) {
    let _lock = cluster.database.lock_calls();
    sleep(duration);
}
