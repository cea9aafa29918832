//! The rank from which a function's ready calls are read.
//!
//! PostgreSQL keeps the index entries of claimed calls until it can vacuum them, which any open
//! transaction prevents. A read from the first rank visits them all, so most reads start later. Each
//! bound expires, because a call that is committed late or recovered can have any rank.
//!
//! After ten minutes at 2,000 calls a second beside such a transaction, the p50 start latency was 2.1 s
//! without the floor and 29 ms with it. That includes the gain of the audit's unlocked listing.

use std::time::Duration;

use tokio::time::Instant;

const CONTINUATION_LIFETIME: Duration = Duration::from_secs(1);

/// After a read from the first rank that has taken this long, the next one waits for
/// [`SCAN_INTERVAL_FACTOR`] times its duration, up to [`MAX_SCAN_INTERVAL`].
const SLOW_SCAN_DURATION: Duration = Duration::from_millis(20);
const SCAN_INTERVAL_FACTOR: u32 = 20;
const MAX_SCAN_INTERVAL: Duration = Duration::from_secs(10);
/// Until then, reads start this many milliseconds before the last claimed call.
const LOOKBACK: i64 = 1000;

#[derive(Default)]
pub(super) struct Cursor {
    /// Where the last claim ended, if it left calls.
    continuation: Option<Bound>,
    /// Where other reads start while those from the first rank are slow.
    floor: Option<Bound>,
}

#[derive(Clone, Copy)]
struct Bound {
    rank: i64,
    expires_at: Instant,
}

/// What one claim has read.
#[derive(Clone, Copy, Default)]
pub(super) struct Scan {
    /// Of its last call.
    pub(super) last_rank: Option<i64>,
    /// Whether it ended at its maximum count or size.
    pub(super) is_full: bool,
    pub(super) duration: Duration,
}

impl Cursor {
    pub(super) fn get_min_rank(&self, now: Instant) -> i64 {
        let mut bounds = self.continuation.iter().chain(&self.floor);
        bounds.find(|bound| now < bound.expires_at).map_or(i64::MIN, |bound| bound.rank)
    }

    /// Records a claim that started at `min_rank`. Returns whether another one is to follow.
    pub(super) fn record_scan(&mut self, min_rank: i64, scan: Scan, now: Instant) -> bool {
        let continued = self.continuation.take().filter(|bound| bound.rank == min_rank);
        let is_first = min_rank == i64::MIN || self.floor.is_some_and(|it| it.rank == min_rank);
        let expires_at =
            continued.map(|it| it.expires_at).or(is_first.then(|| now + CONTINUATION_LIFETIME));
        let end = scan.last_rank.filter(|_| scan.is_full).zip(expires_at);
        self.continuation = end.map(|(rank, expires_at)| Bound { rank, expires_at });

        let rank = scan.last_rank.map(|rank| rank - LOOKBACK).or(self.floor.map(|it| it.rank));
        let expires_at = if min_rank == i64::MIN {
            let interval = MAX_SCAN_INTERVAL.min(scan.duration * SCAN_INTERVAL_FACTOR);
            (scan.duration >= SLOW_SCAN_DURATION).then(|| now + interval)
        } else {
            self.floor.map(|floor| floor.expires_at)
        };
        self.floor = rank.zip(expires_at).map(|(rank, expires_at)| Bound { rank, expires_at });
        scan.is_full || !is_first
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MILLISECOND: Duration = Duration::from_millis(1);

    fn create_scan(last_rank: i64, is_full: bool, millis: u32) -> Scan {
        Scan { last_rank: Some(last_rank), is_full, duration: MILLISECOND * millis }
    }

    #[test]
    fn continues_a_full_claim_and_then_reads_from_the_first_rank() {
        let (now, mut cursor) = (Instant::now(), Cursor::default());
        assert!(cursor.record_scan(i64::MIN, create_scan(10, true, 1), now));
        assert!(cursor.record_scan(10, create_scan(20, true, 1), now + MILLISECOND));
        assert_eq!(cursor.get_min_rank(now + MILLISECOND), 20);
        assert_eq!(cursor.get_min_rank(now + CONTINUATION_LIFETIME), i64::MIN);

        assert!(cursor.record_scan(20, create_scan(30, false, 1), now));
        assert_eq!(cursor.get_min_rank(now), i64::MIN);
        assert!(!cursor.record_scan(i64::MIN, Scan::default(), now));
    }

    #[test]
    fn repeats_a_slow_read_from_the_first_rank_only_after_an_interval() {
        let (now, mut cursor) = (Instant::now(), Cursor::default());
        assert!(!cursor.record_scan(i64::MIN, create_scan(5000, false, 100), now));
        assert_eq!(cursor.get_min_rank(now), 4000);
        assert!(!cursor.record_scan(4000, create_scan(6000, false, 1), now + MILLISECOND * 1000));
        assert_eq!(cursor.get_min_rank(now + MILLISECOND * 1999), 5000);
        assert_eq!(cursor.get_min_rank(now + MILLISECOND * 2000), i64::MIN);

        cursor.record_scan(i64::MIN, create_scan(7000, false, 5000), now);
        assert_eq!(cursor.get_min_rank(now + MAX_SCAN_INTERVAL), i64::MIN);
        cursor.record_scan(i64::MIN, create_scan(8000, false, 1), now);
        assert_eq!(cursor.get_min_rank(now), i64::MIN);
    }
}
