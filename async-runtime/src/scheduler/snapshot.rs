//! A job as an operator sees it.

use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use springtide_schedule::rules::Recurrence;
use springtide_schedule::{Cron, format_duration};

use super::schedule::{Context, History, Phase, Source, TriggerState};
use super::state::JobState;
use super::stats::FinishedRun;
use super::{JobEntry, Schedule};
use crate::report::Cause;
use crate::time::{Nanos, duration_to_nanos, nanos_to_duration, to_nanos, to_timestamp};

/// A job at one moment. The counts are since it was scheduled.
///
/// ```
/// use springtide::{JobStatus, trigger::CronTrigger};
///
/// # let runtime = springtide::Runtime::builder().start()?;
/// let job = runtime.scheduler().schedule("digest", CronTrigger::parse("@yearly")?, |_| async {})?;
/// let snapshot = job.snapshot();
/// assert_eq!((snapshot.status, snapshot.failures), (JobStatus::Scheduled, 0));
/// println!("{} runs {}", snapshot.name, snapshot.triggers[0]);
/// # Ok::<(), anyhow::Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct JobSnapshot {
    /// Its name.
    pub name: String,
    /// The module and name of its function, if it is annotated.
    pub function: Option<(&'static str, &'static str)>,
    /// The executor that its runs go to.
    pub executor: String,
    /// Whether it is marked `cluster`.
    pub is_clustered: bool,
    /// Its triggers.
    pub triggers: Vec<TriggerInfo>,
    /// Whether it is a `cluster` job whose declared triggers are overridden, until
    /// [`Job::reset_schedule`](crate::Job::reset_schedule).
    pub is_rescheduled: bool,
    /// The maximum random delay of a run.
    pub jitter: Duration,
    /// Whether it will run again.
    pub status: JobStatus,
    /// Runs that are on the executor, queued or running.
    pub running: usize,
    /// When the run that still waits for its executor was due, if the job keeps a history.
    pub waiting_since: Option<Timestamp>,
    /// When the active run started, if the job's next run depends on its end and it has exceeded a
    /// minute, ten times the job's delay, and ten times the job's usual duration.
    pub hung_since: Option<Timestamp>,
    /// See [`Job::next_run`](crate::Job::next_run).
    pub next_run: Option<Timestamp>,
    /// See [`Job::last_run`](crate::Job::last_run).
    pub last_run: Option<RunRecord>,
    /// When a run last succeeded.
    pub last_success: Option<Timestamp>,
    /// The last run that did not.
    pub last_failure: Option<RunRecord>,
    /// Runs that started and have ended.
    pub runs: u64,
    /// Those of them that succeeded.
    pub successes: u64,
    /// Runs that returned an `Err`, panicked or were stopped, after any retries.
    pub failures: u64,
    /// Runs that the executor had no room for.
    pub rejected: u64,
    /// Occurrences dropped because the previous run had not finished.
    pub skipped: u64,
    /// Occurrences dropped after a suspend or a step of the clock.
    pub missed: u64,
    /// Failed and rejected runs since the last success.
    pub failures_in_a_row: u64,
    /// Skipped occurrences since a run last ended.
    pub skips_in_a_row: u64,
    /// Whether it keeps a history and metrics of its own.
    pub keeps_history: bool,
    /// The time that its successful runs took in all, if it keeps a history.
    pub time_succeeding: Duration,
    /// The same for its failed runs.
    pub time_failing: Duration,
    /// The time from due to started, added up over its runs, if it keeps a history.
    pub total_lateness: Duration,
    /// Its last 50 runs and dropped occurrences, oldest first, if it keeps a history. Those of a
    /// `cluster` job are stored, so every replica has the same, with each error as `Cause::Cluster`.
    pub history: Vec<RunRecord>,
}

/// Whether a job will run again. See [`JobSnapshot`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum JobStatus {
    /// It has more runs to come.
    Scheduled,
    /// It was paused, or is disabled in the configuration.
    Paused,
    /// Its triggers have no more occurrences, or its cron expression is `-`.
    Finished,
    /// It was cancelled.
    Cancelled,
}

/// One run, or one occurrence that got none. See [`JobSnapshot`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RunRecord {
    /// When it was due.
    pub planned: Timestamp,
    /// When it started, if it did.
    pub started: Option<Timestamp>,
    /// When it ended, if it has.
    pub finished: Option<Timestamp>,
    /// Its outcome.
    pub outcome: RunOutcome,
}

