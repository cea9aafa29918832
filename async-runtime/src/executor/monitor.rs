//! Finds an executor that has stalled and an `async fn` that blocks its thread, and records the age
//! of running calls. It runs once a second, and only while an executor has calls.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use springtide_schedule::format_duration;

use super::backend::Backend;
use super::dispatcher::{Dispatcher, State};
use super::running::compute_tick;
use crate::report::{Cause, Severity};
use crate::task::{Call, Kind};
use crate::time::{Nanos, Now, TimerKey, TimerTarget, duration_to_nanos, nanos_to_duration};

const CHECK_INTERVAL: Duration = Duration::from_secs(1);
const STALL_THRESHOLD: Duration = Duration::from_secs(10);

/// Functions whose stall ended by itself are reported again only for one this many times as long.
const REPEAT_FACTOR: Nanos = 4;

/// The maximum number of functions that a report lists, and that are remembered as slow.
const MAX_FUNCTIONS: usize = 20;

/// An executor that is full, has queued calls, and has finished none for ten seconds or more.
///
/// Either its calls are that long, or they wait for queued calls in a way that transfers no
/// permit: through a channel, a `JoinSet` or `tokio::spawn`. That is a deadlock.
///
/// ```
/// # let runtime = springtide::Runtime::builder().start()?;
/// for executor in runtime.executors() {
///     if let Some(stall) = executor.stats().stall {
///         eprintln!("executor `{}` {stall}", executor.name());
///     }
/// }
/// # Ok::<(), springtide::StartError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stall {
    /// For how long it has finished no call.
    pub duration: Duration,
    /// The name and number of calls of each running function, the most frequent first. At most 20.
    pub running_functions: Vec<(String, usize)>,
}

impl fmt::Display for Stall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let duration = format_duration(Duration::from_secs(self.duration.as_secs()));
        let functions: Vec<_> = self
            .running_functions
            .iter()
            .map(|(name, count)| format!("`{name}` ({count})"))
            .collect();
        write!(
            f,
            "is full, has queued calls, and has finished none for {duration}; it is running {}. If \
             these wait for queued calls through a channel, a `JoinSet` or `tokio::spawn`, that is a \
             deadlock: await the handles instead, or use another executor",
            functions.join(", ")
        )
    }
}

#[derive(Default)]
pub(super) struct Monitor {
    /// Whether it has a timer entry.
    pub(super) is_running: bool,
    backlog: Option<Backlog>,
    slow_functions: BTreeSet<String>,
    /// The longest stall of those functions that ended by itself.
    longest_stall: Nanos,
}

/// A period in which calls have been waiting and none has finished.
struct Backlog {
    completed_count: u64,
    start: Nanos,
    /// Filled in once it has lasted for the threshold.
    running_functions: Vec<(String, usize)>,
    is_reported: bool,
}

impl Monitor {
    pub(super) fn get_stall(&self, state: &State, now: Nanos) -> Option<Stall> {
        let backlog = self.backlog.as_ref().filter(|backlog| backlog.is_reported)?;
        (count_completed_if_backlogged(state) == Some(backlog.completed_count)).then(|| Stall {
            duration: nanos_to_duration(now - backlog.start),
            running_functions: backlog.running_functions.clone(),
        })
    }

    /// Returns whether the backlog has lasted for the threshold and its functions are not known yet.
    fn update_backlog(&mut self, completed_count: Option<u64>, now: Nanos) -> bool {
        if let Some(ended) = self.backlog.take_if(|it| Some(it.completed_count) != completed_count)
            && !ended.running_functions.is_empty()
        {
            if self.slow_functions.len() > MAX_FUNCTIONS {
                self.slow_functions.clear();
            }
            self.slow_functions.extend(ended.running_functions.into_iter().map(|(name, _)| name));
            self.longest_stall = self.longest_stall.max(now - ended.start);
        }
        let Some(completed_count) = completed_count else { return false };
        let backlog = self.backlog.get_or_insert_with(|| Backlog {
            completed_count,
            start: now,
            running_functions: Vec::new(),
            is_reported: false,
        });
        backlog.running_functions.is_empty()
            && now - backlog.start >= duration_to_nanos(STALL_THRESHOLD)
    }

    /// Returns `true` once for a backlog that is to be reported.
    fn claim_report(&mut self, now: Nanos) -> bool {
        let Some(backlog) = &mut self.backlog else { return false };
        let functions = &backlog.running_functions;
        let is_expected = functions.iter().all(|(name, _)| self.slow_functions.contains(name))
            && now - backlog.start < self.longest_stall.saturating_mul(REPEAT_FACTOR);
        let is_due = !backlog.is_reported && !functions.is_empty() && !is_expected;
        backlog.is_reported |= is_due;
        is_due
    }
}

