//! What happens to a schedule, as a pure function of its record and its trigger. Times are
//! milliseconds on the database's clock.

use springtide::cluster::backend::{TriggerHistory, TriggerSpec};
use springtide_schedule::rules::{
    self, CatchUp, MAX_REPLAYED, Occurrences, OverlapAction, Recurrence, Series,
};
use springtide_schedule::{Missed, Overlap};

use crate::jitter::add_jitter;
use crate::store::schedules::ScheduleRecord;
use crate::time::{millis_to_nanos, nanos_to_millis};

/// An occurrence that is later than this was due while no replica ran. It is missed, not
/// overlapped, even if the previous call was interrupted and has yet to finish.
const MIN_DOWNTIME: i64 = 10_000;

/// A schedule that waits for its call looks again after this fraction of the call's age. So
/// finishing a call locks no schedule, and the cost of waiting falls with time.
const RECHECK_DIVISOR: i64 = 8;
const MIN_RECHECK_DELAY: i64 = 50;
const MAX_RECHECK_DELAY: i64 = 30_000;

pub(super) struct Planner<'a> {
    trigger: &'a TriggerSpec,
    record: &'a mut ScheduleRecord,
}

impl<'a> Planner<'a> {
    pub(super) fn new(trigger: &'a TriggerSpec, record: &'a mut ScheduleRecord) -> Self {
        let mut planner = Self { trigger, record };
        planner.repair_clock_step();
        planner.schedule_after_call();
        planner
    }

    /// Makes `trigger` the record's. What it would have had due earlier has not been missed.
    pub(super) fn set_trigger(trigger: &'a TriggerSpec, record: &'a mut ScheduleRecord) -> Self {
        if record.trigger_text == trigger.as_str() {
            return Self::new(trigger, record);
        }
        let is_recent = |at: &i64| (0..=record.jitter + MIN_DOWNTIME).contains(&(record.now - at));
        let overdue = record.next_planned_at.filter(|at| is_recent(at) && !record.is_paused);
        let history = TriggerHistory {
            last_planned: record
                .pending
                .0
                .last()
                .max(record.last_planned_at.as_ref())
                .map(|at| millis_to_nanos(*at)),
            last_finished: record.last_finished_at.map(millis_to_nanos),
            overdue: overdue.map(millis_to_nanos),
        };
        let start = nanos_to_millis(trigger.find_start(millis_to_nanos(record.now), history));
        trigger.as_str().clone_into(&mut record.trigger_text);
        record.max_seen_at = record.now;
        let planner = Self { trigger, record };
        planner.record.next_planned_at = match trigger.recurrence {
            Recurrence::Cron(_) => planner.find_next(start, start - 1),
            Recurrence::FixedDelay(_)
                if planner.record.has_unfinished_call && !trigger.has_own_start() =>
            {
                None
            }
            _ => Some(start),
        };
        planner
    }

    /// Moves past what is due, and returns the planned times of the calls to store.
    pub(super) fn advance(&mut self) -> Vec<i64> {
        let (now, is_paused) = (self.record.now, self.record.is_paused);
        self.record.is_replaying &= self.is_busy();
        let is_due = |planned_at: &i64| !is_paused && self.add_jitter(*planned_at) <= now;
        match self.record.next_planned_at.filter(is_due) {
            Some(first) if self.trigger.recurrence.is_periodic() => self.take_periodic(first),
            Some(planned_at) => self.take_single(planned_at),
            None => {}
        }
        let (record, mut planned_times) = (&mut *self.record, Vec::new());
        while !record.has_unfinished_call || record.overlap == Overlap::Allow {
            let has_pending = !is_paused && !record.pending.0.is_empty();
            let take_pending = || has_pending.then(|| record.pending.0.remove(0));
            let Some(planned_at) = record.manual_planned_at.take().or_else(take_pending) else {
                break;
            };
            planned_times.push(planned_at);
            record.has_unfinished_call = true;
            record.call_count += 1;
            (record.last_planned_at, record.last_stored_at) = (Some(planned_at), Some(now));
        }
        planned_times
    }

    /// A periodic occurrence that waits is skipped, like those during the pause.
    pub(super) fn pause(&mut self) {
        self.record.is_paused = true;
        if self.trigger.recurrence.is_periodic() {
            self.record.skipped_count += self.record.pending.0.drain(..).len() as u64;
        }
    }

    pub(super) fn resume(&mut self) {
        let now = self.record.now;
        if std::mem::take(&mut self.record.is_paused)
            && self.trigger.recurrence.is_periodic()
            && let Some(first) = self.record.next_planned_at.filter(|at| self.add_jitter(*at) < now)
        {
            self.record.next_planned_at = self.find_next(first, now);
        }
    }

    pub(super) fn request_run(&mut self) {
        self.record.manual_planned_at.get_or_insert(self.record.now);
    }

    pub(super) fn is_finished(&self) -> bool {
        let record = &self.record;
        record.next_planned_at.is_none() && record.pending.0.is_empty() && !self.awaits_call()
    }

