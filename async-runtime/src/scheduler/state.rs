//! The state machine of a job. It takes no lock, reads no clock and runs no user code.
//!
//! An occurrence goes from its trigger to `active_runs`, directly or through `pending_runs`, or is
//! counted as skipped or missed. After every event, [`JobState::advance`] starts what no longer has
//! to wait, so no single event has to know what it unblocks.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use springtide_schedule::rules::{MAX_REPLAYED, OverlapAction, Recurrence, apply_overlap_policy};
use springtide_schedule::{Overlap, format_duration};

use super::schedule::{Context, CustomTrigger, History, Phase, Source, TriggerState};
use super::stats::{FinishedRun, JobStats};
use super::{JobBody, RunFailure, Schedule};
use crate::time::{Nanos, Now, Timeline, to_timestamp};

const SECOND: Nanos = 1_000_000_000;

/// A run that waits longer than this for its executor is logged.
const MAX_QUEUE_WAIT: Nanos = SECOND;

/// A run that a trigger waits for counts as hung once it has exceeded this, and [`HANG_FACTOR`]
/// times both the job's delay and its usual duration.
const MIN_HANG_DURATION: Nanos = 60 * SECOND;
const HANG_FACTOR: Nanos = 10;

pub(crate) enum Event {
    /// The job has been registered, and is enabled.
    Activate,
    /// A deadline from [`JobState::get_deadlines`] may have passed.
    TimerFired,
    ClockSteppedBack(Nanos),
    Pause,
    Resume,
    RunNow,
    /// The job's coordinator starts the occurrence at this wall time.
    RunOccurrence(Nanos),
    Reschedule(Schedule),
    Cancel,
    RunStarted {
        id: u32,
    },
    RunFinished {
        id: u32,
        failure: RunFailure,
    },
    /// The result of [`Actions::query`].
    TriggerReturned {
        address: usize,
        next: Option<Nanos>,
    },
}

#[derive(Default)]
#[must_use]
pub(super) struct Actions {
    pub(super) run: Option<NewRun>,
    /// A custom trigger to call, with the time that it last returned.
    pub(super) query: Option<(Arc<CustomTrigger>, Nanos)>,
    pub(super) warnings: Vec<String>,
    /// For how long a run that has just been found hung has lasted.
    pub(super) hang_duration: Option<String>,
    /// The job has ended, so its name is free.
    pub(super) has_ended: bool,
    /// Values of the user's, to be dropped after unlocking.
    pub(super) released: Option<(Option<JobBody>, Vec<TriggerState>)>,
}

pub(super) struct NewRun {
    pub(super) id: u32,
    pub(super) planned: Nanos,
    pub(super) body: JobBody,
    pub(super) overlaps: bool,
}

pub(super) struct JobState {
    /// `None` once the job has ended.
    body: Option<JobBody>,
    pub(super) triggers: Vec<TriggerState>,
    /// The runs that have been submitted and have not exited, in order of id.
    pub(super) active_runs: VecDeque<ActiveRun>,
    /// The runs that wait for an active run to finish, or for the job to be resumed.
    pending_runs: VecDeque<Occurrence>,
    /// The last occurrence of any trigger. Two triggers that name the same instant give one run.
    last_occurrence: Nanos,
    next_run_id: u32,
    pub(super) stats: JobStats,
    pub(super) is_paused: bool,
    pub(super) is_cancelled: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Occurrence {
    pub(super) planned: Nanos,
    origin: Origin,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    /// `run_now`, or a coordinator.
    Request,
    /// A cron or fixed-rate trigger, which has further occurrences whatever happens to this one.
    Periodic,
    /// The trigger at this index, unless the job has been rescheduled since.
    Trigger(Option<u32>),
}

pub(super) struct ActiveRun {
    id: u32,
    pub(super) occurrence: Occurrence,
    /// When it was submitted, and once it `has_started` when its first attempt did.
    pub(super) since: Now,
    pub(super) has_started: bool,
    pub(super) is_hung: bool,
}

impl JobState {
    /// The job is paused until [`Event::Activate`].
    pub(super) fn new(body: JobBody, schedules: &[Schedule], cx: &Context<'_>) -> Self {
        Self {
            body: Some(body),
            triggers: schedules
                .iter()
                .map(|it| TriggerState::new(it, &History::default(), cx))
                .collect(),
            active_runs: VecDeque::new(),
            pending_runs: VecDeque::new(),
            last_occurrence: Nanos::MIN,
            next_run_id: 0,
            stats: JobStats::new(cx.config.keeps_history),
            is_paused: true,
            is_cancelled: false,
        }
    }

