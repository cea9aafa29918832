//! The broadcast events that one client has not read yet.
//!
//! A broadcast cannot wait, and the reader may be unable to run during a burst, so a full buffer
//! does not imply a stalled client. The backlog absorbs the burst. Its events are shared with the
//! group's other members, so each costs this stream one pointer.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::time::Instant;

pub(super) const MAX_BYTE_COUNT: usize = 32 * 1024 * 1024;
/// Bounds the pointers, which are not shared, to 1 MiB for each stream.
const MAX_EVENT_COUNT: usize = 100_000;
/// Small events are copied into chunks of at most this length, to reduce the number of writes.
const MAX_CHUNK_LEN: usize = 64 * 1024;
/// The capacity that an empty queue keeps after a burst.
const RETAINED_CAPACITY: usize = 16;

#[derive(Default)]
pub(super) struct Backlog {
    events: VecDeque<Arc<Bytes>>,
    byte_count: usize,
    /// When a broadcast first exceeded the stream's buffer since the reader last took a chunk.
    overflow_start: Option<Instant>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum OverflowError {
    #[error("the client's unread events exceed {MAX_BYTE_COUNT} bytes or {MAX_EVENT_COUNT} events")]
    LimitExceeded,
    #[error("the client's buffer is full and it has read nothing for {0:?}")]
    Stalled(Duration),
}

impl Backlog {
    pub(super) fn byte_count(&self) -> usize {
        self.byte_count
    }

    pub(super) fn is_empty(&self) -> bool {
        self.events.is_empty()
    }

    /// Checks whether an event that does not fit in the stream's buffer may be queued.
    pub(super) fn check_overflow(
        &mut self,
        event_len: usize,
        stall_timeout: Option<Duration>,
    ) -> Result<(), OverflowError> {
        if self.byte_count + event_len > MAX_BYTE_COUNT || self.events.len() >= MAX_EVENT_COUNT {
            return Err(OverflowError::LimitExceeded);
        }
        let stall_duration = self.overflow_start.get_or_insert_with(Instant::now).elapsed();
        match stall_timeout {
            Some(timeout) if stall_duration >= timeout => Err(OverflowError::Stalled(timeout)),
            _ => Ok(()),
        }
    }

    /// Records that the reader is not stalled.
    pub(super) fn record_progress(&mut self) {
        self.overflow_start = None;
    }

    pub(super) fn push(&mut self, event: Arc<Bytes>) {
        self.byte_count += event.len();
        self.events.push_back(event);
    }

    /// Removes the oldest events and returns them as one chunk, which is empty if there are none.
    pub(super) fn take_chunk(&mut self) -> Bytes {
        self.record_progress();
        let Some(first) = self.pop() else {
            return Bytes::new();
        };
        if self.events.front().is_none_or(|next| first.len() + next.len() > MAX_CHUNK_LEN) {
            return Bytes::clone(&first);
        }
        let mut chunk = first.to_vec();
        self.drain_into(&mut chunk, MAX_CHUNK_LEN);
        chunk.into()
    }

    /// Moves the oldest events to the end of `buffer`, while its length stays within `max_len`.
    pub(super) fn drain_into(&mut self, buffer: &mut Vec<u8>, max_len: usize) {
        while let Some(event) = self.events.front()
            && buffer.len() + event.len() <= max_len
        {
            buffer.extend_from_slice(event);
            self.pop();
        }
    }

    /// Drops the newest events until the rest fit in a buffer of `capacity` bytes that already
    /// contains `buffered_len` bytes. An empty buffer fits one event of any length.
    pub(super) fn truncate(&mut self, buffered_len: usize, capacity: usize) {
        let min_event_count = usize::from(buffered_len == 0);
        while buffered_len + self.byte_count > capacity
            && self.events.len() > min_event_count
            && let Some(event) = self.events.pop_back()
        {
            self.byte_count -= event.len();
        }
        self.events.shrink_to_fit();
    }

    fn pop(&mut self) -> Option<Arc<Bytes>> {
        let event = self.events.pop_front()?;
        self.byte_count -= event.len();
        if self.events.is_empty() {
            self.events.shrink_to(RETAINED_CAPACITY);
        }
        Some(event)
    }
}
