//! Gregorian dates as unsigned integers, which divide in a few instructions and need no range
//! checks. Years are biased so that every date in `jiff`'s range is positive.

use jiff::civil::Date;

const SECONDS_PER_DAY: u32 = 86_400;
/// After 400 years, dates and weekdays repeat.
const DAYS_PER_CYCLE: u32 = 146_097;

/// Added to every year; a multiple of 400.
const YEAR_BIAS: u32 = 10_400;
const UNIX_EPOCH: Day = Month { year: Year::new(1970), number: 1 }.first_day();

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Year(u32);

impl Year {
    pub(super) const LAST: Self = Self::new(9999);

    pub(super) const fn new(year: u32) -> Self {
        Self(year + YEAR_BIAS)
    }

    pub(super) fn successor(self) -> Self {
        Self(self.0 + 1)
    }

    pub(super) fn number(self) -> i32 {
        self.0.cast_signed() - YEAR_BIAS.cast_signed()
    }

    fn is_leap(self) -> bool {
        self.0.is_multiple_of(4) && (!self.0.is_multiple_of(100) || self.0.is_multiple_of(400))
    }
}

#[derive(Clone, Copy)]
pub(super) struct Month {
    pub(super) year: Year,
    /// One-based.
    pub(super) number: u32,
}

impl Month {
    pub(super) const fn first_day(self) -> Day {
        // In a year that starts in March, the leap day is last and shifts no other day.
        let (year, month) = match self.number {
            ..=2 => (self.year.0 - 1, self.number + 9),
            _ => (self.year.0, self.number - 3),
        };
        Day(year * 365 + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5)
    }

    pub(super) fn length(self) -> u32 {
        match self.number {
            2 => 28 + u32::from(self.year.is_leap()),
            // Odd months are long up to July, and even ones from August.
            number => 30 + (number + number / 8) % 2,
        }
    }
}

/// Days since 1 March of the earliest year, a Wednesday.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Day(pub(super) u32);

impl Day {
    /// Splits wall-clock seconds since 1970 into a day and the seconds since its midnight.
    #[expect(clippy::cast_possible_truncation, reason = "20,000 years are under 2^23 days")]
    pub(super) fn split(wall: i64) -> (Self, u32) {
        let day = u64::from(SECONDS_PER_DAY);
        let seconds = wall.cast_unsigned().wrapping_add(u64::from(UNIX_EPOCH.0) * day);
        (Self((seconds / day) as u32), (seconds % day) as u32)
    }

    /// The inverse of [`split`](Self::split).
    pub(super) fn to_wall_seconds(self, time: u32) -> i64 {
        (i64::from(self.0) - i64::from(UNIX_EPOCH.0)) * i64::from(SECONDS_PER_DAY) + i64::from(time)
    }

    pub(super) fn add_days(self, days: u32) -> Self {
        Self(self.0 + days)
    }

    /// The weekday, where Sunday is 0.
    pub(super) fn weekday(self) -> u32 {
        (self.0 + 3) % 7
    }

    /// Returns the month and the one-based day of the month.
    pub(super) fn to_month_and_day(self) -> (Month, u32) {
        // Counting in quarter days makes centuries, and years within them, equally long.
        let quarters = 4 * self.0 + 3;
        let (century, quarters) = (quarters / DAYS_PER_CYCLE, (quarters % DAYS_PER_CYCLE) | 3);
        let (year, day_of_year) = (century * 100 + quarters / 1461, quarters % 1461 / 4);
        let since_march = (5 * day_of_year + 2) / 153;
        let month = match since_march {
            ..10 => Month { year: Year(year), number: since_march + 3 },
            _ => Month { year: Year(year + 1), number: since_march - 9 },
        };
        (month, day_of_year - (153 * since_march + 2) / 5 + 1)
    }

    pub(super) fn to_date(self) -> Option<Date> {
        let (month, day) = self.to_month_and_day();
        let year = month.year.number().try_into().ok()?;
        Date::new(year, month.number.try_into().ok()?, day.try_into().ok()?).ok()
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use jiff::tz::Offset;

    use super::*;

    #[test]
    fn matches_jiff() {
        let mut random = fastrand::Rng::with_seed(1);
        let (min, max) = (Timestamp::MIN.as_second(), Timestamp::MAX.as_second());
        for second in (0..50_000).map(|_| random.i64(min..=max)).chain([min, -1, 0, max]) {
            let date = Offset::UTC.to_datetime(Timestamp::from_second(second).unwrap()).date();
            let (day, time) = Day::split(second);
            let (month, day_of_month) = day.to_month_and_day();

            assert_eq!(day.to_wall_seconds(time), second);
            assert_eq!(day.to_date(), Some(date));
            assert_eq!(Ok(day.weekday()), date.weekday().to_sunday_zero_offset().try_into());
            assert_eq!(Ok(month.length()), date.days_in_month().try_into());
            assert_eq!(month.first_day().0 + day_of_month - 1, day.0);
        }
    }
}
