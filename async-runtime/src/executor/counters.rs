//! What an executor counts for each function. Its own totals are the sums.

use super::Timing;
use crate::report::Reason;
use crate::task::AttemptStats;

#[derive(Default)]
pub(super) struct AttemptCounters {
    completed: u64,
    /// Boxed, so that the counts of several functions share a cache line. Only a failed or sampled
    /// attempt writes to it.
    details: Option<Box<Details>>,
}

#[derive(Default)]
struct Details {
    failed: u64,
    queue_wait: Timing,
    run_time: Timing,
}

impl AttemptCounters {
    pub(super) fn count(&mut self, attempt: &AttemptStats) {
        self.completed += 1;
        if attempt.has_failed {
            self.details.get_or_insert_default().failed += 1;
        }
        if let Some([queue_wait, run_time]) = attempt.times {
            let details = self.details.get_or_insert_default();
            details.queue_wait.record(queue_wait);
            details.run_time.record(run_time);
        }
    }
}

#[derive(Default)]
pub(super) struct StopCounters {
    rejected: u64,
    cancelled: u64,
    timed_out: u64,
}

impl StopCounters {
    pub(super) fn count(&mut self, reason: &Reason) {
        match reason {
            Reason::Rejected(_) => self.rejected += 1,
            Reason::Timeout(_) => self.timed_out += 1,
            _ => self.cancelled += 1,
        }
    }
}

/// The fields of the same names in [`ExecutorStats`](super::ExecutorStats).
#[derive(Default)]
pub(crate) struct Totals {
    pub(crate) completed: u64,
    pub(crate) failed: u64,
    pub(crate) rejected: u64,
    pub(crate) cancelled: u64,
    pub(crate) timed_out: u64,
    pub(crate) queue_wait: Timing,
    pub(crate) run_time: Timing,
}

impl Totals {
    pub(super) fn sum<'a>(
        attempts: impl IntoIterator<Item = &'a AttemptCounters>,
        stops: impl IntoIterator<Item = &'a StopCounters>,
    ) -> Self {
        let mut totals = Self::default();
        for AttemptCounters { completed, details } in attempts {
            totals.completed += completed;
            if let Some(details) = details {
                totals.failed += details.failed;
                totals.queue_wait.merge(&details.queue_wait);
                totals.run_time.merge(&details.run_time);
            }
        }
        for counters in stops {
            totals.rejected += counters.rejected;
            totals.cancelled += counters.cancelled;
            totals.timed_out += counters.timed_out;
        }
        totals
    }
}
