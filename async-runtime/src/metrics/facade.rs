//! Passes the metrics to the recorder of the `metrics` facade.

use std::collections::HashMap;
use std::mem;
use std::sync::{Arc, Weak};
use std::time::Duration;

use metrics::{Histogram, Key, Label, Level, Metadata, Recorder, Unit};

use super::sample::Labels;
use super::{Metric, Series, Timer, Value, gather, gather_cluster, gather_stored_calls};
use crate::context::{Context, Extension, Handle};
use crate::panic::catch_panic;
use crate::sync::Mutex;
use crate::task::{BoxFuture, block_on};
use crate::time::{Now, TimerKey, TimerTarget};

const INTERVAL: Duration = Duration::from_secs(5);

/// Longer, because every replica has the database count the queues.
const CLUSTER_INTERVAL: Duration = Duration::from_secs(15);

static METADATA: Metadata<'static> = Metadata::new("springtide", Level::INFO, None);

/// A metric's name and labels.
type SeriesId = (&'static str, Labels);

/// Each series as it was last published.
#[derive(Default)]
struct Published(Mutex<HashMap<SeriesId, Value>>);

impl Extension for Published {
    fn begin_shutdown(&self, runtime: &Handle) {
        publish_automatically(runtime);
    }

    fn close(&self, runtime: &Handle, _: Duration) -> Option<BoxFuture<'static, ()>> {
        publish_automatically(runtime);
        None
    }
}

/// Passes the current values to the recorder now, as the runtime does every five seconds.
///
/// A timer becomes a histogram. Its count and its sum are exact; the single times in it are
/// estimates.
///
/// ```
/// # let runtime = springtide::Runtime::builder().start()?;
/// // Just before a scrape, or a push to a gateway:
/// springtide::metrics::publish(&runtime);
/// # Ok::<(), springtide::StartError>(())
/// ```
pub fn publish(runtime: &Handle) {
    let published = runtime.get_extension::<Published>().unwrap_or_default();
    // Gathering under the lock keeps an older sample from following a newer one.
    let mut series = published.0.lock();
    record_metrics(gather(runtime), &mut series);
}

/// Publishes at intervals until shutdown closes the timer.
pub(crate) fn start_publishing(runtime: &Handle) {
    runtime.insert_extension(Arc::new(Published::default()));
    if runtime.0.services.clock().is_simulated() {
        return;
    }
    Periodic::start(runtime, INTERVAL, publish_automatically);
    if runtime.cluster().is_some() {
        let published = Published::default();
        Periodic::start(runtime, CLUSTER_INTERVAL, move |runtime| {
            publish_cluster(runtime, &published);
        });
    }
}

struct Periodic {
    /// The runtime owns the timer that owns this.
    context: Weak<Context>,
    interval: Duration,
    task: Box<dyn Fn(&Handle) + Send + Sync>,
}

impl Periodic {
    fn start(runtime: &Handle, interval: Duration, task: impl Fn(&Handle) + Send + Sync + 'static) {
        let periodic = Self { context: Arc::downgrade(&runtime.0), interval, task: Box::new(task) };
        runtime.0.services.timer.insert_after(interval, Arc::new(periodic));
    }
}

impl TimerTarget for Periodic {
    fn fire(self: Arc<Self>, _: TimerKey, _: Now) {
        let Some(runtime) = self.context.upgrade().map(Handle) else { return };
        Arc::clone(&runtime.0.services).spawn_internal(move || {
            let _ = catch_panic(|| (self.task)(&runtime));
            runtime.0.services.timer.insert_after(self.interval, self);
        });
    }

    fn is_dropped_at_close(&self) -> bool {
        true
    }
}

fn publish_cluster(runtime: &Handle, published: &Published) {
    let Some(cluster) = runtime.cluster() else { return };
    let query = async {
        let (status, counts) = cluster.read_status_and_counts().await.ok()?;
        let mut metrics = gather_cluster(&status);
        metrics.extend(gather_stored_calls(&counts));
        Some(metrics)
    };
    // Shutdown waits for internal tasks, and must not wait for the database.
    let result = block_on(None, runtime.0.shutdown_token.run_until_cancelled(query));
    if let Some(metrics) = result.flatten() {
        record_metrics(metrics, &mut published.0.lock());
    }
}

