//! The metrics of each `#[async_task]` function.

use super::definition::{
    Definition, SECONDS, TASKS, create_name_label, read_metrics, to_gauge, to_histogram, to_summary,
};
use super::sample::{Labels, Metric, Value};
use crate::cluster::FunctionCounts;
use crate::context::{FunctionSnapshot, Handle};

const FUNCTIONS: &[Definition<FunctionSnapshot>] = &[
    Definition {
        name: "function.active",
        unit: TASKS,
        help: "Calls of the function that are running.",
        read: |function| Some(to_gauge(function.active)),
    },
    Definition {
        name: "function.completed",
        unit: TASKS,
        help: "Calls of the function whose body ran and has ended, in whatever way.",
        read: |function| Some(Value::Counter(function.completed)),
    },
    Definition {
        name: "function.failed",
        unit: TASKS,
        help: "Calls of the function that returned an error or panicked.",
        read: |function| Some(Value::Counter(function.failed)),
    },
    Definition {
        name: "function.rejected",
        unit: TASKS,
        help: "Calls of the function that were rejected or discarded.",
        read: |function| Some(Value::Counter(function.rejected)),
    },
    Definition {
        name: "function.cancelled",
        unit: TASKS,
        help: "Calls of the function that were cancelled, replaced, or stopped by shutdown.",
        read: |function| Some(Value::Counter(function.cancelled)),
    },
    Definition {
        name: "function.timed.out",
        unit: TASKS,
        help: "Calls of the function that exceeded their timeout.",
        read: |function| Some(Value::Counter(function.timed_out)),
    },
    Definition {
        name: "function.queue.wait",
        unit: SECONDS,
        help: "From a call being made to its start, for a sample of the function's calls.",
        read: |it| Some(to_summary(it.queue_wait.samples(), it.queue_wait.total())),
    },
    Definition {
        name: "function.run.time",
        unit: SECONDS,
        help: "From a call's start to its end, for a sample of the function's calls.",
        // A histogram is 34 series, and many functions are rarely called.
        read: |it| (it.run_time.samples() > 0).then(|| to_histogram(&it.run_time)),
    },
];

const WAITING: &[Definition<usize>] = &[Definition {
    name: "function.waiting",
    unit: TASKS,
    help: "Calls of the function that wait in this process, by what they wait for.",
    read: |&count| Some(to_gauge(count)),
}];

const STORED: &[Definition<u64>] = &[Definition {
    name: "cluster.function.stored",
    unit: TASKS,
    help: "The function's unfinished and dead stored calls, by state.",
    read: |&count| count.try_into().ok().map(to_gauge),
}];

const PAUSED: &[Definition<bool>] = &[Definition {
    name: "cluster.function.paused",
    unit: None,
    help: "1 while the durable function is paused, and otherwise 0.",
    read: |&is_paused| Some(to_gauge(is_paused.into())),
}];

pub(super) fn gather_functions(runtime: &Handle) -> Vec<Metric> {
    let add_labels = |function: FunctionSnapshot| {
        let mut labels = create_name_label(function.name);
        labels.push(("code.namespace", function.module.into()));
        labels.push(("executor", function.executor.clone()));
        (labels, function)
    };
    let functions: Vec<_> = runtime.list_functions().into_iter().map(add_labels).collect();
    let waiting = functions.iter().flat_map(|(labels, it)| {
        let counts = [
            ("permit", it.queued),
            ("limit", it.limited),
            ("debounce", it.debouncing),
            ("retry", it.backing_off),
        ];
        split_by_label(labels, "reason", counts)
    });
    let waiting: Vec<_> = waiting.collect();
    read_metrics(FUNCTIONS, &functions).chain(read_metrics(WAITING, &waiting)).collect()
}

/// The metrics of each durable function in a whole cluster. They come from the database, so
/// [`gather`](super::gather) omits them.
///
/// ```
/// use springtide::cluster::{ClusterError, ClusterHandle};
/// use springtide::metrics::{Metric, gather_stored_calls};
///
/// async fn read_metrics(cluster: &ClusterHandle) -> Result<Vec<Metric>, ClusterError> {
///     Ok(gather_stored_calls(&cluster.count_calls_by_function().await?))
/// }
/// ```
pub fn gather_stored_calls(functions: &[FunctionCounts]) -> Vec<Metric> {
    let stored = functions.iter().flat_map(|it| {
        let counts = [
            ("ready", it.ready),
            ("delayed", it.delayed),
            ("blocked", it.blocked),
            ("pending", it.pending),
            ("running", it.running),
            ("dead", it.dead),
        ];
        split_by_label(&create_name_label(&it.function), "state", counts)
    });
    let stored: Vec<_> = stored.collect();
    let paused: Vec<_> =
        functions.iter().map(|it| (create_name_label(&it.function), it.is_paused)).collect();
    read_metrics(STORED, &stored).chain(read_metrics(PAUSED, &paused)).collect()
}

fn split_by_label<T, const N: usize>(
    labels: &Labels,
    name: &'static str,
    values: [(&str, T); N],
) -> [(Labels, T); N] {
    values.map(|(label, value)| ([&labels[..], &[(name, label.to_owned())]].concat(), value))
}