/// For the cluster's back end, which reads records from its database.
pub fn create_run_record(
    planned: Timestamp,
    started: Option<Timestamp>,
    finished: Option<Timestamp>,
    outcome: RunOutcome,
) -> RunRecord {
    RunRecord { planned, started, finished, outcome }
}

/// The outcome of a run. See [`JobSnapshot`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum RunOutcome {
    /// It is running.
    Running,
    /// It succeeded.
    Succeeded,
    /// It failed, was stopped, or was rejected by its executor.
    Failed(Cause),
    /// The previous run had not finished.
    Skipped,
    /// This many occurrences, from this one on, were dropped after a suspend or a clock step.
    Missed(u64),
}

/// One of a job's triggers. It displays in plain English. See [`JobSnapshot`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum TriggerInfo {
    /// A cron expression.
    Cron {
        /// The expression.
        cron: Cron,
        /// Its zone.
        zone: TimeZone,
    },
    /// From start to start.
    FixedRate {
        /// The period.
        period: Duration,
        /// The delay before the first run.
        initial_delay: Duration,
    },
    /// From end to start.
    FixedDelay {
        /// The delay.
        period: Duration,
        /// The delay before the first run.
        initial_delay: Duration,
    },
    /// A single run.
    Once,
    /// A user's own trigger, with the name of its type.
    Custom(&'static str),
}

impl TriggerInfo {
    pub(crate) fn new(recurrence: &Recurrence, initial_delay: Nanos) -> Self {
        let initial_delay = nanos_to_duration(initial_delay);
        match recurrence {
            &Recurrence::FixedRate(period) => {
                Self::FixedRate { period: nanos_to_duration(period), initial_delay }
            }
            &Recurrence::FixedDelay(period) => {
                Self::FixedDelay { period: nanos_to_duration(period), initial_delay }
            }
            Recurrence::Once => Self::Once,
            Recurrence::Cron(it) => Self::Cron { cron: it.cron.clone(), zone: it.zone.clone() },
        }
    }
}

impl fmt::Display for TriggerInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cron { cron, zone } => match (zone.iana_name(), zone.to_fixed_offset()) {
                (Some(name), _) => write!(f, "{} ({name})", cron.describe()),
                (None, Ok(offset)) => write!(f, "{} (UTC{offset})", cron.describe()),
                (None, Err(_)) => write!(f, "{} (system time)", cron.describe()),
            },
            Self::FixedRate { period, .. } => write!(f, "every {}", format_duration(*period)),
            Self::FixedDelay { period, .. } => {
                write!(f, "{} after each run", format_duration(*period))
            }
            Self::Once => f.write_str("once"),
            Self::Custom(type_name) => write!(f, "when `{type_name}` says"),
        }
    }
}

impl JobState {
    pub(super) fn get_last_run(&self) -> Option<RunRecord> {
        let started = self.active_runs.iter().filter(|run| run.has_started);
        let running = started.max_by_key(|run| run.since.monotonic).map(|run| RunRecord {
            planned: to_timestamp(run.occurrence.planned),
            started: Some(to_timestamp(run.since.wall)),
            finished: None,
            outcome: RunOutcome::Running,
        });
        running.or_else(|| self.stats.last_run.as_ref().map(FinishedRun::to_record))
    }

    fn get_status(&self) -> JobStatus {
        if self.is_cancelled {
            JobStatus::Cancelled
        } else if self.is_finished() {
            JobStatus::Finished
        } else if self.is_paused {
            JobStatus::Paused
        } else {
            JobStatus::Scheduled
        }
    }
}

