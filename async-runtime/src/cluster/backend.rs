//! The interface between the runtime and `springtide-cluster`. It is not public API.
//!
//! The runtime knows functions, executors and triggers; the back end knows the database. The back
//! end decides what runs here and when, and every future that it returns works on any executor.

use std::any::Any;
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use springtide_schedule::rules::Nanos;
use springtide_schedule::{KeyLimits, Missed, Overlap};
use tracing::Span;

pub use super::backend_control::{BatchTarget, CallAction, CallControl, NewBatch};
use super::call_info::FunctionCounts;
use super::error::ClusterError;
pub use super::occurrence::Occurrence;
pub use super::schedule_change::{ScheduleCommand, ScheduleDefinition};
use super::schedule_info::ScheduleInfo;
use super::status::ClusterStatus;
pub use super::test_clock::TestClock;
pub use super::token::{AttemptToken, SuspensionCallback};
pub use super::trigger_spec::{TriggerHistory, TriggerSpec};
use crate::scheduler::RunRecord;
pub use crate::scheduler::{HISTORY_LENGTH, create_run_record};
pub use crate::task::BoxFuture;

/// A call's arguments as JSON, by name, so that a later build may reorder them or add an `Option`.
pub type Arguments = BTreeMap<String, String>;

/// The result of a request to the back end.
pub type BackendFuture<'a, T> = BoxFuture<'a, Result<T, ClusterError>>;

/// A database that is ready to be joined: `springtide_cluster::Cluster`.
pub trait Connected: Debug + Send + Sync + 'static {
    /// The zone of `cluster` jobs for which none is configured, if one is recorded.
    #[doc(hidden)]
    fn get_time_zone(&self) -> Option<TimeZone>;
    /// Whether it follows the clock of the test in which it was created.
    #[doc(hidden)]
    fn follows_test_clock(&self) -> bool;
    /// Makes this process a replica, without blocking. Each job has received its first
    /// [`JobEvent::Read`] when this returns.
    #[doc(hidden)]
    fn join(&self, registrations: Registrations) -> Arc<dyn Backend>;
}

/// This process as a replica.
pub trait Backend: CallControl + Any + Send + Sync {
    /// See `ClusterHandle::replica_id`.
    fn get_replica_id(&self) -> &str;
    /// Refuses a call that is over a limit.
    fn check_call(&self, call: &NewCall) -> Result<(), ClusterError>;
    /// Starts to store a call that has been checked.
    fn store_call(&self, call: NewCall, reply: Box<dyn StoreReply>);
    /// The value of a call as JSON, once it has one.
    fn wait_for_result<'a>(&'a self, id: &'a str) -> BackendFuture<'a, String>;
    /// Ends only if the running call `waiter_id` has to stop waiting for the result of `id`.
    fn wait_for_deadlock<'a>(
        &'a self,
        waiter_id: &'a str,
        id: &'a str,
    ) -> BoxFuture<'a, ClusterError>;
    /// See `ClusterHandle::read_status_and_counts`.
    fn read_status(&self) -> BackendFuture<'_, (ClusterStatus, Vec<FunctionCounts>)>;
    /// See `ClusterHandle::problem`.
    fn get_problem(&self) -> Option<String>;
    /// See [`Connected::get_time_zone`].
    fn get_time_zone(&self) -> Option<TimeZone>;
    /// Returns whether an upsert created the schedule, or whether any other command found it.
    fn change_schedule(&self, id: String, command: ScheduleCommand) -> BackendFuture<'_, bool>;
    /// At most `limit` schedules in order of id, from `first_id` on.
    fn list_schedules(
        &self,
        first_id: String,
        limit: usize,
    ) -> BackendFuture<'_, Vec<ScheduleInfo>>;
    /// A job's [`JobCommands`] have changed.
    fn notify_job_command(&self);
    /// Claims no more occurrences, and only the calls whose results are awaited here. Calls can
    /// still be stored.
    fn stop_claiming(&self);
    /// Stores the buffered calls, records the outcomes, and leaves the cluster.
    fn close(&self, remaining_grace: Duration) -> BoxFuture<'static, ()>;
}

/// What a replica can run.
#[expect(missing_debug_implementations, reason = "made of callbacks")]
pub struct Registrations {
    /// The `durable` functions.
    pub functions: Vec<Arc<dyn DurableFunction>>,
    /// The `cluster` jobs.
    pub jobs: Vec<Arc<dyn ClusterJob>>,
    /// Passes a report to the `on_error` handler, which runs on another thread.
    pub report: Box<dyn Fn(FailureReport) + Send + Sync>,
}

