//! What one replica knows of a `cluster` job, and the requests that are made through its handle.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::Notify;

use super::backend::{
    Backend, BoxFuture, JobCommands, JobOptions, JobState, OverrideRequest, TriggerHistory,
    TriggerSpec, create_run_record,
};
use super::job_triggers::JobTriggers;
use crate::scheduler::{
    Coordinator, JobConfig, JobEntry, JobSnapshot, JobStatus, RunOutcome, RunRecord, Schedule,
    ScheduleError,
};
use crate::sync::Mutex;
use crate::task::Services;
use crate::time::{Nanos, nanos_to_duration, to_nanos};

/// The additional state of a job that is marked `cluster`.
pub(crate) struct ClusterJobState {
    pub(super) options: JobOptions,
    pub(super) declared: Arc<JobTriggers>,
    pub(super) view: Mutex<View>,
    /// Notified after each event from the back end, and after it has closed.
    pub(super) view_changed: Notify,
    pub(super) backend: OnceLock<Weak<dyn Backend>>,
    services: Arc<Services>,
}

#[derive(Default)]
pub(super) struct View {
    /// `None` until the database has been read.
    pub(super) stored: Option<JobState>,
    pub(super) stored_override: Option<(TriggerSpec, Arc<JobTriggers>)>,
    pub(super) history: VecDeque<RunRecord>,
    pub(super) commands: JobCommands,
    pub(super) override_request: Option<OverrideRequest>,
    override_request_count: u64,
    /// `enabled = false` keeps the job off this replica alone.
    pub(super) is_disabled: bool,
    /// Whether the back end has closed, and so applies no more requests.
    pub(super) is_closed: bool,
}

impl View {
    fn is_paused(&self) -> bool {
        self.is_disabled
            || self
                .commands
                .set_paused
                .or(self.stored.map(|stored| stored.is_paused))
                .unwrap_or(false)
    }

    /// A request counts before it is recorded.
    fn get_override(&self) -> Option<&TriggerSpec> {
        match &self.override_request {
            Some(request) => request.trigger.as_ref(),
            None => self.stored_override.as_ref().map(|(trigger, _)| trigger),
        }
    }

    /// Adds the cluster's runs. This replica's own record is kept unless a stored one is later,
    /// because its error has a type.
    fn update_runs(&self, snapshot: &mut JobSnapshot, includes_history: bool) {
        let active_run =
            self.stored.and_then(|stored| stored.active_run).map(|(planned, started)| {
                create_run_record(planned, Some(started), None, RunOutcome::Running)
            });
        let mut runs = self.history.iter().rev().filter(|run| run.finished.is_some());
        let is_failure = |run: &&RunRecord| matches!(run.outcome, RunOutcome::Failed(_));
        let update = |own: &mut Option<RunRecord>, stored: Option<&RunRecord>| {
            let is_later = |run: &&RunRecord| Some(run.planned) > own.as_ref().map(|it| it.planned);
            if let Some(stored) = stored.filter(is_later) {
                *own = Some(stored.clone());
            }
        };
        update(&mut snapshot.last_failure, runs.clone().find(is_failure));
        update(&mut snapshot.last_run, active_run.as_ref().or(runs.next()));
        if includes_history {
            snapshot.history = self.history.clone().into();
        }
    }
}

impl ClusterJobState {
    /// Creates the state, and sets it as the coordinator of `config`.
    pub(crate) fn attach(
        config: &JobConfig,
        schedules: &[Schedule],
        min_hold: Duration,
        rerun: bool,
        is_enabled: bool,
    ) -> Arc<Self> {
        let triggers = schedules
            .iter()
            .filter_map(|it| Some((it.recurrence()?.clone(), it.get_initial_delay())));
        let declared =
            JobTriggers { triggers: triggers.collect(), calendar: config.calendar.clone() };
        let state = Arc::new(Self {
            options: JobOptions {
                schedule: if is_enabled { declared.describe_schedule() } else { String::new() },
                overlap: config.overlap,
                missed: config.missed,
                jitter: nanos_to_duration(config.jitter),
                min_hold,
                rerun,
            },
            declared: Arc::new(declared),
            view: Mutex::new(View { is_disabled: !is_enabled, ..View::default() }),
            view_changed: Notify::new(),
            backend: OnceLock::new(),
            services: Arc::clone(&config.route.services),
        });
        config.coordinator.get_or_init(|| Arc::clone(&state) as _);
        state
    }

    fn send_command(&self, update: impl FnOnce(&mut View)) {
        update(&mut self.view.lock());
        if let Some(backend) = self.backend.get().and_then(Weak::upgrade) {
            backend.notify_job_command();
        }
    }

    /// Waits until `is_applied`, or until the back end has closed.
    async fn wait_until(&self, is_applied: impl Fn() -> bool) -> Result<(), ScheduleError> {
        loop {
            let changed = self.view_changed.notified();
            let is_closed = self.view.lock().is_closed;
            if is_applied() {
                return Ok(());
            } else if is_closed {
                return Err(ScheduleError::ShuttingDown);
            }
            changed.await;
        }
    }

