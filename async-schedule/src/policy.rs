use std::fmt;
use std::str::FromStr;

use crate::{ParseError, names};

/// What a job does when a run is due while the previous run is still active.
///
/// ```
/// use springtide_schedule::Overlap;
///
/// assert_eq!("queue".parse(), Ok(Overlap::Queue));
/// assert_eq!(Overlap::default().to_string(), "skip");
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Overlap {
    /// Skip the new run.
    #[default]
    Skip,
    /// Start the new run when the previous one ends. One run can wait; further runs are skipped.
    Queue,
    /// Start the new run concurrently with the previous one.
    Allow,
}

impl fmt::Display for Overlap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Skip => "skip",
            Self::Queue => "queue",
            Self::Allow => "allow",
        })
    }
}

impl FromStr for Overlap {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        names::parse_choice("overlap policy", text, &[Self::Skip, Self::Queue, Self::Allow])
    }
}

/// What a job does about runs whose time passed during a suspend or a step of the clock.
///
/// ```
/// use springtide_schedule::Missed;
///
/// assert_eq!("runAll".parse(), Ok(Missed::RunAll));
/// assert_eq!(Missed::default().to_string(), "run_once");
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Missed {
    /// Run once immediately, however many runs were missed.
    #[default]
    RunOnce,
    /// Skip the missed runs, and wait for the next planned time.
    Skip,
    /// Execute each missed run, up to the scheduler's limit.
    RunAll,
}

impl fmt::Display for Missed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::RunOnce => "run_once",
            Self::Skip => "skip",
            Self::RunAll => "run_all",
        })
    }
}

impl FromStr for Missed {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        names::parse_choice("missed-run policy", text, &[Self::RunOnce, Self::Skip, Self::RunAll])
    }
}
