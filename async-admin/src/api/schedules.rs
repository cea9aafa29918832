//! Lists and controls stored schedules.

use axum::Json;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use springtide::cluster::{ScheduleFilter, ScheduleInfo};
use springtide::format_duration;

use super::format::format_status;
use super::job_view::TriggerView;
use super::named::Id;
use super::page::{Page, check_limit};
use super::store::{Store, run_read};
use crate::error::{ApiError, ApiResult};
use crate::extract::Params;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ScheduleQuery {
    /// The start of the id.
    prefix: Option<String>,
    cursor: Option<String>,
    limit: Option<usize>,
}

#[derive(Serialize)]
pub(crate) struct ScheduleView {
    id: String,
    function: String,
    trigger: TriggerView,
    status: &'static str,
    missed: String,
    overlap: String,
    jitter: Option<String>,
    next_run: Option<Timestamp>,
    last_planned: Option<Timestamp>,
    last_call_id: Option<String>,
    call_count: u64,
    skipped_count: u64,
    missed_count: u64,
    created_at: Timestamp,
}

#[derive(Serialize)]
pub(crate) struct ScheduleDetails {
    #[serde(flatten)]
    schedule: ScheduleView,
    /// `None` if the operator may not see them.
    arguments: Option<String>,
}

impl From<ScheduleInfo> for ScheduleView {
    fn from(schedule: ScheduleInfo) -> Self {
        Self {
            id: schedule.id,
            function: schedule.function,
            trigger: TriggerView::new(&schedule.trigger),
            status: format_status(schedule.status),
            missed: schedule.missed.to_string(),
            overlap: schedule.overlap.to_string(),
            jitter: (!schedule.jitter.is_zero()).then(|| format_duration(schedule.jitter)),
            next_run: schedule.next_run,
            last_planned: schedule.last_planned,
            last_call_id: schedule.last_call_id,
            call_count: schedule.call_count,
            skipped_count: schedule.skipped_count,
            missed_count: schedule.missed_count,
            created_at: schedule.created_at,
        }
    }
}

pub(crate) async fn list_schedules(
    store: Store,
    Params(query): Params<ScheduleQuery>,
) -> ApiResult<Page<ScheduleView>> {
    let limit = check_limit(query.limit)?;
    let mut filter = ScheduleFilter::default().limit(limit + 1);
    filter = query.prefix.into_iter().fold(filter, ScheduleFilter::id_prefix);
    filter = query.cursor.into_iter().fold(filter, ScheduleFilter::after);
    let schedules = run_read(store.cluster.list_schedules(filter)).await?;
    let views = schedules.into_iter().map(ScheduleView::from).collect();
    Ok(Json(Page::new(views, limit, |schedule| &schedule.id)))
}

pub(crate) async fn get_schedule(
    store: Store,
    Params(Id { id }): Params<Id>,
) -> ApiResult<ScheduleDetails> {
    let schedule = run_read(store.cluster.find_schedule(&id)).await?;
    let mut schedule =
        schedule.ok_or_else(|| ApiError::not_found(format!("there is no schedule `{id}`")))?;
    let arguments = store.format_arguments(&schedule.function, schedule.arguments.take());
    Ok(Json(ScheduleDetails { schedule: schedule.into(), arguments }))
}

pub(crate) async fn run_schedule(store: Store, Params(Id { id }): Params<Id>) -> ApiResult<Value> {
    store.change_item(("ran", "schedule"), id, |it, id| it.run_schedule_now(id)).await
}

pub(crate) async fn pause_schedule(
    store: Store,
    Params(Id { id }): Params<Id>,
) -> ApiResult<Value> {
    store.change_item(("paused", "schedule"), id, |it, id| it.pause_schedule(id)).await
}

pub(crate) async fn resume_schedule(
    store: Store,
    Params(Id { id }): Params<Id>,
) -> ApiResult<Value> {
    store.change_item(("resumed", "schedule"), id, |it, id| it.resume_schedule(id)).await
}

pub(crate) async fn delete_schedule(
    store: Store,
    Params(Id { id }): Params<Id>,
) -> ApiResult<Value> {
    store.change_item(("deleted", "schedule"), id, |it, id| it.delete_schedule(id)).await
}
