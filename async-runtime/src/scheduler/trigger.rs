//! When a job that is scheduled at run time is due.
//!
//! ```
//! use springtide::trigger::{CronTrigger, FixedDelay, Once};
//! use std::time::Duration;
//!
//! let runtime = springtide::Runtime::builder().start()?;
//! let scheduler = runtime.scheduler();
//! let berlin = springtide::jiff::tz::TimeZone::get("Europe/Berlin")?;
//!
//! scheduler.schedule("billing", CronTrigger::parse("0 30 2 * * *")?.in_zone(berlin), |_| async {})?;
//! scheduler.schedule("sweep", FixedDelay::new(Duration::from_secs(5)), |_| async {})?;
//! scheduler.schedule("remind", Once::after(Duration::from_secs(3600)), |_| async {})?;
//! # Ok::<(), anyhow::Error>(())
//! ```

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use springtide_schedule::rules::{Recurrence, ZonedCron};
use springtide_schedule::{Cron, CronError};

use super::schedule::{Schedule, Start};
use super::zone::find_system_zone;
use crate::time::duration_to_nanos;

/// A schedule of your own. Spring's `Trigger`.
///
/// It is called when the job is scheduled and after each run has ended, never on the timer's
/// thread. A closure with the signature of [`next`](Self::next) is a trigger too.
///
/// ```
/// use springtide::jiff::Timestamp;
/// use springtide::trigger::{Trigger, TriggerContext};
/// use std::time::Duration;
///
/// /// Waits for as long as the last run took, so the job uses at most half the time.
/// struct HalfTime;
///
/// impl Trigger for HalfTime {
///     fn next(&mut self, context: &TriggerContext) -> Option<Timestamp> {
///         let Some((started, finished)) = context.last_started().zip(context.last_finished()) else {
///             return Some(context.now());
///         };
///         Some(finished + finished.duration_since(started) + Duration::from_secs(1))
///     }
/// }
///
/// # let runtime = springtide::Runtime::builder().start()?;
/// runtime.scheduler().schedule("reindex", HalfTime, |_| async {})?;
/// # Ok::<(), anyhow::Error>(())
/// ```
pub trait Trigger: Send + 'static {
    /// When the job is due next, or `None` if never. An instant in the past means immediately.
    ///
    /// A panic, or returning the instant that has just run again, is reported and ends the schedule.
    fn next(&mut self, context: &TriggerContext) -> Option<Timestamp>;

    /// Lets the built-in triggers keep the monotonic clock and the overlap and missed policies.
    #[doc(hidden)]
    fn into_schedule(self) -> Schedule
    where
        Self: Sized,
    {
        Schedule::custom(self)
    }
}

impl<F: FnMut(&TriggerContext) -> Option<Timestamp> + Send + 'static> Trigger for F {
    fn next(&mut self, context: &TriggerContext) -> Option<Timestamp> {
        self(context)
    }
}

/// A trigger that can be stored in a database: [`CronTrigger`], [`FixedRate`], [`FixedDelay`] or
/// [`Once`]. See [`upsert_schedule`](crate::cluster::ClusterHandle::upsert_schedule).
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be the trigger of a stored schedule",
    note = "use `CronTrigger`, `FixedRate`, `FixedDelay` or `Once`"
)]
pub trait BuiltInTrigger: Trigger {}

impl BuiltInTrigger for CronTrigger {}
impl BuiltInTrigger for FixedRate {}
impl BuiltInTrigger for FixedDelay {}
impl BuiltInTrigger for Once {}

/// What a [`Trigger`] knows about its job. The trait has an example.
#[derive(Clone, Copy, Debug)]
pub struct TriggerContext {
    pub(super) now: Timestamp,
    pub(super) last_planned: Option<Timestamp>,
    pub(super) last_started: Option<Timestamp>,
    pub(super) last_finished: Option<Timestamp>,
}

impl TriggerContext {
    /// The time on the runtime's clock, which in a test is the virtual one.
    pub fn now(&self) -> Timestamp {
        self.now
    }

    /// When the last run was due.
    pub fn last_planned(&self) -> Option<Timestamp> {
        self.last_planned
    }

    /// When it actually started. A run that its executor rejected has no start.
    pub fn last_started(&self) -> Option<Timestamp> {
        self.last_started
    }

    /// When it ended.
    pub fn last_finished(&self) -> Option<Timestamp> {
        self.last_finished
    }
}

