//! Recent samples of each executor and function.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use springtide::{Executor, ExecutorStats, FunctionSnapshot, Handle, Timing};

pub(crate) const SAMPLE_INTERVAL: Duration = Duration::from_secs(1);
const EXECUTOR_SAMPLE_COUNT: usize = 300;

/// The first and the last are a minute apart.
const FUNCTION_SAMPLE_COUNT: usize = 61;

#[derive(Default)]
pub(crate) struct History {
    executors: Mutex<BTreeMap<String, ExecutorHistory>>,
    /// In the order of [`Handle::list_functions`], which never changes.
    functions: Mutex<Vec<VecDeque<Sample>>>,
}

#[derive(Clone, Default)]
pub(crate) struct ExecutorHistory {
    pub(crate) samples: VecDeque<Sample>,
    /// Since when every sample has had queued calls.
    pub(crate) backlog_since: Option<Timestamp>,
    /// When `rejected_count` was last seen to increase.
    pub(crate) last_rejection: Option<Timestamp>,
    rejected_count: u64,
}

/// The counts and times are since start-up, so a rate is a difference of two samples.
#[derive(Clone, Copy, Serialize)]
pub(crate) struct Sample {
    pub(crate) at: Timestamp,
    active: usize,
    queued: usize,
    pub(crate) completed: u64,
    pub(crate) failed: u64,
    rejected: u64,
    pub(crate) timed: u64,
    pub(crate) seconds_waiting: f64,
    pub(crate) seconds_running: f64,
}

pub(crate) struct SampledExecutor {
    pub(crate) executor: Executor,
    pub(crate) stats: ExecutorStats,
    pub(crate) history: ExecutorHistory,
}

pub(crate) struct SampledFunction {
    pub(crate) function: FunctionSnapshot,
    /// The oldest retained sample, and the current values.
    pub(crate) window: [Sample; 2],
}

impl History {
    pub(crate) fn sample_executors(&self, runtime: &Handle) -> Vec<SampledExecutor> {
        let mut histories = self.executors.lock().unwrap_or_else(PoisonError::into_inner);
        let now = runtime.now();
        let sample_executor = |executor: Executor| {
            let stats = executor.stats();
            let history = histories.entry(executor.name().to_owned()).or_default();
            history.record(&stats, now);
            SampledExecutor { executor, stats, history: history.clone() }
        };
        runtime.executors().into_iter().map(sample_executor).collect()
    }

    pub(crate) fn sample_functions(&self, runtime: &Handle) -> Vec<SampledFunction> {
        let mut histories = self.functions.lock().unwrap_or_else(PoisonError::into_inner);
        let (now, functions) = (runtime.now(), runtime.list_functions());
        histories.resize_with(functions.len(), VecDeque::new);
        let sample_function = |(function, samples): (FunctionSnapshot, &mut VecDeque<_>)| {
            let FunctionSnapshot { active, queued, completed, failed, rejected, .. } = function;
            let times = Sample::from_timings(now, &function.queue_wait, &function.run_time);
            let sample = Sample { active, queued, completed, failed, rejected, ..times };
            push_sample(samples, sample, FUNCTION_SAMPLE_COUNT);
            SampledFunction { function, window: [samples[0], sample] }
        };
        functions.into_iter().zip(histories.iter_mut()).map(sample_function).collect()
    }
}

impl ExecutorHistory {
    fn record(&mut self, stats: &ExecutorStats, now: Timestamp) {
        if has_clock_stepped_back(&self.samples, now) {
            (self.backlog_since, self.last_rejection) = (None, None);
        }
        let ExecutorStats { active, queued, completed, failed, rejected, .. } = *stats;
        self.backlog_since = (queued > 0).then(|| self.backlog_since.unwrap_or(now));
        if rejected > self.rejected_count {
            (self.rejected_count, self.last_rejection) = (rejected, Some(now));
        }
        let times = Sample::from_timings(now, &stats.queue_wait, &stats.run_time);
        let sample = Sample { active, queued, completed, failed, rejected, ..times };
        push_sample(&mut self.samples, sample, EXECUTOR_SAMPLE_COUNT);
    }
}

impl Sample {
    fn from_timings(at: Timestamp, queue_wait: &Timing, run_time: &Timing) -> Self {
        Self {
            at,
            active: 0,
            queued: 0,
            completed: 0,
            failed: 0,
            rejected: 0,
            timed: run_time.samples(),
            seconds_waiting: queue_wait.total().as_secs_f64(),
            seconds_running: run_time.total().as_secs_f64(),
        }
    }
}

/// Keeps `sample` if the previous one is about an interval old.
fn push_sample(samples: &mut VecDeque<Sample>, sample: Sample, max_count: usize) {
    if has_clock_stepped_back(samples, sample.at) {
        samples.clear();
    }
    let is_due = |last: &Sample| {
        sample.at.duration_since(last.at).unsigned_abs() >= SAMPLE_INTERVAL * 9 / 10
    };
    if samples.back().is_none_or(is_due) {
        if samples.len() == max_count {
            samples.pop_front();
        }
        samples.push_back(sample);
    }
}

fn has_clock_stepped_back(samples: &VecDeque<Sample>, now: Timestamp) -> bool {
    samples.back().is_some_and(|last| last.at > now)
}
