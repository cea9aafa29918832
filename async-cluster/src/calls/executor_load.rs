//! How many calls a replica claims for one executor.

use std::collections::VecDeque;
use std::time::Duration;

use springtide::cluster::backend::Capacity;
use tokio::time::Instant;

/// Applies whatever the executor's limit is, so that memory is bounded and other replicas get calls.
const MAX_CLAIMED: usize = 4096;
const MAX_PREFETCHED: usize = 2048;
/// Nothing is prefetched while the claimed calls' arguments exceed this.
const MAX_PREFETCH_BYTES: usize = 64 << 20;
/// Beyond its limit, an executor is given as many calls as it finished in this period. So short
/// calls do not wait for the database, and long ones are left to other replicas.
const PREFETCH_WINDOW: Duration = Duration::from_millis(250);
const REJECTION_BACKOFF: Duration = Duration::from_millis(100);

pub(super) struct ExecutorLoad {
    /// Including the calls of claims that are in flight.
    pub(super) claimed_count: usize,
    pub(super) claimed_bytes: usize,
    /// Below the executor's limit while it cannot start that many, as when `async fn` calls block
    /// their threads.
    observed_limit: usize,
    finish_times: VecDeque<Instant>,
    rejected_at: Option<Instant>,
}

/// The claimed calls of one executor at one moment.
#[derive(Clone, Copy, Default)]
pub(super) struct StartCounts {
    /// Without those that are waiting for another call's result.
    pub(super) running: usize,
    pub(super) unstarted: usize,
    /// Whether one of those has waited so long that another replica may start it sooner.
    pub(super) is_stalled: bool,
}

impl Default for ExecutorLoad {
    fn default() -> Self {
        Self {
            claimed_count: 0,
            claimed_bytes: 0,
            observed_limit: MAX_CLAIMED,
            finish_times: VecDeque::new(),
            rejected_at: None,
        }
    }
}

impl ExecutorLoad {
    /// `suspended_count` calls are waiting for other calls' results, and hold no permit.
    pub(super) fn get_free_capacity(
        &self,
        capacity: Capacity,
        suspended_count: usize,
        now: Instant,
    ) -> usize {
        if self.get_remaining_backoff(now).is_some() {
            return 0;
        }
        (self.get_target_count(capacity, now) + suspended_count).saturating_sub(self.claimed_count)
    }

    /// For how much longer nothing is claimed after a rejection.
    pub(super) fn get_remaining_backoff(&self, now: Instant) -> Option<Duration> {
        Some(self.rejected_at? + REJECTION_BACKOFF - now).filter(|remaining| !remaining.is_zero())
    }

    /// Adapts to `counts`, and returns how many unstarted calls to release.
    pub(super) fn observe_starts(
        &mut self,
        counts: StartCounts,
        capacity: Capacity,
        now: Instant,
    ) -> usize {
        // Calls that queue behind in-memory calls would only lose their position.
        let is_behind_other_calls = capacity.queued_count > counts.unstarted;
        if counts.unstarted == 0 || is_behind_other_calls {
            self.observed_limit = MAX_CLAIMED.min(self.observed_limit * 2);
        } else if counts.is_stalled {
            self.observed_limit = counts.running.max(1);
        }
        let excess = (counts.running + counts.unstarted)
            .saturating_sub(self.get_target_count(capacity, now));
        if counts.is_stalled { excess } else { 0 }
    }

    pub(super) fn record_finish(&mut self, now: Instant) {
        if self.finish_times.len() == MAX_PREFETCHED {
            self.finish_times.pop_front();
        }
        self.finish_times.push_back(now);
    }

    /// The executor is full of other calls.
    pub(super) fn record_rejection(&mut self, now: Instant) {
        self.rejected_at = Some(now);
    }

    fn get_target_count(&self, capacity: Capacity, now: Instant) -> usize {
        let expired_count = self.finish_times.partition_point(|at| now - *at > PREFETCH_WINDOW);
        let can_prefetch = self.claimed_bytes < MAX_PREFETCH_BYTES;
        let prefetch_count = if can_prefetch { self.finish_times.len() - expired_count } else { 0 };
        let accepted_count =
            capacity.max_running.saturating_add(prefetch_count.min(capacity.max_queued));
        accepted_count.min(self.observed_limit + prefetch_count).min(MAX_CLAIMED)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_capacity(max_running: usize, max_queued: usize) -> Capacity {
        Capacity { max_running, max_queued, queued_count: 0 }
    }

    #[test]
    fn prefetches_only_while_calls_are_finishing() {
        let (now, capacity) = (Instant::now(), create_capacity(4, 10_000));
        let mut load = ExecutorLoad { claimed_count: 1, ..ExecutorLoad::default() };
        assert_eq!(load.get_free_capacity(capacity, 0, now), 3);
        assert_eq!(load.get_free_capacity(capacity, 1, now), 4);

        (0..5000).for_each(|_| load.record_finish(now));
        assert_eq!(load.get_free_capacity(capacity, 0, now), 3 + MAX_PREFETCHED);
        assert_eq!(load.get_free_capacity(create_capacity(4, 2), 0, now), 5);
        assert_eq!(load.get_free_capacity(capacity, 0, now + PREFETCH_WINDOW * 2), 3);
        load.claimed_bytes = MAX_PREFETCH_BYTES;
        assert_eq!(load.get_free_capacity(capacity, 0, now), 3);
    }

    #[test]
    fn backs_off_after_rejection() {
        let (now, capacity) = (Instant::now(), create_capacity(usize::MAX, 0));
        let mut load = ExecutorLoad::default();
        load.record_rejection(now);
        assert_eq!(load.get_free_capacity(capacity, 0, now), 0);
        assert_eq!(load.get_free_capacity(capacity, 0, now + REJECTION_BACKOFF), MAX_CLAIMED);
    }

    #[test]
    fn releases_stalled_calls_and_recovers_afterwards() {
        let (now, capacity) = (Instant::now(), create_capacity(512, 10_000));
        let stalled = StartCounts { running: 2, unstarted: 198, is_stalled: true };
        let mut load = ExecutorLoad::default();
        assert_eq!(
            load.observe_starts(StartCounts { is_stalled: false, ..stalled }, capacity, now),
            0
        );
        assert_eq!(
            load.observe_starts(stalled, Capacity { queued_count: 900, ..capacity }, now),
            0
        );
        assert_eq!(load.observe_starts(stalled, capacity, now), 198);
        assert_eq!(load.get_free_capacity(capacity, 0, now), 2);

        for _ in 0..8 {
            load.observe_starts(StartCounts::default(), capacity, now);
        }
        assert_eq!(load.get_free_capacity(capacity, 0, now), 512);
    }
}
