//! The triggers that a `cluster` job follows: its declared ones, or an override.

use std::iter::successors;
use std::time::Duration;

use jiff::Timestamp;
use springtide_schedule::rules::{self, Occurrences, Recurrence, Series, ZonedCalendar};

use crate::scheduler::TriggerInfo;
use crate::time::{Nanos, duration_to_nanos, to_timestamp};

/// In each method, `origin` is the time at which the cluster first saw the job.
pub(super) struct JobTriggers {
    /// Each with the time from `origin` to its start.
    pub(super) triggers: Vec<(Recurrence, Nanos)>,
    pub(super) calendar: Option<ZonedCalendar>,
}

impl JobTriggers {
    pub(super) fn find_next(&self, after: Nanos, origin: Nanos) -> Option<Nanos> {
        self.list_series(origin).filter_map(|series| series.find_next(after)).min()
    }

    pub(super) fn find_next_after_run(
        &self,
        last_finished: Option<Nanos>,
        origin: Nanos,
    ) -> Option<Nanos> {
        self.list_series(origin)
            .filter_map(|series| series.find_next_after_run(last_finished))
            .min()
    }

    pub(super) fn find_resume_time(&self, latest: Nanos, now: Nanos) -> Nanos {
        let resume_times = self.triggers.iter().filter_map(|(recurrence, _)| {
            let Recurrence::Cron(trigger) = recurrence else { return None };
            Some(rules::find_resume_time(&trigger.cron, latest, now))
        });
        resume_times.max().unwrap_or(now)
    }

    pub(super) fn has_fixed_delay(&self) -> bool {
        self.triggers.iter().any(|(it, _)| matches!(it, Recurrence::FixedDelay(_)))
    }

    /// `first` and the occurrences after it. A fixed delay is projected as if runs took no time.
    pub(super) fn iterate_from(
        &self,
        first: Option<Nanos>,
        origin: Nanos,
        now: Nanos,
        gap: Duration,
    ) -> impl Iterator<Item = Timestamp> {
        let find_next = move |&last: &Nanos| {
            let earliest = last.saturating_add(duration_to_nanos(gap).max(1));
            let after_run = self.find_next_after_run(Some(last.max(now)), origin);
            self.find_next(earliest - 1, origin)
                .into_iter()
                .chain(after_run.map(|it| it.max(earliest)))
                .min()
        };
        successors(first, find_next).map(to_timestamp)
    }

    pub(super) fn list_infos(&self) -> Vec<TriggerInfo> {
        self.triggers.iter().map(|(it, delay)| TriggerInfo::new(it, *delay)).collect()
    }

    /// It is compared between builds, so it does not use the wording that operators see.
    pub(super) fn describe_schedule(&self) -> String {
        self.triggers.iter().map(describe_trigger).collect::<Vec<_>>().join("; ")
    }

    fn list_series(&self, origin: Nanos) -> impl Iterator<Item = Series<'_>> {
        self.triggers.iter().map(move |(recurrence, initial_delay)| Series {
            recurrence,
            start: origin.saturating_add(*initial_delay),
            calendar: self.calendar.as_ref(),
        })
    }
}

fn describe_trigger((recurrence, initial_delay): &(Recurrence, Nanos)) -> String {
    let initial_delay = initial_delay / 1_000_000;
    match recurrence {
        Recurrence::Cron(trigger) => {
            let offset = || trigger.zone.to_offset(Timestamp::UNIX_EPOCH).to_string();
            format!(
                "cron {} in {}",
                trigger.cron,
                trigger.zone.iana_name().map_or_else(offset, str::to_owned)
            )
        }
        Recurrence::FixedRate(period) => {
            format!("rate {}ms after {initial_delay}ms", period / 1_000_000)
        }
        Recurrence::FixedDelay(period) => {
            format!("delay {}ms after {initial_delay}ms", period / 1_000_000)
        }
        Recurrence::Once => format!("once after {initial_delay}ms"),
    }
}