    pub(super) fn get_triggers(&self) -> Arc<JobTriggers> {
        let view = self.view.lock();
        Arc::clone(view.stored_override.as_ref().map_or(&self.declared, |(_, triggers)| triggers))
    }

    /// `start` counts from the job's origin.
    pub(super) fn create_override(&self, trigger: &TriggerSpec, start: Nanos) -> JobTriggers {
        let triggers = vec![(trigger.recurrence.clone(), start)];
        JobTriggers { triggers, calendar: self.declared.calendar.clone() }
    }

    fn encode_trigger(&self, schedule: &Schedule) -> Result<TriggerSpec, String> {
        if self.declared.triggers.is_empty() {
            return Err(
                "its cron expression is `-`, which keeps a `cluster` job off this replica; \
                 give it one in the configuration"
                    .to_owned(),
            );
        }
        let backend = self.backend.get().and_then(Weak::upgrade);
        TriggerSpec::new(schedule, backend.and_then(|backend| backend.get_time_zone()))
    }
}

impl Coordinator for ClusterJobState {
    fn set_paused(&self, is_paused: bool) {
        self.send_command(|view| {
            view.commands.set_paused = Some(is_paused);
            view.is_disabled &= is_paused;
        });
    }

    fn request_run(&self) {
        self.send_command(|view| view.commands.run_now = true);
    }

    fn set_override(&self, schedule: Option<&Schedule>) -> Result<(), String> {
        let trigger = schedule.map(|schedule| self.encode_trigger(schedule)).transpose()?;
        self.send_command(|view| {
            view.override_request_count += 1;
            view.override_request =
                Some(OverrideRequest { id: view.override_request_count, trigger });
        });
        Ok(())
    }

    fn wait_until_stored(&self) -> BoxFuture<'_, Result<(), ScheduleError>> {
        Box::pin(self.wait_until(|| {
            let view = self.view.lock();
            view.commands.set_paused.is_none() && view.override_request.is_none()
        }))
    }

    fn wait_until_run_claimed<'a>(
        &'a self,
        job: &'a JobEntry,
    ) -> BoxFuture<'a, Result<(), ScheduleError>> {
        Box::pin(async move {
            let is_claimed = || !self.view.lock().commands.run_now;
            self.wait_until(|| is_claimed() || job.has_ended()).await?;
            if is_claimed() { Ok(()) } else { Err(ScheduleError::Ended(job.name.to_string())) }
        })
    }

    fn preview(&self, schedule: &Schedule, limit: usize) -> Result<Vec<Timestamp>, String> {
        let (trigger, now) = (self.encode_trigger(schedule)?, self.services.clock().read_wall());
        let stored = self.view.lock().stored.unwrap_or_default();
        let last_finished = stored.active_run.map(|_| now).or(stored.last_finished.map(to_nanos));
        let history = TriggerHistory {
            last_planned: stored.last_planned.map(to_nanos),
            last_finished,
            overdue: None,
        };
        let start = trigger.find_start(now, history).max(now);
        let triggers = self.create_override(&trigger, 0);
        let first =
            triggers.find_next(start - 1, start).or(triggers.find_next_after_run(None, start));
        Ok(triggers.iterate_from(first, start, now, Duration::ZERO).take(limit).collect())
    }

    /// The first may be overdue.
    fn list_upcoming(&self, until: Timestamp, limit: usize, gap: Duration) -> Vec<Timestamp> {
        let view = self.view.lock();
        let Some(JobState { next, origin, .. }) = view.stored.filter(|_| !view.is_paused()) else {
            return Vec::new();
        };
        drop(view);
        let (triggers, now) = (self.get_triggers(), self.services.clock().read_wall());
        let times = triggers.iterate_from(next.map(to_nanos), to_nanos(origin), now, gap);
        times.take_while(|time| *time <= until).take(limit).collect()
    }

    fn update_snapshot(&self, snapshot: &mut JobSnapshot, includes_history: bool) {
        let has_delay = self.get_triggers().has_fixed_delay();
        let view = self.view.lock();
        let is_finished = self.declared.triggers.is_empty()
            || view.stored.is_some_and(|it| it.next.is_none() && !has_delay);
        snapshot.is_rescheduled = view.get_override().is_some();
        snapshot.triggers =
            view.get_override().map_or_else(|| self.declared.list_infos(), |it| vec![it.to_info()]);
        snapshot.status = match snapshot.status {
            JobStatus::Cancelled => JobStatus::Cancelled,
            _ if is_finished => JobStatus::Finished,
            _ if view.is_paused() => JobStatus::Paused,
            _ => JobStatus::Scheduled,
        };
        let last_success = view.stored.and_then(|stored| stored.last_success);
        if last_success > snapshot.last_failure.as_ref().and_then(|failure| failure.finished) {
            snapshot.failures_in_a_row = 0;
        }
        snapshot.last_success = snapshot.last_success.max(last_success);
        view.update_runs(snapshot, includes_history);
    }
}
