//! The rows of stored schedules. The table's definition describes each column.

mod record;
mod sqlite_cell;

use sqlx::FromRow;

pub(crate) use self::record::ScheduleRecord;
use self::record::select_record;
use super::insert::CallRow;
use crate::database::{Database, Dialect, Query, Session};

#[derive(FromRow)]
pub(crate) struct ListedSchedule {
    #[sqlx(flatten)]
    pub(crate) record: ScheduleRecord,
    pub(crate) arguments: Vec<u8>,
}

/// A call of a schedule. The rest of it is copied from the schedule's row.
pub(crate) struct ScheduledCall {
    pub(crate) id: String,
    pub(crate) schedule_id: String,
    pub(crate) context: String,
}

pub(crate) async fn read_time(session: &mut Session<'_>) -> sqlx::Result<i64> {
    Ok(session.fetch_one::<(i64,)>(Query::new("SELECT {now}")).await?.0)
}

/// Milliseconds until the first schedule is due. It may be negative. It reads one index entry.
pub(crate) async fn find_next_delay(database: &Database) -> sqlx::Result<Option<i64>> {
    const FIND: &str =
        "SELECT due_at - {now} FROM {schedules} WHERE due_at IS NOT NULL ORDER BY due_at LIMIT 1";
    Ok(database.fetch_all::<(i64,)>(Query::new(FIND)).await?.pop().map(|(delay,)| delay))
}

/// In order of id, from `first_id` on.
pub(crate) async fn list_schedules(
    database: &Database,
    first_id: &str,
    limit: usize,
) -> sqlx::Result<Vec<ListedSchedule>> {
    const LIST: &str = concat!(
        select_record!(),
        ", arguments FROM {schedules} WHERE id >= (SELECT first_id FROM {input}) ORDER BY id LIMIT $1"
    );
    let query = Query::new(LIST).bind(limit).add_utf8_column("first_id", [first_id].into_iter());
    database.fetch_all(query).await
}

/// The most overdue first, without those that another transaction has locked.
pub(crate) async fn lock_due_records(
    session: &mut Session<'_>,
    limit: usize,
) -> sqlx::Result<Vec<ScheduleRecord>> {
    const LOCK_POSTGRES: &str = "SELECT id FROM {schedules} WHERE due_at <= {now} ORDER BY due_at
         LIMIT $1 FOR UPDATE SKIP LOCKED";

    let mut records = match session.get_dialect() {
        Dialect::Postgres => lock_records(session, Query::new(LOCK_POSTGRES).bind(limit)).await?,
        // The transaction has the write lock already.
        Dialect::Sqlite => sqlite_cell::read_due_records(session, limit).await?,
    };
    records.sort_by_key(|record| record.due_at);
    Ok(records)
}

pub(crate) async fn lock_record(
    session: &mut Session<'_>,
    id: &str,
) -> sqlx::Result<Option<ScheduleRecord>> {
    let sql = match session.get_dialect() {
        // A deferred transaction that reads first fails, instead of waiting for the write lock.
        Dialect::Sqlite => {
            "UPDATE {schedules} SET version = version WHERE id {in_input} RETURNING id"
        }
        Dialect::Postgres => "SELECT id FROM {schedules} WHERE id {in_input} FOR UPDATE",
    };
    let lock = Query::new(sql).add_utf8_column("id", [id].into_iter());
    Ok(lock_records(session, lock).await?.pop())
}

/// The rows are read by a second statement, whose snapshot has the calls of the transactions that
/// held their locks before.
async fn lock_records(
    session: &mut Session<'_>,
    lock: Query<'_>,
) -> sqlx::Result<Vec<ScheduleRecord>> {
    const READ: &str = concat!(select_record!(), " FROM {schedules} WHERE id {in_input}");

    let ids: Vec<(Vec<u8>,)> = session.fetch_all(lock).await?;
    if ids.is_empty() {
        return Ok(Vec::new());
    }
    let ids = ids.iter().map(|(id,)| str::from_utf8(id).ok());
    session.fetch_all(Query::new(READ).add_utf8_column("id", ids)).await
}

/// Inserts or replaces what an upsert decides. False if the row has changed since it was read.
pub(crate) async fn write_definition(
    session: &mut Session<'_>,
    record: &ScheduleRecord,
    call: &CallRow,
) -> sqlx::Result<bool> {
    const UPSERT: &str = "INSERT INTO {schedules} AS schedule (created_at, max_seen_at, due_at,
             next_planned_at, missed, overlap, jitter, function_name, priority, debounce, max_debounce,
             id, trigger_text, limit_key, context, arguments)
         SELECT $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, input.* FROM {input} WHERE true
         ON CONFLICT (id) DO UPDATE SET version = schedule.version + 1,
             max_seen_at = excluded.max_seen_at, due_at = excluded.due_at,
             next_planned_at = excluded.next_planned_at, missed = excluded.missed,
             overlap = excluded.overlap, jitter = excluded.jitter,
             function_name = excluded.function_name, priority = excluded.priority,
             debounce = excluded.debounce, max_debounce = excluded.max_debounce,
             trigger_text = excluded.trigger_text, limit_key = excluded.limit_key,
             context = excluded.context, arguments = excluded.arguments
         WHERE schedule.version = $1";

    let (missed, overlap) = (record.missed.to_string(), record.overlap.to_string());
    let query = Query::new(UPSERT)
        .bind(record.version)
        .bind(record.created_at)
        .bind(record.max_seen_at)
        .bind(record.due_at)
        .bind(record.next_planned_at)
        .bind(&*missed)
        .bind(&*overlap)
        .bind(record.jitter)
        .bind(call.function_name)
        .bind(call.priority)
        .bind(call.debounce.map_or(0, |(delay, _)| delay))
        .bind(call.debounce.map(|(_, max_delay)| max_delay))
        .add_utf8_column("id", [&*record.id].into_iter())
        .add_utf8_column("trigger_text", [&*record.trigger_text].into_iter())
        .add_utf8_column("limit_key", [call.limit_key.as_deref()].into_iter())
        .add_utf8_column("context", [call.context.as_deref()].into_iter())
        .add_utf8_column("arguments", [&*call.arguments].into_iter());
    Ok(session.execute(query).await? == 1)
}

