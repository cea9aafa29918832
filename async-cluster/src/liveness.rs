//! What a replica may conclude from its own heartbeats.

use std::time::Duration;

use tokio::time::Instant;

/// The latest sequence of this replica's heartbeats that were recorded without a gap.
#[derive(Clone, Copy, Default)]
pub(crate) struct Liveness(Option<Sequence>);

#[derive(Clone, Copy)]
struct Sequence {
    first: Instant,
    last: Instant,
    /// The database's clock at `last`.
    database_time: i64,
}

impl Sequence {
    /// The time since `last`. A step of the database's clock counts too: like an outage, it makes
    /// every `last_seen_at` stale.
    fn compute_gap(&self, now: Instant, database_time: i64) -> Duration {
        (now - self.last).max(Duration::from_millis(database_time.abs_diff(self.database_time)))
    }
}

impl Liveness {
    pub(crate) fn record_heartbeat(
        &mut self,
        now: Instant,
        database_time: i64,
        interval: Duration,
    ) {
        let is_continued = |it: &Sequence| it.compute_gap(now, database_time) <= interval * 2;
        let first = self.0.filter(is_continued).map_or(now, |sequence| sequence.first);
        self.0 = Some(Sequence { first, last: now, database_time });
    }

    /// Whether other replicas consider this one alive, and will for another `interval`.
    pub(crate) fn is_alive(&self, now: Instant, interval: Duration) -> bool {
        self.0.is_some_and(|sequence| now - sequence.last < interval * 3)
    }

    /// After a database outage every heartbeat and lease is stale, so taking over the work of
    /// other replicas waits for 2.5 × `interval`. `database_time` is when they were read.
    pub(crate) fn can_take_over(
        &self,
        now: Instant,
        database_time: i64,
        interval: Duration,
    ) -> bool {
        self.0.is_some_and(|sequence| {
            sequence.compute_gap(now, database_time) <= interval * 3 / 2
                && sequence.last - sequence.first >= interval * 5 / 2
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const INTERVAL: Duration = Duration::from_secs(2);

    /// Each heartbeat is a second on the monotonic clock, and one on the database's.
    fn list_takeover_decisions<const N: usize>(heartbeats: [(u32, i64); N]) -> [bool; N] {
        let (start, mut liveness) = (Instant::now(), Liveness::default());
        heartbeats.map(|(second, database_second)| {
            let now = start + Duration::from_secs(second.into());
            liveness.record_heartbeat(now, database_second * 1000, INTERVAL);
            assert!(!liveness.can_take_over(now + INTERVAL * 2, database_second * 1000, INTERVAL));
            liveness.can_take_over(now, database_second * 1000, INTERVAL)
        })
    }

    #[test]
    fn takeover_waits_after_start_and_after_outage() {
        let heartbeats = [0, 2, 4, 6, 8, 20, 22, 24, 26].map(|second| (second, second.into()));
        let expected = [false, false, false, true, true, false, false, false, true];
        assert_eq!(list_takeover_decisions(heartbeats), expected);
    }

    #[test]
    fn takeover_waits_after_clock_step() {
        let heartbeats = [(0, 0), (3, 3), (6, 6), (8, 900), (11, 903), (14, 906)];
        assert_eq!(list_takeover_decisions(heartbeats), [false, false, true, false, false, true]);
    }
}