macro_rules! periodic_trigger {
    ($(#[$doc:meta])* $name:ident, $counted_from:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        #[must_use]
        pub struct $name {
            period: Duration,
            start: Start,
        }

        impl $name {
            /// With the first run immediately.
            pub fn new(period: Duration) -> Self {
                Self { period, start: Start::Now }
            }

            /// With the first run at `start`, or immediately if that is past.
            pub fn starting_at(self, start: Timestamp) -> Self {
                Self { start: Start::At(start), ..self }
            }

            /// With the first run after `delay`.
            pub fn initial_delay(self, delay: Duration) -> Self {
                Self { start: Start::After(delay), ..self }
            }
        }

        impl Trigger for $name {
            fn next(&mut self, context: &TriggerContext) -> Option<Timestamp> {
                match context.$counted_from {
                    Some(last) => last.checked_add(self.period).ok(),
                    None => Some(self.start.resolve(context.now)?.max(context.now)),
                }
            }

            fn into_schedule(self) -> Schedule {
                Schedule::built_in(Recurrence::$name(duration_to_nanos(self.period)), self.start)
            }
        }
    };
}

periodic_trigger! {
    /// From start to start, on a grid that never drifts. It follows the monotonic clock.
    ///
    /// ```
    /// # use std::time::Duration;
    /// let every_minute = springtide::trigger::FixedRate::new(Duration::from_secs(60))
    ///     .starting_at("2030-01-01T00:00:00Z".parse()?);
    /// # Ok::<(), anyhow::Error>(())
    /// ```
    FixedRate, last_planned
}

periodic_trigger! {
    /// From the end of one run to the start of the next. It follows the monotonic clock.
    ///
    /// ```
    /// # use std::time::Duration;
    /// let trigger = springtide::trigger::FixedDelay::new(Duration::from_secs(5))
    ///     .initial_delay(Duration::from_secs(30));
    /// ```
    FixedDelay, last_finished
}

/// A single run.
///
/// ```
/// let launch = springtide::trigger::Once::at("2030-01-01T00:00:00Z".parse()?);
/// # Ok::<(), anyhow::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Once(Start);

impl Once {
    /// At `instant` on the wall clock, or immediately if that is past.
    pub fn at(instant: Timestamp) -> Self {
        Self(Start::At(instant))
    }

    /// After `delay` on the monotonic clock.
    pub fn after(delay: Duration) -> Self {
        Self(Start::After(delay))
    }
}

impl Trigger for Once {
    fn next(&mut self, context: &TriggerContext) -> Option<Timestamp> {
        self.0.resolve(context.now).filter(|_| context.last_planned.is_none())
    }

    fn into_schedule(self) -> Schedule {
        Schedule::built_in(Recurrence::Once, self.0)
    }
}

/// A cron expression in a time zone. It follows the wall clock.
///
/// ```
/// use springtide::{Cron, Dialect, jiff::tz::TimeZone, trigger::CronTrigger};
///
/// let third_thursday = Cron::parse_as("0 15 10 ? * 5#3", Dialect::Quartz)?;
/// let trigger = CronTrigger::new(third_thursday).in_zone(TimeZone::UTC);
/// # Ok::<(), springtide::CronError>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct CronTrigger {
    cron: Cron,
    /// `None` for the system's.
    zone: Option<TimeZone>,
}

impl CronTrigger {
    /// In the system's zone. If the variable `TZ` is invalid, scheduling it is an error.
    pub fn new(cron: Cron) -> Self {
        Self { cron, zone: None }
    }

    /// [`Cron::parse`], then [`new`](Self::new).
    ///
    /// # Errors
    ///
    /// If `expression` is not valid, or is ambiguous.
    pub fn parse(expression: &str) -> Result<Self, CronError> {
        Cron::parse(expression).map(Self::new)
    }

    /// In `zone`.
    pub fn in_zone(self, zone: TimeZone) -> Self {
        Self { zone: Some(zone), ..self }
    }
}

impl Trigger for CronTrigger {
    fn next(&mut self, context: &TriggerContext) -> Option<Timestamp> {
        let after = context.last_planned.map_or(context.now, |last| last.max(context.now));
        self.cron.next_after(after, &self.zone.clone().unwrap_or_else(TimeZone::system))
    }

    fn into_schedule(self) -> Schedule {
        let has_system_zone = self.zone.is_none();
        match self.zone.map_or_else(find_system_zone, Ok) {
            Ok(zone) => {
                let trigger = Arc::new(ZonedCron { cron: self.cron, zone });
                let mut schedule = Schedule::built_in(Recurrence::Cron(trigger), Start::Now);
                schedule.has_system_zone = has_system_zone;
                schedule
            }
            Err(error) => Schedule::invalid(error),
        }
    }
}
