//! Metrics at one moment, independent of any monitoring system.

use std::time::Duration;

pub(super) type Labels = Vec<(&'static str, String)>;

/// One metric at one moment. The [module](super) has an example.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Metric {
    /// Its name, such as `executor.completed`.
    pub name: &'static str,
    /// Its unit, as Micrometer names it: `tasks`, `threads`, `seconds` or nothing.
    pub unit: Option<&'static str>,
    /// A one-sentence description.
    pub help: &'static str,
    /// At least one series. All have the same kind of value.
    pub series: Vec<Series>,
}

/// A [`Metric`] for one executor, function or job.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Series {
    /// Each label's name and value.
    pub labels: Vec<(&'static str, String)>,
    /// The sampled value.
    pub value: Value,
}

/// The sampled value of a [`Series`].
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    /// A count that only grows.
    Counter(u64),
    /// A value that can increase and decrease.
    Gauge(f64),
    /// How often something happened, and how long it took.
    Timer(Timer),
}

/// The times in a [`Value::Timer`], since start-up.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Timer {
    /// The number of recorded durations.
    pub count: u64,
    /// Their sum.
    pub total: Duration,
    /// As [`Timing::buckets`](crate::Timing::buckets); empty where only the sum is kept.
    pub buckets: Vec<(Duration, u64)>,
}