/// A failure that the back end has observed. `message` gives its cause and its consequence.
#[derive(Debug)]
#[expect(missing_docs, reason = "the names are sufficient")]
pub enum FailureReport {
    Function { name: String, message: String },
    Job { name: String, message: String },
}

/// A call that is about to be stored.
#[derive(Debug)]
pub struct NewCall {
    /// The function's stable name.
    pub function: &'static str,
    /// What it is called with.
    pub arguments: Arguments,
    /// When it may start.
    pub due_time: DueTime,
    /// At most one stored call of the function has this key.
    pub key: Option<String>,
    /// The value of `key`, if the function has limits.
    pub limit_key: Option<String>,
    /// The value of `priority`.
    pub priority: i64,
    /// The values of `debounce` and `max_debounce`.
    pub debounce: Option<(Duration, Duration)>,
    /// What the propagators have captured.
    pub context: BTreeMap<String, String>,
}

/// The options of a durable function that its claims apply.
#[derive(Clone, Debug, Default)]
pub struct FunctionPolicy {
    /// Its own name or its group's, if it has limits or is debounced.
    pub limit_scope: Option<String>,
    /// For each key.
    pub limits: KeyLimits,
    /// Present if it is debounced.
    pub max_debounce: Option<Duration>,
    /// No attempt starts later than this after the first.
    pub retry_for: Option<Duration>,
    /// Whether any function of its executor has a priority.
    pub has_priorities: bool,
}

/// A claimed call that is about to be submitted.
#[derive(Debug)]
pub struct NewAttempt {
    /// The call's id.
    pub id: String,
    /// From 1.
    pub number: u32,
    /// The earlier attempts that have failed.
    pub failure_count: u32,
    /// With the levels that it has gained by waiting.
    pub priority: i64,
    /// With `retry_for`, the time since its first attempt.
    pub elapsed: Duration,
    /// This long after it is submitted, it ends as [`AttemptOutcome::Late`] instead of starting.
    pub start_timeout: Option<Duration>,
    /// What it is called with.
    pub arguments: Arguments,
    /// See [`NewCall::context`].
    pub context: BTreeMap<String, String>,
}

/// When a call is due, by the database's clock.
#[derive(Clone, Copy, Debug)]
pub enum DueTime {
    /// This long after it is stored.
    After(Duration),
    /// At this instant.
    At(Timestamp),
}

/// A call that is in the database.
#[derive(Debug)]
pub struct InsertResult {
    /// The call's id.
    pub id: String,
    /// False if this is an earlier call with the same key.
    pub is_new: bool,
    /// For a batch, the number of calls that were left out because their keys were taken.
    pub skipped_count: usize,
}

/// Receives the result of storing one call, on any thread.
pub trait StoreReply: Send + Sync {
    /// Whether the caller is waiting. If not, an error goes to the `on_error` handler.
    fn is_awaited(&self) -> bool;
    /// The back end calls this for every call.
    fn send(self: Box<Self>, result: Result<InsertResult, ClusterError>);
}

/// A `durable` function on its executor.
pub trait DurableFunction: Send + Sync {
    /// The name under which its calls are stored.
    fn get_name(&self) -> &str;
    /// Its executor's name.
    fn get_executor_name(&self) -> &str;
    /// Its executor's current limits.
    fn get_capacity(&self) -> Capacity;
    /// Its options.
    fn get_policy(&self) -> &FunctionPolicy;
    /// Submits one attempt, which also decodes the arguments. The future ends when the body has.
    fn start_attempt(
        &self,
        attempt: NewAttempt,
        token: &AttemptToken,
    ) -> BoxFuture<'static, AttemptOutcome>;
}

/// The limits of an executor.
#[derive(Clone, Copy, Debug)]
pub struct Capacity {
    /// How many calls it runs at once.
    pub max_running: usize,
    /// How many more may wait in its queue.
    pub max_queued: usize,
    /// How many are in its queue, durable or not.
    pub queued_count: usize,
}

/// How an attempt at a durable call ended.
#[derive(Debug)]
pub enum AttemptOutcome {
    /// With its value as JSON, or with the reason why the value cannot be encoded.
    Succeeded(Result<String, String>),
    /// It returned an error, panicked or timed out.
    Failed {
        /// The error's text.
        error: String,
        /// `None` if no attempt follows.
        retry_delay: Option<Duration>,
        /// The attempt's span, in which to report the call if it is dead.
        span: Span,
    },
    /// It did not start by its deadline.
    Late,
    /// This build cannot decode its arguments, for this reason.
    Undecodable(String),
    /// The executor was full.
    Rejected,
    /// Its token, or the shutdown, stopped it.
    Aborted,
}

