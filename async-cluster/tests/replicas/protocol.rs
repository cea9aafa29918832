//! The messages between a test and its replicas, one JSON value on each line.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The environment variable that makes this program a replica.
pub(crate) const OPTIONS: &str = "CLUSTER_TEST_REPLICA";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Options {
    /// Without a `namespace` parameter.
    pub url: String,
    pub namespace: Option<String>,
    pub dead_after_secs: Option<u64>,
    pub keep_finished_secs: Option<u64>,
    pub uses_application_pool: bool,
    pub logs_everything: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Command {
    Call(Call, StoreOptions),
    /// Makes a call of `narrow` for each number, and awaits none.
    StoreMany(Range<u32>, Option<String>),
    /// Begins the application's transaction with these statements.
    Begin(String),
    Commit,
    RollBack,
    WaitForResult(String),
    ReadStatus,
    /// Reads the status ten times a second from now on, each time with a short timeout.
    PollStatus,
    ListDeadCalls,
    /// A call of `wide` for each number, with a continuation whose tag is the first of them.
    StoreBatch(Range<u32>, Option<String>),
    /// The same without a barrier, and not awaited.
    DropBatch(Range<u32>),
    CancelCall(String),
    PauseFunction(String),
    ResumeFunction(String),
    Requeue(String),
    Discard(String),
    ReadProblem,
    Schedule(crate::schedule_commands::ScheduleCommand),
    Pause(String),
    Resume(String),
    RunNow(String),
    IsPaused(String),
    /// A job's `next_run` as it was when `start` returned.
    ReadInitialNextRun(String),
    /// Takes every free connection of the application's pool, until the barrier `pool` is open.
    ExhaustPool,
    /// Blocks the application's only tokio thread, until the barrier `thread` is open.
    BlockThread,
    /// Starts the soak's producer, with its index and its seed.
    StartProducer(i64, u64),
    StopProducer,
    BeginShutdown,
    ShutDown,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Call {
    /// On an executor with two permits. It waits at the barrier, if it has one.
    Narrow(u32, Option<String>),
    /// The same on the default executor.
    Wide(u32, Option<String>),
    Echo(String, usize),
    /// Fails until the barrier `repaired` is open.
    Flaky,
    Fail(String),
    Panic,
    Hang,
    /// Ends the process.
    Crash,
    /// The number is text, because JSON has no NaN.
    Invert(String),
    /// With `Some` of the first number as its argument, and `Some` of the second as its result.
    Optional(String, String),
    /// Awaits the result of a `narrow` call on the same executor.
    Parent(u32),
    /// The same as a `fn`.
    BlockingParent(u32),
    /// An `async fn` that blocks its thread for 100 ms.
    Block(u32),
    /// With an argument of this size, whose decoding blocks for 200 ms.
    DecodeSlowly(usize),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct StoreOptions {
    pub delay_millis: Option<u64>,
    pub key: Option<String>,
    pub mode: StoreMode,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) enum StoreMode {
    #[default]
    Await,
    Drop,
    /// With `store_in`, after [`Command::Begin`].
    Transaction,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Event {
    /// To a command, or to being started.
    Reply(Result<serde_json::Value, String>),
    /// `tag` is a call's number, or a run's planned time in milliseconds.
    Work {
        name: String,
        tag: i64,
        phase: Phase,
    },
    /// What the `on_error` handler received.
    Failure(String),
    Log(String),
    Soak(crate::soak::record::Record),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Phase {
    Started,
    Finished,
    Cancelled,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Status {
    /// Each id, and whether it is that of the responding replica.
    pub replicas: Vec<(String, bool)>,
    /// Holders by job.
    pub leases: BTreeMap<String, String>,
    /// By executor.
    pub queues: BTreeMap<String, Queue>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Queue {
    pub waiting: u64,
    pub running: u64,
    pub dead: u64,
    pub oldest_waiting: Option<Duration>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct DeadCall {
    pub id: String,
    pub function: String,
    pub attempts: u32,
    pub error: String,
}

/// An event and its time by the replica's clock.
pub(crate) type Line = (i64, Event);

pub(crate) fn emit_event(event: Event) {
    let line: Line = (jiff::Timestamp::now().as_millisecond(), event);
    println!("{}", serde_json::to_string(&line).unwrap());
}

impl Options {
    pub(crate) fn format_cluster_url(&self) -> String {
        let separator = if self.url.contains('?') { '&' } else { '?' };
        match &self.namespace {
            Some(namespace) => format!("{}{separator}namespace={namespace}", self.url),
            None => self.url.clone(),
        }
    }
}

impl StoreOptions {
    pub(crate) fn from_key(key: &str) -> Self {
        Self { key: Some(key.to_owned()), ..Self::default() }
    }

    pub(crate) fn from_delay(millis: u64) -> Self {
        Self { delay_millis: Some(millis), ..Self::default() }
    }

    pub(crate) fn with_mode(self, mode: StoreMode) -> Self {
        Self { mode, ..self }
    }
}
