//! The futures that wait for a value, by key.

use std::collections::HashMap;

use parking_lot::Mutex;
use tokio::sync::oneshot;

pub(super) type Waiters<K, T> = Mutex<HashMap<K, Vec<oneshot::Sender<T>>>>;

/// Removes the waiters that have been dropped, and returns the keys that still have one.
pub(super) fn list_awaited_keys<K: Clone, T, C: FromIterator<K>>(waiters: &Waiters<K, T>) -> C {
    let mut waiters = waiters.lock();
    waiters.retain(|_, senders| {
        senders.retain(|sender| !sender.is_closed());
        !senders.is_empty()
    });
    waiters.keys().cloned().collect()
}
