//! Reads each due schedule from SQLite as one JSON cell, because sqlx allocates every cell under
//! SQLite's global mutex.
//!
//! Due schedules fired at 0.41 of the drain rate without this, and at 0.51 with it. That was measured
//! together with the `jsonb` rows of `{input}`, so the gain is that of both.

use super::record::{PolicyName, ScheduleRecord, select_record};
use crate::database::{Query, Session};

/// At most `limit` records, the most overdue ones.
pub(super) async fn read_due_records(
    session: &mut Session<'_>,
    limit: usize,
) -> sqlx::Result<Vec<ScheduleRecord>> {
    // `decode_record` lists the values in the same order.
    const READ: &str = concat!(
        "SELECT json_array(
             json_array(now, version, created_at, max_seen_at, jitter),
             json_array(argument_size, call_count, skipped_count, missed_count),
             json_array(is_paused, is_replaying, has_unfinished_call),
             json_array(due_at, next_planned_at, manual_planned_at, last_planned_at,
                 last_stored_at, last_finished_at),
             json_array(id, trigger_text, missed, overlap, function_name, pending),
             json_array(context, last_call_id)) FROM (",
        select_record!(),
        " FROM {schedules} WHERE due_at <= {now} ORDER BY due_at LIMIT $1)"
    );

    let rows: Vec<(String,)> = session.fetch_all(Query::new(READ).bind(limit)).await?;
    let records: serde_json::Result<_> = rows.iter().map(|(json,)| decode_record(json)).collect();
    records.map_err(|error| sqlx::Error::Decode(error.into()))
}

fn decode_record(json: &str) -> serde_json::Result<ScheduleRecord> {
    type Groups = (
        [i64; 5],
        (usize, u64, u64, u64),
        [u8; 3],
        [Option<i64>; 6],
        [String; 6],
        [Option<String>; 2],
    );
    let (
        [now, version, created_at, max_seen_at, jitter],
        (argument_size, call_count, skipped_count, missed_count),
        [is_paused, is_replaying, has_unfinished_call],
        [
            due_at,
            next_planned_at,
            manual_planned_at,
            last_planned_at,
            last_stored_at,
            last_finished_at,
        ],
        [id, trigger_text, missed, overlap, function_name, pending],
        [context, last_call_id],
    ): Groups = serde_json::from_str(json)?;
    Ok(ScheduleRecord {
        now,
        id,
        version,
        created_at,
        max_seen_at,
        trigger_text,
        missed: PolicyName(missed).into(),
        overlap: PolicyName(overlap).into(),
        jitter,
        function_name,
        context: context.map(String::into_bytes),
        argument_size,
        is_paused: is_paused != 0,
        is_replaying: is_replaying != 0,
        due_at,
        next_planned_at,
        pending: pending.into(),
        manual_planned_at,
        last_planned_at,
        last_stored_at,
        last_call_id,
        has_unfinished_call: has_unfinished_call != 0,
        last_finished_at,
        call_count,
        skipped_count,
        missed_count,
    })
}