    pub(super) fn apply_event(&mut self, event: Event, cx: &Context<'_>) -> Actions {
        let (mut actions, mut finished_origin) = (Actions::default(), None);
        match event {
            Event::Activate => self.is_paused = false,
            Event::TimerFired => self.handle_deadlines(cx, &mut actions),
            Event::ClockSteppedBack(step) => {
                self.last_occurrence = Nanos::MIN;
                self.triggers.iter_mut().for_each(|trigger| trigger.handle_backward_step(step, cx));
            }
            Event::Pause => self.pause(cx),
            Event::Resume => self.resume(cx),
            Event::RunNow => {
                let occurrence = Occurrence { planned: cx.now.wall, origin: Origin::Request };
                if self.active_runs.is_empty() || cx.config.overlap == Overlap::Allow {
                    actions.run = self.start_run(occurrence, cx);
                } else if self.pending_runs.iter().all(|run| run.origin != Origin::Request) {
                    self.pending_runs.push_back(occurrence);
                }
            }
            Event::RunOccurrence(planned) => {
                actions.run = self.start_run(Occurrence { planned, origin: Origin::Request }, cx);
            }
            Event::Reschedule(schedule) => {
                let trigger = TriggerState::new(&schedule, &self.get_history(cx), cx);
                actions.released = Some((None, mem::replace(&mut self.triggers, vec![trigger])));
                let active = self.active_runs.iter_mut().map(|run| &mut run.occurrence);
                for occurrence in active.chain(&mut self.pending_runs) {
                    if let Origin::Trigger(index) = &mut occurrence.origin {
                        *index = None;
                    }
                }
            }
            Event::Cancel => {
                self.is_cancelled |= !self.has_ended();
                self.end(&mut actions);
            }
            Event::RunStarted { id } => self.handle_run_started(id, cx, &mut actions),
            Event::RunFinished { id, failure } => {
                finished_origin = self.handle_run_finished(id, failure, cx);
            }
            Event::TriggerReturned { address, next } => {
                let is_queried = |trigger: &&mut TriggerState| match &trigger.source {
                    Source::Custom(custom) => Arc::as_ptr(custom).addr() == address,
                    Source::BuiltIn(_) => false,
                };
                if let Some(trigger) = self.triggers.iter_mut().find(is_queried) {
                    trigger.schedule_custom(next, cx);
                }
            }
        }
        self.advance(finished_origin, cx, &mut actions);
        actions
    }

    /// When the job next needs [`Event::TimerFired`], on each timeline.
    pub(super) fn get_deadlines(&self, cx: &Context<'_>) -> [Option<Nanos>; 2] {
        let mut deadlines = [self.get_hang_deadline(), None];
        let triggers = self.triggers.iter().filter(|_| !self.is_paused && !cx.is_shutting_down);
        for (timeline, deadline) in triggers.filter_map(TriggerState::get_deadline) {
            let earliest = &mut deadlines[timeline as usize];
            *earliest = Some(earliest.map_or(deadline, |other| other.min(deadline)));
        }
        deadlines
    }

    pub(super) fn has_ended(&self) -> bool {
        self.body.is_none()
    }

    pub(super) fn find_run(&self, id: u32) -> Option<usize> {
        // Ids wrap around.
        let first_id = self.active_runs.front()?.id;
        let offset = |id: u32| id.wrapping_sub(first_id);
        self.active_runs.binary_search_by_key(&offset(id), |run| offset(run.id)).ok()
    }

    pub(super) fn get_history(&self, cx: &Context<'_>) -> History {
        let last_run = self.stats.last_run.as_ref();
        let unfinished =
            self.active_runs.iter().map(|run| &run.occurrence).chain(&self.pending_runs);
        let cron_times = self.triggers.iter().filter(|trigger| {
            trigger.phase == Phase::Scheduled
                && matches!(trigger.source, Source::BuiltIn(Recurrence::Cron(_)))
        });
        let first_cron_time = cron_times.map(|trigger| trigger.get_planned(cx)).min();
        History {
            last_planned: unfinished
                .map(|it| it.planned)
                .chain(last_run.map(|run| run.planned))
                .max(),
            last_finished: last_run.map(|run| run.finished),
            is_running: !self.active_runs.is_empty(),
            overdue: first_cron_time.filter(|&planned| planned <= cx.now.wall && !self.is_paused),
        }
    }

