//! Stops an executor with no `queue_capacity` from growing once the process nears a memory limit.
//!
//! The size of a call's arguments on the heap is unknown, so this reads the process's usage, more
//! often as it nears the limit.

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use super::dispatcher::{Dispatcher, State};
use super::queue::MIN_RESTRICTED_COUNT;
use crate::report::Rejection;
use crate::sync::Mutex;
use crate::task::{Call, Kind};
use crate::time::Nanos;

/// One part in this many of a limit is kept free.
const RESERVE_DIVISOR: u64 = 16;

/// No producer allocates faster than this.
const MAX_BYTES_PER_NANOSECOND: u64 = 20;

const MIN_INTERVAL: Nanos = 500_000;
const MAX_INTERVAL: Nanos = 1_000_000_000;

/// The clock is read for one submission in this many.
const SUBMISSIONS_PER_CHECK: u64 = 4;

/// An `async fn` that starts allocates a future, which can hold several copies of its arguments.
const FUTURE_SIZE_FACTOR: usize = 3;

#[derive(Default)]
pub(super) struct MemoryGuard {
    /// The monotonic time of the next reading.
    next_check: AtomicI64,
    /// The reading at which the queue was last restricted.
    pressure: Mutex<Option<Usage>>,
}

#[derive(Clone, Copy, Debug)]
struct Usage {
    limit_name: &'static str,
    limit: u64,
    used: u64,
}

impl Usage {
    fn count_free(self) -> u64 {
        self.limit.saturating_sub(self.used)
    }

    /// The free bytes above the reserve.
    fn count_usable(self) -> u64 {
        self.count_free().saturating_sub(self.limit / RESERVE_DIVISOR)
    }
}

impl MemoryGuard {
    pub(super) fn is_check_needed(state: &State) -> bool {
        (state.queue.is_restricted()
            || state.queue.admitted_count.is_multiple_of(SUBMISSIONS_PER_CHECK))
            && state.limits.queue_capacity.is_none()
            && state.queue.count_waiting() + state.queue.count_holders() >= MIN_RESTRICTED_COUNT
    }

    pub(super) fn describe_rejection(&self, active_count: usize, capacity: usize) -> Rejection {
        let Some(Usage { limit_name, limit, used }) = *self.pressure.lock() else {
            return Rejection::Full { active_count, capacity };
        };
        let message = format!(
            "the process is near its memory limit ({} of {} MiB, {limit_name}), so the executor takes no more than {active_count} running and {capacity} queued calls; make the call through `wait_for_room`, or set `queue_capacity`",
            used >> 20,
            limit >> 20
        );
        Rejection::Unavailable(message.into())
    }
}

impl Dispatcher {
    /// Reads the memory usage if that is due. `call` has just been submitted.
    pub(super) fn check_memory(&self, call: &Call) {
        let MemoryGuard { next_check, pressure } = &self.memory_guard;
        let (now, due) = (self.services.clock().read_monotonic(), next_check.load(Relaxed));
        if now < due
            || next_check.compare_exchange(due, now + MAX_INTERVAL, Relaxed, Relaxed).is_err()
        {
            return;
        }
        let ready_count = self.state.lock().queue.count_ready(Kind::Async);
        let committed = (ready_count * call.get_queued_size() * FUTURE_SIZE_FACTOR) as u64;
        let usages = read_usages().into_iter().map(|it| Usage { used: it.used + committed, ..it });
        let Some(usage) = usages.min_by_key(|usage| usage.count_usable()) else { return };
        let interval = Nanos::try_from(usage.count_usable() / MAX_BYTES_PER_NANOSECOND);
        next_check
            .store(now + interval.unwrap_or(Nanos::MAX).clamp(MIN_INTERVAL, MAX_INTERVAL), Relaxed);

        // An allocator keeps freed memory, so usage stays high after the queue has drained. The
        // restriction therefore stays at the size that fitted, unless the free memory halves again.
        let is_near_limit = usage.count_usable() == 0;
        self.update(|state| {
            let mut pressure = pressure.lock();
            let earlier = pressure.filter(|_| state.queue.is_restricted());
            if !is_near_limit || earlier.is_none_or(|it| usage.count_free() < it.count_free() / 2) {
                *pressure = is_near_limit.then_some(usage);
                state.queue.set_restricted(is_near_limit);
            }
        });
    }
}

#[cfg(target_os = "linux")]
fn read_usages() -> Vec<Usage> {
    use procfs::process::{LimitValue, Process};
    use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

    let read_cgroup = || {
        let (mut system, pid) = (System::new().ok()?, sysinfo::get_current_pid().ok()?);
        let refresh = ProcessRefreshKind::nothing().without_tasks();
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, refresh);
        let cgroup = system.process(pid)?.cgroup_limits()?;
        // The rest of the cgroup's usage is mostly page cache, which the kernel reclaims.
        Some(Usage { limit_name: "cgroup", limit: cgroup.total_memory, used: cgroup.rss })
    };
    let read_resource_limits = || {
        let process = Process::myself().ok()?;
        let (limits, status) = (process.limits().ok()?, process.status().ok()?);
        let usages = [
            ("RLIMIT_AS", limits.max_address_space.soft_limit, status.vmsize?),
            ("RLIMIT_DATA", limits.max_data_size.soft_limit, status.vmdata?),
        ];
        Some(usages.into_iter().filter_map(|(limit_name, limit, used_kib)| match limit {
            LimitValue::Value(limit) => Some(Usage { limit_name, limit, used: used_kib << 10 }),
            LimitValue::Unlimited => None,
        }))
    };
    read_resource_limits().into_iter().flatten().chain(read_cgroup()).collect()
}

#[cfg(not(target_os = "linux"))]
fn read_usages() -> Vec<Usage> {
    Vec::new()
}
