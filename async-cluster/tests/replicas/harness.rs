//! Starts replicas, sends them commands, and collects their events.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Stdio};
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};
use std::{fs, process, thread};

use serde::de::DeserializeOwned;
use springtide::cluster::ClusterError;
use springtide_cluster::{Cluster, Dialect};
use tempfile::TempDir;

use crate::database::{Database, Target, read_variable};
use crate::protocol::{
    Call, Command, Event, Line, OPTIONS, Options, Phase, Status, StoreMode, StoreOptions,
};

/// Far more than anything takes, so that only a real failure reaches it.
const TIMEOUT: Duration = Duration::from_secs(90);

/// The variable that names the file from which libfaketime reads the clock's offset.
pub(crate) const OFFSET_FILE: &str = "FAKETIME_TIMESTAMP_FILE";

pub(crate) struct TestCluster {
    pub database: Database,
    /// For the replicas that are started from now on.
    pub options: Options,
    pub environment: Vec<(&'static str, String)>,
    replicas: Vec<Replica>,
    log: Arc<Mutex<Vec<(usize, Line)>>>,
    /// The replicas' working directory, with their configuration and the barriers.
    directory: TempDir,
}

struct Replica {
    child: Child,
    replies: mpsc::Receiver<Result<serde_json::Value, String>>,
}

/// One phase of a call or a run.
#[derive(Clone, Copy, Debug)]
pub(crate) struct WorkEvent {
    pub replica: usize,
    pub tag: i64,
    pub at: i64,
}

impl TestCluster {
    pub(crate) fn new(target: Target) -> Self {
        let directory = TempDir::new().unwrap();
        let database = Database::create(target, directory.path());
        let options = Options { url: database.replica_url.clone(), ..Options::default() };
        let cluster = Self {
            database,
            options,
            environment: Vec::new(),
            replicas: Vec::new(),
            log: Arc::default(),
            directory,
        };
        cluster.write_config("");
        cluster
    }

    /// Sets the replicas' configuration file. Its placeholders enable the jobs.
    pub(crate) fn write_config(&self, toml: &str) {
        fs::write(self.directory.path().join("springtide.toml"), toml).unwrap();
    }

    /// Starts `N` replicas at the same moment.
    pub(crate) fn start_replicas<const N: usize>(&mut self) -> [usize; N] {
        let started = [(); N].map(|()| self.spawn_replica());
        for replica in started {
            self.receive_reply::<()>(replica).unwrap();
        }
        started
    }