/// Writes the state of those `records` whose rows are unchanged, and returns their number.
pub(crate) async fn update_records(
    session: &mut Session<'_>,
    records: &[ScheduleRecord],
) -> sqlx::Result<u64> {
    macro_rules! update_schedules {
        () => {
            "UPDATE {schedules} AS schedule SET version = input.version + 1,
                 max_seen_at = input.max_seen_at, is_paused = input.is_paused <> 0,
                 is_replaying = input.is_replaying <> 0, due_at = input.due_at,
                 next_planned_at = input.next_planned_at, pending = input.pending,
                 manual_planned_at = input.manual_planned_at, last_planned_at = input.last_planned_at,
                 last_stored_at = input.last_stored_at, last_call_id = input.last_call_id,
                 call_count = input.call_count, skipped_count = input.skipped_count,
                 missed_count = input.missed_count
             FROM {input} WHERE schedule.id = input.id AND schedule.version = input.version"
        };
    }
    type IntegerColumn = (&'static str, fn(&ScheduleRecord) -> Option<i64>);
    const INTEGER_COLUMNS: [IntegerColumn; 12] = [
        ("version", |it| Some(it.version)),
        ("max_seen_at", |it| Some(it.max_seen_at)),
        ("is_paused", |it| Some(it.is_paused.into())),
        ("is_replaying", |it| Some(it.is_replaying.into())),
        ("due_at", |it| it.due_at),
        ("next_planned_at", |it| it.next_planned_at),
        ("manual_planned_at", |it| it.manual_planned_at),
        ("last_planned_at", |it| it.last_planned_at),
        ("last_stored_at", |it| it.last_stored_at),
        ("call_count", |it| Some(it.call_count.cast_signed())),
        ("skipped_count", |it| Some(it.skipped_count.cast_signed())),
        ("missed_count", |it| Some(it.missed_count.cast_signed())),
    ];

    let sql = match session.get_dialect() {
        Dialect::Sqlite => update_schedules!(),
        // Without the last condition, a hash join would read the whole table.
        Dialect::Postgres => concat!(update_schedules!(), " AND schedule.id {in_input}"),
    };
    let pending: Vec<_> = records.iter().map(|it| format!("{:?}", it.pending.0)).collect();
    let mut query = Query::new(sql)
        .add_utf8_column("id", records.iter().map(|record| &*record.id))
        .add_text_column("pending", pending.iter().map(String::as_str))
        .add_text_column("last_call_id", records.iter().map(|it| it.last_call_id.as_deref()));
    for (name, get_value) in INTEGER_COLUMNS {
        query = query.add_integer_column(name, records.iter().map(get_value));
    }
    session.execute(query).await
}

pub(crate) async fn insert_scheduled_calls(
    session: &mut Session<'_>,
    calls: &[ScheduledCall],
) -> sqlx::Result<()> {
    macro_rules! copy_calls {
        () => {
            "INSERT INTO {calls} (id, schedule_id, context, function_name, arguments, limit_key,
                 priority, state, delayed_at, run_at, debounce_deadline)
             SELECT call_id, schedule_id, input.context, function_name, arguments, limit_key,
                 priority, 'ready', {now}, {now} + debounce, {now} + max_debounce
             FROM {input} CROSS JOIN {schedules} WHERE id = schedule_id"
        };
    }

    let sql = match session.get_dialect() {
        Dialect::Sqlite => copy_calls!(),
        Dialect::Postgres => concat!(copy_calls!(), " AND id {in_input}"),
    };
    let query = Query::new(sql)
        .add_utf8_column("schedule_id", calls.iter().map(|call| &*call.schedule_id))
        .add_text_column("call_id", calls.iter().map(|call| &*call.id))
        .add_utf8_column("context", calls.iter().map(|call| &*call.context));
    session.execute(query).await.map(drop)
}

/// False if no schedule has this id.
pub(crate) async fn delete_schedule(session: &mut Session<'_>, id: &str) -> sqlx::Result<bool> {
    let query = Query::new("DELETE FROM {schedules} WHERE id {in_input}");
    Ok(session.execute(query.add_utf8_column("id", [id].into_iter())).await? == 1)
}
