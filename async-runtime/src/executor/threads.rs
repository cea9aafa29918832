//! The threads that run an executor's `fn` calls: which are idle, and when another is notified.
//! Like the run queue, it only decides.

use std::collections::VecDeque;
use std::task::Waker;

use slab::Slab;

#[derive(Clone, Copy, Debug)]
pub(super) struct WorkerId(usize);

#[must_use]
pub(super) enum Notification {
    Wake(Waker),
    Spawn(WorkerId),
}

enum Status {
    Idle(Waker),
    /// It has been woken or spawned, and has not polled the queue yet.
    Notified,
    /// It has finished a call and found no other, and polls the queue once more before it idles.
    Searching,
    /// It is running a call, or delivering its result.
    Busy,
}

#[derive(Default)]
pub(super) struct ThreadSet {
    /// The last to become idle is the first to be woken, so a surplus reaches its keep-alive.
    idle: VecDeque<usize>,
    /// This includes a searching worker.
    notified_count: usize,
    has_searcher: bool,
    /// Busy workers that are blocked in a wait for other work.
    pub(super) blocked_count: usize,
    workers: Slab<Status>,
}

impl ThreadSet {
    pub(super) fn len(&self) -> usize {
        self.workers.len()
    }

    pub(super) fn count_busy(&self) -> usize {
        self.len() - self.idle.len() - self.notified_count
    }

    /// Whether some worker will poll the queue without being notified.
    pub(super) fn has_available_worker(&self) -> bool {
        self.len() - self.idle.len() > self.blocked_count
    }

    /// Notifies one more worker, unless `target_count` are notified already.
    ///
    /// A worker releases its permit before it delivers the result. At `limit`, a ready call waits
    /// for such a worker, so that slow callbacks cannot multiply threads.
    pub(super) fn notify(&mut self, target_count: usize, limit: usize) -> Option<Notification> {
        let occupied_count = self.len() - self.idle.len();
        if self.has_searcher
            || self.notified_count >= target_count
            || occupied_count >= limit.saturating_add(self.blocked_count)
        {
            return None;
        }
        self.notified_count += 1;
        let Some(index) = self.idle.pop_back() else {
            return Some(Notification::Spawn(WorkerId(self.workers.insert(Status::Notified))));
        };
        match std::mem::replace(&mut self.workers[index], Status::Notified) {
            Status::Idle(waker) => Some(Notification::Wake(waker)),
            _ => unreachable!("`idle` lists only idle workers"),
        }
    }

    /// Returns `false` for an idle worker, which woke without being notified.
    pub(super) fn set_busy(&mut self, id: WorkerId) -> bool {
        match self.workers[id.0] {
            Status::Idle(_) => return false,
            Status::Notified => self.notified_count -= 1,
            Status::Searching => {
                (self.notified_count, self.has_searcher) = (self.notified_count - 1, false);
            }
            Status::Busy => return true,
        }
        self.workers[id.0] = Status::Busy;
        true
    }

    pub(super) fn is_busy(&self, id: WorkerId) -> bool {
        matches!(self.workers[id.0], Status::Busy)
    }

    /// For a busy worker. Returns `false` if another is searching.
    pub(super) fn start_searching(&mut self, id: WorkerId) -> bool {
        if self.has_searcher {
            return false;
        }
        (self.notified_count, self.has_searcher) = (self.notified_count + 1, true);
        self.workers[id.0] = Status::Searching;
        true
    }

    /// For a worker that is busy or idle.
    pub(super) fn set_idle(&mut self, id: WorkerId, waker: &Waker) {
        match &mut self.workers[id.0] {
            Status::Idle(stored) => stored.clone_from(waker),
            status => {
                *status = Status::Idle(waker.clone());
                self.idle.push_back(id.0);
            }
        }
    }

    pub(super) fn remove(&mut self, id: WorkerId) {
        match self.workers.remove(id.0) {
            Status::Idle(_) => {
                let position = self.idle.iter().position(|&index| index == id.0);
                position.and_then(|position| self.idle.remove(position));
            }
            Status::Notified => self.notified_count -= 1,
            Status::Searching | Status::Busy => {}
        }
    }

    /// To make idle workers check again whether they should exit.
    pub(super) fn clone_idle_wakers(&self) -> impl Iterator<Item = Waker> {
        self.workers.iter().filter_map(|(_, status)| match status {
            Status::Idle(waker) => Some(waker.clone()),
            _ => None,
        })
    }
}
