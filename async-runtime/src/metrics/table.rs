//! The metrics of executors, jobs and the cluster.

use std::time::Duration;

use jiff::Timestamp;

use super::definition::{
    Definition, SECONDS, TASKS, THREADS, create_name_label, read_metrics, to_gauge, to_histogram,
    to_summary, to_unix_time,
};
use super::functions::gather_functions;
use super::sample::{Labels, Metric, Value};
use crate::cluster::{ClusterHandle, ClusterStatus, Queue};
use crate::context::Handle;
use crate::executor::{ExecutorStats, Limits};
use crate::scheduler::{JobSnapshot, JobStatus};

const EXECUTORS: &[Definition<(ExecutorStats, Limits)>] = &[
    Definition {
        name: "executor.completed",
        unit: TASKS,
        help: "Calls whose body ran and has ended, in whatever way.",
        read: |(stats, _)| Some(Value::Counter(stats.completed)),
    },
    Definition {
        name: "executor.active",
        unit: THREADS,
        help: "Calls that are running.",
        read: |(stats, _)| Some(to_gauge(stats.active)),
    },
    Definition {
        name: "executor.queued",
        unit: TASKS,
        help: "Calls that wait for a permit.",
        read: |(stats, _)| Some(to_gauge(stats.queued)),
    },
    Definition {
        name: "executor.limited",
        unit: TASKS,
        help: "Calls that wait for a concurrency limit, a rate limit or a debounce delay.",
        read: |(stats, _)| Some(to_gauge(stats.limited)),
    },
    Definition {
        name: "executor.queue.remaining",
        unit: TASKS,
        help: "How many more calls the queue can take.",
        read: |(stats, _)| {
            Some(to_gauge(stats.queue_capacity.saturating_sub(stats.queued + stats.limited)))
        },
    },
    Definition {
        name: "executor.pool.size",
        unit: THREADS,
        help: "Threads that the executor has now.",
        read: |(stats, _)| Some(to_gauge(stats.threads)),
    },
    Definition {
        name: "executor.pool.core",
        unit: THREADS,
        help: "Threads that are kept while idle.",
        read: |(_, limits)| Some(to_gauge(limits.core_size.unwrap_or(0))),
    },
    Definition {
        name: "executor.pool.max",
        unit: THREADS,
        help: "The maximum number of concurrent calls, if there is a limit.",
        read: |(stats, _)| stats.max_active.map(to_gauge),
    },
    Definition {
        name: "executor.failed",
        unit: TASKS,
        help: "Calls that returned an error or panicked.",
        read: |(stats, _)| Some(Value::Counter(stats.failed)),
    },
    Definition {
        name: "executor.rejected",
        unit: TASKS,
        help: "Calls that were rejected or discarded.",
        read: |(stats, _)| Some(Value::Counter(stats.rejected)),
    },
    Definition {
        name: "executor.cancelled",
        unit: TASKS,
        help: "Calls that were cancelled, or stopped by shutdown.",
        read: |(stats, _)| Some(Value::Counter(stats.cancelled)),
    },
    Definition {
        name: "executor.timed.out",
        unit: TASKS,
        help: "Calls that exceeded their timeout.",
        read: |(stats, _)| Some(Value::Counter(stats.timed_out)),
    },
    Definition {
        name: "executor.queue.wait",
        unit: SECONDS,
        help: "From a call being made to its start, for a sample of calls.",
        read: |(stats, _)| Some(to_histogram(&stats.queue_wait)),
    },
    Definition {
        name: "executor.run.time",
        unit: SECONDS,
        help: "From a call's start to its end, for a sample of calls.",
        read: |(stats, _)| Some(to_histogram(&stats.run_time)),
    },
];

const OUTCOMES: &[Definition<(u64, Duration)>] = &[Definition {
    name: "tasks.scheduled.execution",
    unit: SECONDS,
    help: "Runs that have ended, and the time they took.",
    read: |&(count, total)| Some(to_summary(count, total)),
}];

const JOBS: &[Definition<JobSnapshot>] = &[
    Definition {
        name: "tasks.scheduled.lateness",
        unit: SECONDS,
        help: "From a run being due to its start.",
        read: |job| Some(to_summary(job.runs, job.total_lateness)),
    },
    Definition {
        name: "tasks.scheduled.skipped",
        unit: None,
        help: "Occurrences dropped because the previous run had not finished.",
        read: |job| Some(Value::Counter(job.skipped)),
    },
    Definition {
        name: "tasks.scheduled.missed",
        unit: None,
        help: "Occurrences dropped after a suspend or a step of the clock.",
        read: |job| Some(Value::Counter(job.missed)),
    },
    Definition {
        name: "tasks.scheduled.rejected",
        unit: None,
        help: "Runs that the executor rejected.",
        read: |job| Some(Value::Counter(job.rejected)),
    },
    Definition {
        name: "tasks.scheduled.running",
        unit: None,
        help: "Runs that are on the executor, queued or running.",
        read: |job| Some(to_gauge(job.running)),
    },
    Definition {
        name: "tasks.scheduled.paused",
        unit: None,
        help: "1 while the job is paused, and otherwise 0.",
        read: |job| Some(to_gauge((job.status == JobStatus::Paused).into())),
    },
    Definition {
        name: "tasks.scheduled.last.success",
        unit: SECONDS,
        help: "When a run last succeeded, as Unix time; 0 if none has since start-up.",
        read: |job| Some(to_unix_time(job.last_success.unwrap_or(Timestamp::UNIX_EPOCH))),
    },
];