    /// Handles the most overdue trigger. If another is due too, the timer fires again at once.
    fn handle_deadlines(&mut self, cx: &Context<'_>, actions: &mut Actions) {
        if self.get_hang_deadline().is_some_and(|deadline| deadline <= cx.now.monotonic) {
            let run = &mut self.active_runs[0];
            run.is_hung = true;
            actions.hang_duration = Some(format_elapsed(cx.now.monotonic - run.since.monotonic));
        }
        let due = self
            .triggers
            .iter_mut()
            .zip(0..)
            .filter_map(|(it, index)| Some((it.get_lateness(cx)?, it, index)));
        let due = due
            .min_by_key(|&(lateness, ..)| -lateness)
            .filter(|_| !self.is_paused && !cx.is_shutting_down);
        let Some((_, trigger, index)) = due else { return };

        let (first, catch_up) = (trigger.get_planned(cx), trigger.take_due(cx));
        let origin =
            if trigger.is_periodic() { Origin::Periodic } else { Origin::Trigger(Some(index)) };
        // It would never come again if it were skipped.
        let must_run = !matches!(trigger.source, Source::BuiltIn(Recurrence::FixedDelay(_)))
            && !trigger.is_periodic();
        if catch_up.missed_count > 0 {
            self.stats.count_missed(catch_up.missed_count, first, cx.config.keeps_history);
            actions.warnings.push(format!(
                "missed {} run(s) from {} on: the process was suspended or busy, or the clock stepped",
                catch_up.missed_count,
                to_timestamp(first)
            ));
        }
        let is_duplicate =
            mem::replace(&mut self.last_occurrence, catch_up.latest) == catch_up.latest;
        if !catch_up.runs_latest || (is_duplicate && self.triggers.len() > 1) {
            return;
        }
        let occurrence = Occurrence { planned: catch_up.latest, origin };
        if !catch_up.replayed.is_empty() {
            self.pending_runs.extend(
                catch_up.replayed.into_iter().map(|planned| Occurrence { planned, origin }),
            );
            self.pending_runs.push_back(occurrence);
            let excess_count = self.pending_runs.len().saturating_sub(MAX_REPLAYED);
            if let [first, ..] = self.remove_periodic(excess_count)[..] {
                self.stats.count_missed(excess_count as u64, first, cx.config.keeps_history);
            }
        } else if self.active_runs.is_empty() {
            actions.run = self.start_run(occurrence, cx);
        } else {
            self.handle_overlap(occurrence, must_run, cx, actions);
        }
    }

    fn handle_overlap(
        &mut self,
        occurrence: Occurrence,
        must_run: bool,
        cx: &Context<'_>,
        actions: &mut Actions,
    ) {
        let has_queued_run = self.pending_runs.iter().any(|run| run.origin != Origin::Request);
        match apply_overlap_policy(cx.config.overlap, has_queued_run) {
            OverlapAction::Start => actions.run = self.start_run(occurrence, cx),
            OverlapAction::Skip if !must_run => {
                self.stats.count_skipped(1, occurrence.planned, cx.config.keeps_history);
                let cause = if self.active_runs[0].has_started {
                    "is still running".to_owned()
                } else {
                    format!("is still waiting for executor `{}`", cx.config.route.executor)
                };
                let planned = to_timestamp(occurrence.planned);
                actions.warnings.push(format!(
                    "skipped the run due at {planned}, because the previous run {cause}"
                ));
            }
            OverlapAction::Queue | OverlapAction::Skip => self.pending_runs.push_back(occurrence),
        }
    }

    fn handle_run_started(&mut self, id: u32, cx: &Context<'_>, actions: &mut Actions) {
        let run = self.find_run(id).map(|index| &mut self.active_runs[index]);
        let Some(run) = run.filter(|run| !run.has_started) else { return };
        let queue_wait = cx.now.monotonic - run.since.monotonic;
        (run.since, run.has_started) = (cx.now, true);
        if queue_wait > MAX_QUEUE_WAIT {
            let (wait, executor) = (format_elapsed(queue_wait), &cx.config.route.executor);
            actions.warnings.push(format!("waited {wait} for executor `{executor}`"));
        }
    }

    fn handle_run_finished(
        &mut self,
        id: u32,
        failure: RunFailure,
        cx: &Context<'_>,
    ) -> Option<Origin> {
        let run = self.active_runs.remove(self.find_run(id)?)?;
        if self.active_runs.is_empty() {
            self.active_runs.shrink_to(1);
        }
        let finished = FinishedRun {
            planned: run.occurrence.planned,
            started: run.has_started.then_some(run.since.wall),
            finished: cx.now.wall,
            failure,
        };
        self.stats.count_finished(
            finished,
            cx.now.monotonic - run.since.monotonic,
            cx.config.keeps_history,
        );
        Some(run.occurrence.origin)
    }