    /// Starts a replica without waiting for it.
    pub(crate) fn spawn_replica(&mut self) -> usize {
        let mut child = process::Command::new(std::env::current_exe().unwrap())
            .env(OPTIONS, serde_json::to_string(&self.options).unwrap())
            .envs(self.environment.iter().cloned())
            .current_dir(self.directory.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let (index, log, output) =
            (self.replicas.len(), Arc::clone(&self.log), child.stdout.take().unwrap());
        let (sender, replies) = mpsc::channel();
        thread::spawn(move || {
            // A kill may truncate the last line.
            for line in BufReader::new(output)
                .lines()
                .map_while(|line| serde_json::from_str(&line.ok()?).ok())
            {
                match line {
                    (_, Event::Reply(reply)) => drop(sender.send(reply)),
                    line => log.lock().unwrap().push((index, line)),
                }
            }
        });
        self.replicas.push(Replica { child, replies });
        index
    }

    /// Sends a command without waiting for the reply.
    pub(crate) fn send_command(&mut self, replica: usize, command: &Command) {
        let input = self.replicas[replica].child.stdin.as_mut().unwrap();
        writeln!(input, "{}", serde_json::to_string(command).unwrap()).unwrap();
    }

    #[track_caller]
    pub(crate) fn request<T: DeserializeOwned>(
        &mut self,
        replica: usize,
        command: &Command,
    ) -> Result<T, String> {
        self.send_command(replica, command);
        self.receive_reply(replica)
    }

    #[track_caller]
    pub(crate) fn execute(&mut self, replica: usize, command: &Command) {
        self.request::<()>(replica, command).unwrap();
    }

    /// Stores a call and returns its id.
    #[track_caller]
    pub(crate) fn store_call(&mut self, replica: usize, call: Call) -> String {
        self.try_store_call(replica, call, StoreOptions::default()).unwrap().0
    }

    /// Also returns whether the call is new.
    #[track_caller]
    pub(crate) fn try_store_call(
        &mut self,
        replica: usize,
        call: Call,
        options: StoreOptions,
    ) -> Result<(String, bool), String> {
        self.request(replica, &Command::Call(call, options))
    }

    /// Makes a call without awaiting it.
    #[track_caller]
    pub(crate) fn drop_call(&mut self, replica: usize, call: Call, options: StoreOptions) {
        self.execute(replica, &Command::Call(call, options.with_mode(StoreMode::Drop)));
    }

    /// Stores a call, and waits for its result.
    #[track_caller]
    pub(crate) fn run_call<T: DeserializeOwned>(
        &mut self,
        replica: usize,
        call: Call,
    ) -> Result<T, String> {
        let id = self.store_call(replica, call);
        self.wait_for_result(replica, &id)
    }

    /// Connects from the test's own process, without starting a replica.
    pub(crate) fn connect(&self, url: &str) -> Result<Cluster, ClusterError> {
        self.database.tokio.block_on(Cluster::connect(url))
    }

    pub(crate) fn get_directory(&self) -> &Path {
        self.directory.path()
    }

    #[track_caller]
    pub(crate) fn wait_for_result<T: DeserializeOwned>(
        &mut self,
        replica: usize,
        id: &str,
    ) -> Result<T, String> {
        self.request(replica, &Command::WaitForResult(id.to_owned()))
    }

    #[track_caller]
    pub(crate) fn read_status(&mut self, replica: usize) -> Status {
        self.request(replica, &Command::ReadStatus).unwrap()
    }

    pub(crate) fn read_problem(&mut self, replica: usize) -> Option<String> {
        self.request(replica, &Command::ReadProblem).unwrap()
    }

    /// Releases all work that waits, or will wait, at `barrier`.
    pub(crate) fn open_barrier(&self, barrier: &str) {
        fs::write(self.directory.path().join(barrier), "").unwrap();
    }

    /// `kill -9`.
    pub(crate) fn kill_replica(&mut self, replica: usize) {
        let child = &mut self.replicas[replica].child;
        child.kill().unwrap();
        child.wait().unwrap();
    }

    pub(crate) fn has_exited(&mut self, replica: usize) -> bool {
        self.replicas[replica].child.try_wait().unwrap().is_some()
    }

    pub(crate) fn freeze_replica(&self, replica: usize) {
        // A process that is frozen while it holds SQLite's write lock freezes all the others.
        let mut session = self.database.connect();
        session.execute(if self.database.dialect == Dialect::Sqlite {
            "BEGIN IMMEDIATE"
        } else {
            "BEGIN"
        });
        self.send_signal(replica, "STOP");
        thread::sleep(Duration::from_millis(200));
        session.execute("COMMIT");
    }

    pub(crate) fn resume_replica(&self, replica: usize) {
        self.send_signal(replica, "CONT");
    }

    /// In the order of the replicas' clocks.
    pub(crate) fn list_events(&self, expected_name: &str, in_phase: Phase) -> Vec<WorkEvent> {
        let mut events = self.filter_log(|replica, at, event| match event {
            Event::Work { name, tag, phase } if name == expected_name && *phase == in_phase => {
                Some(WorkEvent { replica, tag: *tag, at })
            }
            _ => None,
        });
        events.sort_by_key(|event| event.at);
        events
    }

    pub(crate) fn list_starts(&self, name: &str) -> Vec<WorkEvent> {
        self.list_events(name, Phase::Started)
    }

    /// Waits until `name` has been in `phase` at least `count` times.
    #[track_caller]
    pub(crate) fn wait_for_events(
        &mut self,
        count: usize,
        name: &str,
        phase: Phase,
    ) -> Vec<WorkEvent> {
        self.wait_until(&format!("{count} × {name} {phase:?}"), |cluster| {
            cluster.list_events(name, phase).len() >= count
        });
        self.list_events(name, phase)
    }

    /// What has reached `on_error` and contains `text`.
    pub(crate) fn list_failures(&self, text: &str) -> Vec<String> {
        self.filter_log(|_, _, event| match event {
            Event::Failure(failure) if failure.contains(text) => Some(failure.clone()),
            _ => None,
        })
    }

    #[track_caller]
    pub(crate) fn wait_for_failure(&mut self, text: &str) -> String {
        self.wait_until(text, |cluster| !cluster.list_failures(text).is_empty());
        self.list_failures(text).remove(0)
    }

    #[track_caller]
    pub(crate) fn wait_until(
        &mut self,
        description: &str,
        mut condition: impl FnMut(&mut Self) -> bool,
    ) {
        let deadline = Instant::now() + TIMEOUT;
        while !condition(self) {
            assert!(Instant::now() < deadline, "timed out waiting for: {description}");
            thread::sleep(Duration::from_millis(40));
        }
    }

    /// Adds the test's own line about `replica`.
    pub(crate) fn append_log(&self, replica: usize, text: String) {
        self.log.lock().unwrap().push((replica, (read_clock(), Event::Log(text))));
    }

    /// Without the soak's records, which would hide everything else.
    pub(crate) fn format_log(&self) -> Vec<String> {
        self.filter_log(|replica, at, event| {
            (!matches!(event, Event::Soak(_))).then(|| format!("{at} replica {replica}: {event:?}"))
        })
    }

    pub(crate) fn filter_log<T>(&self, select: impl Fn(usize, i64, &Event) -> Option<T>) -> Vec<T> {
        self.log
            .lock()
            .unwrap()
            .iter()
            .filter_map(|(replica, (at, event))| select(*replica, *at, event))
            .collect()
    }

    #[track_caller]
    pub(crate) fn receive_reply<T: DeserializeOwned>(
        &mut self,
        replica: usize,
    ) -> Result<T, String> {
        let reply =
            self.replicas[replica].replies.recv_timeout(TIMEOUT).expect("the replica replies");
        reply.map(|value| serde_json::from_value(value).unwrap())
    }

    fn send_signal(&self, replica: usize, signal: &str) {
        let command = format!("kill -{signal} {}", self.replicas[replica].child.id());
        assert!(process::Command::new("sh").args(["-c", &command]).status().unwrap().success());
    }
}

impl Drop for TestCluster {
    fn drop(&mut self) {
        for Replica { child, .. } in &mut self.replicas {
            let _ = child.kill();
            let _ = child.wait();
        }
        if thread::panicking() {
            let lines = self.format_log();
            eprintln!("{}", lines[lines.len().saturating_sub(40)..].join("\n"));
        }
    }
}

/// Milliseconds since 1970, as in [`WorkEvent`].
pub(crate) fn read_clock() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

/// The variables under which a process's wall clock follows `offset_file`.
pub(crate) fn create_faketime_environment(offset_file: &Path) -> Vec<(&'static str, String)> {
    vec![
        ("LD_PRELOAD", read_variable("CLUSTER_TEST_FAKETIME")),
        (OFFSET_FILE, offset_file.display().to_string()),
        ("FAKETIME_NO_CACHE", "1".to_owned()),
        ("FAKETIME_DONT_FAKE_MONOTONIC", "1".to_owned()),
    ]
}

/// Replaces the file atomically, because processes read it at any moment.
pub(crate) fn write_clock_offset(offset_file: &Path, offset: &str) {
    let temporary_file = offset_file.with_extension("new");
    fs::write(&temporary_file, offset).unwrap();
    fs::rename(temporary_file, offset_file).unwrap();
}

/// Fails if two of `events` have the same tag.
#[track_caller]
pub(crate) fn assert_distinct(events: &[WorkEvent]) {
    let mut tags = std::collections::HashSet::new();
    let repeated: Vec<_> = events.iter().filter(|event| !tags.insert(event.tag)).collect();
    assert!(repeated.is_empty(), "started a second time: {repeated:?}");
}

#[track_caller]
pub(crate) fn assert_setup_error(result: Result<Cluster, ClusterError>, expected_text: &str) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), springtide::cluster::ClusterErrorKind::Setup, "{error:?}");
    assert!(error.to_string().contains(expected_text), "{error:?}");
}

#[track_caller]
pub(crate) fn assert_contains(text: &str, expected_part: &str) {
    assert!(text.contains(expected_part), "{expected_part:?} is not in {text:?}");
}
