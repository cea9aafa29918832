//! A job as the API shows it.

use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use springtide::trigger::FixedDelay;
use springtide::{Job, RunOutcome, RunRecord, TriggerInfo, format_duration};

use super::format::{format_status, format_zone, truncate};
use crate::context::Context;
use crate::problems::{Problem, find_job_problem};

const DAY: Duration = Duration::from_hours(24);

/// The timeline's resolution.
const STEP: Duration = Duration::from_mins(5);

const STEPS_PER_DAY: usize = 24 * 12 + 1;

/// Enough for a dozen triggers.
const MAX_STEPS: usize = 12 * STEPS_PER_DAY;

/// The maximum lengths of a view's errors, in characters.
#[derive(Clone, Copy)]
pub(super) struct ErrorLengths {
    last_error: usize,
    history: usize,
}

impl ErrorLengths {
    pub(super) const ROW: Self = Self { last_error: 300, history: 0 };
    pub(super) const FULL: Self = Self { last_error: 10_000, history: 2_000 };
}

#[derive(Serialize)]
pub(crate) struct JobView {
    name: String,
    function: Option<String>,
    executor: String,
    is_clustered: bool,
    is_rescheduled: bool,
    status: &'static str,
    problem: Option<Problem>,
    triggers: Vec<TriggerView>,
    running: usize,
    waiting_since: Option<Timestamp>,
    hung_since: Option<Timestamp>,
    next_run: Option<Timestamp>,
    last_run: Option<RunView>,
    last_success: Option<Timestamp>,
    last_failure: Option<RunView>,
    successes: u64,
    failures: u64,
    rejected: u64,
    skipped: u64,
    missed: u64,
    history: Option<Vec<RunView>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    timeline: Option<Vec<[Timestamp; 2]>>,
}

/// Its fields other than `words` are those that rescheduling takes.
#[derive(Default, Serialize)]
pub(super) struct TriggerView {
    words: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    cron: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    zone: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    dialect: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fixed_rate: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fixed_delay: Option<String>,
}

#[derive(Serialize)]
struct RunView {
    outcome: &'static str,
    planned: Timestamp,
    started: Option<Timestamp>,
    finished: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    missed_count: Option<u64>,
}

impl JobView {
    pub(super) fn new(job: &Job, context: &Context, lengths: ErrorLengths) -> Self {
        let job = job.snapshot();
        let history = job.history.iter().map(|run| RunView::new(run, lengths.history));
        Self {
            function: job.function.map(|(module, function)| format!("{module}::{function}")),
            status: format_status(job.status),
            problem: find_job_problem(&job, context.runtime.now(), &context.thresholds),
            triggers: job.triggers.iter().map(TriggerView::new).collect(),
            is_clustered: job.is_clustered,
            is_rescheduled: job.is_rescheduled,
            running: job.running,
            waiting_since: job.waiting_since,
            hung_since: job.hung_since,
            next_run: job.next_run,
            last_run: job.last_run.as_ref().map(|run| RunView::new(run, 0)),
            last_success: job.last_success,
            last_failure: job
                .last_failure
                .as_ref()
                .map(|run| RunView::new(run, lengths.last_error)),
            successes: job.successes,
            failures: job.failures,
            rejected: job.rejected,
            skipped: job.skipped,
            missed: job.missed,
            history: job.keeps_history.then(|| history.collect()),
            timeline: None,
            name: job.name,
            executor: job.executor,
        }
    }

    /// Adds the next 24 hours as ranges from a first run to a last. Runs that are less than two
    /// steps apart share a range.
    pub(super) fn with_timeline(self, job: &Job, now: Timestamp) -> Self {
        let until = now.checked_add(DAY).unwrap_or(Timestamp::MAX);
        let mut times = job.upcoming_apart(until, MAX_STEPS, STEP);
        if times.is_empty() && self.status == "scheduled" {
            times = predict_runs_after_current(job);
            times.retain(|&time| time <= until);
        }
        let is_close =
            |a: &Timestamp, b: &Timestamp| b.duration_since(*a).unsigned_abs() < 2 * STEP;
        let ranges = times.chunk_by(is_close).map(|runs| [runs[0], runs[runs.len() - 1]]);
        Self { timeline: Some(ranges.collect()), ..self }
    }
}

/// A fixed delay has no next run while one is active. This assumes that the active one ends now.
fn predict_runs_after_current(job: &Job) -> Vec<Timestamp> {
    let summary = job.summary();
    match summary.triggers[..] {
        [TriggerInfo::FixedDelay { period, .. }] if summary.running > 0 => {
            job.preview(FixedDelay::new(period.max(STEP)), STEPS_PER_DAY).unwrap_or_default()
        }
        _ => Vec::new(),
    }
}

impl TriggerView {
    pub(super) fn new(trigger: &TriggerInfo) -> Self {
        let view = Self { words: trigger.to_string(), ..Self::default() };
        match trigger {
            TriggerInfo::Cron { cron, zone } => Self {
                cron: Some(cron.to_string()),
                zone: format_zone(zone),
                dialect: Some(cron.dialect().to_string()),
                ..view
            },
            &TriggerInfo::FixedRate { period, .. } => {
                Self { fixed_rate: Some(format_duration(period)), ..view }
            }
            &TriggerInfo::FixedDelay { period, .. } => {
                Self { fixed_delay: Some(format_duration(period)), ..view }
            }
            _ => view,
        }
    }
}

impl RunView {
    fn new(run: &RunRecord, max_error_length: usize) -> Self {
        let (outcome, cause) = match &run.outcome {
            RunOutcome::Running => ("running", None),
            RunOutcome::Succeeded => ("succeeded", None),
            RunOutcome::Failed(cause) => ("failed", Some(cause).filter(|_| max_error_length > 0)),
            RunOutcome::Missed(_) => ("missed", None),
            _ => ("skipped", None),
        };
        let error = cause.map(|cause| truncate(cause.to_string(), max_error_length));
        let missed_count =
            if let RunOutcome::Missed(count) = run.outcome { Some(count) } else { None };
        let RunRecord { planned, started, finished, .. } = *run;
        Self { outcome, planned, started, finished, error, missed_count }
    }
}
