//! Converts the wall-clock times of an expression to instants in a zone.
//!
//! Both are seconds since 1970: an instant plus the zone's offset is a wall-clock time.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::civil::Day;
use super::times::Times;

/// An exclusive upper bound on UTC offsets, in seconds.
const MAX_OFFSET: i64 = 26 * 3600;
/// An exclusive upper bound on the seconds that a zone transition skips or repeats.
const MAX_SHIFT: i64 = 2 * MAX_OFFSET;

/// `next_day` returns the first matching day on or after its argument.
#[inline]
pub(super) fn next_after(
    after: Timestamp,
    zone: &TimeZone,
    times: &Times,
    next_day: impl Fn(Day) -> Option<Day>,
) -> Option<Timestamp> {
    let search = Search { zone, times, next_day };
    // Before 1970, `as_second` rounds up.
    let from = after.as_second() + i64::from(after.subsec_nanosecond() >= 0);
    let instant = if *zone == TimeZone::UTC {
        search.find_first_wall_time(from)
    } else {
        search.find_first_instant(from)
    };
    Timestamp::from_second(instant?).ok()
}

struct Search<'a, F> {
    zone: &'a TimeZone,
    times: &'a Times,
    next_day: F,
}

impl<F: Fn(Day) -> Option<Day>> Search<'_, F> {
    /// Only zone transitions near the start and near the result matter, so those in between are
    /// never looked up.
    #[inline(never)]
    fn find_first_instant(&self, mut from: i64) -> Option<i64> {
        while from <= Timestamp::MAX.as_second() {
            let horizon = from + MAX_SHIFT;
            if let Some(offset) = self.get_constant_offset(from) {
                let wall = self.find_first_wall_time(from + offset)?;
                if wall - offset < horizon {
                    return Some(wall - offset);
                }
                if let Some(offset) = self.get_constant_offset(wall - offset) {
                    return Some(wall - offset);
                }
                from = horizon.max(wall - MAX_OFFSET);
            } else if let Some(instant) = self.search_across_transitions(from, horizon) {
                return Some(instant);
            } else {
                from = horizon;
            }
        }
        None
    }

    /// Returns the offset at `instant`, or `None` if a transition is within `MAX_SHIFT` of it.
    #[inline]
    fn get_constant_offset(&self, instant: i64) -> Option<i64> {
        let horizon = clamp_to_timestamp(instant + MAX_SHIFT);
        let offset = match self.zone.preceding(horizon).next() {
            Some(transition) if transition.timestamp().as_second() > instant - MAX_SHIFT => {
                return None;
            }
            Some(transition) => transition.offset(),
            None => self.zone.to_offset(horizon),
        };
        Some(offset.seconds().into())
    }

    /// Searches `from..until`, one interval of constant offset at a time.
    #[cold]
    fn search_across_transitions(&self, from: i64, until: i64) -> Option<i64> {
        let mut start = from - MAX_SHIFT;
        let mut offset = i64::from(self.zone.to_offset(clamp_to_timestamp(start)).seconds());
        // Every wall-clock time before this one has already occurred or been skipped.
        let mut wall_high_water = start + offset;
        let mut transitions = self.zone.following(clamp_to_timestamp(start));
        loop {
            let transition =
                transitions.next().filter(|transition| transition.timestamp().as_second() < until);
            let end =
                transition.as_ref().map_or(until, |transition| transition.timestamp().as_second());
            let earliest = if self.times.follows_elapsed_time {
                start.max(from) + offset
            } else if start < from {
                wall_high_water.max(from + offset)
            } else {
                wall_high_water
            };
            // A time in the gap before this interval fires at its start.
            let instant = self.find_first_wall_time(earliest).map(|wall| start.max(wall - offset));
            if instant.is_some_and(|instant| instant < end) {
                return instant;
            }
            wall_high_water = wall_high_water.max(end + offset);
            (start, offset) = (end, transition?.offset().seconds().into());
        }
    }

    #[expect(clippy::inline_always, reason = "the hot path, which is otherwise left as a call")]
    #[inline(always)]
    fn find_first_wall_time(&self, from: i64) -> Option<i64> {
        let (today, now) = Day::split(from);
        let later_today = self.times.find_next(now);
        let day = (self.next_day)(today.add_days(later_today.is_none().into()))?;
        Some(day.to_wall_seconds(
            later_today.filter(|_| day == today).unwrap_or_else(|| self.times.first()),
        ))
    }
}

#[inline]
fn clamp_to_timestamp(second: i64) -> Timestamp {
    let second = second.clamp(Timestamp::MIN.as_second(), Timestamp::MAX.as_second());
    Timestamp::from_second(second).unwrap_or(Timestamp::MAX)
}
