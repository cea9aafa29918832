//! The run history of cluster jobs.

use springtide::cluster::backend::{HISTORY_LENGTH, create_run_record};
use springtide::{Cause, RunOutcome, RunRecord};
use sqlx::FromRow;

use super::text::{decode_text, sanitize_error};
use crate::database::{Database, Query, Session};
use crate::time::millis_to_timestamp;

/// One run, or consecutive occurrences that got none.
#[derive(Clone, Debug, Default, FromRow)]
pub(crate) struct JobRun {
    pub(crate) job_name: String,
    /// Assigned when it is appended.
    pub(crate) sequence: i64,
    pub(crate) planned_at: i64,
    pub(crate) started_at: Option<i64>,
    pub(crate) finished_at: Option<i64>,
    outcome: String,
    occurrence_count: i64,
    error: Option<Vec<u8>>,
}

impl JobRun {
    /// A run that has ended, with its error if it failed.
    pub(crate) fn new(planned_at: i64, started_at: Option<i64>, error: Option<&str>) -> Self {
        let outcome = if error.is_some() { "failed" } else { "succeeded" };
        let error = error.map(|error| sanitize_error(error).into_bytes());
        Self { started_at, error, ..Self::create_entry(outcome, planned_at, 1) }
    }

    pub(crate) fn create_skipped(first_planned_at: i64, count: u64) -> Self {
        Self::create_entry("skipped", first_planned_at, count)
    }

    pub(crate) fn create_missed(first_planned_at: i64, count: u64) -> Self {
        Self::create_entry("missed", first_planned_at, count)
    }

    pub(crate) fn is_success(&self) -> bool {
        self.outcome == "succeeded"
    }

    pub(crate) fn into_record(self) -> RunRecord {
        let outcome = match &*self.outcome {
            "succeeded" => RunOutcome::Succeeded,
            "skipped" => RunOutcome::Skipped,
            "missed" => RunOutcome::Missed(self.occurrence_count.unsigned_abs()),
            _ => RunOutcome::Failed(Cause::Cluster(decode_text(self.error))),
        };
        create_run_record(
            millis_to_timestamp(self.planned_at),
            self.started_at.map(millis_to_timestamp),
            self.finished_at.map(millis_to_timestamp),
            outcome,
        )
    }

    fn create_entry(outcome: &str, planned_at: i64, count: u64) -> Self {
        let (outcome, occurrence_count) = (outcome.to_owned(), count.cast_signed());
        Self { planned_at, outcome, occurrence_count, ..Self::default() }
    }
}

/// Appends `run` and deletes the oldest entry. The transaction must have locked the job's row.
pub(crate) async fn append_run(
    session: &mut Session<'_>,
    job_name: &str,
    run: &JobRun,
) -> sqlx::Result<()> {
    const INSERT: &str = "INSERT INTO {job_runs} (job_name, sequence, planned_at, started_at,
             finished_at, outcome, occurrence_count, error)
         SELECT $1, coalesce((SELECT max(sequence) FROM {job_runs} WHERE job_name = $1), 0) + 1, $2,
             $3, CASE WHEN $3 IS NOT NULL THEN {now} END, $4, $5, error
         FROM {input} RETURNING sequence";
    const PUBLISH: &str = "UPDATE {cluster_jobs} SET last_run_sequence = $2 WHERE name = $1";
    const PRUNE: &str = "DELETE FROM {job_runs} WHERE job_name = $1 AND sequence <= $2 - $3";

    let error = run.error.as_deref().and_then(|error| str::from_utf8(error).ok());
    let insert = Query::new(INSERT)
        .bind(job_name)
        .bind(run.planned_at)
        .bind(run.started_at)
        .bind(&*run.outcome)
        .bind(run.occurrence_count)
        .add_utf8_column("error", [error].into_iter());
    let (sequence,): (i64,) = session.fetch_one(insert).await?;
    session.execute(Query::new(PUBLISH).bind(job_name).bind(sequence)).await?;
    let prune = Query::new(PRUNE).bind(job_name).bind(sequence).bind(HISTORY_LENGTH);
    session.execute(prune).await.map(drop)
}

/// The entries after `sequence`, the oldest first.
pub(crate) async fn list_runs(
    database: &Database,
    job_name: &str,
    sequence: i64,
) -> sqlx::Result<Vec<JobRun>> {
    const LIST: &str =
        "SELECT * FROM {job_runs} WHERE job_name = $1 AND sequence > $2 ORDER BY sequence";
    database.fetch_all(Query::new(LIST).bind(job_name).bind(sequence)).await
}

pub(crate) async fn list_all_runs(database: &Database) -> sqlx::Result<Vec<JobRun>> {
    database.fetch_all(Query::new("SELECT * FROM {job_runs} ORDER BY job_name, sequence")).await
}