/// When a job is to run. `origin` is the time at which the cluster first saw the job.
pub trait JobSchedule: Send + Sync {
    /// Its name, which is also its lease's.
    fn get_name(&self) -> &str;
    /// Its options.
    fn get_options(&self) -> &JobOptions;
    /// The first occurrence of a cron or fixed-rate trigger that is later than `after`.
    fn find_next(&self, after: Timestamp, origin: Timestamp) -> Option<Timestamp>;
    /// When a fixed delay or a single run is due.
    fn find_next_after_run(
        &self,
        last_finished: Option<Timestamp>,
        origin: Timestamp,
    ) -> Option<Timestamp>;
    /// The time after which occurrences continue, if the clock was set back from `latest` to `now`.
    fn find_resume_time(&self, latest: Timestamp, now: Timestamp) -> Timestamp;
}

/// A `cluster` job.
pub trait ClusterJob: JobSchedule {
    /// Starts a run, with its retries. The future ends when the body has.
    fn start_run(&self, planned: Timestamp, token: &AttemptToken)
    -> BoxFuture<'static, RunOutcome>;
    /// Whether any of its work is running here. A `fn` call that a run returned can end after it.
    fn is_busy(&self) -> bool;
    /// What has been requested through the job's handle on this replica.
    fn get_commands(&self) -> JobCommands;
    /// The latest `reschedule` or `reset_schedule` on this replica, until it is recorded.
    fn get_override_request(&self) -> Option<OverrideRequest>;
    /// Replaces its declared triggers with one that starts this long after its origin, or restores
    /// them.
    fn set_stored_override(&self, stored: Option<(TriggerSpec, Nanos)>);
    /// Adds the next entry of its stored history.
    fn append_history(&self, record: RunRecord);
    /// Tells the job what has happened in the cluster.
    fn apply_event(&self, event: JobEvent);
}

/// How a run of a job ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RunOutcome {
    /// Without an error.
    Succeeded,
    /// With a failure of its own, which has been reported, and its text.
    Failed(String),
    /// Its token, or the shutdown, stopped it.
    Aborted,
}

/// The options of a `cluster` job.
#[derive(Clone, Debug, Default)]
pub struct JobOptions {
    /// The triggers as text, equal on replicas that have the same ones. Empty if there are none
    /// here, or the job is disabled.
    pub schedule: String,
    /// `Skip` or `Queue`.
    pub overlap: Overlap,
    /// For occurrences that no replica claimed in time.
    pub missed: Missed,
    /// The maximum random delay of a run.
    pub jitter: Duration,
    /// The minimum time for which a run keeps the lease.
    pub min_hold: Duration,
    /// Whether an aborted run is started again.
    pub rerun: bool,
}

/// Requests from a job's handle. Each is pending until a [`JobEvent`] confirms it.
#[derive(Clone, Copy, Debug, Default)]
pub struct JobCommands {
    /// To pause the job on every replica, or to resume it.
    pub set_paused: Option<bool>,
    /// To run it here, outside its schedule.
    pub run_now: bool,
    /// To leave its occurrences to other replicas.
    pub is_inactive: bool,
}

/// A request to override a job's triggers on every replica.
#[derive(Clone, Debug)]
pub struct OverrideRequest {
    /// For [`JobEvent::OverrideRecorded`].
    pub id: u64,
    /// `None` to restore the declared triggers.
    pub trigger: Option<TriggerSpec>,
}

/// What the cluster tells a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the variants describe their fields")]
pub enum JobEvent {
    /// Its state in the database.
    Read(JobState),
    /// [`JobCommands::set_paused`] has been recorded.
    PauseRecorded(bool),
    /// The [`OverrideRequest`] with this id has been recorded.
    OverrideRecorded(u64),
    /// The run for [`JobCommands::run_now`] has been claimed.
    ManualRunClaimed,
    /// `count` occurrences, from `first` on, get no run because the lease was held.
    Skipped { count: u64, first: Timestamp },
    /// The same, because no replica claimed them in time.
    Missed { count: u64, first: Timestamp },
}

/// What all replicas know of a job.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct JobState {
    /// When the cluster first saw it.
    pub origin: Timestamp,
    /// Its next occurrence, which may be overdue.
    pub next: Option<Timestamp>,
    /// Whether it is paused.
    pub is_paused: bool,
    /// The planned time and the start of the run that holds its lease.
    pub active_run: Option<(Timestamp, Timestamp)>,
    /// The time from which a new fixed rate would count.
    pub last_planned: Option<Timestamp>,
    /// When a run last ended.
    pub last_finished: Option<Timestamp>,
    /// When a run last succeeded.
    pub last_success: Option<Timestamp>,
}
