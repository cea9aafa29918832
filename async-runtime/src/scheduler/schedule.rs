//! One trigger of a job, and when it is due next. The rules are in `springtide_schedule::rules`;
//! this keeps their results on the right clock.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use springtide_schedule::rules::{
    CatchUp, Occurrences, Recurrence, Series, apply_missed_policy, compute_jitter, find_resume_time,
};

use super::JobConfig;
use super::trigger::Trigger;
use crate::sync::Mutex;
use crate::time::{Nanos, Now, Timeline, duration_to_nanos, to_nanos};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Start {
    Now,
    After(Duration),
    At(Timestamp),
}

impl Start {
    pub(crate) fn get_initial_delay(self) -> Nanos {
        if let Self::After(delay) = self { duration_to_nanos(delay) } else { 0 }
    }

    pub(super) fn resolve(self, now: Timestamp) -> Option<Timestamp> {
        match self {
            Self::Now => Some(now),
            Self::After(delay) => now.checked_add(delay).ok(),
            Self::At(instant) => Some(instant),
        }
    }
}

#[derive(Clone)]
pub(super) enum Source {
    BuiltIn(Recurrence),
    Custom(Arc<CustomTrigger>),
}

pub(super) struct CustomTrigger {
    pub(super) type_name: &'static str,
    pub(super) trigger: Mutex<Box<dyn Trigger>>,
}

/// A trigger in the scheduler's own terms.
pub struct Schedule {
    source: Source,
    pub(crate) start: Start,
    /// Whether it is a cron trigger that named no zone.
    pub(crate) has_system_zone: bool,
    /// Why it cannot be used, if its constructor found that.
    error: Option<String>,
}

impl Schedule {
    pub(super) fn built_in(recurrence: Recurrence, start: Start) -> Self {
        Self { source: Source::BuiltIn(recurrence), start, has_system_zone: false, error: None }
    }

    pub(super) fn invalid(error: String) -> Self {
        Self { error: Some(error), ..Self::built_in(Recurrence::Once, Start::Now) }
    }

    pub(super) fn custom<T: Trigger>(trigger: T) -> Self {
        let (type_name, trigger) = (std::any::type_name::<T>(), Mutex::new(Box::new(trigger) as _));
        let source = Source::Custom(Arc::new(CustomTrigger { type_name, trigger }));
        Self { source, start: Start::Now, has_system_zone: false, error: None }
    }

    pub(crate) fn check(&self, config: &JobConfig) -> Result<(), String> {
        match self.recurrence() {
            Some(Recurrence::Cron(it)) if it.cron.uses_calendar() && config.calendar.is_none() => {
                Err(format!(
                    "`C` in `{}` needs a calendar; give the job one with `calendar`",
                    it.cron
                ))
            }
            _ => self.check_recurrence(),
        }
    }

    pub(crate) fn check_recurrence(&self) -> Result<(), String> {
        match self.recurrence() {
            Some(Recurrence::FixedRate(0) | Recurrence::FixedDelay(0)) => {
                Err("the period is zero, so the job would run without pause; use one such as 1 s"
                    .into())
            }
            _ => self.error.clone().map_or(Ok(()), Err),
        }
    }

    pub(crate) fn uses_calendar(&self) -> bool {
        matches!(self.recurrence(), Some(Recurrence::Cron(it)) if it.cron.uses_calendar())
    }

    /// Returns `None` for a custom trigger.
    pub(crate) fn recurrence(&self) -> Option<&Recurrence> {
        self.source.recurrence()
    }

    pub(crate) fn get_initial_delay(&self) -> Nanos {
        self.start.get_initial_delay()
    }
}

impl fmt::Debug for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Schedule").finish_non_exhaustive()
    }
}

impl Source {
    pub(super) fn recurrence(&self) -> Option<&Recurrence> {
        if let Self::BuiltIn(recurrence) = self { Some(recurrence) } else { None }
    }
}

/// The inputs of a decision, apart from the job's state.
#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    pub(super) config: &'a JobConfig,
    pub(super) now: Now,
    /// The wall time minus the monotonic time.
    pub(super) wall_offset: Nanos,
    pub(super) jitter_seed: u64,
    pub(super) is_shutting_down: bool,
}

