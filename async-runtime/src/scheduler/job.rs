//! A scheduled job, as users hold it.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::trigger::Trigger;
use super::{Event, JobEntry, JobSnapshot, RunRecord, Schedule, ScheduleError};

/// Controls a scheduled job, from anywhere and from inside its own run. Spring's `ScheduledFuture`.
///
/// Dropping it leaves the job running.
///
/// ```
/// use springtide::trigger::{CronTrigger, FixedDelay};
/// use std::time::Duration;
///
/// # let runtime = springtide::Runtime::builder().start()?;
/// let job = runtime.scheduler().schedule("digest", CronTrigger::parse("@daily")?, |_| async {})?;
/// job.pause();
/// assert_eq!(job.next_run(), None);
///
/// job.reschedule(FixedDelay::new(Duration::from_secs(600)))?;
/// job.resume();
/// job.cancel();
/// # Ok::<(), anyhow::Error>(())
/// ```
#[derive(Clone)]
pub struct Job(pub(super) Arc<JobEntry>);

impl Job {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Ends the job permanently, and frees its closure and its name. An active run finishes.
    pub fn cancel(&self) {
        self.0.apply(Event::Cancel);
    }

    /// Starts no more scheduled runs until [`resume`](Self::resume). An active run finishes.
    ///
    /// A `cluster` job is paused on every replica, and stays so across restarts.
    pub fn pause(&self) {
        match self.0.config.coordinator.get() {
            Some(coordinator) => coordinator.set_paused(true),
            None => self.0.apply(Event::Pause),
        }
    }

    /// Continues after a pause. A cron or fixed-rate job waits for its next occurrence; any other
    /// that became due in the meantime runs immediately.
    pub fn resume(&self) {
        match self.0.config.coordinator.get() {
            Some(coordinator) => coordinator.set_paused(false),
            None => self.0.apply(Event::Resume),
        }
    }

    /// Starts an extra run, even if the job is paused. If a run is active and the job does not
    /// allow overlap, the extra one follows it.
    ///
    /// # Errors
    ///
    /// If the job has ended, or the runtime is shutting down.
    pub fn run_now(&self) -> Result<(), ScheduleError> {
        match self.0.config.coordinator.get() {
            Some(coordinator) => self.0.try_apply(None).map(|()| coordinator.request_run()),
            None => self.0.try_apply(Some(Event::RunNow)),
        }
    }

    /// Replaces the job's triggers with `trigger`. A fixed rate or delay with no start of its own
    /// is counted from the last run. A paused job stays paused.
    ///
    /// A `cluster` job is rescheduled on every replica, and stays so across restarts, until
    /// [`reset_schedule`](Self::reset_schedule) or until its declared schedule changes.
    ///
    /// # Errors
    ///
    /// If the trigger cannot work, or is a custom one for a `cluster` job; if the job has ended; or
    /// if the runtime is shutting down. Nothing is changed then.
    pub fn reschedule(&self, trigger: impl Trigger) -> Result<(), ScheduleError> {
        let schedule = self.check_trigger(trigger)?;
        if self.0.config.coordinator.get().is_some() {
            return self.set_override(Some(&schedule));
        }
        self.0.try_apply(Some(Event::Reschedule(schedule)))
    }

    /// Undoes [`reschedule`](Self::reschedule) for a `cluster` job, on every replica.
    ///
    /// ```
    /// use springtide::{Job, trigger::CronTrigger};
    ///
    /// fn set_hourly(job: &Job, is_hourly: bool) -> anyhow::Result<()> {
    ///     if is_hourly {
    ///         job.reschedule(CronTrigger::parse("@hourly")?)?;
    ///     } else {
    ///         job.reset_schedule()?;
    ///     }
    ///     Ok(())
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// If the job is not marked `cluster` or has ended, or the runtime is shutting down.
    pub fn reset_schedule(&self) -> Result<(), ScheduleError> {
        self.set_override(None)
    }

