//! A queue that is written in batches, and isolates the items that make a batch fail.
//!
//! After such a failure the batch size is halved, until an item fails alone. That item is deferred:
//! it is retried alone at intervals, and delays no other.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

pub(super) const MAX_BATCH_SIZE: usize = 1024;
/// A batch ends with the item that exceeds this. It bounds how long SQLite's write lock is held.
pub(super) const MAX_BATCH_BYTES: usize = 4 << 20;

pub(super) struct BatchQueue<T> {
    items: VecDeque<T>,
    deferred: VecDeque<T>,
    batch_size: usize,
    retry_interval: Duration,
    retry_at: Option<Instant>,
}

pub(super) struct Batch<T> {
    pub(super) items: Vec<T>,
    pub(super) is_deferred: bool,
}

impl<T> BatchQueue<T> {
    pub(super) fn new(retry_interval: Duration) -> Self {
        let (items, deferred) = (VecDeque::new(), VecDeque::new());
        Self { items, deferred, batch_size: MAX_BATCH_SIZE, retry_interval, retry_at: None }
    }

    pub(super) fn push(&mut self, item: T) {
        self.items.push_back(item);
    }

    /// Without the deferred items.
    pub(super) fn get_ready_count(&self) -> usize {
        self.items.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.items.is_empty() && self.deferred.is_empty()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &T> {
        self.deferred.iter().chain(&self.items)
    }

    /// When the next deferred item is due.
    pub(super) fn get_retry_time(&self) -> Option<Instant> {
        self.retry_at.filter(|_| !self.deferred.is_empty())
    }

    pub(super) fn take_batch(
        &mut self,
        now: Instant,
        get_size: impl Fn(&T) -> usize,
    ) -> Option<Batch<T>> {
        if self.retry_at.is_none_or(|retry_at| retry_at <= now)
            && let Some(item) = self.deferred.pop_front()
        {
            return Some(Batch { items: vec![item], is_deferred: true });
        }
        let count = count_within_byte_limit(self.items.iter().take(self.batch_size).map(get_size));
        (count > 0)
            .then(|| Batch { items: self.items.drain(..count).collect(), is_deferred: false })
    }

    pub(super) fn record_success(&mut self) {
        self.batch_size = MAX_BATCH_SIZE.min(self.batch_size * 2);
    }

    /// Puts `batch` back after a failure that none of its items caused.
    pub(super) fn restore(&mut self, batch: Batch<T>) {
        let queue = if batch.is_deferred { &mut self.deferred } else { &mut self.items };
        batch.items.into_iter().rev().for_each(|item| queue.push_front(item));
    }

    /// After a failure that an item of `batch` caused: returns the item if it was alone, and
    /// otherwise puts the batch back to be written in smaller parts.
    pub(super) fn isolate_failure(&mut self, mut batch: Batch<T>) -> Option<T> {
        if batch.items.len() == 1 {
            return batch.items.pop();
        }
        self.batch_size = batch.items.len() / 2;
        self.restore(batch);
        None
    }

    pub(super) fn defer(&mut self, item: T, now: Instant) {
        self.deferred.push_back(item);
        self.retry_at = Some(now + self.retry_interval);
    }

    /// Defers the ready items for which `predicate` is true.
    pub(super) fn defer_matching(&mut self, predicate: impl FnMut(&T) -> bool) {
        let matching = extract_matching(&mut self.items, predicate);
        self.deferred.extend(matching);
    }

    /// Removes the deferred items, and with `includes_ready` the others, that match `predicate`.
    pub(super) fn remove_matching(
        &mut self,
        includes_ready: bool,
        mut predicate: impl FnMut(&T) -> bool,
    ) -> VecDeque<T> {
        let mut removed = extract_matching(&mut self.deferred, &mut predicate);
        if includes_ready {
            removed.extend(extract_matching(&mut self.items, predicate));
        }
        removed
    }
}

/// How many of the leading `sizes` are in one batch. See [`MAX_BATCH_BYTES`].
pub(super) fn count_within_byte_limit(sizes: impl Iterator<Item = usize>) -> usize {
    let mut total_size = 0;
    let fits = |size: &usize| {
        let preceding_size = total_size;
        total_size += size;
        preceding_size < MAX_BATCH_BYTES
    };
    sizes.take_while(fits).count()
}

fn extract_matching<T>(queue: &mut VecDeque<T>, predicate: impl FnMut(&T) -> bool) -> VecDeque<T> {
    let matching;
    (matching, *queue) = std::mem::take(queue).into_iter().partition(predicate);
    matching
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn writes_every_valid_item_in_order_and_defers_the_rest() {
        for seed in 0..100 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (now, mut queue) = (Instant::now(), BatchQueue::new(Duration::from_secs(1)));
            let invalid: Vec<_> = (0..random.usize(..5)).map(|_| random.u32(..3000)).collect();
            (0..3000).for_each(|item| queue.push(item));

            let (mut written, mut batch_count) = (Vec::new(), 0);
            while let Some(batch) = queue.take_batch(now, |_| 1) {
                batch_count += 1;
                if random.u8(..10) == 0 {
                    queue.restore(batch);
                } else if !batch.items.iter().any(|item| invalid.contains(item)) {
                    written.extend(batch.items);
                    queue.record_success();
                } else if let Some(item) = queue.isolate_failure(batch) {
                    queue.defer(item, now);
                }
            }
            assert!(
                written.into_iter().eq((0..3000).filter(|item| !invalid.contains(item))),
                "{seed}"
            );
            assert!(batch_count <= 10 + 60 * invalid.len(), "{seed}: {batch_count}");
            let retry = queue.take_batch(now + Duration::from_secs(1), |_| 1);
            assert_eq!(retry.map(|batch| batch.items[0]), invalid.iter().copied().min(), "{seed}");
        }
    }

    #[test]
    fn limits_batch_by_size() {
        let mut queue = BatchQueue::new(Duration::ZERO);
        (0..100).for_each(|item| queue.push(item));
        let batch = queue.take_batch(Instant::now(), |_| MAX_BATCH_BYTES / 3 + 1).unwrap();
        assert_eq!(batch.items, [0, 1, 2]);
    }
}
