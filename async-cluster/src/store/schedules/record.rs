//! A schedule's row as a record, and the columns that it is read from.

use std::str::FromStr;

use springtide_schedule::{Missed, Overlap};
use sqlx::FromRow;

/// A schedule as the database had it at `now`, without its call's arguments.
#[derive(Clone, Debug, Default, PartialEq, Eq, FromRow)]
pub(crate) struct ScheduleRecord {
    pub(crate) now: i64,
    #[sqlx(try_from = "Vec<u8>")]
    pub(crate) id: String,
    /// Zero until it is stored.
    pub(crate) version: i64,
    pub(crate) created_at: i64,
    pub(crate) max_seen_at: i64,
    #[sqlx(try_from = "Vec<u8>")]
    pub(crate) trigger_text: String,
    #[sqlx(try_from = "PolicyName")]
    pub(crate) missed: Missed,
    #[sqlx(try_from = "PolicyName")]
    pub(crate) overlap: Overlap,
    pub(crate) jitter: i64,
    pub(crate) function_name: String,
    pub(crate) context: Option<Vec<u8>>,
    #[sqlx(try_from = "i64")]
    pub(crate) argument_size: usize,
    pub(crate) is_paused: bool,
    pub(crate) is_replaying: bool,
    pub(crate) due_at: Option<i64>,
    pub(crate) next_planned_at: Option<i64>,
    #[sqlx(try_from = "String")]
    pub(crate) pending: PlannedTimes,
    pub(crate) manual_planned_at: Option<i64>,
    pub(crate) last_planned_at: Option<i64>,
    pub(crate) last_stored_at: Option<i64>,
    pub(crate) last_call_id: Option<String>,
    /// Whether the call `last_call_id` is waiting or running.
    pub(crate) has_unfinished_call: bool,
    /// When that call finished, unless it has been deleted since.
    pub(crate) last_finished_at: Option<i64>,
    #[sqlx(try_from = "i64")]
    pub(crate) call_count: u64,
    #[sqlx(try_from = "i64")]
    pub(crate) skipped_count: u64,
    #[sqlx(try_from = "i64")]
    pub(crate) missed_count: u64,
}

impl ScheduleRecord {
    pub(crate) fn new(id: &str, now: i64) -> Self {
        Self { now, id: id.to_owned(), created_at: now, ..Self::default() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct PlannedTimes(pub(crate) Vec<i64>);

impl From<String> for PlannedTimes {
    fn from(json: String) -> Self {
        Self(serde_json::from_str(&json).unwrap_or_default())
    }
}

#[derive(sqlx::Type)]
#[sqlx(transparent, no_pg_array)]
pub(super) struct PolicyName(pub(super) String);

/// An unknown name reads as the default, because an error would stop every schedule of its batch.
macro_rules! impl_from_policy_name {
    ($($policy:ty),*) => {$(
        impl From<PolicyName> for $policy {
            fn from(name: PolicyName) -> Self {
                Self::from_str(&name.0).unwrap_or_default()
            }
        }
    )*};
}

impl_from_policy_name!(Missed, Overlap);

macro_rules! select_record {
    () => {
        "SELECT {now} AS now, id, version, created_at, max_seen_at, trigger_text, missed, overlap,
             jitter, function_name, context, is_paused, is_replaying, due_at, next_planned_at,
             pending, manual_planned_at, last_planned_at, last_stored_at, last_call_id, call_count,
             skipped_count, missed_count, CAST(octet_length(arguments) AS bigint) AS argument_size,
             (SELECT priority FROM {calls} WHERE id = last_call_id) IS NOT NULL AS has_unfinished_call,
             (SELECT finished_at FROM {finished_calls} WHERE id = last_call_id) AS last_finished_at"
    };
}
pub(super) use select_record;
