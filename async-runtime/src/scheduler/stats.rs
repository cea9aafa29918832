//! What a job remembers of its runs.

use std::collections::VecDeque;
use std::time::Duration;

use super::{RunFailure, RunOutcome, RunRecord};
use crate::report::Cause;
use crate::time::{Nanos, nanos_to_duration, to_timestamp};

/// The entries that a job's history keeps.
pub const HISTORY_LENGTH: usize = 50;

pub(super) struct JobStats {
    pub(super) last_run: Option<FinishedRun>,
    /// Runs that started and have finished.
    pub(super) run_count: u64,
    /// A moving average over its successful runs.
    pub(super) usual_duration: Nanos,
    /// Absent until a run fails or is left out, unless the job keeps a history. There can be a
    /// million jobs.
    pub(super) details: Option<Box<Details>>,
}

/// With wall times.
pub(super) struct FinishedRun {
    pub(super) planned: Nanos,
    pub(super) started: Option<Nanos>,
    pub(super) finished: Nanos,
    pub(super) failure: RunFailure,
}

/// The fields of the same names in `JobSnapshot`.
#[derive(Default)]
pub(super) struct Details {
    pub(super) failures: u64,
    pub(super) failures_after_start: u64,
    pub(super) rejected: u64,
    pub(super) skipped: u64,
    pub(super) missed: u64,
    pub(super) failures_in_a_row: u64,
    pub(super) skips_in_a_row: u64,
    pub(super) time_succeeding: Duration,
    pub(super) time_failing: Duration,
    pub(super) total_lateness: Duration,
    pub(super) last_success: Option<Nanos>,
    pub(super) last_failure: Option<RunRecord>,
    pub(super) history: VecDeque<RunRecord>,
}

impl FinishedRun {
    pub(super) fn to_record(&self) -> RunRecord {
        RunRecord {
            planned: to_timestamp(self.planned),
            started: self.started.map(to_timestamp),
            finished: Some(to_timestamp(self.finished)),
            outcome: self
                .failure
                .clone()
                .map_or(RunOutcome::Succeeded, |it| RunOutcome::Failed(*it)),
        }
    }
}

impl JobStats {
    pub(super) fn new(keeps_history: bool) -> Self {
        Self {
            last_run: None,
            run_count: 0,
            usual_duration: 0,
            details: keeps_history.then(Box::default),
        }
    }

    /// The details of a job whose runs have all succeeded.
    pub(super) fn create_details(&self) -> Details {
        Details {
            last_success: self.last_run.as_ref().map(|run| run.finished),
            ..Details::default()
        }
    }

    pub(super) fn get_or_create_details(&mut self) -> &mut Details {
        let details = self.details.take().unwrap_or_else(|| Box::new(self.create_details()));
        self.details.insert(details)
    }

    pub(super) fn count_finished(
        &mut self,
        run: FinishedRun,
        duration: Nanos,
        keeps_history: bool,
    ) {
        if run.failure.is_none() {
            let previous = if self.usual_duration == 0 { duration } else { self.usual_duration };
            self.usual_duration = previous + (duration - previous) / 4;
        }
        if run.failure.is_some() || self.details.is_some() {
            self.get_or_create_details().count_finished(&run, duration, keeps_history);
        }
        self.run_count += u64::from(run.started.is_some());
        self.last_run = Some(run);
    }

    /// `first` is the planned time of the first of them.
    pub(super) fn count_skipped(&mut self, count: u64, first: Nanos, keeps_history: bool) {
        let details = self.get_or_create_details();
        details.skipped += count;
        details.skips_in_a_row += count;
        details.record_without_run(first, RunOutcome::Skipped, keeps_history);
    }

    pub(super) fn count_missed(&mut self, count: u64, first: Nanos, keeps_history: bool) {
        let details = self.get_or_create_details();
        details.missed += count;
        details.record_without_run(first, RunOutcome::Missed(count), keeps_history);
    }
}

impl Details {
    fn count_finished(&mut self, run: &FinishedRun, duration: Nanos, keeps_history: bool) {
        self.skips_in_a_row = 0;
        match run.failure.as_deref() {
            None => (self.last_success, self.failures_in_a_row) = (Some(run.finished), 0),
            Some(cause) => {
                let is_rejection = matches!(cause, Cause::Task(error) if error.is_rejected());
                if is_rejection && run.started.is_none() {
                    self.rejected += 1;
                } else {
                    self.failures += 1;
                }
                self.failures_after_start += u64::from(run.started.is_some());
                self.failures_in_a_row += 1;
                self.last_failure = Some(run.to_record());
            }
        }
        if !keeps_history {
            return;
        }
        if let Some(started) = run.started {
            let total = if run.failure.is_some() {
                &mut self.time_failing
            } else {
                &mut self.time_succeeding
            };
            *total += nanos_to_duration(duration);
            self.total_lateness += nanos_to_duration(started.saturating_sub(run.planned));
        }
        self.push_history(run.to_record());
    }

    fn record_without_run(&mut self, planned: Nanos, outcome: RunOutcome, keeps_history: bool) {
        if keeps_history {
            self.push_history(RunRecord {
                planned: to_timestamp(planned),
                started: None,
                finished: None,
                outcome,
            });
        }
    }

    fn push_history(&mut self, record: RunRecord) {
        if self.history.len() == HISTORY_LENGTH {
            self.history.pop_front();
        }
        self.history.push_back(record);
    }
}
