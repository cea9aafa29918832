//! The jitter of cluster jobs and stored schedules.

use springtide_schedule::rules::compute_jitter;

use crate::time::{millis_to_nanos, nanos_to_millis};

/// When the occurrence at `planned_at` is due, in milliseconds. Every replica must compute the same
/// time, or the earliest would always win, so the seed is made of `name` and `created_at`.
pub(crate) fn add_jitter(planned_at: i64, max_jitter: i64, name: &str, created_at: i64) -> i64 {
    let mix = |hash: u64, byte: u8| hash.wrapping_mul(31).wrapping_add(byte.into());
    let seed = name.bytes().fold(created_at.cast_unsigned(), mix);
    let jitter = compute_jitter(seed, millis_to_nanos(planned_at), millis_to_nanos(max_jitter));
    planned_at + nanos_to_millis(jitter)
}
