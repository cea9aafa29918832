//! The jobs of one runtime, by name.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use springtide_schedule::{Calendar, format_duration};

use super::{Event, JobEntry, ScheduleError};
use crate::executor::ExecutorTable;
use crate::names::{format_unknown_name, normalize_name};
use crate::report::Severity;
use crate::sync::Mutex;
use crate::task::Services;
use crate::time::{Nanos, nanos_to_duration};

pub(crate) struct JobRegistry {
    pub(super) services: Arc<Services>,
    pub(super) executors: Arc<ExecutorTable>,
    pub(super) calendars: Calendars,
    jobs: Mutex<BTreeMap<Arc<str>, Arc<JobEntry>>>,
    is_stopped: AtomicBool,
}

impl JobRegistry {
    pub(crate) fn new(
        services: Arc<Services>,
        executors: Arc<ExecutorTable>,
        calendars: Calendars,
    ) -> Arc<Self> {
        let (jobs, is_stopped) = Default::default();
        let registry = Arc::new(Self { services, executors, calendars, jobs, is_stopped });
        let weak = Arc::downgrade(&registry);
        registry.services.timer.set_step_listener(move |step| {
            weak.upgrade().inspect(|registry| registry.handle_backward_step(step));
        });
        registry
    }

    pub(super) fn insert(&self, job: &Arc<JobEntry>) -> Result<(), ScheduleError> {
        match self.jobs.lock().entry(Arc::clone(&job.name)) {
            _ if self.is_stopped() => Err(ScheduleError::ShuttingDown),
            Entry::Occupied(_) => Err(ScheduleError::DuplicateName(job.name.to_string())),
            Entry::Vacant(entry) => Ok(_ = entry.insert(Arc::clone(job))),
        }
    }

    pub(super) fn remove(&self, name: &str) {
        self.jobs.lock().remove(name);
    }

    pub(super) fn get(&self, name: &str) -> Option<Arc<JobEntry>> {
        self.jobs.lock().get(name).cloned()
    }

    /// In order of name.
    pub(super) fn list(&self, filter: impl Fn(&JobEntry) -> bool) -> Vec<Arc<JobEntry>> {
        self.jobs.lock().values().filter(|job| filter(job)).cloned().collect()
    }

    /// No run starts after this.
    pub(crate) fn stop(&self) {
        self.is_stopped.store(true, SeqCst);
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.is_stopped.load(SeqCst)
    }

    pub(crate) fn cancel_all(&self) {
        for job in self.list(|_| true) {
            job.apply(Event::Cancel);
        }
    }

    fn handle_backward_step(&self, step: Nanos) {
        let jobs = self.list(|_| true);
        for job in &jobs {
            job.apply(Event::ClockSteppedBack(step));
        }
        if !jobs.is_empty() {
            let step = format_duration(Duration::from_secs(nanos_to_duration(step).as_secs()));
            self.services.spawn_internal(move || {
                Severity::Warning.write(&format_args!(
                    "the wall clock stepped back by {step}. Cron jobs continue from the new time, but after a step of under 3h no fixed time of day repeats"
                ));
            });
        }
    }
}

/// Calendars by name.
#[derive(Default)]
pub(crate) struct Calendars(BTreeMap<String, (String, Calendar)>);

impl Calendars {
    /// Returns the calendar that had this name before.
    pub(crate) fn insert(&mut self, name: String, calendar: Calendar) -> Option<Calendar> {
        self.0.insert(normalize_name(&name), (name, calendar)).map(|(_, calendar)| calendar)
    }

    pub(crate) fn find(&self, name: &str) -> Result<&Calendar, String> {
        self.0.get(&normalize_name(name)).map(|(_, calendar)| calendar).ok_or_else(|| {
            let unknown = format_unknown_name(
                "calendar",
                name,
                self.0.values().map(|(name, _)| name.as_str()),
            );
            format!("{unknown} To declare it, add `.calendar({name:?}, ..)` to the builder")
        })
    }
}