impl Context<'_> {
    fn get_offset(&self, timeline: Timeline) -> Nanos {
        if timeline == Timeline::Monotonic { self.wall_offset } else { 0 }
    }

    /// The present on `timeline`, as a wall time.
    fn get_time(&self, timeline: Timeline) -> Nanos {
        self.now.get(timeline) + self.get_offset(timeline)
    }

    fn create_series<'a>(&'a self, recurrence: &'a Recurrence, start: Nanos) -> Series<'a> {
        Series { recurrence, start, calendar: self.config.calendar.as_ref() }
    }
}

/// What a new trigger takes over from its job, as wall times.
#[derive(Default)]
pub(super) struct History {
    pub(super) last_planned: Option<Nanos>,
    pub(super) last_finished: Option<Nanos>,
    pub(super) is_running: bool,
    /// A cron occurrence that is due, and still waits for its jitter.
    pub(super) overdue: Option<Nanos>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    Scheduled,
    /// Its next occurrence depends on when a run finishes.
    AwaitingRun,
    /// Its custom trigger is being called.
    Querying,
    Finished,
}

#[derive(Clone)]
pub(super) struct TriggerState {
    pub(super) source: Source,
    pub(super) phase: Phase,
    pub(super) initial_delay: Nanos,
    /// The clock that `planned` and `deadline` are on.
    timeline: Timeline,
    /// The next occurrence, or unless `Scheduled` the previous one.
    planned: Nanos,
    /// `planned` plus its jitter.
    deadline: Nanos,
}

impl TriggerState {
    /// A fixed rate or delay with no start of its own counts from the job's last run.
    pub(super) fn new(schedule: &Schedule, history: &History, cx: &Context<'_>) -> Self {
        let mut state = Self {
            source: schedule.source.clone(),
            phase: Phase::AwaitingRun,
            initial_delay: schedule.get_initial_delay(),
            timeline: Timeline::Wall,
            planned: Nanos::MIN,
            deadline: Nanos::MIN,
        };
        let Some(recurrence) = schedule.recurrence() else { return state };
        let after = |delay: Nanos| {
            (Timeline::Monotonic, cx.get_time(Timeline::Monotonic).saturating_add(delay))
        };
        let after_last = |last: Option<Nanos>, period: Nanos| {
            after(last.map_or(0, |last| {
                last.saturating_add(period).saturating_sub(cx.now.wall).clamp(0, period)
            }))
        };
        let (timeline, start) = match (recurrence, schedule.start) {
            (Recurrence::Cron(trigger), _) => {
                let latest_time = history.last_planned.unwrap_or(cx.now.wall);
                let resume_time = find_resume_time(&trigger.cron, latest_time, cx.now.wall);
                (Timeline::Wall, history.overdue.unwrap_or(resume_time.saturating_add(1)))
            }
            (Recurrence::FixedDelay(_), Start::Now) if history.is_running => return state,
            (&Recurrence::FixedDelay(delay), Start::Now) => {
                after_last(history.last_finished, delay)
            }
            (&Recurrence::FixedRate(period), Start::Now) => {
                after_last(history.last_planned, period)
            }
            (_, Start::At(start))
                if matches!(recurrence, Recurrence::Once) || to_nanos(start) > cx.now.wall =>
            {
                (Timeline::Wall, to_nanos(start))
            }
            _ => after(state.initial_delay),
        };
        let series = cx.create_series(recurrence, start);
        let first = if recurrence.is_periodic() {
            series.find_next(start - 1)
        } else {
            series.find_next_after_run(None)
        };
        state.set_next(timeline, first, cx);
        state
    }

    pub(super) fn is_periodic(&self) -> bool {
        self.source.recurrence().is_some_and(Recurrence::is_periodic)
    }

    /// For a trigger that waits for each run to finish, how long it then waits.
    pub(super) fn get_delay_after_run(&self) -> Option<Nanos> {
        match self.source {
            Source::BuiltIn(Recurrence::FixedDelay(delay)) => Some(delay),
            Source::BuiltIn(_) => None,
            Source::Custom(_) => Some(0),
        }
    }