    /// Waits until the database has every pause, resume and change of schedule that was requested
    /// for a `cluster` job on this replica. For any other job it returns at once.
    ///
    /// It waits through a database outage, so give it a timeout. Dropping it withdraws nothing.
    ///
    /// ```
    /// async fn pause_durably(job: &springtide::Job) -> Result<(), springtide::ScheduleError> {
    ///     job.pause();
    ///     job.wait_until_stored().await
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// If the runtime shuts down first. The change may or may not have been stored then.
    pub async fn wait_until_stored(&self) -> Result<(), ScheduleError> {
        let Some(coordinator) = self.0.config.coordinator.get() else { return Ok(()) };
        coordinator.wait_until_stored().await
    }

    /// Waits until this replica has claimed the run that [`run_now`](Self::run_now) requested for a
    /// `cluster` job. Until then, a crash loses the request. For any other job it returns at once.
    ///
    /// It waits for an active run on any replica, and through a database outage.
    ///
    /// ```
    /// async fn start_run(job: &springtide::Job) -> Result<(), springtide::ScheduleError> {
    ///     job.run_now()?;
    ///     job.wait_until_run_claimed().await
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// If the job is cancelled, or the runtime shuts down first.
    pub async fn wait_until_run_claimed(&self) -> Result<(), ScheduleError> {
        let Some(coordinator) = self.0.config.coordinator.get() else { return Ok(()) };
        coordinator.wait_until_run_claimed(&self.0).await
    }

    /// When it is due next. It is `None` while it is paused, or while that depends on when
    /// its current run ends.
    pub fn next_run(&self) -> Option<Timestamp> {
        self.upcoming(Timestamp::MAX, 1).pop()
    }

    /// At most `limit` of the times at which it is due up to `until`, in order. A fixed delay is
    /// projected as if runs took no time; of a custom trigger only the next time is known.
    pub fn upcoming(&self, until: Timestamp, limit: usize) -> Vec<Timestamp> {
        self.0.list_upcoming(until, limit, Duration::ZERO)
    }

    /// [`upcoming`](Self::upcoming), thinned so that each trigger's times are at least `gap`
    /// apart. It costs as little for a job that runs every millisecond as for one that runs every
    /// `gap`.
    pub fn upcoming_apart(&self, until: Timestamp, limit: usize, gap: Duration) -> Vec<Timestamp> {
        self.0.list_upcoming(until, limit, gap)
    }

    /// The first `limit` times at which it would be due after a [`reschedule`](Self::reschedule)
    /// to `trigger`, if it is not paused and an active run ends now. A custom trigger is not
    /// called, and has none.
    ///
    /// # Errors
    ///
    /// If the trigger cannot work, or is a custom one for a `cluster` job.
    pub fn preview(
        &self,
        trigger: impl Trigger,
        limit: usize,
    ) -> Result<Vec<Timestamp>, ScheduleError> {
        let schedule = self.check_trigger(trigger)?;
        match self.0.config.coordinator.get() {
            Some(coordinator) => {
                coordinator.preview(&schedule, limit).map_err(ScheduleError::Invalid)
            }
            None => Ok(self.0.preview(&schedule, limit)),
        }
    }

    /// The active run that started last, or else the run that finished last.
    pub fn last_run(&self) -> Option<RunRecord> {
        if self.0.config.coordinator.get().is_some() {
            return self.summary().last_run;
        }
        self.0.locked.lock().state.get_last_run()
    }

    /// All that is known about it.
    pub fn snapshot(&self) -> JobSnapshot {
        self.0.create_snapshot(true)
    }

    /// A [`snapshot`](Self::snapshot) whose `history` is left empty, for listing many jobs.
    pub fn summary(&self) -> JobSnapshot {
        self.0.create_snapshot(false)
    }

    fn set_override(&self, schedule: Option<&Schedule>) -> Result<(), ScheduleError> {
        let Some(coordinator) = self.0.config.coordinator.get() else {
            return Err(ScheduleError::Invalid(format!(
                "job `{}` is not marked `cluster`, so it has no override to reset; use `reschedule`",
                self.name()
            )));
        };
        self.0.try_apply(None)?;
        coordinator.set_override(schedule).map_err(ScheduleError::Invalid)
    }

    fn check_trigger(&self, trigger: impl Trigger) -> Result<Schedule, ScheduleError> {
        let schedule = trigger.into_schedule();
        schedule.check(&self.0.config).map(|()| schedule).map_err(ScheduleError::Invalid)
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Job").field(&self.name()).finish()
    }
}
