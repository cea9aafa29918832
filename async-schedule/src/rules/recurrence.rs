//! The next occurrence of each built-in trigger.

use std::sync::Arc;

use jiff::tz::TimeZone;

use super::missed::{Occurrences, count_by_iteration};
use super::{Nanos, to_nanos, to_timestamp};
use crate::{Calendar, Cron};

/// A fixed rate that falls on this many excluded days in a row has no next occurrence, as a weekly
/// rate on an excluded weekday has none.
const MAX_EXCLUDED_DAYS: usize = 1000;

/// How a built-in trigger repeats.
///
/// ```
/// use springtide_schedule::rules::{Occurrences, Recurrence, Series};
///
/// let rate = Series { recurrence: &Recurrence::FixedRate(10), start: 5, calendar: None };
/// assert_eq!((rate.find_next(0), rate.find_next(5)), (Some(5), Some(15)));
///
/// let delay = Series { recurrence: &Recurrence::FixedDelay(10), ..rate };
/// assert_eq!((delay.find_next_after_run(None), delay.find_next_after_run(Some(7))), (Some(5), Some(17)));
/// ```
#[derive(Clone, Debug)]
pub enum Recurrence {
    /// By a cron expression.
    Cron(Arc<ZonedCron>),
    /// From start to start, with this positive period.
    FixedRate(Nanos),
    /// From the end of a run to the next start.
    FixedDelay(Nanos),
    /// Not at all.
    Once,
}

/// A cron expression with the zone of its times. See [`Recurrence`].
#[derive(Clone, Debug)]
pub struct ZonedCron {
    /// The expression.
    pub cron: Cron,
    /// Its zone.
    pub zone: TimeZone,
}

/// A calendar with the zone in which its days begin. See [`Series`].
#[derive(Clone, Debug)]
pub struct ZonedCalendar {
    /// The included days.
    pub calendar: Calendar,
    /// Their zone. A cron trigger uses its own.
    pub zone: TimeZone,
}

/// The occurrences of one trigger. [`Recurrence`] has an example.
#[derive(Clone, Copy, Debug)]
pub struct Series<'a> {
    /// How it repeats.
    pub recurrence: &'a Recurrence,
    /// Its first occurrence, before the calendar applies. A cron trigger ignores it.
    pub start: Nanos,
    /// The days on which it may occur.
    pub calendar: Option<&'a ZonedCalendar>,
}

impl Recurrence {
    /// Whether its occurrences are independent of the runs: a cron expression or a fixed rate.
    pub fn is_periodic(&self) -> bool {
        matches!(self, Self::Cron(_) | Self::FixedRate(_))
    }
}

impl Series<'_> {
    /// The next occurrence of a fixed delay or a single run, given when the job's last run
    /// finished. One on an excluded day moves to the start of the next included day.
    pub fn find_next_after_run(&self, last_finished: Option<Nanos>) -> Option<Nanos> {
        match (self.recurrence, last_finished.filter(|&finished| finished >= self.start)) {
            (Recurrence::FixedDelay(_) | Recurrence::Once, None) => self.find_included(self.start),
            (Recurrence::FixedDelay(delay), Some(finished)) => {
                self.find_included(finished.saturating_add(*delay))
            }
            _ => None,
        }
    }

    /// `time` if the calendar includes its day, or else the start of the next included day.
    fn find_included(&self, time: Nanos) -> Option<Nanos> {
        let Some(ZonedCalendar { calendar, zone }) = self.calendar else { return Some(time) };
        let day = calendar.next_included(zone.to_datetime(to_timestamp(time)).date())?;
        Some(to_nanos(day.to_zoned_datetime(zone.clone()).ok()?.timestamp()).max(time))
    }

    fn find_next_at_rate(&self, period: Nanos, mut after: Nanos) -> Option<Nanos> {
        for _ in 0..MAX_EXCLUDED_DAYS {
            let elapsed = after.saturating_sub(self.start);
            let period_count = if elapsed < 0 { 0 } else { (elapsed / period).saturating_add(1) };
            let next = self.start.saturating_add(period_count.saturating_mul(period));
            match self.find_included(next)? {
                included if included == next => return Some(next),
                included => after = included - 1,
            }
        }
        None
    }
}

/// The occurrences of a [periodic](Recurrence::is_periodic) trigger, without those on excluded days.
impl Occurrences for Series<'_> {
    fn find_next(&self, after: Nanos) -> Option<Nanos> {
        let next = match self.recurrence {
            Recurrence::Cron(trigger) => {
                let (ZonedCron { cron, zone }, after) = (&**trigger, to_timestamp(after));
                let next = match self.calendar {
                    Some(days) => cron.next_after_in(after, zone, &days.calendar),
                    None => cron.next_after(after, zone),
                };
                next.map(to_nanos)
            }
            Recurrence::FixedRate(period) => self.find_next_at_rate(*period, after),
            Recurrence::FixedDelay(_) | Recurrence::Once => None,
        };
        // A saturated time does not advance.
        next.filter(|&next| next > after)
    }

    fn count_between(&self, first: Nanos, last: Nanos) -> u64 {
        match (self.recurrence, self.calendar) {
            (Recurrence::FixedRate(period), None) => ((last - first) / period).unsigned_abs() + 1,
            _ => count_by_iteration(self, first, last),
        }
    }
}
