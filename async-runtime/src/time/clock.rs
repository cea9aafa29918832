//! The wall clock and the monotonic clock, real or simulated.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, ThreadId};
use std::time::{Duration, SystemTime};

use super::Nanos;

/// The wall clock may drift ahead by this much before that counts as a step.
const MAX_DRIFT: Nanos = 10_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Timeline {
    /// Time since the runtime started, including a suspend of the host on Linux.
    Monotonic,
    /// Time since the Unix epoch.
    Wall,
}

impl Timeline {
    /// In the order of arrays that have one item for each.
    pub(crate) const ALL: [Self; 2] = [Self::Monotonic, Self::Wall];
}

/// One reading of both clocks.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Now {
    pub(crate) monotonic: Nanos,
    pub(crate) wall: Nanos,
}

impl Now {
    pub(crate) fn get(self, timeline: Timeline) -> Nanos {
        match timeline {
            Timeline::Monotonic => self.monotonic,
            Timeline::Wall => self.wall,
        }
    }
}

/// Keeps a simulated clock from advancing while a thread is working.
pub(crate) struct ClockGuard {
    pub(crate) simulation: Arc<dyn Simulation>,
    pub(crate) _release_on_drop: Box<dyn Any + Send>,
}

/// A clock that advances only while every task and thread is idle.
pub(crate) trait Simulation: Send + Sync {
    fn now(&self) -> Now;

    fn acquire_guard(self: Arc<Self>) -> ClockGuard;

    /// Lets time advance from now on, even while guards exist.
    fn ignore_guards(&self);

    /// The only tokio runtime whose timers follow this clock.
    fn tokio(&self) -> &tokio::runtime::Handle;

    /// The only thread of that runtime.
    fn thread_id(&self) -> ThreadId;

    /// Whether it moves only when the test advances it.
    fn is_manual(&self) -> bool;

    /// The wall time at which the test last settled.
    fn subscribe(&self) -> tokio::sync::watch::Receiver<jiff::Timestamp>;
}

pub(crate) struct Clock {
    epoch: Duration,
    simulation: Option<Arc<dyn Simulation>>,
    wall_offset: AtomicI64,
}

impl Clock {
    pub(crate) fn new(simulation: Option<Arc<dyn Simulation>>) -> Self {
        let clock = Self { epoch: read_uptime(), simulation, wall_offset: AtomicI64::new(0) };
        clock.wall_offset.store(clock.measure_wall_offset(), Relaxed);
        clock
    }

    pub(crate) fn simulation(&self) -> Option<&Arc<dyn Simulation>> {
        self.simulation.as_ref()
    }

    pub(crate) fn is_simulated(&self) -> bool {
        self.simulation.is_some()
    }

    pub(crate) fn is_driven_by_current_thread(&self) -> bool {
        self.simulation().is_some_and(|it| it.thread_id() == thread::current().id())
    }

    /// Returns `None` on the real clock.
    pub(crate) fn acquire_guard(&self) -> Option<ClockGuard> {
        self.simulation.clone().map(Simulation::acquire_guard)
    }

    pub(crate) fn read_monotonic(&self) -> Nanos {
        match &self.simulation {
            None => duration_to_nanos(read_uptime().saturating_sub(self.epoch)),
            Some(simulation) => simulation.now().monotonic,
        }
    }

    pub(crate) fn read_wall(&self) -> Nanos {
        match &self.simulation {
            None => SystemTime::UNIX_EPOCH.elapsed().map_or(0, duration_to_nanos),
            Some(simulation) => simulation.now().wall,
        }
    }

    pub(crate) fn now(&self) -> Now {
        Now { monotonic: self.read_monotonic(), wall: self.read_wall() }
    }

    /// The monotonic time `delay` from now.
    pub(crate) fn compute_deadline(&self, delay: Duration) -> Nanos {
        self.read_monotonic().saturating_add(duration_to_nanos(delay))
    }

    /// The wall time minus the monotonic time. It changes only when the wall clock steps, so that
    /// the planned times of a fixed rate are exactly one period apart.
    pub(crate) fn get_wall_offset(&self, now: Now) -> Nanos {
        let known = self.wall_offset.load(Relaxed);
        if (0..MAX_DRIFT).contains(&(now.wall - now.monotonic - known)) {
            return known;
        }
        // A preemption between the two readings in `now` looks like a step, so measure again.
        let (measured, again) = (self.measure_wall_offset(), self.now());
        if measured - known < MAX_DRIFT && again.wall - again.monotonic >= known {
            return known;
        }
        self.wall_offset.store(measured, Relaxed);
        measured
    }

    /// Reading the wall clock first underestimates, so no planned time is ahead of that clock.
    fn measure_wall_offset(&self) -> Nanos {
        let measure = || self.read_wall() - self.read_monotonic();
        measure().max(measure())
    }
}

/// `Instant` would stop while the host sleeps.
#[cfg(target_os = "linux")]
fn read_uptime() -> Duration {
    rustix::time::clock_gettime(rustix::time::ClockId::Boottime).try_into().unwrap_or_default()
}

#[cfg(not(target_os = "linux"))]
fn read_uptime() -> Duration {
    use std::time::Instant;

    static START: std::sync::LazyLock<Instant> = std::sync::LazyLock::new(Instant::now);
    START.elapsed()
}

/// Saturates at 292 years.
pub(crate) fn duration_to_nanos(duration: Duration) -> Nanos {
    duration.as_nanos().try_into().unwrap_or(Nanos::MAX)
}

/// A negative value is zero.
pub(crate) fn nanos_to_duration(nanos: Nanos) -> Duration {
    Duration::from_nanos(nanos.try_into().unwrap_or(0))
}
