//! The bounded buffer of calls that have yet to be inserted.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use springtide::cluster::backend::{InsertResult, NewCall, StoreReply};
use springtide::cluster::{ClusterError, ClusterErrorKind};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;

use super::batch_queue::BatchQueue;
use crate::arguments::compute_encoded_size;
use crate::context::create_shutdown_error;
use crate::store::insert::CallRow;

const MAX_BUFFERED_CALLS: usize = 200_000;
const MAX_BUFFERED_KIB: u32 = 1 << 20;
/// Leaves the pool's other connections to claims and outcomes.
const MAX_BATCH_WRITERS: usize = 2;
const MAX_KEY_SIZE: usize = 512;
/// How often a call is retried while an open transaction holds its key.
const RETRY_INTERVAL: Duration = Duration::from_millis(50);

pub(crate) struct CallBuffer {
    /// `None` once the writer has ended.
    pub(super) queue: Mutex<Option<BatchQueue<BufferedCall>>>,
    pub(super) call_added: Notify,
    pub(super) batch_writers: Semaphore,
    free_calls: Arc<Semaphore>,
    free_kib: Arc<Semaphore>,
}

pub(super) struct BufferedCall {
    pub(super) row: CallRow,
    pub(super) created_at: Instant,
    /// A commit that included the call was sent, and its response was lost.
    pub(super) may_be_stored: bool,
    reply: Option<Box<dyn StoreReply>>,
    _permits: [OwnedSemaphorePermit; 2],
}

/// Refuses a call that is over a limit.
pub(crate) fn check_call(call: &NewCall, max_size: usize) -> Result<(), ClusterError> {
    let size = compute_encoded_size(&call.arguments);
    let is_invalid = |key: &str| key.is_empty() || key.len() > MAX_KEY_SIZE || key.contains('\0');
    let reason = if size > max_size {
        format!(
            "its arguments are {size} bytes as JSON, and the limit is {max_size}; \
             pass a reference to the data, or raise `Cluster::max_call_size`"
        )
    } else if call.key.as_deref().is_some_and(is_invalid) {
        format!("a key must have 1 to {MAX_KEY_SIZE} bytes, and no NUL")
    } else {
        return Ok(());
    };
    Err(create_store_error(ClusterErrorKind::Unstorable, call.function, &reason))
}

fn create_store_error(kind: ClusterErrorKind, function_name: &str, reason: &str) -> ClusterError {
    ClusterError::new(kind, format!("could not store a call of `{function_name}`: {reason}"))
}

impl Default for CallBuffer {
    fn default() -> Self {
        Self {
            queue: Mutex::new(Some(BatchQueue::new(RETRY_INTERVAL))),
            call_added: Notify::new(),
            batch_writers: Semaphore::new(MAX_BATCH_WRITERS),
            free_calls: Arc::new(Semaphore::new(MAX_BUFFERED_CALLS)),
            free_kib: Arc::new(Semaphore::new(MAX_BUFFERED_KIB as usize)),
        }
    }
}

impl CallBuffer {
    pub(crate) fn add_call(&self, call: NewCall, reply: Box<dyn StoreReply>) {
        let row = CallRow::new(call);
        let (Ok(call_permit), Some(size_permit)) = (
            Arc::clone(&self.free_calls).try_acquire_owned(),
            self.reserve_memory(row.arguments.len()),
        ) else {
            let reason = format!(
                "{MAX_BUFFERED_CALLS} calls, or 1 GiB of arguments, are already waiting for the \
                 database; await calls, so that they are made no faster than they are stored"
            );
            let kind = ClusterErrorKind::Overloaded;
            return reply.send(Err(create_store_error(kind, row.function_name, &reason)));
        };
        let call = BufferedCall {
            row,
            created_at: Instant::now(),
            may_be_stored: false,
            reply: Some(reply),
            _permits: [call_permit, size_permit],
        };
        // A call that is dropped replies with an error, which must not happen under the lock.
        let _refused = match &mut *self.queue.lock() {
            Some(queue) => {
                queue.push(call);
                None
            }
            None => Some(call),
        };
        self.call_added.notify_one();
    }

    pub(super) fn reserve_memory(&self, size: usize) -> Option<OwnedSemaphorePermit> {
        let kib = u32::try_from(size.div_ceil(1024)).unwrap_or(u32::MAX);
        Arc::clone(&self.free_kib).try_acquire_many_owned(kib.min(MAX_BUFFERED_KIB)).ok()
    }

    /// Fails the calls that are left, and all later ones.
    pub(crate) fn close(&self) {
        let _remaining = self.queue.lock().take();
    }
}

impl BufferedCall {
    pub(super) fn is_awaited(&self) -> bool {
        self.reply.as_ref().is_some_and(|reply| reply.is_awaited())
    }

    pub(super) fn send_reply(mut self, result: Result<InsertResult, ClusterError>) {
        if let Some(reply) = self.reply.take() {
            reply.send(result);
        }
    }

    pub(super) fn describe_state(&self) -> &'static str {
        if self.may_be_stored { "the call may have been stored" } else { "the call was not stored" }
    }
}

impl Drop for BufferedCall {
    fn drop(&mut self) {
        if let Some(reply) = self.reply.take() {
            let reason = format!("{}; {}", create_shutdown_error(), self.describe_state());
            let kind = ClusterErrorKind::NotRunning;
            reply.send(Err(create_store_error(kind, self.row.function_name, &reason)));
        }
    }
}
