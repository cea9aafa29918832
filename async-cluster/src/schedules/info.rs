//! Describes schedules to the application.

use springtide::JobStatus;
use springtide::cluster::ScheduleInfo;
use springtide::cluster::backend::TriggerSpec;

use super::plan::Planner;
use crate::database::Database;
use crate::store::schedules::{self, ListedSchedule};
use crate::time::{millis_to_duration, millis_to_timestamp};

/// At most `limit` schedules, from `first_id` on.
pub(crate) async fn list_schedules(
    database: &Database,
    first_id: &str,
    limit: usize,
) -> sqlx::Result<Vec<ScheduleInfo>> {
    let rows = schedules::list_schedules(database, first_id, limit).await?;
    Ok(rows.into_iter().map(describe_schedule).collect())
}

fn describe_schedule(ListedSchedule { mut record, arguments }: ListedSchedule) -> ScheduleInfo {
    let trigger = TriggerSpec::parse(&record.trigger_text).ok();
    let is_finished =
        trigger.as_ref().is_some_and(|trigger| Planner::new(trigger, &mut record).is_finished());
    let mut info = ScheduleInfo::new(
        record.id,
        trigger.as_ref().map(TriggerSpec::to_info),
        millis_to_timestamp(record.created_at),
    );
    if is_finished {
        info.status = JobStatus::Finished;
    } else if record.is_paused {
        info.status = JobStatus::Paused;
    } else {
        info.next_run = record.next_planned_at.map(millis_to_timestamp);
    }
    info.function = record.function_name;
    info.arguments = serde_json::from_slice(&arguments).unwrap_or_default();
    info.missed = record.missed;
    info.overlap = record.overlap;
    info.jitter = millis_to_duration(record.jitter);
    info.last_planned = record.last_planned_at.map(millis_to_timestamp);
    info.last_call_id = record.last_call_id;
    info.call_count = record.call_count;
    info.skipped_count = record.skipped_count;
    info.missed_count = record.missed_count;
    info
}
