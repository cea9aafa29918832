//! Parked requests by key.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::fmt;
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::Arc;

use super::DeferredResult;
use super::deferred::{Shared, WaiterIndex};
use super::parked::remove_and_shrink;
use crate::report::{Reason, Rejection};
use crate::sync::Mutex;

/// A map of requests that wait for a value on a key, for long polling. Clones share the map.
///
/// A request is removed automatically when it receives a result, times out or disconnects.
///
/// ```
/// use springtide::web::Waiters;
///
/// # #[tokio::main]
/// # async fn main() -> Result<(), springtide::TaskError> {
/// let waiters = Waiters::<String, &str>::new();
/// assert_eq!(waiters.publish("x", "unreceived"), 0);
///
/// let (first, second) = (waiters.wait("x".into()), waiters.wait("x".into()));
/// assert_eq!(waiters.publish("x", "hi"), 2);
/// assert_eq!((first.await?, second.await?), ("hi", "hi"));
/// assert!(waiters.is_empty());
/// # Ok(())
/// # }
/// ```
pub struct Waiters<K, T>(Arc<WaiterMap<K, T>>);

struct WaiterMap<K, T> {
    limit: usize,
    hasher: RandomState,
    /// Keyed by the key's hash and the exchange id. Keys are hashed, compared and dropped outside
    /// the lock, so no user code runs under it.
    waiting: Mutex<BTreeMap<(u64, u64), Waiter<K, T>>>,
}

type Waiter<K, T> = Arc<Shared<T, Entry<K, T>>>;

struct Entry<K, T> {
    key: K,
    hash: u64,
    map: Arc<WaiterMap<K, T>>,
}

impl<K: Send + Sync, T: Send> WaiterIndex for Entry<K, T> {
    fn remove(&self, id: u64) {
        let _removed = remove_and_shrink(&mut self.map.waiting.lock(), &(self.hash, id));
    }
}

impl<K, T> Waiters<K, T> {
    /// Creates a map that is limited only by the runtime's
    /// [`max_parked`](super::WebOptions::max_parked).
    pub fn new() -> Self {
        Self::with_limit(usize::MAX)
    }

    /// Creates a map of at most `limit` requests. Further requests are
    /// [rejected](crate::TaskError::is_rejected), which converts into status 503.
    pub fn with_limit(limit: usize) -> Self {
        Self(Arc::new(WaiterMap { limit, hasher: RandomState::new(), waiting: Mutex::default() }))
    }

    /// The number of waiting requests across all keys.
    pub fn len(&self) -> usize {
        self.0.waiting.lock().len()
    }

    /// Whether no request is waiting.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

impl<K: Hash + Eq + Send + Sync + 'static, T: Send + 'static> Waiters<K, T> {
    /// Parks a request under `key`. It is registered by this call, so it also receives a value that
    /// is published before it is awaited.
    #[track_caller]
    pub fn wait(&self, key: K) -> DeferredResult<T> {
        let WaiterMap { limit, hasher, waiting } = &*self.0;
        let hash = hasher.hash_one(&key);
        let waiter = Shared::new(Entry { key, hash, map: Arc::clone(&self.0) });
        let mut waiting = waiting.lock();
        if waiting.len() < *limit {
            waiting.insert((hash, waiter.exchange.id()), Arc::clone(&waiter));
        } else {
            drop(waiting);
            let message =
                format!("the limit of {limit} waiters is reached; increase `Waiters::with_limit`");
            let reason = Reason::Rejected(Rejection::Unavailable(message.into()));
            waiter.try_set_result(Err(waiter.exchange.create_error(reason)));
        }
        DeferredResult::from_shared(waiter)
    }

    /// Sets `value` as the result of every request under `key`, oldest first, and returns their
    /// count. If there are none, `value` is dropped.
    pub fn publish<Q>(&self, key: &Q, value: T) -> usize
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
        T: Clone,
    {
        let hash = self.0.hasher.hash_one(key);
        let same_hash = (hash, 0)..=(hash, u64::MAX);
        let mut waiters: Vec<_> =
            self.0.waiting.lock().range(same_hash).map(|(_, waiter)| Arc::clone(waiter)).collect();
        waiters.retain(|waiter| waiter.index.key.borrow() == key);
        let values = std::iter::repeat_n(value, waiters.len());
        waiters
            .iter()
            .zip(values)
            .map(|(waiter, value)| usize::from(waiter.try_set_result(Ok(value))))
            .sum()
    }
}

impl<K, T> Clone for Waiters<K, T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<K, T> Default for Waiters<K, T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<K, T> fmt::Debug for Waiters<K, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Waiters").field("len", &self.len()).finish_non_exhaustive()
    }
}
