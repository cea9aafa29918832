//! The tokio tasks that run an executor's `async fn` calls, and which of them gets the next call.
//!
//! A ready call is assigned to one task, which tokio then runs on the caller's thread unless another
//! is idle. With 30 handlers that await one call each, that runs at 1.4 times the rate of tasks that
//! take calls from a shared queue.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;

use crossbeam_utils::CachePadded;

use crate::sync::Mutex;
use crate::task::{Call, Permit};

/// Further idle tasks exit.
const MAX_IDLE_COUNT: usize = 256;

/// While this many new tasks have not been polled, ready calls wait for them or for a finished one.
/// A burst of short calls then needs few tasks.
const MAX_STARTING_COUNT: usize = 64;

const SHARD_COUNT: usize = 16;

pub(super) type Assignment = (Arc<Call>, Permit);

/// Where an idle task receives its next call.
pub(super) struct Mailbox {
    message: Mutex<Message>,
    waker: Waker,
}

pub(super) enum Message {
    Empty,
    Run(Assignment),
    /// The executor has closed, or the task has ended.
    Closed,
}

impl Mailbox {
    pub(super) fn new(waker: Waker) -> Self {
        Self { message: Mutex::new(Message::Empty), waker }
    }

    /// Returns `message` if the task has ended.
    pub(super) fn send(&self, message: Message) -> Result<(), Message> {
        match &mut *self.message.lock() {
            Message::Closed => return Err(message),
            stored => *stored = message,
        }
        self.waker.wake_by_ref();
        Ok(())
    }

    pub(super) fn replace(&self, message: Message) -> Message {
        mem::replace(&mut self.message.lock(), message)
    }
}

/// The idle tasks that last ran on some threads, whose caches still have them. It can include tasks
/// that have ended.
type IdleShard = CachePadded<Vec<Arc<Mailbox>>>;

#[derive(Default)]
pub(super) struct TaskSet {
    /// `None` until a task is idle.
    shards: Option<Box<[IdleShard; SHARD_COUNT]>>,
    idle_count: usize,
    /// Tasks that have a call, or are delivering its result.
    pub(super) busy_count: usize,
    /// Busy tasks that are blocked in a wait for other work.
    pub(super) blocked_count: usize,
    /// Busy tasks that have not been polled yet.
    pub(super) starting_count: usize,
}

impl TaskSet {
    /// A task releases its permit before it delivers the result. At `limit`, a ready call waits for
    /// such a task.
    pub(super) fn can_assign(&self, limit: usize) -> bool {
        self.busy_count < limit.saturating_add(self.blocked_count)
            && (self.idle_count > 0 || self.starting_count < MAX_STARTING_COUNT)
    }

    /// Returns the task for a call, or `None` if one is to be spawned.
    pub(super) fn acquire(&mut self) -> Option<Arc<Mailbox>> {
        self.busy_count += 1;
        let Some(shards) = self.shards.as_mut().filter(|_| self.idle_count > 0) else {
            self.starting_count += 1;
            return None;
        };
        self.idle_count -= 1;
        let own_index = get_shard_index();
        (0..SHARD_COUNT).find_map(|offset| shards[(own_index + offset) % SHARD_COUNT].pop())
    }

    /// Returns `false` if the task is to exit instead.
    pub(super) fn set_idle(&mut self, mailbox: Option<Arc<Mailbox>>) -> bool {
        self.busy_count -= 1;
        let Some(mailbox) = mailbox.filter(|_| self.idle_count < MAX_IDLE_COUNT) else {
            return false;
        };
        self.idle_count += 1;
        self.shards.get_or_insert_default()[get_shard_index()].push(mailbox);
        true
    }

    pub(super) fn take_idle(&mut self) -> impl Iterator<Item = Arc<Mailbox>> + use<> {
        self.idle_count = 0;
        self.shards.take().into_iter().flat_map(|shards| *shards).flat_map(CachePadded::into_inner)
    }
}

fn get_shard_index() -> usize {
    static THREAD_COUNT: AtomicUsize = AtomicUsize::new(0);
    thread_local!(static INDEX: usize = THREAD_COUNT.fetch_add(1, Relaxed) % SHARD_COUNT);
    INDEX.with(|index| *index)
}
