//! `max_concurrency` and `rate_limit` for each key.
//!
//! An attempt is *waiting*, then *reserved* while it waits for its executor, then *started*. A
//! reserved attempt counts against both limits, and its window begins only at its start, so a busy
//! executor cannot turn reservations into a burst. After every operation, no waiting call could be
//! reserved, and no key is idle.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::mem;
use std::sync::{Arc, Weak};
use std::time::Duration;

use slab::Slab;
use springtide_schedule::KeyLimits;

use super::{Table, compute_rank, unpark_calls};
use crate::task::Call;
use crate::time::{Clock, Nanos, duration_to_nanos};

/// The capacity that a table without keys keeps.
const RETAINED_CAPACITY: usize = 1024;

/// A body reads its clock later than its start is counted, so a start counts for this fraction of
/// the window longer, up to [`MAX_MARGIN`].
const MARGIN_DIVISOR: u32 = 32;
const MAX_MARGIN: Duration = Duration::from_secs(1);

/// A waiter's permit is offered to this many reserved calls. Each that finishes lets another be
/// reserved, which is offered it in turn.
const MAX_OFFERED_COUNT: usize = 8;

#[derive(Clone, Copy, Default)]
pub(super) enum Position {
    #[default]
    Absent,
    Waiting {
        key_index: usize,
        queued_at: Nanos,
    },
    Reserved {
        key_index: usize,
    },
    Started {
        key_index: usize,
    },
}

pub(crate) struct KeyTable {
    limits: KeyLimits,
    indices: HashMap<Arc<str>, usize>,
    keys: Slab<Key>,
    /// When each start stops counting, with its key's index. They all count equally long, so this
    /// is in order.
    starts: VecDeque<(Nanos, usize)>,
    /// In nanoseconds.
    window: Nanos,
    margin: Nanos,
    released: Vec<Arc<Call>>,
}

struct Key {
    text: Arc<str>,
    /// Attempts that are reserved or started.
    holder_count: u32,
    /// Attempts that are reserved, or have an entry in `starts`.
    start_count: u32,
    /// By rank and id.
    waiting: BTreeMap<(i128, u64), Arc<Call>>,
    reserved: VecDeque<Weak<Call>>,
    /// Calls that got a waiter while they were waiting, each with that waiter's id.
    awaited: Vec<(u64, Weak<Call>)>,
}

impl KeyTable {
    pub(super) fn new(limits: KeyLimits) -> Self {
        let window = limits.rate.map(|rate| rate.window).unwrap_or_default();
        Self {
            limits,
            indices: HashMap::new(),
            keys: Slab::new(),
            starts: VecDeque::new(),
            window: duration_to_nanos(window),
            margin: duration_to_nanos(MAX_MARGIN.min(window / MARGIN_DIVISOR)),
            released: Vec::new(),
        }
    }

    /// Reserves the attempt unless it has to wait.
    pub(super) fn try_reserve(&mut self, call: &Arc<Call>) -> bool {
        let key_index = self.find_or_insert_key(call);
        let is_available = self.keys[key_index].is_available(self.limits);
        if is_available {
            self.reserve(call, key_index);
        }
        is_available
    }

    pub(super) fn enqueue(&mut self, call: &Arc<Call>, now: Nanos) {
        let key_index = self.find_or_insert_key(call);
        *call.get_limits().position.lock() = Position::Waiting { key_index, queued_at: now };
        self.keys[key_index].waiting.insert(compute_order(call, now), Arc::clone(call));
        self.release_calls(key_index);
    }

    /// Returns `false` if the attempt is not reserved. The clock is read only for a rate.
    pub(super) fn start(&mut self, call: &Call, clock: &Clock) -> bool {
        let mut position = call.get_limits().position.lock();
        let Position::Reserved { key_index } = *position else { return false };
        *position = Position::Started { key_index };
        self.keys[key_index].remove_reserved(call);
        if self.limits.rate.is_some() {
            let expires_at = clock.read_monotonic().saturating_add(self.window + self.margin);
            self.starts.push_back((expires_at, key_index));
        }
        true
    }

    pub(super) fn finish(&mut self, call: &Call) {
        let position = mem::take(&mut *call.get_limits().position.lock());
        if let Position::Started { key_index } = position {
            let key = &mut self.keys[key_index];
            key.holder_count -= 1;
            key.start_count -= u32::from(self.limits.rate.is_none());
            self.release_calls(key_index);
        }
    }

