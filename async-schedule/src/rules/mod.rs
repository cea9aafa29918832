//! When a job runs, as pure functions. The local scheduler and the cluster both decide with these.
//!
//! | Question | Rule |
//! |---|---|
//! | When is the next occurrence? | [`Recurrence`] |
//! | Which overdue occurrences run? | [`apply_missed_policy`] |
//! | What if the previous run has not finished? | [`apply_overlap_policy`] |
//! | How long does jitter delay a run? | [`compute_jitter`] |
//! | Where does a cron job resume after the clock is set back? | [`find_resume_time`] |

mod missed;
mod recurrence;

use jiff::Timestamp;

pub use self::missed::{CatchUp, MAX_COUNTED, MAX_REPLAYED, Occurrences, apply_missed_policy};
pub use self::recurrence::{Recurrence, Series, ZonedCalendar, ZonedCron};
use crate::{Cron, Overlap};

/// Nanoseconds: since the Unix epoch, or as a duration. Instants saturate in 1677 and 2262.
pub type Nanos = i64;

const SECOND: Nanos = 1_000_000_000;
const MILLISECOND: Nanos = 1_000_000;

/// A backward step of the clock up to this size, such as NTP makes, repeats no occurrence.
pub const MAX_IGNORED_STEP: Nanos = 60 * SECOND;

/// A backward step of this size is a correction: what the clock showed before it does not count.
const MIN_CORRECTION: Nanos = 3 * 3600 * SECOND;

/// Converts `timestamp`, saturating.
///
/// ```
/// assert_eq!(springtide_schedule::rules::to_nanos("1970-01-01T00:00:01Z".parse()?), 1_000_000_000);
/// # Ok::<(), jiff::Error>(())
/// ```
#[inline]
pub fn to_nanos(timestamp: Timestamp) -> Nanos {
    timestamp
        .as_second()
        .saturating_mul(SECOND)
        .saturating_add(timestamp.subsec_nanosecond().into())
}

/// The inverse of [`to_nanos`].
///
/// ```
/// assert_eq!(springtide_schedule::rules::to_timestamp(0), jiff::Timestamp::UNIX_EPOCH);
/// ```
#[inline]
pub fn to_timestamp(nanos: Nanos) -> Timestamp {
    Timestamp::UNIX_EPOCH + jiff::SignedDuration::from_nanos(nanos)
}

/// What [`apply_overlap_policy`] decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OverlapAction {
    /// Start the occurrence now.
    Start,
    /// Start it when the active run finishes.
    Queue,
    /// Count it as skipped.
    Skip,
}

/// Decides about an occurrence that is due during a run. `has_queued_run` is whether an earlier
/// occurrence already waits for that run, so the first overlapped occurrence is the queued one.
///
/// ```
/// use springtide_schedule::Overlap;
/// use springtide_schedule::rules::{OverlapAction, apply_overlap_policy};
///
/// assert_eq!(apply_overlap_policy(Overlap::Queue, false), OverlapAction::Queue);
/// assert_eq!(apply_overlap_policy(Overlap::Queue, true), OverlapAction::Skip);
/// ```
pub fn apply_overlap_policy(policy: Overlap, has_queued_run: bool) -> OverlapAction {
    match policy {
        Overlap::Allow => OverlapAction::Start,
        Overlap::Queue if !has_queued_run => OverlapAction::Queue,
        Overlap::Queue | Overlap::Skip => OverlapAction::Skip,
    }
}

/// The delay of the occurrence at `planned`: whole milliseconds, below `max_jitter`.
///
/// It depends only on its arguments, so replicas that share a job's `seed` agree on it, and so do
/// two triggers that name the same instant.
///
/// ```
/// use springtide_schedule::rules::compute_jitter;
///
/// assert!((0..5_000_000).contains(&compute_jitter(7, 1_000, 5_000_000)));
/// assert_eq!(compute_jitter(7, 1_000, 0), 0);
/// ```
#[inline]
pub fn compute_jitter(seed: u64, planned: Nanos, max_jitter: Nanos) -> Nanos {
    let max_millis = max_jitter / MILLISECOND;
    if max_millis <= 0 {
        return 0;
    }
    // Written out, because a library's generator may change between the builds of two replicas.
    let mut hash = seed ^ planned.cast_unsigned();
    for _ in 0..3 {
        hash = (hash ^ (hash >> 31)).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    }
    (hash >> 16).cast_signed() % max_millis * MILLISECOND
}

/// The time after which `cron` looks for its next occurrence, if the wall clock has shown
/// `latest_time` and now shows `now`.
///
/// As in Debian's cron, a wildcard schedule continues from `now`, and a schedule with fixed times
/// of day repeats none of them unless the clock was set back by three hours or more.
///
/// ```
/// use springtide_schedule::{Cron, rules::find_resume_time};
///
/// let hour = 3_600_000_000_000;
/// assert_eq!(find_resume_time(&Cron::parse("0 */5 * * * *")?, hour, 0), 0);
/// assert_eq!(find_resume_time(&Cron::parse("0 30 0 * * *")?, hour, 0), hour);
/// assert_eq!(find_resume_time(&Cron::parse("0 30 0 * * *")?, 24 * hour, 0), 0);
/// # Ok::<(), springtide_schedule::CronError>(())
/// ```
pub fn find_resume_time(cron: &Cron, latest_time: Nanos, now: Nanos) -> Nanos {
    let step = latest_time.saturating_sub(now);
    let waits = step <= MAX_IGNORED_STEP || (step < MIN_CORRECTION && !cron.follows_elapsed_time());
    if waits { latest_time.max(now) } else { now }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn jitter_is_uniform_over_a_regular_schedule() {
        for seed in 0..20 {
            let mut bucket_counts = [0; 10];
            for minute in 0..10_000 {
                let jitter = compute_jitter(seed, minute * 60 * SECOND, 10 * SECOND);
                bucket_counts[usize::try_from(jitter / SECOND).unwrap()] += 1;
            }
            assert!(bucket_counts.iter().all(|count| (850..1150).contains(count)), "{seed}");
        }
    }

    #[test]
    fn converts_every_instant_both_ways() {
        for nanos in [Nanos::MIN, -SECOND - 1, -1, 0, 1, Nanos::MAX] {
            assert_eq!(to_nanos(to_timestamp(nanos)), nanos);
        }
        assert_eq!(to_nanos(Timestamp::MAX), Nanos::MAX);
    }
}
