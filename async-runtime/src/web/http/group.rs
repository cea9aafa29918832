//! A group of event streams that receive the same events.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use bytes::Bytes;

use super::{Event, SseEmitter};
use crate::sync::Mutex;
use crate::web::parked::remove_and_shrink;

/// A group of event streams that receive the same events. Clones share the group, and a stream is
/// removed automatically when it ends.
///
/// ```
/// use springtide::web::{SseEmitter, SseGroup};
///
/// let group = SseGroup::new();
/// let client = group.add(SseEmitter::new()); // the handler returns this
/// assert_eq!(group.broadcast("update"), 1);
/// ```
#[derive(Clone, Default)]
pub struct SseGroup(Arc<Mutex<BTreeMap<u64, SseEmitter>>>);

impl SseGroup {
    /// Creates an empty group.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds `emitter` to the group and returns it, for the handler to return.
    pub fn add(&self, emitter: SseEmitter) -> SseEmitter {
        let (id, member) = (emitter.0.exchange.id(), emitter.clone());
        let _previous = self.0.lock().insert(id, member);
        let group = Arc::downgrade(&self.0);
        emitter.on_completion(move || {
            if let Some(group) = group.upgrade() {
                Self(group).remove(id);
            }
        })
    }

    /// Queues `event` for every client without waiting, and returns the number of recipients. The
    /// event is encoded once, and the clients share that allocation.
    ///
    /// A burst may exceed a client's [buffer](SseEmitter::buffer), up to 32 MiB or 100,000 events.
    /// A client's stream is ended as [rejected](crate::TaskError::is_rejected) if it exceeds either
    /// limit, or if it exceeds its buffer and reads nothing for as long as [`SseEmitter::send`]
    /// would wait. The client then reconnects, and can resume from its `Last-Event-ID`.
    pub fn broadcast(&self, event: impl Into<Event>) -> usize {
        let encoded =
            Arc::new(Bytes::from(event.into().to_string().into_boxed_str().into_boxed_bytes()));
        let members: Vec<_> = self.0.lock().values().cloned().collect();
        let mut recipient_count = 0;
        for SseEmitter(member) in members {
            if member.write_shared(&encoded).is_ok() {
                recipient_count += 1;
            } else {
                // A completed stream runs its completion callbacks only once it has been read.
                self.remove(member.exchange.id());
            }
        }
        recipient_count
    }

    /// The number of clients.
    pub fn len(&self) -> usize {
        self.0.lock().len()
    }

    /// Whether the group has no clients.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    fn remove(&self, id: u64) {
        let _removed = remove_and_shrink(&mut self.0.lock(), &id);
    }
}

impl fmt::Debug for SseGroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SseGroup").field("len", &self.len()).finish()
    }
}
