//! The options and statistics of each annotated function.

use springtide_schedule::format_duration;

use super::{Function, FunctionSpec, Handle};
use crate::executor::{FunctionStats, Timing};
use crate::task::{Kind, Route};

/// An `#[async_task]` function at one moment, in this process. See [`Handle::list_functions`].
///
/// The counts are since start-up, and each attempt counts as a call, as in
/// [`ExecutorStats`](crate::ExecutorStats). The calls that a durable function has in the database
/// are not included until this replica claims them.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FunctionSnapshot {
    /// Its name, as in `[functions.<name>]`.
    pub name: &'static str,
    /// Its module's path.
    pub module: &'static str,
    /// The name of its executor.
    pub executor: String,
    /// Whether it is an `async fn`.
    pub is_async: bool,
    /// Whether it is marked `durable`.
    pub is_durable: bool,
    /// The name and value of each limit, timeout and retry option that is in effect, with the
    /// configuration applied.
    pub options: Vec<(&'static str, String)>,
    /// Calls that have a permit, and so are running or about to.
    pub active: usize,
    /// Calls that wait for a permit of the executor.
    pub queued: usize,
    /// Calls that wait for `max_concurrency` or `rate_limit`, or after their `debounce` delay for
    /// the previous call with their key.
    pub limited: usize,
    /// Calls whose `debounce` delay has not ended.
    pub debouncing: usize,
    /// Calls that wait for their next attempt.
    pub backing_off: usize,
    /// Calls whose body ran and has ended, in whatever way.
    pub completed: u64,
    /// Those of them that returned an `Err` or panicked.
    pub failed: u64,
    /// Calls that were rejected or discarded.
    pub rejected: u64,
    /// Calls that were cancelled, replaced by `debounce`, or stopped by shutdown.
    pub cancelled: u64,
    /// Calls that exceeded their timeout.
    pub timed_out: u64,
    /// From a call being made to its start.
    pub queue_wait: Timing,
    /// From a call's start to its end.
    pub run_time: Timing,
}

impl Handle {
    /// Every `#[async_task]` function, in order of name. Functions with the same name, module and
    /// executor are counted as one.
    ///
    /// ```standalone_crate
    /// #[springtide::async_task(timeout = "90s")]
    /// fn resize_image() {}
    ///
    /// let runtime = springtide::Runtime::builder().start()?;
    /// resize_image().join()?;
    ///
    /// let function = &runtime.list_functions()[0];
    /// assert_eq!((function.name, function.completed, function.active), ("resize_image", 1, 0));
    /// assert_eq!(function.options, [("timeout", "1m 30s".to_owned())]);
    /// # Ok::<(), anyhow::Error>(())
    /// ```
    pub fn list_functions(&self) -> Vec<FunctionSnapshot> {
        let find_route = |function: &'static Function| {
            let route = self.0.routes.get(function.get_index())?;
            (route.function_index? as usize == function.get_index()).then_some((function, route))
        };
        let functions: Vec<_> = Function::iter_all().filter_map(find_route).collect();
        let mut snapshots = Vec::new();
        for executor in self.0.executors.iter() {
            let members = functions.iter().filter(|(_, route)| route.executor == executor.name);
            let indices: Vec<_> = members.clone().map(|(_, route)| route.function_index).collect();
            if !indices.is_empty() {
                let members = members.zip(executor.get_function_stats(&indices));
                snapshots.extend(members.map(|((function, route), stats)| {
                    FunctionSnapshot::new(&function.spec, route, stats)
                }));
            }
        }
        snapshots.sort_by_key(|function| (function.name, function.module));
        snapshots
    }
}

impl FunctionSnapshot {
    fn new(spec: &FunctionSpec, route: &Route, stats: FunctionStats) -> Self {
        let debouncer = route.limits.as_ref().and_then(|limits| limits.debouncer.as_ref());
        let debouncing = debouncer.map_or(0, |it| it.count_delayed()).min(stats.parked);
        Self {
            name: spec.name,
            module: spec.site.module,
            executor: route.executor.to_string(),
            is_async: spec.kind == Kind::Async,
            is_durable: spec.durable,
            options: list_options(spec, route),
            active: stats.active,
            queued: stats.queued,
            limited: stats.parked - debouncing,
            debouncing,
            backing_off: route.services.count_backing_off(route.function_index),
            completed: stats.totals.completed,
            failed: stats.totals.failed,
            rejected: stats.totals.rejected,
            cancelled: stats.totals.cancelled,
            timed_out: stats.totals.timed_out,
            queue_wait: stats.totals.queue_wait,
            run_time: stats.totals.run_time,
        }
    }
}

fn list_options(spec: &FunctionSpec, route: &Route) -> Vec<(&'static str, String)> {
    let policy = route.limits.as_ref().map(|limits| limits.policy.clone()).unwrap_or_default();
    let retry = Some(route.policy.retry).filter(|retry| retry.get_max_retries() > 0);
    let priority_expression = spec.limits.has_priority.then(|| "an expression".to_owned());
    let options = [
        ("max_concurrency", policy.limits.max_concurrency.map(|max| max.to_string())),
        ("rate_limit", policy.limits.rate.map(|rate| rate.to_string())),
        ("limit_group", policy.group),
        ("debounce", policy.debounce.map(|debounce| format_duration(debounce.delay))),
        ("max_debounce", policy.debounce.map(|debounce| format_duration(debounce.max_delay))),
        ("priority", policy.priority.map(|priority| priority.to_string()).or(priority_expression)),
        ("timeout", route.policy.timeout.map(format_duration)),
        ("retry", retry.and_then(|retry| retry.times).map(|count| count.to_string())),
        ("retry_for", retry.and_then(|retry| retry.retry_for).map(format_duration)),
        ("backoff", retry.map(|retry| format_duration(retry.backoff))),
        ("max_backoff", retry.and_then(|retry| retry.max_backoff).map(format_duration)),
        ("multiplier", retry.map(|retry| retry.multiplier.to_string())),
    ];
    options.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}
