//! What an executor has done so far.

use std::time::Duration;

use super::counters::{StopCounters, Totals};
use super::dispatcher::State;
use super::{EffectiveLimits, Stall};
use crate::task::FunctionTable;

/// Bucket `n` counts the times below 2ⁿ µs; the last takes all the rest, from 18 minutes up.
const BUCKET_COUNT: usize = 32;

/// An executor at one moment. The counts are since start-up, and each attempt of a call that is
/// retried counts as a call.
///
/// ```
/// # let runtime = springtide::Runtime::builder().start()?;
/// let executor = runtime.executor("default").unwrap();
/// executor.spawn_blocking(|| ()).join()?;
///
/// let stats = executor.stats();
/// assert_eq!((stats.completed, stats.active, stats.queued), (1, 0, 0));
/// # Ok::<(), anyhow::Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ExecutorStats {
    /// Calls that have a permit, and so are running or about to.
    pub active: usize,
    /// Calls that wait for one.
    pub queued: usize,
    /// Calls that wait for their function's `max_concurrency`, `rate_limit` or `debounce`. They
    /// count towards `queue_capacity`, but are not `queued`.
    pub limited: usize,
    /// The maximum number of permits, or `None` if there is no limit. For a pool
    /// with no size, it is the limit for `fn` calls plus that for `async fn` calls.
    pub max_active: Option<usize>,
    /// The maximum number of calls that may wait.
    pub queue_capacity: usize,
    /// Threads that the executor has started and that have not exited.
    pub threads: usize,
    /// Calls whose body ran and has ended, in whatever way.
    pub completed: u64,
    /// Those of them that returned an `Err` or panicked.
    pub failed: u64,
    /// Calls that were rejected or discarded.
    pub rejected: u64,
    /// Calls that were cancelled, or stopped by shutdown.
    pub cancelled: u64,
    /// Calls that exceeded their timeout.
    pub timed_out: u64,
    /// From a call being made to its start.
    pub queue_wait: Timing,
    /// From a call's start to its end.
    pub run_time: Timing,
    /// Present from when it is reported as stalled until it finishes a call.
    pub stall: Option<Stall>,
}

/// How long a sample of calls took: each calling thread's first 16, and then one in 16.
///
/// ```
/// # let runtime = springtide::Runtime::builder().start()?;
/// # let executor = runtime.executor("default").unwrap();
/// let duration = std::time::Duration::from_millis(2);
/// executor.spawn_blocking(move || std::thread::sleep(duration)).join()?;
/// assert!(executor.stats().run_time.mean().unwrap() >= duration);
/// # Ok::<(), anyhow::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Timing {
    total: Duration,
    buckets: [u64; BUCKET_COUNT],
}

impl Timing {
    /// How many calls were timed.
    pub fn samples(&self) -> u64 {
        self.buckets.iter().sum()
    }

    /// Their times added up.
    pub fn total(&self) -> Duration {
        self.total
    }

    /// Their mean, if there are any.
    pub fn mean(&self) -> Option<Duration> {
        self.total.as_nanos().checked_div(self.samples().into()).map(Duration::from_nanos_u128)
    }

    /// A histogram: each bucket's upper bound, which doubles from 1 µs, and its own count. The
    /// last bucket's bound is [`Duration::MAX`].
    pub fn buckets(&self) -> impl Iterator<Item = (Duration, u64)> {
        let bounds = (0..BUCKET_COUNT - 1).map(|power| Duration::from_micros(1 << power));
        bounds.chain([Duration::MAX]).zip(self.buckets)
    }

    pub(super) fn record(&mut self, time: Duration) {
        let bucket = (u128::BITS - time.as_micros().leading_zeros()) as usize;
        self.buckets[bucket.min(BUCKET_COUNT - 1)] += 1;
        self.total = self.total.saturating_add(time);
    }

    pub(super) fn merge(&mut self, other: &Self) {
        for (count, other_count) in self.buckets.iter_mut().zip(other.buckets) {
            *count += other_count;
        }
        self.total = self.total.saturating_add(other.total);
    }
}

impl ExecutorStats {
    pub(super) fn new(
        state: &State,
        stops: &FunctionTable<StopCounters>,
        threads: usize,
        stall: Option<Stall>,
    ) -> Self {
        let (State { queue, counters, .. }, bounds) = (state, state.queue.bounds());
        let Totals { completed, failed, rejected, cancelled, timed_out, queue_wait, run_time } =
            Totals::sum(counters.iter(), stops.iter());
        let limited = queue.count_parked().min(queue.count_queued());
        Self {
            active: queue.count_holders(),
            queued: queue.count_queued() - limited,
            limited,
            max_active: EffectiveLimits::from_bounds(*bounds).max_active,
            queue_capacity: queue.get_capacity(),
            threads,
            completed,
            failed,
            rejected,
            cancelled,
            timed_out,
            queue_wait,
            run_time,
            stall,
        }
    }
}
