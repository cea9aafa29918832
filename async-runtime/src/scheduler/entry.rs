//! A registered job: applies events to its state under its mutex, and performs the actions after
//! releasing it. So a run or a trigger can control its own job.

use std::sync::Arc;

use super::schedule::{Context, CustomTrigger};
use super::state::{Actions, JobState};
use super::trigger::TriggerContext;
use super::{Event, JobBody, JobConfig, Schedule, ScheduleError};
use crate::panic::catch_panic;
use crate::report::{Cause, Failure, Reason, Severity, TaskError};
use crate::sync::{Mutex, MutexGuard};
use crate::task::{Origin, Services};
use crate::time::{Nanos, Now, Timeline, TimerKey, TimerTarget, to_nanos, to_timestamp};

pub(crate) struct JobEntry {
    pub(crate) name: Arc<str>,
    pub(crate) config: Arc<JobConfig>,
    /// Where it was scheduled.
    pub(super) origin: Origin,
    jitter_seed: u64,
    pub(super) locked: Mutex<Locked>,
}

pub(super) struct Locked {
    pub(super) state: JobState,
    /// By timeline.
    timer_keys: [Option<TimerKey>; 2],
}

impl JobEntry {
    /// The job is paused until [`Event::Activate`].
    pub(crate) fn register(
        name: &str,
        config: &Arc<JobConfig>,
        origin: Origin,
        body: JobBody,
        schedules: &[Schedule],
    ) -> Result<Arc<Self>, ScheduleError> {
        let (jitter_seed, now) = (fastrand::u64(..), config.registry.services.clock().now());
        let state = JobState::new(body, schedules, &create_context(config, jitter_seed, now));
        let locked = Mutex::new(Locked { state, timer_keys: [None; 2] });
        let job = Arc::new(Self {
            name: name.into(),
            config: Arc::clone(config),
            origin,
            jitter_seed,
            locked,
        });
        config.registry.insert(&job).map(|()| job)
    }

    pub(crate) fn services(&self) -> &Arc<Services> {
        &self.config.registry.services
    }

    /// The clock is read under the mutex, so that the times of successive events never decrease.
    pub(super) fn lock(&self) -> (MutexGuard<'_, Locked>, Context<'_>) {
        let locked = self.locked.lock();
        (locked, create_context(&self.config, self.jitter_seed, self.services().clock().now()))
    }

    pub(crate) fn apply(self: &Arc<Self>, event: Event) {
        let (mut locked, cx) = self.lock();
        let actions = self.decide(&mut locked, event, &cx);
        drop(locked);
        self.perform(actions);
    }

    /// Applies `event`, unless the job can no longer run.
    pub(super) fn try_apply(self: &Arc<Self>, event: Option<Event>) -> Result<(), ScheduleError> {
        let (mut locked, cx) = self.lock();
        if cx.is_shutting_down {
            return Err(ScheduleError::ShuttingDown);
        } else if locked.state.has_ended() {
            return Err(ScheduleError::Ended(self.name.to_string()));
        }
        let actions = event.map(|event| self.decide(&mut locked, event, &cx));
        drop(locked);
        self.perform(actions.unwrap_or_default());
        Ok(())
    }

    /// The timer entries change under the job's mutex, so that they always match its state.
    pub(super) fn decide(
        self: &Arc<Self>,
        locked: &mut Locked,
        event: Event,
        cx: &Context<'_>,
    ) -> Actions {
        let actions = locked.state.apply_event(event, cx);
        let (timer, deadlines) = (&self.services().timer, locked.state.get_deadlines(cx));
        for timeline in Timeline::ALL {
            let (key, deadline) =
                (&mut locked.timer_keys[timeline as usize], deadlines[timeline as usize]);
            if key.map(|key| key.deadline) != deadline {
                key.inspect(|&key| timer.remove(key));
                *key = deadline
                    .map(|deadline| timer.insert(timeline, deadline, Arc::clone(self) as _));
            }
        }
        actions
    }

