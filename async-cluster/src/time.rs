//! Sleeping, the wall clock, and the milliseconds in which the database stores time.

use std::time::Duration;

use jiff::Timestamp;
use springtide::cluster::backend::TestClock;
use springtide_schedule::rules::Nanos;
use tokio::time::Instant;

const NANOS_PER_MILLI: Nanos = 1_000_000;

/// Longer durations are truncated, so that no sum overflows or leaves a database's date range.
const MAX_DURATION: Duration = Duration::from_hours(1000 * 365 * 24);

/// Disables a periodic task. [`sleep_until`] treats over an eighth of it as infinite, which covers
/// the intervals that are derived from `dead_after`.
pub(crate) const NEVER: Duration = Duration::from_hours(400 * 365 * 24);

/// Starts no timer for [`NEVER`], because a virtual clock would jump to its deadline.
pub(crate) async fn sleep_until(deadline: Instant) {
    if deadline > Instant::now() + NEVER / 8 {
        return std::future::pending().await;
    }
    tokio::time::sleep_until(deadline).await;
}

pub(crate) async fn sleep(duration: Duration) {
    sleep_until(Instant::now() + duration.min(NEVER)).await;
}

/// This machine's time, or the test's.
pub(crate) fn read_wall_clock() -> Timestamp {
    TestClock::find_current().map_or_else(Timestamp::now, |clock| clock.read_time())
}

/// Rounds up, so that nothing starts early.
pub(crate) fn duration_to_millis(duration: Duration) -> i64 {
    i64::try_from(duration.min(MAX_DURATION).as_nanos().div_ceil(1_000_000)).unwrap_or(i64::MAX)
}

/// For adding to `{now}`, which is rounded down: a nonzero delay gets one more millisecond. A
/// test's clock moves in whole milliseconds.
pub(crate) fn delay_to_millis(delay: Duration) -> i64 {
    duration_to_millis(delay) + i64::from(!delay.is_zero() && TestClock::find_current().is_none())
}

/// Rounds up, so that nothing starts early.
pub(crate) fn timestamp_to_millis(timestamp: Timestamp) -> i64 {
    timestamp.as_millisecond() + i64::from(timestamp.subsec_nanosecond() % 1_000_000 > 0)
}

/// Zero for a negative count.
pub(crate) fn millis_to_duration(millis: i64) -> Duration {
    Duration::from_millis(u64::try_from(millis).unwrap_or(0))
}

/// Saturates.
pub(crate) fn millis_to_timestamp(millis: i64) -> Timestamp {
    let limit = if millis < 0 { Timestamp::MIN } else { Timestamp::MAX };
    Timestamp::from_millisecond(millis).unwrap_or(limit)
}

/// Saturates.
pub(crate) fn millis_to_nanos(millis: i64) -> Nanos {
    millis.saturating_mul(NANOS_PER_MILLI)
}

pub(crate) fn nanos_to_millis(nanos: Nanos) -> i64 {
    nanos / NANOS_PER_MILLI
}