    /// Sets when a replica has to look at the schedule again.
    pub(super) fn update_due_time(self) {
        let record = &*self.record;
        let age = record.now - record.last_stored_at.unwrap_or(record.now);
        let recheck_delay = (age / RECHECK_DIVISOR).clamp(MIN_RECHECK_DELAY, MAX_RECHECK_DELAY);
        let has_waiting_run = record.manual_planned_at.is_some()
            || !(record.is_paused || record.pending.0.is_empty());
        let must_wait = record.has_unfinished_call && record.overlap != Overlap::Allow;
        let start_at = record.now + if must_wait { recheck_delay } else { 0 };
        let occurrence_at = match (record.next_planned_at, self.get_fixed_delay()) {
            _ if record.is_paused => None,
            (Some(planned_at), _) => Some(self.add_jitter(planned_at)),
            // The call finishes after now, so nothing is due before the delay has passed.
            (None, Some(delay)) => Some(record.now + delay.clamp(recheck_delay, MAX_RECHECK_DELAY)),
            (None, None) => None,
        };
        self.record.due_at =
            has_waiting_run.then_some(start_at).into_iter().chain(occurrence_at).min();
    }

    /// `first` is the earliest occurrence of a cron or fixed-rate trigger that is due.
    fn take_periodic(&mut self, first: i64) {
        let lateness = self.record.now - self.add_jitter(first);
        let overlaps = self.is_busy()
            && self.record.overlap != Overlap::Allow
            && !self.record.is_replaying
            && lateness <= MIN_DOWNTIME;
        let policy = if overlaps { Missed::RunOnce } else { self.record.missed };
        let CatchUp { replayed, latest, runs_latest, missed_count, next } =
            rules::apply_missed_policy(
                policy,
                &self.create_series(first),
                millis_to_nanos(first),
                millis_to_nanos(first + lateness),
            );
        let record = &mut *self.record;
        let pending = &mut record.pending.0;
        record.next_planned_at = next.map(nanos_to_millis);
        if overlaps {
            let action = rules::apply_overlap_policy(record.overlap, !pending.is_empty());
            pending.extend((action == OverlapAction::Queue).then_some(first));
            record.skipped_count += missed_count + u64::from(action == OverlapAction::Skip);
            return;
        }
        record.is_replaying |= !replayed.is_empty();
        pending
            .extend(replayed.into_iter().chain(runs_latest.then_some(latest)).map(nanos_to_millis));
        let max_count = if policy == Missed::RunAll { MAX_REPLAYED } else { 1 };
        let excess_count = pending.drain(..pending.len().saturating_sub(max_count)).len();
        record.missed_count += missed_count + excess_count as u64;
        record.is_replaying &= policy == Missed::RunAll;
    }

    /// A single run is never skipped, since it would not come again.
    fn take_single(&mut self, planned_at: i64) {
        let action = rules::apply_overlap_policy(self.record.overlap, false);
        if self.get_fixed_delay().is_some() && self.is_busy() && action == OverlapAction::Skip {
            self.record.skipped_count += 1;
        } else {
            self.record.pending.0.push(planned_at);
        }
        self.record.next_planned_at = None;
    }

    /// Continues a fixed delay whose call has finished.
    fn schedule_after_call(&mut self) {
        if self.awaits_call() && !self.is_busy() {
            // The time is unknown if the call has been pruned or discarded.
            let now = self.record.now;
            let finished_at = self.record.last_finished_at.map_or(now, |at| at.min(now));
            let series = self.create_series(finished_at);
            self.record.next_planned_at =
                series.find_next_after_run(Some(series.start)).map(nanos_to_millis);
        }
    }

    /// After the database's clock was set back, a cron trigger resumes as a job's does, and any
    /// other keeps the time that it had left.
    fn repair_clock_step(&mut self) {
        let ScheduleRecord { now, max_seen_at, next_planned_at, .. } = *self.record;
        let step = max_seen_at - now;
        if millis_to_nanos(step) <= rules::MAX_IGNORED_STEP {
            self.record.max_seen_at = max_seen_at.max(now);
            return;
        }
        self.record.max_seen_at = now;
        if let Recurrence::Cron(trigger) = &self.trigger.recurrence {
            let (latest_time, now) = (millis_to_nanos(max_seen_at), millis_to_nanos(now));
            let resume_at =
                nanos_to_millis(rules::find_resume_time(&trigger.cron, latest_time, now));
            self.record.next_planned_at = self.find_next(resume_at, resume_at);
        } else if next_planned_at != self.trigger.get_fixed_start().map(nanos_to_millis) {
            self.record.next_planned_at = next_planned_at.map(|at| at - step);
        }
    }

    fn is_busy(&self) -> bool {
        self.record.has_unfinished_call || !self.record.pending.0.is_empty()
    }

    fn awaits_call(&self) -> bool {
        self.get_fixed_delay().is_some() && self.record.next_planned_at.is_none()
    }

    fn get_fixed_delay(&self) -> Option<i64> {
        let Recurrence::FixedDelay(delay) = self.trigger.recurrence else { return None };
        Some(nanos_to_millis(delay))
    }

    fn create_series(&self, start: i64) -> Series<'a> {
        Series {
            recurrence: &self.trigger.recurrence,
            start: millis_to_nanos(start),
            calendar: None,
        }
    }

    fn find_next(&self, start: i64, after: i64) -> Option<i64> {
        self.create_series(start).find_next(millis_to_nanos(after)).map(nanos_to_millis)
    }

    fn add_jitter(&self, planned_at: i64) -> i64 {
        add_jitter(planned_at, self.record.jitter, &self.record.id, self.record.created_at)
    }
}

#[cfg(test)]
mod tests;
