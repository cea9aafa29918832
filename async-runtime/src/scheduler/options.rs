//! The options of a job, apart from its triggers.

use std::time::Duration;

use jiff::tz::TimeZone;
use springtide_schedule::{Missed, Overlap};

use crate::task::Policy;

/// The options of `#[scheduled]`, for jobs that are scheduled at run time.
///
/// ```
/// use springtide::{JobOptions, Overlap, trigger::FixedRate};
/// use std::time::Duration;
///
/// # let runtime = springtide::Runtime::builder().start()?;
/// let options = JobOptions::new().overlap(Overlap::Queue).timeout(Duration::from_secs(10)).retry(2);
/// let scheduler = runtime.scheduler().with_options(options)?;
/// scheduler.schedule("sync", FixedRate::new(Duration::from_secs(60)), |_| async {})?;
/// # Ok::<(), anyhow::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct JobOptions {
    pub(crate) executor: Option<String>,
    pub(crate) overlap: Overlap,
    pub(crate) missed: Missed,
    pub(crate) policy: Policy,
    pub(crate) jitter: Duration,
    pub(crate) calendar: Option<String>,
    pub(crate) zone: Option<TimeZone>,
    pub(crate) keeps_history: bool,
    /// Whether another process repeats a run that shutdown aborts.
    pub(crate) is_durable: bool,
}

impl JobOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Where runs execute: `scheduling` unless set.
    pub fn executor(self, name: impl Into<String>) -> Self {
        Self { executor: Some(name.into()), ..self }
    }

    /// What happens when a run is due while the previous one is still running.
    pub fn overlap(self, overlap: Overlap) -> Self {
        Self { overlap, ..self }
    }

    /// What happens to runs that became due during a suspend or a step of the clock.
    pub fn missed(self, missed: Missed) -> Self {
        Self { missed, ..self }
    }

    /// How long each attempt may take, from the moment it is due.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.policy.timeout = Some(timeout);
        self
    }

    /// How many more attempts a run gets after an `Err`, a panic or a timeout.
    pub fn retry(mut self, times: u32) -> Self {
        self.policy.retry.times = Some(times);
        self
    }

    /// The delay before the first retry: 100 ms unless set. Each delay is lengthened by a random
    /// part of itself, up to [`max_backoff`](Self::max_backoff).
    pub fn backoff(mut self, first_delay: Duration) -> Self {
        self.policy.retry.backoff = first_delay;
        self
    }

    /// The longest delay before a retry: a minute unless set.
    pub fn max_backoff(mut self, max_delay: Duration) -> Self {
        self.policy.retry.max_backoff = Some(max_delay);
        self
    }

    /// The factor by which the delay grows with each retry: 2 unless set.
    ///
    /// # Panics
    ///
    /// If `multiplier` is not at least 1.
    #[track_caller]
    pub fn multiplier(mut self, multiplier: f64) -> Self {
        assert!(multiplier >= 1.0, "`multiplier` is {multiplier}, but must be at least 1");
        self.policy.retry.multiplier = multiplier;
        self
    }

    /// No attempt of a run starts later than this after its first. Without
    /// [`retry`](Self::retry), their number is unlimited.
    pub fn retry_for(mut self, duration: Duration) -> Self {
        self.policy.retry.retry_for = Some(duration);
        self
    }

    /// Delays each run by a random time below this. [`Run::planned`](crate::Run::planned) stays.
    pub fn jitter(self, jitter: Duration) -> Self {
        Self { jitter, ..self }
    }

    /// The name of a calendar given to the builder. The job does not run on days that it excludes.
    pub fn calendar(self, name: impl Into<String>) -> Self {
        Self { calendar: Some(name.into()), ..self }
    }

    /// The zone in which the calendar's days begin, for triggers that have no zone of their own.
    pub fn zone(self, zone: TimeZone) -> Self {
        Self { zone: Some(zone), ..self }
    }

    /// Keeps a history of runs, and metrics of the job's own, as annotated jobs do.
    pub fn keep_history(self) -> Self {
        Self { keeps_history: true, ..self }
    }
}
