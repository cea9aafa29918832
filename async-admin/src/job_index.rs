//! The status of every job, from one pass that requests share.

use std::panic::resume_unwind;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use springtide::{Handle, Job, JobStatus};
use tokio::sync::Mutex;

use crate::problems::{Problem, Thresholds, find_job_problem};

/// An index of fewer jobs is rebuilt for each request.
const MIN_CACHED_JOBS: usize = 1000;

/// This keeps the index's share of a core constant: 2 s for 10,000 jobs.
const TIME_TO_LIVE_PER_JOB: Duration = Duration::from_micros(200);
const MAX_TIME_TO_LIVE: Duration = Duration::from_secs(30);

pub(crate) struct JobIndex {
    built_at: Timestamp,
    /// Annotated jobs first, and each kind in order of name.
    pub(crate) entries: Vec<JobEntry>,
    pub(crate) problems: Vec<Problem>,
    pub(crate) counts: JobCounts,
}

pub(crate) struct JobEntry {
    pub(crate) job: Job,
    pub(crate) is_running: bool,
    pub(crate) is_paused: bool,
    pub(crate) has_problem: bool,
}

#[derive(Clone, Copy, Default, Serialize)]
pub(crate) struct JobCounts {
    all: usize,
    problems: usize,
    running: usize,
    paused: usize,
}

impl JobIndex {
    fn build(runtime: &Handle, thresholds: &Thresholds) -> Self {
        let built_at = runtime.now();
        let (mut entries, mut unannotated) = (Vec::new(), Vec::new());
        let (mut problems, mut counts) = (Vec::new(), JobCounts::default());
        for job in runtime.scheduler().jobs() {
            let summary = job.summary();
            let problem = find_job_problem(&summary, built_at, thresholds);
            let entry = JobEntry {
                job,
                is_running: summary.running > 0,
                is_paused: summary.status == JobStatus::Paused,
                has_problem: problem.is_some(),
            };
            counts.all += 1;
            counts.problems += usize::from(entry.has_problem);
            counts.running += usize::from(entry.is_running);
            counts.paused += usize::from(entry.is_paused);
            problems.extend(problem);
            if summary.function.is_some() { &mut entries } else { &mut unannotated }.push(entry);
        }
        entries.append(&mut unannotated);
        Self { built_at, entries, problems, counts }
    }

    fn is_valid(&self, now: Timestamp) -> bool {
        let job_count = u32::try_from(self.entries.len()).unwrap_or(u32::MAX);
        let age = now.duration_since(self.built_at).unsigned_abs();
        self.entries.len() >= MIN_CACHED_JOBS
            && age < MAX_TIME_TO_LIVE.min(TIME_TO_LIVE_PER_JOB * job_count)
    }
}

#[derive(Default)]
pub(crate) struct JobIndexCache(Arc<Mutex<Option<Arc<JobIndex>>>>);

impl JobIndexCache {
    /// Concurrent requests wait for one pass, even if the first of them disconnects.
    pub(crate) async fn get_index(
        &self,
        runtime: &Handle,
        thresholds: Thresholds,
    ) -> Arc<JobIndex> {
        let mut cached = Arc::clone(&self.0).lock_owned().await;
        if let Some(index) = cached.as_ref().filter(|index| index.is_valid(runtime.now())) {
            return Arc::clone(index);
        }
        let runtime = runtime.clone();
        let build =
            move || Arc::clone(cached.insert(JobIndex::build(&runtime, &thresholds).into()));
        let result = tokio::task::spawn_blocking(build).await;
        result.unwrap_or_else(|error| resume_unwind(error.into_panic()))
    }

    /// Makes the next request rebuild the index, so that operators see their own changes.
    pub(crate) async fn invalidate(&self) {
        *self.0.lock().await = None;
    }
}
