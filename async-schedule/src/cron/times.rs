use super::bits::Bits;

/// The times of day at which an expression fires. No set is empty.
#[derive(PartialEq, Eq)]
pub(super) struct Times {
    pub(super) seconds: Bits,
    pub(super) minutes: Bits,
    pub(super) hours: Bits,
    /// Whether the times describe an interval, as opposed to fixed times of day.
    pub(super) follows_elapsed_time: bool,
}

impl Times {
    /// The day's first time, in seconds since midnight.
    pub(super) fn first(&self) -> u32 {
        self.first_in_hour(self.hours.first())
    }

    /// The first time at or after `from` on the same day.
    #[inline]
    pub(super) fn find_next(&self, from: u32) -> Option<u32> {
        let (hour, minute, second) = (from / 3600, from / 60 % 60, from % 60);
        if self.hours.contains(hour) {
            if self.minutes.contains(minute)
                && let Some(second) = self.seconds.next(second)
            {
                return Some(hour * 3600 + minute * 60 + second);
            }
            if let Some(minute) = self.minutes.next(minute + 1) {
                return Some(hour * 3600 + minute * 60 + self.seconds.first());
            }
        }
        self.hours.next(hour + 1).map(|hour| self.first_in_hour(hour))
    }

    fn first_in_hour(&self, hour: u32) -> u32 {
        hour * 3600 + self.minutes.first() * 60 + self.seconds.first()
    }
}
