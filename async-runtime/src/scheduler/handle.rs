//! Scheduling at run time.

use std::panic::Location;
use std::sync::Arc;
use std::{fmt, slice};

use super::trigger::Trigger;
use super::{
    Event, Job, JobBody, JobConfig, JobEntry, JobOptions, JobResult, Run, Schedule, ScheduleError,
};

/// Schedules jobs at run time, and finds the annotated ones. Spring's `TaskScheduler`.
///
/// ```
/// use springtide::{Run, Runtime, trigger::FixedRate};
/// use std::time::Duration;
///
/// let runtime = Runtime::builder().start()?;
/// let every_minute = FixedRate::new(Duration::from_secs(60));
/// runtime.scheduler().schedule("heartbeat", every_minute, |run: Run| async move {
///     println!("alive at {}", run.planned());
/// })?;
/// assert!(runtime.scheduler().job("heartbeat").is_some());
/// # Ok::<(), anyhow::Error>(())
/// ```
#[derive(Clone)]
pub struct Scheduler(pub(crate) Arc<JobConfig>);

impl Scheduler {
    /// Runs the future that `job` makes whenever `trigger` is due.
    ///
    /// # Errors
    ///
    /// If the name is taken, the trigger cannot work, or the runtime is shutting down.
    #[track_caller]
    pub fn schedule<Fut>(
        &self,
        name: impl AsRef<str>,
        trigger: impl Trigger,
        job: impl Fn(Run) -> Fut + Send + Sync + 'static,
    ) -> Result<Job, ScheduleError>
    where
        Fut: Future<Output: JobResult> + Send + 'static,
    {
        let body = JobBody::from_async(job, <Fut::Output as JobResult>::Classifier::default());
        self.add(name.as_ref(), &trigger.into_schedule(), body)
    }

    /// Runs `job`, which may block, whenever `trigger` is due.
    ///
    /// # Errors
    ///
    /// As for [`schedule`](Self::schedule).
    #[track_caller]
    pub fn schedule_blocking<T: JobResult>(
        &self,
        name: impl AsRef<str>,
        trigger: impl Trigger,
        job: impl Fn(Run) -> T + Send + Sync + 'static,
    ) -> Result<Job, ScheduleError> {
        self.add(
            name.as_ref(),
            &trigger.into_schedule(),
            JobBody::from_blocking(job, T::Classifier::default()),
        )
    }

    /// The same scheduler, giving `options` to the jobs that are scheduled through it.
    ///
    /// # Errors
    ///
    /// If the options name an executor or a calendar that does not exist.
    #[expect(clippy::needless_pass_by_value, reason = "options are built in the call")]
    pub fn with_options(&self, options: JobOptions) -> Result<Self, ScheduleError> {
        let config = JobConfig::new(&self.0.registry, &options, None);
        config.map(Self).map_err(|errors| ScheduleError::Invalid(errors.join("; ")))
    }

    /// The job with exactly this name, annotated or not.
    pub fn job(&self, name: impl AsRef<str>) -> Option<Job> {
        self.0.registry.get(name.as_ref()).map(Job)
    }

    /// Every job, in order of name.
    pub fn jobs(&self) -> Vec<Job> {
        self.0.registry.list(|_| true).into_iter().map(Job).collect()
    }

    /// The jobs that have metrics of their own, in order of name. There may be a million others.
    #[cfg(feature = "metrics")]
    pub(crate) fn list_jobs_with_history(&self) -> Vec<Job> {
        self.0.registry.list(|job| job.config.keeps_history).into_iter().map(Job).collect()
    }

    #[track_caller]
    fn add(&self, name: &str, schedule: &Schedule, body: JobBody) -> Result<Job, ScheduleError> {
        let config = &self.0;
        let checked = schedule.check(config).and_then(|()| config.check_executor(body.kind()));
        checked.map_err(ScheduleError::Invalid)?;
        let job =
            JobEntry::register(name, config, Location::caller(), body, slice::from_ref(schedule))?;
        job.apply(Event::Activate);
        Ok(Job(job))
    }
}

impl fmt::Debug for Scheduler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scheduler").finish_non_exhaustive()
    }
}
