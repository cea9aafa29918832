//! The limits on a function's calls. In-memory and durable calls share these rules.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use crate::{ParseError, format_duration, parse_duration};

/// At most `count` starts in any period of length `window`.
///
/// ```
/// use std::time::Duration;
/// use springtide_schedule::Rate;
///
/// assert_eq!("500/15m".parse(), Ok(Rate { count: 500, window: Duration::from_mins(15) }));
/// assert_eq!("10/s".parse(), Ok(Rate { count: 10, window: Duration::from_secs(1) }));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rate {
    /// At least 1.
    pub count: u32,
    /// At least a millisecond.
    pub window: Duration,
}

impl FromStr for Rate {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        const MALFORMED: &str =
            "write a count, `/` and a period with its unit, such as `10/s` or `500/15m`";

        let create_error = |detail| ParseError::new("rate", text, detail);
        let (count, period) = text.split_once('/').ok_or_else(|| create_error(MALFORMED))?;
        let count = count.trim().replace('_', "").parse().map_err(|_| create_error(MALFORMED))?;
        let period = period.trim();
        let implicit_count = if period.starts_with(char::is_alphabetic) { "1" } else { "" };
        let window = parse_duration(period)
            .or_else(|_| parse_duration(&format!("{implicit_count}{period}")));
        // A bare number would be milliseconds, which `10/60` does not mean.
        let window = window.ok().filter(|_| period.contains(char::is_alphabetic));
        match window.ok_or_else(|| create_error(MALFORMED))? {
            _ if count == 0 => Err(create_error("no call would start; write a count of 1 or more")),
            window if window < Duration::from_millis(1) => {
                Err(create_error("its period is too short; write one of `1ms` or more"))
            }
            window => Ok(Self { count, window }),
        }
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.count, format_duration(self.window))
    }
}

/// The limits on the calls that have one key.
///
/// ```
/// use springtide_schedule::KeyLimits;
///
/// let limits = KeyLimits { max_concurrency: Some(2), rate: Some("10/s".parse()?) };
/// assert_eq!(limits.count_available(1, 4), 1);
/// assert_eq!(limits.count_available(0, 10), 0);
/// # Ok::<(), springtide_schedule::ParseError>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct KeyLimits {
    /// The maximum number of concurrent calls.
    pub max_concurrency: Option<u32>,
    /// The maximum number of starts in a window.
    pub rate: Option<Rate>,
}

impl KeyLimits {
    /// How many more calls may start, while `running_count` are running and `start_count` have
    /// started within the rate's window.
    pub fn count_available(self, running_count: u32, start_count: u32) -> u32 {
        let by_concurrency = self.max_concurrency.map(|max| max.saturating_sub(running_count));
        let by_rate = self.rate.map(|rate| rate.count.saturating_sub(start_count));
        by_concurrency.into_iter().chain(by_rate).min().unwrap_or(u32::MAX)
    }
}

/// Parses the factor by which a retry delay grows.
///
/// ```
/// assert_eq!(springtide_schedule::parse_multiplier("1.5"), Ok(1.5));
/// ```
///
/// # Errors
///
/// If the text is not a finite number of at least 1.
pub fn parse_multiplier(text: &str) -> Result<f64, ParseError> {
    let multiplier = text.trim().parse().ok().filter(|it: &f64| it.is_finite() && *it >= 1.0);
    multiplier.ok_or_else(|| {
        ParseError::new("multiplier", text, "write a number of at least 1, such as `1.5`")
    })
}

/// Parses `max_concurrency`.
///
/// ```
/// assert_eq!(springtide_schedule::parse_concurrency("4"), Ok(4));
/// ```
///
/// # Errors
///
/// If the text is not an integer from 1 to `u32::MAX`.
pub fn parse_concurrency(text: &str) -> Result<u32, ParseError> {
    let count = text.trim().replace('_', "").parse().ok().filter(|&count| count > 0);
    count.ok_or_else(|| {
        ParseError::new("concurrency limit", text, "write an integer of at least 1, such as `4`")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_periods_with_and_without_a_number() {
        for (text, seconds) in
            [("3/s", 1), ("3 / min", 60), ("3/hour", 3600), ("3/1m 30s", 90), ("3/PT2S", 2)]
        {
            let expected = Rate { count: 3, window: Duration::from_secs(seconds) };
            assert_eq!(text.parse(), Ok(expected), "{text}");
            assert_eq!(expected.to_string().parse(), Ok(expected));
        }
    }

    #[test]
    fn implies_a_count_of_one_only_before_a_unit() {
        for text in ["10/.5s", "10/,5s", "10/_0s"] {
            assert!(text.parse::<Rate>().is_err(), "{text}");
        }
    }

    #[test]
    fn rejects_malformed_rates() {
        for text in ["", "10", "10/", "/s", "10/60", "0/s", "-1/s", "1.5/s", "1/0s", "1/month"] {
            assert!(text.parse::<Rate>().is_err(), "{text}");
        }
    }
}
