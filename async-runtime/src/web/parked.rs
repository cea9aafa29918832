//! The set of parked requests: enforces `max_parked`, and wakes them at shutdown.

use std::collections::BTreeMap;
use std::mem;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::task::Waker;

use crate::report::{Reason, Rejection};
use crate::sync::Mutex;

pub(super) struct ParkedRequests {
    limit: usize,
    /// Keyed by exchange id. Unlike a hash map, a B-tree frees memory as it shrinks.
    wakers: Mutex<BTreeMap<u64, Waker>>,
    /// Written under the lock, so that `close` cannot miss a concurrent `register`.
    is_closed: AtomicBool,
}

impl ParkedRequests {
    pub(super) fn new(limit: usize) -> Self {
        Self { limit, wakers: Mutex::default(), is_closed: AtomicBool::new(false) }
    }

    /// Adds the request unless it is already registered. `waker` is woken when shutdown begins.
    pub(super) fn register(&self, id: u64, waker: &Waker) -> Result<(), Reason> {
        let mut wakers = self.wakers.lock();
        if self.is_closed() {
            return Err(Reason::Shutdown);
        }
        if wakers.len() >= self.limit && !wakers.contains_key(&id) {
            let limit = self.limit;
            let message = format!(
                "the limit of {limit} parked requests is reached; increase `web.max_parked`"
            );
            return Err(Reason::Rejected(Rejection::Unavailable(message.into())));
        }
        let _previous_waker = wakers.insert(id, waker.clone());
        drop(wakers);
        Ok(())
    }

    pub(super) fn unregister(&self, id: u64) {
        let mut wakers = self.wakers.lock();
        let _waker = remove_and_shrink(&mut wakers, &id);
        drop(wakers);
    }

    pub(super) fn len(&self) -> usize {
        self.wakers.lock().len()
    }

    pub(super) fn is_closed(&self) -> bool {
        self.is_closed.load(Acquire)
    }

    pub(super) fn close(&self) {
        let mut wakers = self.wakers.lock();
        self.is_closed.store(true, Release);
        let released = mem::take(&mut *wakers);
        drop(wakers);
        released.into_values().for_each(Waker::wake);
    }
}

/// Removes `key`, and frees the root node that an empty `BTreeMap` would retain.
pub(super) fn remove_and_shrink<K: Ord, V>(map: &mut BTreeMap<K, V>, key: &K) -> Option<V> {
    let removed = map.remove(key);
    if map.is_empty() {
        map.clear();
    }
    removed
}