const CONNECTION: &[Definition<ClusterHandle>] = &[Definition {
    name: "cluster.fault",
    unit: None,
    help: "1 while this replica cannot use the database, and otherwise 0.",
    read: |cluster| Some(to_gauge(cluster.problem().is_some().into())),
}];

const CLUSTER: &[Definition<(usize, usize)>] = &[
    Definition {
        name: "cluster.replicas",
        unit: None,
        help: "Replicas that are alive.",
        read: |&(replicas, _)| Some(to_gauge(replicas)),
    },
    Definition {
        name: "cluster.leases",
        unit: None,
        help: "Leases on jobs that are in force.",
        read: |&(_, leases)| Some(to_gauge(leases)),
    },
];

const QUEUES: &[Definition<Queue>] = &[
    Definition {
        name: "cluster.queue.waiting",
        unit: TASKS,
        help: "Stored calls that no replica has claimed, delayed ones included.",
        read: |queue| queue.waiting.try_into().ok().map(to_gauge),
    },
    Definition {
        name: "cluster.queue.limited",
        unit: TASKS,
        help: "The waiting calls that a concurrency limit or a rate limit keeps from starting.",
        read: |queue| queue.limited.try_into().ok().map(to_gauge),
    },
    Definition {
        name: "cluster.queue.running",
        unit: TASKS,
        help: "Stored calls that a replica has claimed.",
        read: |queue| queue.running.try_into().ok().map(to_gauge),
    },
    Definition {
        name: "cluster.queue.dead",
        unit: TASKS,
        help: "Stored calls that have exhausted their attempts.",
        read: |queue| queue.dead.try_into().ok().map(to_gauge),
    },
    Definition {
        name: "cluster.queue.oldest.wait",
        unit: SECONDS,
        help: "For how long the oldest waiting call has been due; 0 if none is.",
        read: |queue| Some(Value::Gauge(queue.oldest_waiting.unwrap_or_default().as_secs_f64())),
    },
];

/// Reads the metrics of every executor and function, and of every job that keeps a history. The
/// [module](super) has an example.
pub fn gather(runtime: &Handle) -> Vec<Metric> {
    let executors: Vec<_> = runtime
        .executors()
        .iter()
        .map(|executor| (create_name_label(executor.name()), (executor.stats(), executor.limits())))
        .collect();

    let jobs = runtime.scheduler().list_jobs_with_history();
    let jobs: Vec<_> =
        jobs.iter().map(|job| (create_name_label(job.name()), job.summary())).collect();
    let outcomes: Vec<_> = jobs.iter().flat_map(|(_, job)| list_outcomes(job)).collect();

    let cluster = runtime.cluster().map(|cluster| (Labels::new(), cluster));

    read_metrics(EXECUTORS, &executors)
        .chain(gather_functions(runtime))
        .chain(read_metrics(OUTCOMES, &outcomes))
        .chain(read_metrics(JOBS, &jobs))
        .chain(read_metrics(CONNECTION, cluster.as_slice()))
        .collect()
}

/// The metrics of a whole cluster. They come from the database, so [`gather`] omits them.
///
/// ```
/// use springtide::{cluster::{ClusterError, ClusterHandle}, metrics::{Metric, gather_cluster}};
///
/// async fn read(cluster: &ClusterHandle) -> Result<Vec<Metric>, ClusterError> {
///     Ok(gather_cluster(&cluster.status().await?))
/// }
/// ```
pub fn gather_cluster(status: &ClusterStatus) -> Vec<Metric> {
    let sizes = [(Labels::new(), (status.replicas.len(), status.leases.len()))];
    let queues: Vec<_> = status
        .queues
        .iter()
        .map(|queue| (create_name_label(&queue.executor), queue.clone()))
        .collect();
    read_metrics(CLUSTER, &sizes).chain(read_metrics(QUEUES, &queues)).collect()
}

fn list_outcomes(job: &JobSnapshot) -> [(Labels, (u64, Duration)); 2] {
    let (namespace, function) = job.function.unwrap_or(("", &job.name));
    let labels = |outcome: &str| {
        let spring =
            [("code.function", function), ("code.namespace", namespace), ("outcome", outcome)];
        create_name_label(&job.name)
            .into_iter()
            .chain(spring.map(|(key, value)| (key, value.into())))
            .collect()
    };
    [
        (labels("SUCCESS"), (job.successes, job.time_succeeding)),
        (labels("ERROR"), (job.failures, job.time_failing)),
    ]
}
