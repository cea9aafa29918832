//! Cron expressions, durations and calendars for Springtide.
//!
//! This crate reads no clock and starts no thread. Springtide's attributes use it to check
//! literals at compile time, and its runtime uses the same code to parse configuration and to
//! find fire times.
//!
//! ```
//! use springtide_schedule::{Cron, parse_zone};
//!
//! let cron = Cron::parse("0 30 2 * * *")?;
//! let berlin = parse_zone("Europe/Berlin")?;
//!
//! // Berlin has no 02:30 on 28 March 2027, so the job fires as the clock jumps to 03:00.
//! let next = cron.next_after("2027-03-27T12:00:00Z".parse()?, &berlin);
//! assert_eq!(next, Some("2027-03-28T01:00:00Z".parse()?));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod calendar;
mod cron;
mod duration;
mod error;
mod foreign;
mod limit;
mod names;
pub mod placeholder;
mod policy;
pub mod rules;
mod zone;

pub use crate::calendar::Calendar;
pub use crate::cron::{Cron, CronError, Dialect};
pub use crate::duration::{format_duration, parse_duration};
pub use crate::error::ParseError;
pub use crate::limit::{KeyLimits, Rate, parse_concurrency, parse_multiplier};
pub use crate::names::nearest;
pub use crate::policy::{Missed, Overlap};
pub use crate::zone::parse_zone;