impl JobEntry {
    pub(super) fn create_snapshot(&self, includes_history: bool) -> JobSnapshot {
        let next_run = self.list_upcoming(Timestamp::MAX, 1, Duration::ZERO).pop();
        let (locked, config) = (self.locked.lock(), &self.config);
        let (state, default_details) = (&locked.state, locked.state.stats.create_details());
        let details = state.stats.details.as_deref().unwrap_or(&default_details);
        let waiting_run =
            state.active_runs.iter().find(|run| !run.has_started && config.keeps_history);
        let hung_run = state.active_runs.front().filter(|run| run.is_hung);
        let mut snapshot = JobSnapshot {
            name: self.name.to_string(),
            function: config.site.map(|site| (site.module, site.function)),
            executor: config.route.executor.to_string(),
            is_clustered: config.coordinator.get().is_some(),
            triggers: state.triggers.iter().map(describe_trigger).collect(),
            is_rescheduled: false,
            jitter: nanos_to_duration(config.jitter),
            status: state.get_status(),
            running: state.active_runs.len(),
            waiting_since: waiting_run.map(|run| to_timestamp(run.occurrence.planned)),
            hung_since: hung_run.map(|run| to_timestamp(run.since.wall)),
            next_run,
            last_run: state.get_last_run(),
            last_success: details.last_success.map(to_timestamp),
            last_failure: details.last_failure.clone(),
            runs: state.stats.run_count,
            successes: state.stats.run_count - details.failures_after_start,
            failures: details.failures,
            rejected: details.rejected,
            skipped: details.skipped,
            missed: details.missed,
            failures_in_a_row: details.failures_in_a_row,
            skips_in_a_row: details.skips_in_a_row,
            keeps_history: config.keeps_history,
            time_succeeding: details.time_succeeding,
            time_failing: details.time_failing,
            total_lateness: details.total_lateness,
            history: if includes_history { details.history.clone().into() } else { Vec::new() },
        };
        drop(locked);
        if let Some(coordinator) = config.coordinator.get() {
            coordinator.update_snapshot(&mut snapshot, includes_history);
        }
        snapshot
    }

    pub(super) fn list_upcoming(
        &self,
        until: Timestamp,
        limit: usize,
        gap: Duration,
    ) -> Vec<Timestamp> {
        let (locked, cx) = self.lock();
        let (is_paused, has_ended) = (locked.state.is_paused, locked.state.has_ended());
        let triggers = locked.state.triggers.clone();
        drop(locked);
        match self.config.coordinator.get() {
            _ if cx.is_shutting_down || has_ended => Vec::new(),
            Some(coordinator) => coordinator.list_upcoming(until, limit, gap),
            None if is_paused => Vec::new(),
            None => list_occurrences(triggers, until, limit, gap, &cx),
        }
    }

    pub(super) fn preview(&self, schedule: &Schedule, limit: usize) -> Vec<Timestamp> {
        let (locked, cx) = self.lock();
        let history = locked.state.get_history(&cx);
        drop(locked);
        let last_finished =
            if history.is_running { Some(cx.now.wall) } else { history.last_finished };
        let history = History { last_finished, is_running: false, overdue: None, ..history };
        let trigger = TriggerState::new(schedule, &history, &cx);
        list_occurrences(vec![trigger], Timestamp::MAX, limit, Duration::ZERO, &cx)
    }

    /// When its own triggers are next due, even if it is paused.
    pub(crate) fn find_first_run(&self) -> Option<Timestamp> {
        let (locked, cx) = self.lock();
        let triggers = locked.state.triggers.clone();
        drop(locked);
        list_occurrences(triggers, Timestamp::MAX, 1, Duration::ZERO, &cx).pop()
    }
}

fn list_occurrences(
    triggers: Vec<TriggerState>,
    until: Timestamp,
    limit: usize,
    gap: Duration,
    cx: &Context<'_>,
) -> Vec<Timestamp> {
    let (mut times, gap) = (Vec::new(), duration_to_nanos(gap));
    for mut trigger in triggers {
        for remaining_count in (0..limit).rev() {
            let planned = trigger.get_planned(cx);
            if trigger.phase != Phase::Scheduled || planned > to_nanos(until) {
                break;
            }
            times.push(planned);
            match trigger.source {
                _ if remaining_count == 0 => {}
                Source::BuiltIn(Recurrence::FixedDelay(delay)) => {
                    // An overdue run finishes no sooner than now.
                    let finished = planned.max(cx.now.wall).saturating_add((gap - delay).max(0));
                    trigger.schedule_after_run(Some(finished), cx);
                }
                _ => trigger.advance_past(planned.saturating_add((gap - 1).max(0)), cx),
            }
        }
    }
    times.sort_unstable();
    times.dedup();
    times.into_iter().take(limit).map(to_timestamp).collect()
}

fn describe_trigger(trigger: &TriggerState) -> TriggerInfo {
    match &trigger.source {
        Source::BuiltIn(recurrence) => TriggerInfo::new(recurrence, trigger.initial_delay),
        Source::Custom(custom) => TriggerInfo::Custom(custom.type_name),
    }
}
