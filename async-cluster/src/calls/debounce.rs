//! Decides which stored calls of a debounced function are replaced, and when the others may start.

use std::collections::{BTreeMap, HashSet};

use crate::store::limits::{DebounceUpdate, DebouncedCall};

/// A call that is due during a run is looked at again after this many milliseconds.
const RECHECK_INTERVAL: i64 = 200;

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct DebouncePlan {
    pub(super) replaced: Vec<String>,
    pub(super) updates: Vec<DebounceUpdate>,
}

impl DebouncePlan {
    /// `calls` has every unfinished call of each of its keys. `max_delay` is in milliseconds.
    pub(super) fn new(calls: &[DebouncedCall], max_delay: i64) -> Self {
        let mut calls_by_key = BTreeMap::<_, Vec<_>>::new();
        for call in calls {
            calls_by_key.entry(&call.limit_key).or_default().push(call);
        }
        let mut plan = Self::default();
        for calls in calls_by_key.into_values() {
            plan.add_key(calls, max_delay);
        }
        plan
    }

    /// The calls that may not start now.
    pub(super) fn list_excluded_ids(&self) -> HashSet<&str> {
        let delayed = self.updates.iter().filter(|it| it.is_delayed).map(|it| &*it.id);
        self.replaced.iter().map(String::as_str).chain(delayed).collect()
    }

    fn add_key(&mut self, calls: Vec<&DebouncedCall>, max_delay: i64) {
        let (started, mut waiting): (Vec<_>, Vec<_>) =
            calls.into_iter().partition(|it| it.has_started);
        waiting.sort_by_key(|call| call.sequence);
        let Some(newest) = waiting.pop() else { return };
        self.replaced.extend(waiting.iter().map(|call| call.id.clone()));

        // An earlier call's deadline does not shorten a `delay` of the newest.
        let explicit_due_at =
            Some(newest.debounce_deadline - max_delay).filter(|&at| at > newest.now);
        let inherited = waiting.iter().map(|call| call.debounce_deadline).min();
        let deadline = inherited.map_or(newest.debounce_deadline, |inherited| {
            inherited.min(newest.debounce_deadline).max(explicit_due_at.unwrap_or(i64::MIN))
        });
        let mut run_at = newest.run_at.min(deadline);
        if let Some(last_attempt_at) = started.iter().map(|call| call.run_at).max() {
            run_at = run_at.max(last_attempt_at).max(newest.now + RECHECK_INTERVAL);
        }
        let is_delayed = run_at > newest.now;
        if (is_delayed, run_at, deadline)
            != (newest.state == "delayed", newest.run_at, newest.debounce_deadline)
        {
            let id = newest.id.clone();
            self.updates.push(DebounceUpdate {
                id,
                is_delayed,
                run_at,
                debounce_deadline: deadline,
            });
        }
    }
}
