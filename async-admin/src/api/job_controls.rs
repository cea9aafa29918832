//! Runs, pauses, resumes and reschedules a job.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::{Extension, Json};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;
use springtide::trigger::{CronTrigger, FixedDelay, FixedRate};
use springtide::{Cron, Job, ScheduleError, TriggerInfo, parse_duration, parse_zone};
use tokio::time::timeout;

use super::format::format_zone;
use super::job_view::{ErrorLengths, JobView};
use super::named::Named;
use super::store::DATABASE_TIMEOUT;
use crate::access::Operator;
use crate::context::Context;
use crate::error::{ApiError, ApiResult};
use crate::extract::JsonObject;

const PREVIEW_RUN_COUNT: usize = 5;

const FIELDS: &[&[&str]] = &[&["cron"], &["zone"], &["dialect"], &["fixed_rate"], &["fixed_delay"]];

pub(crate) async fn run_job(
    State(context): State<Arc<Context>>,
    Extension(operator): Extension<Operator>,
    Named(job): Named<Job>,
) -> ApiResult<JobView> {
    let is_queued = job.last_run().is_some_and(|run| run.finished.is_none());
    job.run_now()?;
    operator.log_change(format_args!("ran job {:?}", job.name()));
    // The active run can last for hours.
    let claim = async { if is_queued { Ok(()) } else { job.wait_until_run_claimed().await } };
    let cause =
        "the run has not started, because another run is active or the database is unavailable";
    respond_after(claim, cause, &job, &context).await
}

pub(crate) async fn pause_job(
    State(context): State<Arc<Context>>,
    Extension(operator): Extension<Operator>,
    Named(job): Named<Job>,
) -> ApiResult<JobView> {
    job.pause();
    operator.log_change(format_args!("paused job {:?}", job.name()));
    respond_once_stored(&job, &context).await
}

pub(crate) async fn resume_job(
    State(context): State<Arc<Context>>,
    Extension(operator): Extension<Operator>,
    Named(job): Named<Job>,
) -> ApiResult<JobView> {
    job.resume();
    operator.log_change(format_args!("resumed job {:?}", job.name()));
    respond_once_stored(&job, &context).await
}

pub(crate) async fn reschedule_job(
    State(context): State<Arc<Context>>,
    Extension(operator): Extension<Operator>,
    Named(job): Named<Job>,
    body: JsonObject,
) -> ApiResult<JobView> {
    let schedule = Schedule::parse(body, &job)?;
    let Preview { words: after, .. } = schedule.preview(&job)?;
    let before: Vec<_> = job.summary().triggers.iter().map(ToString::to_string).collect();
    schedule.apply(&job)?;
    let (name, before) = (job.name(), before.join(" and "));
    operator.log_change(format_args!("rescheduled job {name:?} from {before:?} to {after:?}"));
    respond_once_stored(&job, &context).await
}

pub(crate) async fn reset_schedule(
    State(context): State<Arc<Context>>,
    Extension(operator): Extension<Operator>,
    Named(job): Named<Job>,
) -> ApiResult<JobView> {
    job.reset_schedule()?;
    operator.log_change(format_args!("reset the schedule of job {:?}", job.name()));
    respond_once_stored(&job, &context).await
}

pub(crate) async fn preview_schedule(
    Named(job): Named<Job>,
    body: JsonObject,
) -> ApiResult<Preview> {
    Schedule::parse(body, &job)?.preview(&job).map(Json)
}

async fn respond_once_stored(job: &Job, context: &Context) -> ApiResult<JobView> {
    respond_after(job.wait_until_stored(), "the database has not stored the change", job, context)
        .await
}

/// Responds with the job once the cluster has confirmed a request. `timeout_cause` begins the
/// error if it does not.
async fn respond_after(
    confirmation: impl Future<Output = Result<(), ScheduleError>>,
    timeout_cause: &str,
    job: &Job,
    context: &Context,
) -> ApiResult<JobView> {
    let result = timeout(DATABASE_TIMEOUT, confirmation).await;
    context.job_index.invalidate().await;
    let result = result.map_err(|_| {
        ApiError::unavailable(format!(
            "after {DATABASE_TIMEOUT:?}, {timeout_cause}; this replica keeps the request until it \
             succeeds or the process ends"
        ))
    });
    result.and_then(|result| result.map_err(ApiError::from)).map_err(ApiError::mark_uncertain)?;
    Ok(Json(JobView::new(job, context, ErrorLengths::ROW)))
}

