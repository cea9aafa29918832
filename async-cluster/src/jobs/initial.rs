//! The state of each job before its first poll.

use springtide::cluster::backend::{ClusterJob, TriggerSpec};
use tokio::time::Instant;

use super::plan::Planner;
use crate::store::job_runs::{JobRun, list_all_runs};
use crate::store::jobs::{JobRecord, JobStore};
use crate::time::millis_to_nanos;

/// What `connect` has read, so that a job has its state as soon as the runtime has started.
pub(crate) struct InitialJobs {
    records: Vec<JobRecord>,
    runs: Vec<JobRun>,
    database_time: i64,
    read_at: Instant,
}

impl InitialJobs {
    pub(crate) async fn read(store: &JobStore) -> sqlx::Result<Self> {
        let (records, database_time) = (store.read_own_records().await?, store.read_time().await?);
        let runs = list_all_runs(&store.database).await?;
        Ok(Self { records, runs, database_time, read_at: Instant::now() })
    }

    pub(super) fn estimate_database_time(&self) -> i64 {
        self.database_time + i64::try_from(self.read_at.elapsed().as_millis()).unwrap_or(0)
    }

    pub(super) fn list_runs(&self, job_name: &str) -> Vec<JobRun> {
        self.runs.iter().filter(|run| run.job_name == job_name).cloned().collect()
    }

    /// The record as it will be once `job` is registered at `now`, unless another replica is first.
    pub(super) fn predict_record(&self, job: &dyn ClusterJob, now: i64) -> JobRecord {
        let stored = self.records.iter().find(|record| record.name == job.get_name());
        let new = || JobRecord { first_seen_at: now, ..JobRecord::default() };
        let record = JobRecord { now, ..stored.cloned().unwrap_or_else(new) };
        let record = Planner { job, record: &record }.register_schedule(now).unwrap_or(record);
        load_override(job, &record);
        Planner { job, record: &record }.enable(now).unwrap_or(record)
    }
}

/// Makes `job` follow the override in `record`, if there is one. Returns why this replica cannot
/// read it, if it cannot.
pub(super) fn load_override(job: &dyn ClusterJob, record: &JobRecord) -> Option<String> {
    let trigger = record.get_override_text().map(TriggerSpec::parse).transpose();
    let error = trigger.as_ref().err().cloned();
    let start = millis_to_nanos(record.override_delay);
    job.set_stored_override(trigger.ok().flatten().map(|trigger| (trigger, start)));
    error
}
