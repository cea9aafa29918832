use std::collections::BTreeSet;
use std::iter;

use jiff::civil::{Date, Weekday};

use crate::{ParseError, names};

const LEAP_YEAR: i16 = 2000;

/// The days on which a job may run: all but the excluded weekdays, dates and yearly holidays.
///
/// ```
/// use jiff::civil::{Weekday, date};
/// use springtide_schedule::Calendar;
///
/// let business = Calendar::new()
///     .exclude_weekdays([Weekday::Saturday, Weekday::Sunday])
///     .exclude_yearly(12, 25)
///     .exclude_date(date(2027, 12, 24));
///
/// assert!(business.includes(date(2027, 12, 23)));
/// assert_eq!(business.next_included(date(2027, 12, 24)), Some(date(2027, 12, 27)));
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Calendar {
    /// A bit for each excluded weekday, from Sunday.
    weekdays: u8,
    /// Month and day.
    yearly: BTreeSet<(i8, i8)>,
    dates: BTreeSet<Date>,
}

impl Calendar {
    /// Creates a calendar that excludes no days.
    pub fn new() -> Self {
        Self::default()
    }

    /// Excludes these days of every week.
    #[must_use]
    pub fn exclude_weekdays(mut self, weekdays: impl IntoIterator<Item = Weekday>) -> Self {
        self.weekdays |=
            weekdays.into_iter().fold(0, |bits, weekday| bits | get_weekday_bit(weekday));
        self
    }

    /// Excludes one date.
    #[must_use]
    pub fn exclude_date(mut self, date: Date) -> Self {
        self.dates.insert(date);
        self
    }

    /// Excludes this day of every year that has it.
    ///
    /// # Panics
    ///
    /// If no year has the day. [`exclude`](Self::exclude) returns an error instead.
    #[must_use]
    #[track_caller]
    pub fn exclude_yearly(mut self, month: i8, day: i8) -> Self {
        assert!(
            Date::new(LEAP_YEAR, month, day).is_ok(),
            "no year has day {day} of month {month}; pass the month first: `exclude_yearly(12, 25)`",
        );
        self.yearly.insert((month, day));
        self
    }

    /// Excludes a weekday (`"SAT"`, `"saturday"`), a date (`"2027-12-24"`) or a month and day of
    /// every year (`"12-25"`).
    ///
    /// ```
    /// use springtide_schedule::Calendar;
    ///
    /// let calendar = Calendar::new().exclude("sunday")?.exclude("12-25")?;
    /// assert!(!calendar.includes(jiff::civil::date(2030, 12, 25)));
    /// # Ok::<(), springtide_schedule::ParseError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the text is in none of these forms, or names a day that does not exist.
    pub fn exclude(self, text: &str) -> Result<Self, ParseError> {
        let error = |detail| ParseError::new("calendar entry", text, detail);
        let date = |year, month, day| {
            Date::new(year?, names::parse_digits(month)?, names::parse_digits(day)?).ok()
        };

        if let Some(index) = names::find_name_index(text.trim(), &names::WEEKDAYS) {
            return Ok(self.exclude_weekdays([Weekday::Sunday.wrapping_add(i64::from(index))]));
        }
        let parts: Vec<&str> = text.splitn(4, '-').map(str::trim).collect();
        let all_digits = parts.iter().all(|part| names::is_digits(part));
        match parts[..] {
            [month, day] if all_digits => date(Some(LEAP_YEAR), month, day)
                .map(|date| self.exclude_yearly(date.month(), date.day()))
                .ok_or_else(|| error("no year has this day; write month and day, as in `12-25`")),
            [year, month, day] if all_digits && year.len() == 4 => {
                date(names::parse_digits(year), month, day)
                    .map(|date| self.exclude_date(date))
                    .ok_or_else(|| {
                        error(
                            "there is no such date; write year, month and day, as in `2027-12-24`",
                        )
                    })
            }
            _ => Err(error(
                "write one weekday (`SAT`), one date (`2027-12-24`), or one month and day of \
                 every year (`12-25`)",
            )),
        }
    }

    /// Whether a job may run on `date`.
    pub fn includes(&self, date: Date) -> bool {
        self.weekdays & get_weekday_bit(date.weekday()) == 0
            && !self.yearly.contains(&(date.month(), date.day()))
            && !self.excludes_single_date(date)
    }

    /// The first included day on or after `date`, if there is one.
    pub fn next_included(&self, date: Date) -> Option<Date> {
        if self.excludes_everything() {
            return None;
        }
        // Every day of the year falls on every weekday within 40 years, which bounds this search.
        iter::successors(Some(date), |date| date.tomorrow().ok()).find(|&date| self.includes(date))
    }

    pub(crate) fn excludes_everything(&self) -> bool {
        self.weekdays.count_ones() == 7 || self.yearly.len() == 366
    }

    /// Whether `date` is excluded as a single date, as opposed to by a recurring rule.
    pub(crate) fn excludes_single_date(&self, date: Date) -> bool {
        self.dates.contains(&date)
    }
}

fn get_weekday_bit(weekday: Weekday) -> u8 {
    1 << weekday.to_sunday_zero_offset()
}