/// If calls are waiting, how many of those that could free a permit for them have finished.
fn count_completed_if_backlogged(state: &State) -> Option<u64> {
    let kind =
        [Kind::Blocking, Kind::Async].into_iter().find(|&kind| state.queue.has_waiting(kind))?;
    let completed = state.queue.get_completed_counts();
    let has_kind_limits = state.queue.bounds().kind_limits.is_some();
    Some(if has_kind_limits { completed[kind] } else { completed[0] + completed[1] })
}

pub(super) fn start_monitor(dispatcher: Arc<Dispatcher>) {
    Arc::clone(&dispatcher.services.timer).insert_after(CHECK_INTERVAL, dispatcher);
}

impl Dispatcher {
    pub(super) fn needs_monitor(&self, state: &State) -> bool {
        state.queue.count_waiting() > state.queue.count_parked()
            || (state.queue.count_holders() > 0 && !self.services.clock().is_simulated())
    }

    /// A blocked thread stops a virtual clock, and the monitor with it.
    fn can_block_tokio(&self) -> bool {
        self.backends.get(Kind::Async) == Backend::Tasks && !self.services.clock().is_simulated()
    }

    fn warn_of_long_polls(&self, calls: Vec<Arc<Call>>) {
        let (executor, reporter) = (Arc::clone(&self.name), Arc::clone(&self.services.reporter));
        self.services.spawn_internal(move || {
            for call in calls {
                let (name, caller) = (call.get_name(), call.caller);
                reporter.log(Severity::Warning, &name, &format_args!(
                    "`{name}` on executor `{executor}` (called at {caller}) has blocked its tokio thread for over {}, which delays other tasks; make it a `fn`, or give its pool `dedicate_threads`",
                    format_duration(CHECK_INTERVAL)
                ));
            }
        });
    }

    fn check_stall(&self, now: Nanos) {
        let mut state = self.state.lock();
        let completed_count = count_completed_if_backlogged(&state);
        if state.monitor.update_backlog(completed_count, now) {
            let calls: Vec<_> = state.queue.iter_holders().cloned().collect();
            drop(state);
            let functions = count_functions(&calls);
            state = self.state.lock();
            if let Some(backlog) = &mut state.monitor.backlog {
                backlog.running_functions = functions;
            }
        }
        if state.monitor.claim_report(now)
            && let Some(stall) = state.monitor.get_stall(&state, now)
        {
            let calls: Vec<_> = state.queue.iter_holders().cloned().collect();
            drop(state);
            self.services.spawn_internal(move || {
                let is_most_frequent =
                    |call: &&Arc<Call>| *call.get_name() == stall.running_functions[0].0;
                if let Some(call) = calls.iter().find(is_most_frequent) {
                    call.report(Cause::Stalled(stall.to_string()));
                }
            });
        }
    }
}

fn count_functions(calls: &[Arc<Call>]) -> Vec<(String, usize)> {
    let mut counts = BTreeMap::<_, usize>::new();
    for call in calls {
        *counts.entry(call.get_name()).or_default() += 1;
    }
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    counts.into_iter().take(MAX_FUNCTIONS).map(|(name, count)| (name.to_string(), count)).collect()
}

impl TimerTarget for Dispatcher {
    fn fire(self: Arc<Self>, _: TimerKey, now: Now) {
        self.check_stall(now.monotonic);

        let mut state = self.state.lock();
        state.queue.stamp_holders(compute_tick(now.monotonic));
        let is_blocking =
            |call: &&Arc<Call>| call.worker_kind == Kind::Async && call.detect_long_poll();
        let holders = self.can_block_tokio().then(|| state.queue.iter_holders());
        let blocking_calls: Vec<_> =
            holders.into_iter().flatten().filter(is_blocking).cloned().collect();
        // A virtual clock would skip from one check to the next without end.
        let is_stalled = state.monitor.get_stall(&state, now.monotonic).is_some();
        let continues =
            self.needs_monitor(&state) && !(is_stalled && self.services.clock().is_simulated());
        state.monitor.is_running = continues;
        drop(state);

        if !blocking_calls.is_empty() {
            self.warn_of_long_polls(blocking_calls);
        }
        if continues {
            start_monitor(self);
        }
    }

    fn is_dropped_at_close(&self) -> bool {
        true
    }
}