    /// A periodic occurrence that waits is skipped, like those during the pause. Others stay.
    fn pause(&mut self, cx: &Context<'_>) {
        self.is_paused = true;
        if let skipped @ [first, ..] = &self.remove_periodic(usize::MAX)[..] {
            self.stats.count_skipped(skipped.len() as u64, *first, cx.config.keeps_history);
        }
    }

    fn resume(&mut self, cx: &Context<'_>) {
        if !mem::take(&mut self.is_paused) {
            return;
        }
        for trigger in self.triggers.iter_mut().filter(|trigger| trigger.is_periodic()) {
            if let Some(lateness) = trigger.get_lateness(cx).filter(|&lateness| lateness > 0) {
                trigger.advance_past(trigger.get_planned(cx).saturating_add(lateness), cx);
            }
        }
    }

    /// Removes the oldest `count` periodic occurrences that wait, and returns their times.
    fn remove_periodic(&mut self, count: usize) -> Vec<Nanos> {
        let mut removed = Vec::new();
        self.pending_runs.retain(|run| {
            let is_removed = run.origin == Origin::Periodic && removed.len() < count;
            removed.extend(is_removed.then_some(run.planned));
            !is_removed
        });
        removed
    }

    /// Starts a pending run, schedules the triggers that waited for a run, and ends a job that has
    /// nothing left to do. `finished` is the origin of a run that has just finished.
    fn advance(&mut self, finished: Option<Origin>, cx: &Context<'_>, actions: &mut Actions) {
        let can_start = |run: &Occurrence| !self.is_paused || run.origin == Origin::Request;
        if self.active_runs.is_empty()
            && !cx.is_shutting_down
            && let Some(index) = self.pending_runs.iter().position(can_start)
        {
            actions.run = self.pending_runs.remove(index).and_then(|run| self.start_run(run, cx));
        }
        for (trigger, index) in self.triggers.iter_mut().zip(0..) {
            let own_origin = Origin::Trigger(Some(index));
            let is_idle = self.active_runs.is_empty()
                && self.pending_runs.iter().all(|run| run.origin != own_origin);
            match &trigger.source {
                _ if trigger.phase != Phase::AwaitingRun
                    || !(is_idle || finished == Some(own_origin)) => {}
                Source::BuiltIn(_) => trigger.schedule_after_run(None, cx),
                Source::Custom(custom) => {
                    actions.query = Some((Arc::clone(custom), trigger.get_planned(cx)));
                    trigger.phase = Phase::Querying;
                }
            }
        }
        // An annotated job stays, so that an operator can still run or reschedule it.
        if cx.config.site.is_none() && self.active_runs.is_empty() && self.is_finished() {
            self.end(actions);
        }
    }

    pub(super) fn is_finished(&self) -> bool {
        self.pending_runs.is_empty() && self.triggers.iter().all(|it| it.phase == Phase::Finished)
    }

    fn start_run(&mut self, occurrence: Occurrence, cx: &Context<'_>) -> Option<NewRun> {
        let (body, id, overlaps) =
            (self.body.clone()?, self.next_run_id, !self.active_runs.is_empty());
        self.next_run_id = id.wrapping_add(1);
        if !overlaps {
            self.active_runs.reserve_exact(1);
        }
        self.active_runs.push_back(ActiveRun {
            id,
            occurrence,
            since: cx.now,
            has_started: false,
            is_hung: false,
        });
        Some(NewRun { id, planned: occurrence.planned, body, overlaps })
    }

    fn end(&mut self, actions: &mut Actions) {
        if let Some(body) = self.body.take() {
            self.pending_runs.clear();
            let (_, mut triggers) = actions.released.take().unwrap_or_default();
            triggers.append(&mut self.triggers);
            (actions.has_ended, actions.released) = (true, Some((Some(body), triggers)));
        }
    }

    /// On the [monotonic](Timeline::Monotonic) clock.
    fn get_hang_deadline(&self) -> Option<Nanos> {
        let run = self.active_runs.front().filter(|run| run.has_started && !run.is_hung)?;
        let delay = self.triggers.iter().filter_map(TriggerState::get_delay_after_run).max()?;
        let limit = delay.max(self.stats.usual_duration).saturating_mul(HANG_FACTOR);
        Some(run.since.get(Timeline::Monotonic).saturating_add(limit.max(MIN_HANG_DURATION)))
    }
}

fn format_elapsed(nanos: Nanos) -> String {
    format_duration(Duration::from_millis(nanos.unsigned_abs() / 1_000_000))
}