    pub(super) fn get_deadline(&self) -> Option<(Timeline, Nanos)> {
        (self.phase == Phase::Scheduled).then_some((self.timeline, self.deadline))
    }

    /// `planned` as a wall time.
    pub(super) fn get_planned(&self, cx: &Context<'_>) -> Nanos {
        self.planned.saturating_add(cx.get_offset(self.timeline))
    }

    /// For how long its deadline has passed, if it has.
    pub(super) fn get_lateness(&self, cx: &Context<'_>) -> Option<Nanos> {
        let (timeline, deadline) = self.get_deadline()?;
        Some(cx.now.get(timeline).saturating_sub(deadline)).filter(|&lateness| lateness >= 0)
    }

    /// Moves past every occurrence that is due, and returns which of them run.
    pub(super) fn take_due(&mut self, cx: &Context<'_>) -> CatchUp {
        let first = self.get_planned(cx);
        let now = first.saturating_add(self.get_lateness(cx).unwrap_or(0));
        let Some(recurrence) = self.source.recurrence().filter(|it| it.is_periodic()) else {
            self.phase = if self.get_delay_after_run().is_some() {
                Phase::AwaitingRun
            } else {
                Phase::Finished
            };
            let replayed = [].into();
            return CatchUp {
                replayed,
                latest: first,
                runs_latest: true,
                missed_count: 0,
                next: None,
            };
        };
        let catch_up =
            apply_missed_policy(cx.config.missed, &cx.create_series(recurrence, first), first, now);
        self.set_next(self.get_repeat_timeline(), catch_up.next, cx);
        catch_up
    }

    /// Moves a periodic trigger to its first occurrence after the wall time `time`.
    pub(super) fn advance_past(&mut self, time: Nanos, cx: &Context<'_>) {
        let series = self.source.recurrence().map(|it| cx.create_series(it, self.get_planned(cx)));
        self.set_next(self.get_repeat_timeline(), series.and_then(|it| it.find_next(time)), cx);
    }

    /// Schedules a fixed delay after a run that finishes at the wall time `finished`, or else now.
    pub(super) fn schedule_after_run(&mut self, finished: Option<Nanos>, cx: &Context<'_>) {
        let finished = finished.unwrap_or(cx.get_time(Timeline::Monotonic));
        let series = self.source.recurrence().map(|it| cx.create_series(it, finished));
        self.set_next(
            Timeline::Monotonic,
            series.and_then(|it| it.find_next_after_run(Some(finished))),
            cx,
        );
    }

    /// Schedules the time that a custom trigger has returned.
    pub(super) fn schedule_custom(&mut self, time: Option<Nanos>, cx: &Context<'_>) {
        let next = time
            .and_then(|time| cx.create_series(&Recurrence::Once, time).find_next_after_run(None));
        self.set_next(Timeline::Wall, next, cx);
    }

    pub(super) fn handle_backward_step(&mut self, step: Nanos, cx: &Context<'_>) {
        if let Some(recurrence @ Recurrence::Cron(trigger)) = self.source.recurrence() {
            let resume_time =
                find_resume_time(&trigger.cron, cx.now.wall.saturating_add(step), cx.now.wall);
            let next = cx.create_series(recurrence, resume_time).find_next(resume_time);
            if next.is_some_and(|next| self.phase == Phase::Finished || next < self.planned) {
                self.set_next(Timeline::Wall, next, cx);
            }
        }
    }

    /// A start on the wall clock fixes a rate's grid, which then follows the monotonic clock.
    fn get_repeat_timeline(&self) -> Timeline {
        match self.source {
            Source::BuiltIn(Recurrence::Cron(_)) => Timeline::Wall,
            _ => Timeline::Monotonic,
        }
    }

    /// `next` is a wall time.
    fn set_next(&mut self, timeline: Timeline, next: Option<Nanos>, cx: &Context<'_>) {
        self.phase = if next.is_some() { Phase::Scheduled } else { Phase::Finished };
        if let Some(next) = next {
            (self.timeline, self.planned) =
                (timeline, next.saturating_sub(cx.get_offset(timeline)));
            self.deadline =
                self.planned.saturating_add(compute_jitter(cx.jitter_seed, next, cx.config.jitter));
        }
    }
}
