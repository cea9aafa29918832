//! The options of a cluster, and the intervals derived from them.

use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Settings {
    /// A replica without a heartbeat for this long counts as dead. Whole seconds.
    pub(crate) dead_after: Duration,
    pub(crate) keep_finished: Duration,
    pub(crate) max_call_size: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            dead_after: Duration::from_secs(8),
            keep_finished: Duration::from_hours(7 * 24),
            max_call_size: 1 << 20,
        }
    }
}

impl Settings {
    /// Also the interval between two renewals of a lease.
    pub(crate) fn get_heartbeat_interval(&self) -> Duration {
        self.dead_after / 4
    }

    /// A run is cancelled one heartbeat interval before another can start, so it has time to stop.
    pub(crate) fn get_lease_duration(&self) -> Duration {
        self.dead_after + self.get_heartbeat_interval()
    }

    /// For a heartbeat or a renewal: short enough to retry on a new connection in time.
    pub(crate) fn get_heartbeat_timeout(&self) -> Duration {
        self.dead_after / 2
    }
}