#[derive(Serialize)]
pub(crate) struct Preview {
    words: String,
    /// The zone of a cron schedule, if it has a name or is an offset.
    zone: Option<String>,
    next_runs: Vec<Timestamp>,
}

enum Schedule {
    Cron(Cron, TimeZone),
    FixedRate(Duration),
    FixedDelay(Duration),
}

impl Schedule {
    fn parse(body: JsonObject, job: &Job) -> Result<Self, ApiError> {
        let fields = body.into_fields(FIELDS)?;
        let (zone, dialect) =
            (fields.parse("zone", parse_zone)?, fields.parse("dialect", str::parse)?);
        let rate = fields.parse("fixed_rate", parse_duration)?;
        let delay = fields.parse("fixed_delay", parse_duration)?;
        match (fields.get_text("cron"), rate, delay) {
            (Some("-"), None, None) => {
                Err(ApiError::invalid("to stop a job, pause it").with_field("cron"))
            }
            (Some(text), None, None) => {
                let cron = dialect
                    .map_or_else(|| Cron::parse(text), |dialect| Cron::parse_as(text, dialect))
                    .map_err(|error| ApiError::invalid(error.to_string()).with_field("cron"))?;
                Ok(Self::Cron(cron, zone.unwrap_or_else(|| get_current_zone(job))))
            }
            (None, Some(_), None) | (None, None, Some(_))
                if zone.is_some() || dialect.is_some() =>
            {
                Err(ApiError::invalid("`zone` and `dialect` go with `cron` only; remove them"))
            }
            (None, Some(period), None) => Ok(Self::FixedRate(period)),
            (None, None, Some(period)) => Ok(Self::FixedDelay(period)),
            _ => {
                Err(ApiError::invalid("give exactly one of `cron`, `fixed_rate` and `fixed_delay`"))
            }
        }
    }

    /// Refuses a schedule with no run, which would permanently end a job that is not annotated.
    fn preview(&self, job: &Job) -> Result<Preview, ApiError> {
        let initial_delay = Duration::ZERO;
        let (field, info, next_runs) = match self {
            Self::Cron(cron, zone) => (
                "cron",
                TriggerInfo::Cron { cron: cron.clone(), zone: zone.clone() },
                job.preview(
                    CronTrigger::new(cron.clone()).in_zone(zone.clone()),
                    PREVIEW_RUN_COUNT,
                ),
            ),
            &Self::FixedRate(period) => (
                "fixed_rate",
                TriggerInfo::FixedRate { period, initial_delay },
                job.preview(FixedRate::new(period), PREVIEW_RUN_COUNT),
            ),
            &Self::FixedDelay(period) => (
                "fixed_delay",
                TriggerInfo::FixedDelay { period, initial_delay },
                job.preview(FixedDelay::new(period), PREVIEW_RUN_COUNT),
            ),
        };
        let next_runs = next_runs.map_err(|error| ApiError::from(error).with_field(field))?;
        if next_runs.is_empty() {
            let message = format!("the job would never run again {info}; to stop it, pause it");
            return Err(ApiError::invalid(message).with_field(field));
        }
        let zone = if let Self::Cron(_, zone) = self { format_zone(zone) } else { None };
        Ok(Preview { words: info.to_string(), zone, next_runs })
    }

    fn apply(self, job: &Job) -> Result<(), ApiError> {
        Ok(match self {
            Self::Cron(cron, zone) => job.reschedule(CronTrigger::new(cron).in_zone(zone)),
            Self::FixedRate(period) => job.reschedule(FixedRate::new(period)),
            Self::FixedDelay(period) => job.reschedule(FixedDelay::new(period)),
        }?)
    }
}

/// A new expression alone does not move a job to another zone.
fn get_current_zone(job: &Job) -> TimeZone {
    let zone = job.summary().triggers.into_iter().find_map(|trigger| match trigger {
        TriggerInfo::Cron { zone, .. } => Some(zone),
        _ => None,
    });
    zone.unwrap_or_else(TimeZone::system)
}
