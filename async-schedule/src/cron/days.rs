//! The days on which an expression fires.

use std::array;

use super::bits::Bits;
use super::civil::{Day, Month, Year};
use super::day_fields::{MonthDays, Weekdays};
use crate::Calendar;

pub(super) const EVERY_MONTH: Bits = Bits::range(1, 12);

/// The maximum number of days to search while recurring exclusions remove every match. Each year
/// layout recurs within 40 years, but a year field can span 130.
const MAX_SEARCH_DAYS: u32 = 130 * 366;

/// The parsed day, month and year fields.
#[derive(PartialEq, Eq)]
pub(super) struct DayRule {
    pub(super) month_days: MonthDays,
    pub(super) weekdays: Weekdays,
    /// Whether matching one of the two day fields is enough.
    pub(super) matches_either_field: bool,
    pub(super) months: Bits,
    /// Sorted. `None` means every year.
    pub(super) years: Option<Box<[u32]>>,
}

#[derive(PartialEq, Eq)]
pub(super) struct Days {
    pub(super) rule: DayRule,
    /// The matching days of a month, indexed by its length minus 28 and its first weekday.
    by_month_layout: [[Bits; 7]; 4],
    /// If only the weekday is restricted: the number of days from each weekday to the next match.
    weekly_offsets: Option<[u32; 7]>,
}

impl Days {
    pub(super) fn new(rule: DayRule) -> Self {
        let by_month_layout = [28, 29, 30, 31].map(|length| {
            [0, 1, 2, 3, 4, 5, 6].map(|first_weekday| {
                let weekday_of = |day: u32| (first_weekday + day - 1) % 7;
                let by_date = rule.month_days.get_matching_days(length, weekday_of);
                let matches = |&day: &u32| {
                    let by_weekday = rule.weekdays.matches(weekday_of(day), day, length);
                    if rule.matches_either_field {
                        by_date.contains(day) || by_weekday
                    } else {
                        by_date.contains(day) && by_weekday
                    }
                };
                (1..=length).filter(matches).collect()
            })
        });
        let is_weekly = rule.month_days.is_every_day()
            && rule.weekdays.is_plain()
            && !rule.matches_either_field
            && rule.months == EVERY_MONTH
            && rule.years.is_none();
        // The offset from a weekday equals the offset from the 1st of a month that starts on it.
        let weekly_offsets =
            is_weekly.then(|| array::from_fn(|day| Bits::first(by_month_layout[0][day]) - 1));
        Self { rule, by_month_layout, weekly_offsets }
    }

    pub(super) fn uses_calendar(&self) -> bool {
        !(self.rule.month_days.deferred.is_empty() && self.rule.weekdays.deferred.is_empty())
    }

    pub(super) fn has_same_days_as(&self, other: &Self) -> bool {
        self.by_month_layout == other.by_month_layout
    }

    pub(super) fn has_any_match(&self) -> bool {
        let has_match_in = |year| {
            let mut months = self.rule.months.iter().map(|number| Month { year, number });
            months.any(|month| !self.get_matching_days(month, month.first_day()).is_empty())
        };
        match &self.rule.years {
            Some(years) => years.iter().copied().map(Year::new).any(has_match_in),
            // In these 28 years, each month occurs with every possible length and first weekday.
            None => (2001..=2028).map(Year::new).any(has_match_in),
        }
    }

    /// The first matching day on or after `from`.
    #[inline]
    pub(super) fn find_next(&self, from: Day) -> Option<Day> {
        match &self.weekly_offsets {
            Some(offsets) => Some(from.add_days(offsets[from.weekday() as usize])),
            None => self.find_next_by_month(from),
        }
    }

    fn find_next_by_month(&self, from: Day) -> Option<Day> {
        let (Month { mut year, number }, mut day) = from.to_month_and_day();
        let mut earliest_month = number;
        loop {
            let allowed = self.find_next_year(year)?;
            if allowed != year {
                (year, earliest_month, day) = (allowed, 1, 1);
            }
            while let Some(number) = self.rule.months.next(earliest_month) {
                let month = Month { year, number };
                let first = month.first_day();
                let earliest_day = if number == earliest_month { day } else { 1 };
                if let Some(found) = self.get_matching_days(month, first).next(earliest_day) {
                    return Some(first.add_days(found - 1));
                }
                (earliest_month, day) = (number + 1, 1);
            }
            (year, earliest_month, day) = (year.successor(), 1, 1);
        }
    }

    fn find_next_year(&self, from: Year) -> Option<Year> {
        match &self.rule.years {
            Some(years) => years.iter().map(|&year| Year::new(year)).find(|&year| year >= from),
            None => (from <= Year::LAST).then_some(from),
        }
    }

    fn get_matching_days(&self, month: Month, first: Day) -> Bits {
        self.by_month_layout[month.length() as usize - 28][first.weekday() as usize]
    }

    /// The first day on or after `from` that `calendar` includes and that either matches or
    /// replaces an excluded `C` day.
    pub(super) fn find_next_in_calendar(&self, from: Day, calendar: &Calendar) -> Option<Day> {
        if calendar.excludes_everything() {
            return None;
        }
        let is_excluded = |day: Day| day.to_date().is_some_and(|date| !calendar.includes(date));

        // A `C` day among the excluded days just before `from` is still pending.
        let mut start = from;
        while self.uses_calendar() && is_excluded(Day(start.0 - 1)) {
            start.0 -= 1;
        }

        let mut day = self.find_next(start)?;
        let mut search_limit = day.add_days(MAX_SEARCH_DAYS);
        while day <= search_limit {
            let date = day.to_date()?;
            if calendar.includes(date) {
                return Some(day);
            }
            if self.is_deferred(day) {
                let delay = calendar.next_included(date)?.duration_since(date);
                return Some(day.add_days((delay.as_hours() / 24).try_into().ok()?));
            }
            // A single excluded date does not recur, so it does not count towards the limit.
            if calendar.excludes_single_date(date) {
                search_limit = day.add_days(MAX_SEARCH_DAYS);
            }
            day = self.find_next(day.add_days(1))?;
        }
        None
    }

    /// Whether a `C` term names this matching day.
    fn is_deferred(&self, day: Day) -> bool {
        self.rule.weekdays.deferred.contains(day.weekday())
            || self.rule.month_days.deferred.contains(day.to_month_and_day().1)
    }
}