    pub(super) fn perform(self: &Arc<Self>, actions: Actions) {
        let Actions { run, query, warnings, hang_duration, has_ended, released } = actions;
        if has_ended {
            self.config.registry.remove(&self.name);
        }
        for warning in warnings {
            self.warn(warning);
        }
        if let Some(duration) = hang_duration {
            let job = Arc::clone(self);
            self.services().spawn_internal(move || {
                job.report(Cause::Stalled(format!(
                    "has been running job `{}` for {duration}, and that job's next run waits for this one; if it hangs, give it a `timeout`",
                    job.name
                )));
            });
        }
        if let Some(run) = run {
            self.submit_run(run, Arc::clone(self) as _);
        }
        if query.is_some() || released.is_some() {
            let job = Arc::clone(self);
            self.services().run_off_timer(move || {
                if let Some((trigger, previous)) = &query {
                    let next = job.query_trigger(trigger, *previous);
                    job.apply(Event::TriggerReturned {
                        address: Arc::as_ptr(trigger).addr(),
                        next,
                    });
                }
                if let Err(message) = catch_panic(|| drop((query, released))) {
                    job.report_panic(message);
                }
            });
        }
    }

    fn query_trigger(&self, custom: &CustomTrigger, previous: Nanos) -> Option<Nanos> {
        let (locked, cx) = self.lock();
        let last_run = locked.state.stats.last_run.as_ref();
        let context = TriggerContext {
            now: to_timestamp(cx.now.wall),
            last_planned: last_run.map(|run| to_timestamp(run.planned)),
            last_started: last_run.and_then(|run| run.started).map(to_timestamp),
            last_finished: last_run.map(|run| to_timestamp(run.finished)),
        };
        drop(locked);
        match catch_panic(|| custom.trigger.lock().next(&context)) {
            Ok(Some(next)) if to_nanos(next) == previous && context.last_planned.is_some() => {
                let message = format!(
                    "its trigger returned {next} again, and an occurrence never runs twice; return a later instant, or `None` to end the schedule"
                );
                self.report(Cause::Returned { type_name: custom.type_name, message });
                None
            }
            Ok(next) => next.map(to_nanos),
            Err(panic) => {
                self.report_panic(format!("{panic} (in its trigger, which ends the schedule)"));
                None
            }
        }
    }

    pub(crate) fn report(&self, cause: Cause) {
        let origin = (self.origin.file(), self.origin.line());
        self.services().reporter.report(&Failure {
            function: Arc::clone(&self.name),
            executor: Arc::clone(&self.config.route.executor),
            call_site: self.config.site.map_or(origin, |site| (site.file, site.line)),
            cause,
        });
    }

    fn report_panic(&self, message: String) {
        let (name, executor) = (Arc::clone(&self.name), Arc::clone(&self.config.route.executor));
        self.report(Cause::Task(TaskError::new(name, executor, Reason::Panic(message))));
    }

    /// Logs "job `name` `predicate`".
    pub(crate) fn warn(&self, predicate: String) {
        let (reporter, name) = (Arc::clone(&self.services().reporter), Arc::clone(&self.name));
        self.services().spawn_internal(move || {
            reporter.log(Severity::Warning, &name, &format_args!("job `{name}` {predicate}"));
        });
    }
}

fn create_context(config: &JobConfig, jitter_seed: u64, now: Now) -> Context<'_> {
    let wall_offset = config.registry.services.clock().get_wall_offset(now);
    Context {
        config,
        now,
        wall_offset,
        jitter_seed,
        is_shutting_down: config.registry.is_stopped(),
    }
}

impl TimerTarget for JobEntry {
    fn fire(self: Arc<Self>, key: TimerKey, now: Now) {
        let (mut locked, cx) =
            (self.locked.lock(), create_context(&self.config, self.jitter_seed, now));
        locked.timer_keys = locked.timer_keys.map(|current| current.filter(|&it| it != key));
        let actions = self.decide(&mut locked, Event::TimerFired, &cx);
        drop(locked);
        self.perform(actions);
    }

    fn is_dropped_at_close(&self) -> bool {
        true
    }
}

/// For a job's [`Coordinator`](super::Coordinator).
impl JobEntry {
    pub(crate) fn has_ended(&self) -> bool {
        self.locked.lock().state.has_ended()
    }

    pub(crate) fn has_active_run(&self) -> bool {
        !self.locked.lock().state.active_runs.is_empty()
    }

    pub(crate) fn count_skipped(&self, count: u64, first: Nanos) {
        self.locked.lock().state.stats.count_skipped(count, first, self.config.keeps_history);
    }

    pub(crate) fn count_missed(&self, count: u64, first: Nanos) {
        self.locked.lock().state.stats.count_missed(count, first, self.config.keeps_history);
    }

    /// A run has finished in another process.
    pub(crate) fn reset_skips_in_a_row(&self) {
        self.locked.lock().state.stats.get_or_create_details().skips_in_a_row = 0;
    }
}