/// Does nothing on a test's clock. A recorder that panics does not stop shutdown.
fn publish_automatically(runtime: &Handle) {
    if !runtime.0.services.clock().is_simulated() {
        let _ = catch_panic(|| publish(runtime));
    }
}

/// Passes `metrics` to the recorder, and replaces `published` with their series.
fn record_metrics(metrics: Vec<Metric>, published: &mut HashMap<SeriesId, Value>) {
    let mut previous = mem::take(published);
    metrics::with_recorder(|recorder| {
        for metric in metrics {
            describe_metric(recorder, &metric);
            for Series { labels, value } in metric.series {
                let id = (metric.name, labels);
                let value = record_value(recorder, &id, value, previous.remove(&id));
                published.insert(id, value);
            }
        }
        // The recorder would show the last value of a removed gauge indefinitely.
        for (id, _) in previous.iter().filter(|(_, value)| matches!(value, Value::Gauge(_))) {
            record_value(recorder, id, Value::Gauge(0.0), None);
        }
    });
}

fn describe_metric(recorder: &dyn Recorder, metric: &Metric) {
    let (name, help) = (metric.name.into(), metric.help.into());
    let unit = metric.unit.and_then(Unit::from_string);
    match metric.series[0].value {
        Value::Counter(_) => recorder.describe_counter(name, unit, help),
        Value::Gauge(_) => recorder.describe_gauge(name, unit, help),
        Value::Timer(_) => recorder.describe_histogram(name, unit, help),
    }
}

/// Returns the value that is now published.
fn record_value(
    recorder: &dyn Recorder,
    (name, labels): &SeriesId,
    value: Value,
    previous: Option<Value>,
) -> Value {
    let labels = labels.iter().map(|(key, value)| Label::new(*key, value.clone()));
    let key = Key::from_parts(*name, labels.collect::<Vec<_>>());
    match value {
        Value::Counter(count) => recorder.register_counter(&key, &METADATA).absolute(count),
        Value::Gauge(level) => recorder.register_gauge(&key, &METADATA).set(level),
        Value::Timer(timer) => {
            let earlier = match previous {
                // A lower count belongs to a new job with an old one's name.
                Some(Value::Timer(earlier)) if earlier.count <= timer.count => earlier,
                _ => Timer::default(),
            };
            let histogram = recorder.register_histogram(&key, &METADATA);
            return Value::Timer(record_new_times(&histogram, timer, earlier));
        }
    }
    value
}

/// Records the times that `timer` has and `earlier` had not, and returns what is now published.
#[expect(clippy::cast_precision_loss, reason = "counts are exact up to 2⁵³")]
fn record_new_times(histogram: &Histogram, timer: Timer, earlier: Timer) -> Timer {
    if timer.count == earlier.count {
        return earlier;
    }
    // Each time is put at its bucket's lower bound, and then all are scaled to give the true sum.
    let mut new_times = vec![(1.0, timer.count - earlier.count)];
    if !timer.buckets.is_empty() {
        let bounds = timer.buckets.iter().map(|&(bound, _)| bound);
        let lower_bounds = [timer.buckets[0].0 / 2].into_iter().chain(bounds);
        let counts = timer.buckets.iter().enumerate().map(|(index, &(_, count))| {
            count.saturating_sub(earlier.buckets.get(index).map_or(0, |&(_, count)| count))
        });
        new_times = lower_bounds.map(|bound| bound.as_secs_f64()).zip(counts).collect();
    }
    let estimate: f64 = new_times.iter().map(|&(time, count)| time * count as f64).sum();
    let scale = timer.total.saturating_sub(earlier.total).as_secs_f64() / estimate;
    for (time, count) in new_times.into_iter().filter(|&(_, count)| count > 0) {
        histogram.record_many(time * scale, usize::try_from(count).unwrap_or(usize::MAX));
    }
    timer
}
