//! Applies the application's change to one schedule, on any connection.

use springtide::cluster::backend::{ScheduleCommand, ScheduleDefinition, TriggerSpec};

use super::plan::Planner;
use crate::context::Context;
use crate::database::Session;
use crate::store::insert::CallRow;
use crate::store::schedules::{self, ScheduleRecord};
use crate::time::duration_to_millis;

/// In a transaction of its own.
pub(crate) async fn commit_command(
    context: &Context,
    id: &str,
    command: ScheduleCommand,
) -> sqlx::Result<bool> {
    let mut transaction = context.database.begin().await?;
    match apply_command(&mut transaction.as_session(), id, command).await {
        Ok(result) => {
            transaction.commit().await?;
            context.signals.schedule_changed.notify_one();
            Ok(result)
        }
        Err(error) => Err(transaction.abort(error).await),
    }
}

/// Returns whether an upsert created the schedule, or whether any other command found it.
///
/// The row is locked, except on a connection in autocommit mode. There the write fails if the
/// row's version has changed, and the command is repeated.
pub(crate) async fn apply_command(
    session: &mut Session<'_>,
    id: &str,
    command: ScheduleCommand,
) -> sqlx::Result<bool> {
    let update: fn(&mut Planner<'_>) = match command {
        ScheduleCommand::Upsert(definition) => {
            return upsert_schedule(session, id, *definition).await;
        }
        ScheduleCommand::Delete => return schedules::delete_schedule(session, id).await,
        ScheduleCommand::Pause => |planner| planner.pause(),
        ScheduleCommand::Resume => |planner| planner.resume(),
        ScheduleCommand::RunNow => |planner| planner.request_run(),
    };
    while let Some(mut record) = schedules::lock_record(session, id).await? {
        let trigger = TriggerSpec::parse(&record.trigger_text)
            .map_err(|reason| sqlx::Error::Decode(reason.into()))?;
        let mut planner = Planner::new(&trigger, &mut record);
        update(&mut planner);
        planner.update_due_time();
        if schedules::update_records(session, &[record]).await? == 1 {
            return Ok(true);
        }
    }
    Ok(false)
}

async fn upsert_schedule(
    session: &mut Session<'_>,
    id: &str,
    definition: ScheduleDefinition,
) -> sqlx::Result<bool> {
    let ScheduleDefinition { trigger, call, missed, overlap, jitter } = definition;
    let (call, jitter) = (CallRow::new(call), duration_to_millis(jitter));
    loop {
        let stored = schedules::lock_record(session, id).await?;
        let is_new = stored.is_none();
        let record = match stored {
            Some(record) => record,
            None => ScheduleRecord::new(id, schedules::read_time(session).await?),
        };
        let mut record = ScheduleRecord { missed, overlap, jitter, ..record };
        Planner::set_trigger(&trigger, &mut record).update_due_time();
        if schedules::write_definition(session, &record, &call).await? {
            return Ok(is_new);
        }
    }
}
