//! `debounce` for each key.
//!
//! A key has at most one *waiting* call, which a newer call replaces, and one *active* call, which
//! has left this stage and has not ended. The waiting call leaves once it is due and none is active.

use std::collections::{BTreeMap, HashMap};
use std::mem;
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::{Table, enqueue_calls};
use crate::task::Call;
use crate::time::{Nanos, duration_to_nanos};

/// The capacity that a table without keys keeps.
const RETAINED_CAPACITY: usize = 1024;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Debounce {
    pub(crate) delay: Duration,
    /// From the first of the calls that replaced each other.
    pub(crate) max_delay: Duration,
}

pub(crate) struct DebounceTable {
    debounce: Debounce,
    is_flushed: bool,
    keys: HashMap<Arc<str>, Key>,
    /// The keys whose waiting call is not due yet, by its due time and id.
    deadlines: BTreeMap<(Nanos, u64), Arc<str>>,
    released: Vec<Arc<Call>>,
}

#[derive(Default)]
struct Key {
    waiting: Option<Waiting>,
    active: Option<Weak<Call>>,
}

struct Waiting {
    call: Arc<Call>,
    due_at: Nanos,
    max_due_at: Nanos,
}

impl Waiting {
    fn get_order(&self) -> (Nanos, u64) {
        (self.due_at, self.call.id)
    }
}

impl DebounceTable {
    pub(super) fn new(debounce: Debounce) -> Self {
        let (keys, deadlines, released) = Default::default();
        Self { debounce, is_flushed: false, keys, deadlines, released }
    }

    pub(super) fn count_delayed(&self) -> usize {
        self.deadlines.len()
    }

    pub(super) fn has_waiting_call(&self, call: &Call) -> bool {
        self.keys.get(&call.get_limits().key).is_some_and(|key| key.waiting.is_some())
    }

    /// The active call, if `call` waits behind it.
    pub(super) fn find_predecessor(&self, call: &Call) -> Option<Weak<Call>> {
        let key = self.keys.get(&call.get_limits().key)?;
        key.active.clone().filter(|_| key.waiting.as_ref().is_some_and(|it| it.call.id == call.id))
    }

    /// The waiting call with the key of `call`, unless that is `call`.
    pub(super) fn find_successor(&self, call: &Call) -> Option<Arc<Call>> {
        let waiting = &self.keys.get(&call.get_limits().key)?.waiting.as_ref()?.call;
        (waiting.id != call.id).then(|| Arc::clone(waiting))
    }

    /// Returns the call that `call` replaces.
    pub(super) fn insert(&mut self, call: &Arc<Call>, now: Nanos) -> Option<Arc<Call>> {
        let text = &call.get_limits().key;
        let key = self.keys.entry(Arc::clone(text)).or_default();
        let replaced = key.waiting.take();
        let add_to_now = |delay| now.saturating_add(duration_to_nanos(delay));
        let max_due_at = match &replaced {
            Some(replaced) => {
                self.deadlines.remove(&replaced.get_order());
                replaced.max_due_at
            }
            None => add_to_now(self.debounce.max_delay),
        };
        let due_at = add_to_now(self.debounce.delay).min(max_due_at);
        key.waiting = Some(Waiting { call: Arc::clone(call), due_at, max_due_at });
        if due_at > now && !self.is_flushed {
            self.deadlines.insert((due_at, call.id), Arc::clone(text));
        }
        self.release_call(text);
        replaced.map(|replaced| replaced.call)
    }

    /// Removes a call that has ended, if it is waiting or active.
    pub(super) fn remove(&mut self, call: &Call) {
        let text = &call.get_limits().key;
        let Some(key) = self.keys.get_mut(text) else { return };
        key.active.take_if(|active| std::ptr::eq(active.as_ptr(), call));
        if let Some(waiting) = key.waiting.take_if(|waiting| waiting.call.id == call.id) {
            self.deadlines.remove(&waiting.get_order());
        }
        self.release_call(text);
    }

    pub(super) fn flush(&mut self) {
        self.is_flushed = true;
        self.advance_to(Nanos::MAX);
    }

    /// Releases the key's waiting call if it may leave, and removes the key if it is idle.
    fn release_call(&mut self, text: &str) {
        let Some(key) = self.keys.get_mut(text).filter(|key| key.active.is_none()) else {
            return;
        };
        if let Some(due) = key.waiting.take_if(|it| !self.deadlines.contains_key(&it.get_order())) {
            key.active = Some(Arc::downgrade(&due.call));
            self.released.push(due.call);
        } else if key.waiting.is_none() {
            self.keys.remove(text);
            if self.keys.is_empty() {
                self.keys.shrink_to(RETAINED_CAPACITY);
            }
        }
    }
}

impl Table for DebounceTable {
    fn get_deadline(&self) -> Option<Nanos> {
        self.deadlines.first_key_value().map(|(&(due_at, _), _)| due_at)
    }

    fn advance_to(&mut self, now: Nanos) {
        while let Some(entry) = self.deadlines.first_entry().filter(|it| it.key().0 <= now) {
            let text = entry.remove();
            self.release_call(&text);
        }
    }

    fn take_released(&mut self) -> Vec<Arc<Call>> {
        mem::take(&mut self.released)
    }

    fn forward_calls(calls: Vec<Arc<Call>>) {
        enqueue_calls(calls);
    }
}