    /// Removes an attempt that is waiting or reserved.
    pub(super) fn withdraw(&mut self, call: &Call) {
        let mut position = call.get_limits().position.lock();
        let key_index = match *position {
            Position::Absent | Position::Started { .. } => return,
            Position::Waiting { key_index, queued_at } => {
                self.keys[key_index].waiting.remove(&compute_order(call, queued_at));
                key_index
            }
            Position::Reserved { key_index } => {
                let key = &mut self.keys[key_index];
                key.holder_count -= 1;
                key.start_count -= 1;
                key.remove_reserved(call);
                key_index
            }
        };
        *position = Position::Absent;
        drop(position);
        self.release_calls(key_index);
    }

    /// Returns `None` unless `call` is waiting, and else the first reserved calls of its key.
    pub(super) fn record_waiter(
        &mut self,
        call: &Arc<Call>,
        waiter_id: u64,
    ) -> Option<Vec<Weak<Call>>> {
        let Position::Waiting { key_index, .. } = *call.get_limits().position.lock() else {
            return None;
        };
        let Key { awaited, reserved, .. } = &mut self.keys[key_index];
        awaited.pop_if(|(id, _)| *id == waiter_id);
        if awaited.len() == awaited.capacity() {
            awaited.retain(|(_, call)| call.strong_count() > 0);
            awaited.reserve(awaited.len());
        }
        awaited.push((waiter_id, Arc::downgrade(call)));
        Some(reserved.iter().take(MAX_OFFERED_COUNT).cloned().collect())
    }

    /// For the key of `call`. Some may no longer be waiting.
    pub(super) fn list_awaited(&self, call: &Call) -> Vec<Weak<Call>> {
        let key = self.indices.get(&call.get_limits().key).map(|&index| &self.keys[index]);
        key.into_iter().flat_map(|key| &key.awaited).map(|(_, call)| Weak::clone(call)).collect()
    }

    fn find_or_insert_key(&mut self, call: &Call) -> usize {
        let text = &call.get_limits().key;
        *self.indices.entry(Arc::clone(text)).or_insert_with(|| {
            let (text, (waiting, reserved, awaited)) = (Arc::clone(text), Default::default());
            self.keys.insert(Key {
                text,
                holder_count: 0,
                start_count: 0,
                waiting,
                reserved,
                awaited,
            })
        })
    }

    fn reserve(&mut self, call: &Arc<Call>, key_index: usize) {
        let key = &mut self.keys[key_index];
        key.holder_count += 1;
        key.start_count += 1;
        key.reserved.push_back(Arc::downgrade(call));
        *call.get_limits().position.lock() = Position::Reserved { key_index };
    }

    /// Restores the module's invariants for one key.
    fn release_calls(&mut self, key_index: usize) {
        while self.keys[key_index].is_available(self.limits)
            && let Some((_, call)) = self.keys[key_index].waiting.pop_first()
        {
            self.reserve(&call, key_index);
            self.released.push(call);
        }
        let key = &self.keys[key_index];
        if key.holder_count == 0 && key.start_count == 0 {
            self.indices.remove(&self.keys.remove(key_index).text);
            if self.keys.is_empty()
                && self.keys.capacity().max(self.starts.capacity()) > RETAINED_CAPACITY
            {
                (self.indices, self.keys, self.starts) = Default::default();
            }
        }
    }
}

impl Key {
    fn remove_reserved(&mut self, call: &Call) {
        let index = self.reserved.iter().position(|it| std::ptr::eq(it.as_ptr(), call));
        index.and_then(|index| self.reserved.remove(index));
    }

    fn is_available(&self, limits: KeyLimits) -> bool {
        limits.count_available(self.holder_count, self.start_count) > 0
    }
}

fn compute_order(call: &Call, queued_at: Nanos) -> (i128, u64) {
    (compute_rank(queued_at.into(), call.get_priority()), call.id)
}

impl Table for KeyTable {
    /// Half a margin late, so that the timer fires for many starts at once.
    fn get_deadline(&self) -> Option<Nanos> {
        self.starts.front().map(|&(expires_at, _)| expires_at.saturating_add(self.margin / 2))
    }

    fn advance_to(&mut self, now: Nanos) {
        while let Some((_, key_index)) = self.starts.pop_front_if(|start| start.0 <= now) {
            self.keys[key_index].start_count -= 1;
            self.release_calls(key_index);
        }
    }

    fn take_released(&mut self) -> Vec<Arc<Call>> {
        mem::take(&mut self.released)
    }

    fn forward_calls(calls: Vec<Arc<Call>>) {
        unpark_calls(calls);
    }
}
