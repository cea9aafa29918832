//! A job's options with their names resolved.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use jiff::Timestamp;
use springtide_schedule::rules::ZonedCalendar;
use springtide_schedule::{Missed, Overlap};

use super::zone::find_system_zone;
use super::{JobEntry, JobOptions, JobRegistry, JobSnapshot, Schedule, ScheduleError};
use crate::executor::{Dispatcher, SCHEDULING_EXECUTOR};
use crate::task::{BoxFuture, Kind, Route, Site};
use crate::time::{Nanos, duration_to_nanos};

/// The jobs that are scheduled through one `Scheduler` share one.
pub(crate) struct JobConfig {
    pub(super) registry: Arc<JobRegistry>,
    pub(super) dispatcher: Arc<Dispatcher>,
    pub(crate) route: Arc<Route>,
    pub(crate) overlap: Overlap,
    pub(crate) missed: Missed,
    pub(crate) jitter: Nanos,
    pub(crate) calendar: Option<ZonedCalendar>,
    pub(super) keeps_history: bool,
    /// Where the job is annotated, if it is.
    pub(super) site: Option<&'static Site>,
    pub(crate) coordinator: OnceLock<Arc<dyn Coordinator>>,
}

/// Decides in place of the timer when a job runs. The cluster is one.
pub(crate) trait Coordinator: Send + Sync {
    fn set_paused(&self, is_paused: bool);

    fn request_run(&self);

    /// Replaces the job's triggers with `schedule`, or restores its own.
    fn set_override(&self, schedule: Option<&Schedule>) -> Result<(), String>;

    /// As `Job::wait_until_stored`.
    fn wait_until_stored(&self) -> BoxFuture<'_, Result<(), ScheduleError>>;

    /// As `Job::wait_until_run_claimed`.
    fn wait_until_run_claimed<'a>(
        &'a self,
        job: &'a JobEntry,
    ) -> BoxFuture<'a, Result<(), ScheduleError>>;

    /// As `Job::preview`.
    fn preview(&self, schedule: &Schedule, limit: usize) -> Result<Vec<Timestamp>, String>;

    /// As `Job::upcoming_apart`, for a job that has not ended.
    fn list_upcoming(&self, until: Timestamp, limit: usize, gap: Duration) -> Vec<Timestamp>;

    /// Replaces the fields that it knows better than this process does.
    fn update_snapshot(&self, snapshot: &mut JobSnapshot, includes_history: bool);
}

impl JobConfig {
    /// Returns every error in `options`.
    pub(crate) fn new(
        registry: &Arc<JobRegistry>,
        options: &JobOptions,
        site: Option<&'static Site>,
    ) -> Result<Arc<Self>, Vec<String>> {
        let dispatcher =
            registry.executors.find(options.executor.as_deref().unwrap_or(SCHEDULING_EXECUTOR));
        let calendar = options.calendar.as_deref().map(|name| {
            let calendar = registry.calendars.find(name)?.clone();
            Ok(ZonedCalendar {
                calendar,
                zone: options.zone.clone().map_or_else(find_system_zone, Ok)?,
            })
        });
        let (dispatcher, calendar) = match (dispatcher, calendar.transpose()) {
            (Ok(dispatcher), Ok(calendar)) => (dispatcher, calendar),
            (dispatcher, calendar) => {
                return Err(dispatcher.err().into_iter().chain(calendar.err()).collect());
            }
        };
        let route =
            dispatcher.create_route(site.map_or("job", |site| site.function), options.policy);
        Ok(Arc::new(Self {
            registry: Arc::clone(registry),
            dispatcher: Arc::clone(dispatcher),
            route: Arc::new(Route {
                carries_context: false,
                is_durable: options.is_durable,
                ..route
            }),
            overlap: options.overlap,
            missed: options.missed,
            jitter: duration_to_nanos(options.jitter),
            calendar,
            keeps_history: options.keeps_history || site.is_some(),
            site,
            coordinator: OnceLock::new(),
        }))
    }

    pub(crate) fn check_executor(&self, kind: Kind) -> Result<(), String> {
        self.dispatcher.check_compatible(kind, true)
    }
}
