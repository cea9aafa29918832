//! Finds the problems that health reports.

use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use springtide::{JobSnapshot, JobStatus, format_duration};

use crate::cluster_cache::ClusterSnapshot;
use crate::history::SampledExecutor;

/// What health counts as a problem.
///
/// ```
/// use springtide_admin::{Admin, Thresholds};
///
/// # let runtime = springtide::Runtime::builder().start()?;
/// let thresholds = Thresholds { failures_in_a_row: 1, ..Thresholds::default() };
/// let router = Admin::new(&runtime).token("s3cret").thresholds(thresholds).router();
/// # Ok::<(), anyhow::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Thresholds {
    /// A job is failing after this many failed or rejected runs in a row: 3 unless set.
    pub failures_in_a_row: u64,
    /// A job is skipping once one run has caused this many skipped occurrences: 3 unless set.
    pub skips_in_a_row: u64,
    /// A job is overdue when a run has not started this long after it was due: 1 minute unless set.
    pub overdue_after: Duration,
    /// An executor is saturated while it is full, for this long after it rejected a call, and once
    /// its queue has not been empty for this long: 1 minute unless set.
    pub saturation_window: Duration,
    /// A cluster's queue is stalled when a call in it has been due this long: 5 minutes unless set.
    pub stalled_after: Duration,
    /// A durable function has a backlog when this many of its stored calls are due and have not
    /// started: 1,000 unless set.
    pub backlog_size: u64,
    /// Dead calls are a problem when this many became dead within `dead_call_window` and are still
    /// dead: 10 unless set.
    pub dead_call_count: u64,
    /// The period for `dead_call_count`: 15 minutes unless set.
    pub dead_call_window: Duration,
}

impl Default for Thresholds {
    fn default() -> Self {
        let minute = Duration::from_mins(1);
        Self {
            failures_in_a_row: 3,
            skips_in_a_row: 3,
            overdue_after: minute,
            saturation_window: minute,
            stalled_after: 5 * minute,
            backlog_size: 1000,
            dead_call_count: 10,
            dead_call_window: 15 * minute,
        }
    }
}

#[derive(Clone, Serialize)]
pub(crate) struct Problem {
    kind: Kind,
    name: String,
    message: String,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Overdue,
    Failing,
    Skipping,
    Hung,
    Saturated,
    Fault,
    Stalled,
    Backlog,
    Dead,
}

/// A paused job has no problem: pausing it is how an operator acknowledges one.
pub(crate) fn find_job_problem(
    job: &JobSnapshot,
    now: Timestamp,
    thresholds: &Thresholds,
) -> Option<Problem> {
    if job.status == JobStatus::Paused {
        return None;
    }
    let lateness =
        job.waiting_since.or(job.next_run).map_or(Duration::ZERO, |due| compute_elapsed(due, now));
    let (kind, message) = if lateness.saturating_sub(job.jitter) > thresholds.overdue_after {
        let cause =
            job.waiting_since.map(|_| format!("; it waits for executor `{}`", job.executor));
        (
            Kind::Overdue,
            format!(
                "was due {} ago and has not started{}",
                format_seconds(lateness),
                cause.unwrap_or_default()
            ),
        )
    } else if let Some(started) = job.hung_since {
        let duration = format_seconds(compute_elapsed(started, now));
        (Kind::Hung, format!("has been running for {duration}, and its next run waits for that"))
    } else if job.failures_in_a_row >= thresholds.failures_in_a_row.max(1) {
        (
            Kind::Failing,
            format!("has failed {} in a row", format_repetitions(job.failures_in_a_row)),
        )
    } else if job.skips_in_a_row >= thresholds.skips_in_a_row.max(1) {
        let skips = format_repetitions(job.skips_in_a_row);
        (Kind::Skipping, format!("was skipped {skips} in a row, because one run is still going"))
    } else {
        return None;
    };
    Some(Problem { kind, name: job.name.clone(), message })
}

pub(crate) fn find_executor_problem(
    SampledExecutor { executor, stats, history }: &SampledExecutor,
    now: Timestamp,
    thresholds: &Thresholds,
) -> Option<Problem> {
    let name = executor.name().to_owned();
    if let Some(stall) = &stats.stall {
        return Some(Problem { kind: Kind::Stalled, name, message: stall.to_string() });
    }
    let window = thresholds.saturation_window;
    let is_busy = stats.max_active.is_some_and(|max| stats.active >= max);
    let backlog = history.backlog_since.map(|start| compute_elapsed(start, now));
    let rejection = history.last_rejection.map(|last| compute_elapsed(last, now));
    let message = if is_busy && stats.queued + stats.limited >= stats.queue_capacity {
        format!("is full, with {} running and {} queued", stats.active, stats.queued)
    } else if let Some(backlog) = backlog.filter(|&backlog| backlog >= window) {
        format!(
            "has had calls waiting for {}; {} in the queue now",
            format_seconds(backlog),
            stats.queued
        )
    } else if let Some(rejection) = rejection.filter(|&rejection| rejection < window) {
        format!("rejected calls {} ago", format_seconds(rejection.max(Duration::from_secs(1))))
    } else {
        return None;
    };
    Some(Problem { kind: Kind::Saturated, name, message })
}

pub(crate) fn find_cluster_problems(
    snapshot: &ClusterSnapshot,
    thresholds: &Thresholds,
) -> Vec<Problem> {
    let mut problems = Vec::new();
    let mut add_problem =
        |kind, name: &str, message| problems.push(Problem { kind, name: name.into(), message });
    if let Some(error) = &snapshot.error {
        add_problem(Kind::Fault, "database", error.clone());
    }
    let Some(data) = &snapshot.data else { return problems };
    // A paused function is not a problem, as a paused job is not.
    let unpaused = data.functions.iter().filter(|function| !function.is_paused);
    for function in unpaused.clone() {
        let due_count = function.ready + function.blocked;
        if due_count >= thresholds.backlog_size.max(1) {
            let message = format!("has {due_count} stored calls that are due and have not started");
            add_problem(Kind::Backlog, &function.function, message);
        }
    }
    for queue in &data.status.queues {
        let functions = unpaused.clone().filter(|function| function.executor == queue.executor);
        let wait = functions.filter_map(|function| function.oldest_waiting).max();
        if let Some(wait) = wait.filter(|&wait| wait >= thresholds.stalled_after) {
            let message = format!("has a stored call that was due {} ago", format_seconds(wait));
            add_problem(Kind::Stalled, &queue.executor, message);
        }
    }
    if data.recent_dead_count >= thresholds.dead_call_count.max(1) {
        let (count, window) = (data.recent_dead_count, thresholds.dead_call_window);
        let message =
            format!("include {count} that became dead in the last {}", format_duration(window));
        add_problem(Kind::Dead, "stored calls", message);
    }
    problems
}

fn compute_elapsed(start: Timestamp, now: Timestamp) -> Duration {
    now.duration_since(start).try_into().unwrap_or_default()
}

fn format_seconds(duration: Duration) -> String {
    format_duration(Duration::from_secs(duration.as_secs()))
}

fn format_repetitions(count: u64) -> String {
    if count == 1 { "1 time".into() } else { format!("{count} times") }
}
