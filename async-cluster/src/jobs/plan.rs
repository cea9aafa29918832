//! The next step for a job, as a pure function of its record and its schedule. Times are
//! milliseconds on the database's clock.

use springtide::cluster::backend::{JobEvent, JobSchedule, JobState, TriggerHistory, TriggerSpec};
use springtide_schedule::Missed;
use springtide_schedule::rules::{self, CatchUp, Nanos, OverlapAction, Recurrence};

use crate::jitter::add_jitter;
use crate::store::jobs::JobRecord;
use crate::time::{
    duration_to_millis, millis_to_nanos, millis_to_timestamp, nanos_to_millis, timestamp_to_millis,
};

/// A run that is aborted this many more times may be what kills its replicas.
pub(super) const MAX_RERUNS: i64 = 3;
/// An occurrence of the old schedule that is this recent may be about to be claimed.
const SCHEDULE_CHANGE_MARGIN: i64 = 5000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Step {
    /// Nothing is due before this time, unless the record changes.
    Wait(Option<i64>),
    Update(Box<Update>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Update {
    pub(super) record: JobRecord,
    /// The planned time of the run that this update claims.
    pub(super) run: Option<i64>,
    /// The planned time of the aborted run that this update ends.
    pub(super) aborted_run: Option<i64>,
    /// The occurrences that get no run.
    pub(super) event: Option<JobEvent>,
}

/// The latest acquisition of the lease, which may have ended.
#[derive(Clone, Copy)]
struct Acquisition {
    /// Occurrences after this time overlap the run. Unused if `is_foreign`.
    since: i64,
    until: i64,
    is_foreign: bool,
}

pub(super) struct Planner<'a> {
    pub(super) job: &'a dyn JobSchedule,
    pub(super) record: &'a JobRecord,
}

impl Planner<'_> {
    /// The record with this replica's schedule, if that differs, and then without an override.
    /// What a changed schedule would have had due earlier has not been missed.
    pub(super) fn register_schedule(&self, joined_at: i64) -> Option<JobRecord> {
        let (record, schedule) = (self.record, &self.job.get_options().schedule);
        (!schedule.is_empty() && *schedule != record.schedule).then(|| JobRecord {
            schedule: schedule.clone(),
            override_trigger: None,
            not_before: record.not_before.max(Some(record.now - SCHEDULE_CHANGE_MARGIN)),
            first_seen_at: if record.schedule.is_empty() {
                joined_at
            } else {
                record.first_seen_at
            },
            ..record.clone()
        })
    }

    /// The record with `trigger` in place of the declared ones, or without an override. `None` if
    /// that changes nothing, so a job that is rescheduled at every start still catches up.
    pub(super) fn set_override(&self, trigger: Option<&TriggerSpec>) -> Option<JobRecord> {
        let record @ &JobRecord { now, .. } = self.record;
        let has_own_start = trigger.is_some_and(TriggerSpec::has_own_start);
        if record.get_override_text() == trigger.map(TriggerSpec::as_str) && !has_own_start {
            return None;
        }
        let is_recent =
            |at: &i64| *at <= now && now - self.add_jitter(*at) < SCHEDULE_CHANGE_MARGIN;
        let overdue = self.find_first_periodic().filter(|at| is_recent(at) && !record.is_paused);
        let history = TriggerHistory {
            last_planned: self.get_last_planned().map(millis_to_nanos),
            last_finished: record.last_finished_at.map(millis_to_nanos),
            overdue: overdue.map(millis_to_nanos),
        };
        let start = trigger.map_or(now, |trigger| {
            nanos_to_millis(trigger.find_start(millis_to_nanos(now), history))
        });
        Some(JobRecord {
            override_trigger: trigger.map(|trigger| trigger.as_str().into()),
            override_delay: start.max(now) - record.first_seen_at,
            not_before: Some(start.clamp(overdue.unwrap_or(now), now) - 1),
            ..record.clone()
        })
    }

    /// The record without `disabled_at`, for a replica that has followed the schedule since
    /// `active_since`. If the job was disabled at an occurrence, nothing before that was missed.
    pub(super) fn enable(&self, active_since: i64) -> Option<JobRecord> {
        let record = self.record;
        let is_affected = self.find_next(record.disabled_at?).is_some_and(|at| at <= active_since);
        let not_before = record.not_before.max(is_affected.then_some(active_since));
        Some(JobRecord { disabled_at: None, not_before, ..record.clone() })
    }

    /// The record without times in the future, if the database's clock has been set back.
    pub(super) fn repair_clock_step(&self) -> Option<JobRecord> {
        let record @ &JobRecord { now, max_seen_at, .. } = self.record;
        let step = max_seen_at - now;
        if millis_to_nanos(step) <= rules::MAX_IGNORED_STEP {
            return None;
        }
        let shift =
            |time: Option<i64>| time.map(|time| if time > now { time - step } else { time });
        let clamp = |time: Option<i64>, limit: i64| time.map(|time| time.min(limit));
        let resume_at =
            (self.job).find_resume_time(millis_to_timestamp(max_seen_at), millis_to_timestamp(now));
        // A single run counts as done while `last_finished_at` is far enough after `first_seen_at`.
        let moves_origin = record.last_finished_at.max(Some(record.first_seen_at)) > Some(now);
        Some(JobRecord {
            max_seen_at: now,
            first_seen_at: record.first_seen_at - if moves_origin { step } else { 0 },
            disabled_at: clamp(record.disabled_at, now),
            not_before: clamp(record.not_before, now),
            last_planned_at: clamp(record.last_planned_at, timestamp_to_millis(resume_at)),
            last_finished_at: shift(record.last_finished_at),
            last_success_at: shift(record.last_success_at),
            claimed_as_of: shift(record.claimed_as_of),
            lease_acquired_at: shift(record.lease_acquired_at),
            lease_expires_at: shift(record.lease_expires_at),
            ..record.clone()
        })
    }

    pub(super) fn compute_state(&self) -> JobState {
        let next = self.find_first_periodic().into_iter().chain(self.find_next_nonperiodic()).min();
        JobState {
            origin: millis_to_timestamp(self.record.first_seen_at),
            next: next.map(millis_to_timestamp),
            is_paused: self.record.is_paused,
            active_run: (self.record.active_run_planned_at.zip(self.record.lease_acquired_at))
                .filter(|_| self.get_held_lease().is_some())
                .map(|(planned, started)| {
                    (millis_to_timestamp(planned), millis_to_timestamp(started))
                }),
            last_planned: self.get_last_planned().map(millis_to_timestamp),
            last_finished: self.record.last_finished_at.map(millis_to_timestamp),
            last_success: self.record.last_success_at.map(millis_to_timestamp),
        }
    }

    /// A run outside the schedule. `None` until the previous run has ended.
    pub(super) fn plan_manual_run(&self) -> Option<Update> {
        (self.record.active_run_planned_at.is_none() && self.get_held_lease().is_none())
            .then(|| self.create_update(None, Some(self.record.now)))
    }

    /// `can_take_over` is false while a holder may still take its expired lease back.
    pub(super) fn plan_step(&self, can_take_over: bool) -> Step {
        let JobRecord { now, is_paused, is_lease_released, .. } = *self.record;
        let held_lease = self.get_held_lease();
        if let Some(planned_at) = self.record.active_run_planned_at
            && held_lease.is_none_or(|lease| lease.is_foreign)
        {
            let is_aborted = is_lease_released || can_take_over;
            return if is_aborted { self.plan_after_abort(planned_at) } else { Step::Wait(None) };
        }
        if is_paused {
            return Step::Wait(None);
        }
        let (periodic, delayed) = (self.find_first_periodic(), self.find_next_nonperiodic());
        let is_due = |planned_at: &i64| self.add_jitter(*planned_at) <= now;
        if let Some(update) =
            periodic.filter(is_due).and_then(|first| self.plan_due_occurrence(first))
        {
            return Step::Update(update.into());
        }
        if held_lease.is_none() && delayed.as_ref().is_some_and(is_due) {
            return Step::Update(self.create_update(None, delayed).into());
        }
        let due_times = periodic.into_iter().chain(delayed).map(|at| self.add_jitter(at));
        let wake_times = due_times.chain(held_lease.map(|lease| lease.until));
        Step::Wait(wake_times.filter(|wake_at| *wake_at > now).min())
    }

    /// When another run can start at the earliest, if the lease of the run that the record claims
    /// expires at `expires_at`.
    pub(super) fn find_earliest_successor(&self, expires_at: i64) -> Option<i64> {
        let is_waiting = |first: i64| {
            Some(first) <= self.record.claimed_as_of
                || (self.queues_overlap() && first <= expires_at)
        };
        if self.can_rerun() || self.find_first_periodic().is_some_and(is_waiting) {
            return Some(expires_at);
        }
        self.find_next(expires_at)
            .into_iter()
            .chain(self.find_next_after_run(Some(expires_at)))
            .min()
    }

    fn plan_after_abort(&self, planned_at: i64) -> Step {
        let record = self.record;
        let reruns = self.can_rerun() && record.foreign_lock.is_none();
        if reruns && record.is_paused {
            return Step::Wait(None);
        }
        let mut update = self.create_update(None, reruns.then_some(planned_at));
        update.aborted_run = Some(planned_at);
        if reruns {
            update.record.rerun_count = record.rerun_count + 1;
        } else {
            update.record.active_run_planned_at = None;
            update.record.last_finished_at = Some(record.now);
        }
        Step::Update(update.into())
    }

    /// `first` is the earliest pending occurrence, and it is due. `None` means to wait.
    fn plan_due_occurrence(&self, first: i64) -> Option<Update> {
        let (now, is_held) = (self.record.now, self.get_held_lease().is_some());
        // A Java node may have taken its lock for this very occurrence, just after it.
        let overlaps =
            |lease: &Acquisition| first <= lease.until && (lease.is_foreign || first > lease.since);
        if let Some(lease) = self.get_latest_lease().filter(overlaps) {
            let queues = self.queues_overlap() && !lease.is_foreign;
            if queues && is_held {
                return None;
            }
            let overlapped = self.apply_missed_policy(Missed::RunOnce, first, lease.until.min(now));
            let count = overlapped.missed_count + u64::from(!queues);
            let first_skipped = if queues { self.find_next(first).unwrap_or(first) } else { first };
            let last = nanos_to_millis(overlapped.latest);
            return Some(Update {
                event: (count > 0).then(|| JobEvent::Skipped {
                    count,
                    first: millis_to_timestamp(first_skipped),
                }),
                ..self.create_update(Some(last), queues.then_some(first))
            });
        }
        if is_held {
            return None;
        }
        let jitter = self.add_jitter(first) - first;
        let catch_up = self.apply_missed_policy(self.job.get_options().missed, first, now - jitter);
        let planned_at = nanos_to_millis(*catch_up.replayed.front().unwrap_or(&catch_up.latest));
        let count = catch_up.missed_count;
        Some(Update {
            event: (count > 0)
                .then(|| JobEvent::Missed { count, first: millis_to_timestamp(first) }),
            ..self.create_update(Some(planned_at), catch_up.runs_latest.then_some(planned_at))
        })
    }

    fn create_update(&self, last_planned_at: Option<i64>, run: Option<i64>) -> Update {
        let mut record = self.record.clone();
        record.last_planned_at = last_planned_at.or(record.last_planned_at);
        if run.is_some() {
            record.active_run_planned_at = run;
            record.rerun_count = 0;
            record.claimed_as_of = Some(record.now);
        }
        Update { record, run, aborted_run: None, event: None }
    }

    /// Only periodic occurrences record their planned time.
    fn get_last_planned(&self) -> Option<i64> {
        self.record.last_planned_at.or(self.record.claimed_as_of)
    }

    /// Whether the override is a single run that has not been claimed. A run that was active at
    /// its time is not that run.
    fn awaits_single_run(&self) -> bool {
        let record = self.record;
        let trigger = record.get_override_text().and_then(|text| TriggerSpec::parse(text).ok());
        trigger.is_some_and(|trigger| matches!(trigger.recurrence, Recurrence::Once))
            && record.claimed_as_of < Some(record.first_seen_at + record.override_delay)
    }

    fn can_rerun(&self) -> bool {
        self.job.get_options().rerun && self.record.rerun_count < MAX_RERUNS
    }

    fn queues_overlap(&self) -> bool {
        rules::apply_overlap_policy(self.job.get_options().overlap, false) == OverlapAction::Queue
    }

    fn get_latest_lease(&self) -> Option<Acquisition> {
        let since = self.record.claimed_as_of.unwrap_or(0);
        match &self.record.foreign_lock {
            Some(lock) => Some(Acquisition { since, until: lock.until, is_foreign: true }),
            None => {
                Some(Acquisition { since, until: self.record.lease_expires_at?, is_foreign: false })
            }
        }
    }

    fn get_held_lease(&self) -> Option<Acquisition> {
        self.get_latest_lease().filter(|lease| lease.until > self.record.now)
    }

    /// The earliest pending occurrence of a cron or fixed-rate trigger.
    fn find_first_periodic(&self) -> Option<i64> {
        let JobRecord { first_seen_at, last_planned_at, not_before, .. } = *self.record;
        self.find_next(last_planned_at.max(not_before).unwrap_or(i64::MIN).max(first_seen_at - 1))
    }

    /// When a fixed delay or a single run is next due. A Java node's run counts as one of the job's.
    fn find_next_nonperiodic(&self) -> Option<i64> {
        let foreign_end = self.record.foreign_lock.as_ref().map(|lock| lock.until);
        let last_finished_at = self.record.last_finished_at.max(foreign_end);
        self.find_next_after_run(last_finished_at.filter(|_| !self.awaits_single_run()))
            .filter(|_| self.record.active_run_planned_at.is_none())
    }

    fn find_next(&self, after: i64) -> Option<i64> {
        let origin = millis_to_timestamp(self.record.first_seen_at);
        self.job.find_next(millis_to_timestamp(after), origin).map(timestamp_to_millis)
    }

    fn find_next_after_run(&self, last_finished_at: Option<i64>) -> Option<i64> {
        let origin = millis_to_timestamp(self.record.first_seen_at);
        let last_finished = last_finished_at.map(millis_to_timestamp);
        self.job.find_next_after_run(last_finished, origin).map(timestamp_to_millis)
    }

    fn apply_missed_policy(&self, policy: Missed, first: i64, until: i64) -> CatchUp {
        let find_next = |after: Nanos| self.find_next(nanos_to_millis(after)).map(millis_to_nanos);
        rules::apply_missed_policy(
            policy,
            &find_next,
            millis_to_nanos(first),
            millis_to_nanos(until),
        )
    }

    fn add_jitter(&self, planned_at: i64) -> i64 {
        let max_jitter = duration_to_millis(self.job.get_options().jitter);
        add_jitter(planned_at, max_jitter, self.job.get_name(), self.record.first_seen_at)
    }
}

#[cfg(test)]
mod tests;
