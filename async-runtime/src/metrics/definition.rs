//! The definition of a metric, and the conversions of its values.

use std::time::Duration;

use jiff::Timestamp;

use super::sample::{Labels, Metric, Series, Timer, Value};
use crate::executor::Timing;

/// A metric of each `T`. A `T` for which `read` returns `None` has no series.
pub(super) struct Definition<T> {
    pub(super) name: &'static str,
    pub(super) unit: Option<&'static str>,
    pub(super) help: &'static str,
    pub(super) read: fn(&T) -> Option<Value>,
}

pub(super) const TASKS: Option<&str> = Some("tasks");
pub(super) const THREADS: Option<&str> = Some("threads");
pub(super) const SECONDS: Option<&str> = Some("seconds");

pub(super) fn read_metrics<T>(
    definitions: &[Definition<T>],
    subjects: &[(Labels, T)],
) -> impl Iterator<Item = Metric> {
    definitions.iter().filter_map(move |&Definition { name, unit, help, read }| {
        let series: Vec<_> = subjects
            .iter()
            .filter_map(|(labels, subject)| {
                read(subject).map(|value| Series { labels: labels.clone(), value })
            })
            .collect();
        (!series.is_empty()).then_some(Metric { name, unit, help, series })
    })
}

pub(super) fn create_name_label(name: &str) -> Labels {
    vec![("name", name.to_owned())]
}

#[expect(clippy::cast_precision_loss, reason = "exact up to 2⁵³")]
pub(super) fn to_gauge(count: usize) -> Value {
    Value::Gauge(count as f64)
}

pub(super) fn to_unix_time(instant: Timestamp) -> Value {
    Value::Gauge(instant.duration_since(Timestamp::UNIX_EPOCH).as_secs_f64())
}

pub(super) fn to_summary(count: u64, total: Duration) -> Value {
    Value::Timer(Timer { count, total, buckets: Vec::new() })
}

pub(super) fn to_histogram(timing: &Timing) -> Value {
    let (count, total) = (timing.samples(), timing.total());
    Value::Timer(Timer { count, total, buckets: timing.buckets().collect() })
}
