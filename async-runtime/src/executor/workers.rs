//! How a dispatcher passes ready calls to its workers, and what they report back.

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use super::backend::{self, CPU_COUNT, Task};
use super::dispatcher::{Dispatcher, State};
use super::tasks::{Assignment, Mailbox};
use super::threads::{Notification, WorkerId};
use crate::report::{Reason, Rejection};
use crate::sync::MutexGuard;
use crate::task::{Call, Kind, Permit};

/// What a worker does next.
pub(super) enum Next {
    Run(Arc<Call>, Permit),
    /// Poll again after a moment.
    Search,
    /// Wait until woken, or at most this long.
    Idle(Option<Duration>),
    Exit,
}

impl Dispatcher {
    pub(super) fn hand_off(&self, state: MutexGuard<'_, State>, kind: Kind) {
        drop(state);
        backend::hand_off_ready_calls(self, kind);
    }

    pub(super) fn assign_tasks<'a>(&'a self, mut state: MutexGuard<'a, State>) {
        while state.tasks.can_assign(state.queue.get_worker_limit(Kind::Async))
            && let Some(assignment) = state.queue.pop(Kind::Async)
        {
            let (mailbox, has_more) =
                (state.tasks.acquire(), state.queue.count_ready(Kind::Async) > 0);
            drop(state);
            backend::assign(self, mailbox, assignment);
            if !has_more {
                return;
            }
            state = self.state.lock();
        }
    }

    /// Each thread notifies the next, so a burst of short calls wakes few of them.
    pub(super) fn notify_thread(&self, mut state: MutexGuard<'_, State>) {
        let target_count = state.queue.count_ready(Kind::Blocking).min(*CPU_COUNT + 1);
        let limit = state.queue.get_worker_limit(Kind::Blocking);
        let notification = state.threads.notify(target_count, limit);
        drop(state);
        match notification {
            Some(Notification::Wake(waker)) => waker.wake(),
            Some(Notification::Spawn(id)) => {
                if let Err(error) = backend::spawn_thread(self.this(), id) {
                    self.handle_spawn_error(id, &error);
                }
            }
            None => {}
        }
    }

    /// One iteration of a thread's loop. `has_timed_out` is whether its last `Idle` period expired.
    pub(super) fn poll_thread(&self, id: WorkerId, waker: &Waker, has_timed_out: bool) -> Next {
        let mut guard = self.state.lock();
        let State { queue, threads, .. } = &mut *guard;
        let has_finished_a_call = threads.is_busy(id);
        let was_idle = !threads.set_busy(id);
        if !was_idle && let Some((call, permit)) = queue.pop(Kind::Blocking) {
            self.dispatch(guard);
            return Next::Run(call, permit);
        }
        if has_finished_a_call && threads.start_searching(id) {
            return Next::Search;
        }
        let bounds = queue.bounds();
        let can_retire = threads.len() > bounds.core_threads;
        let is_surplus = was_idle && can_retire && (has_timed_out || threads.len() > bounds.max);
        if is_surplus || queue.is_closed() {
            threads.remove(id);
            return Next::Exit;
        }
        threads.set_idle(id, waker);
        Next::Idle(can_retire.then_some(bounds.keep_alive))
    }

    /// The queued calls are rejected unless another thread will run them.
    #[cold]
    fn handle_spawn_error(&self, id: WorkerId, error: &std::io::Error) {
        let mut state = self.state.lock();
        state.threads.remove(id);
        if !state.threads.has_available_worker() {
            let calls = state.queue.drain(Kind::Blocking);
            self.dispatch(state);
            self.reject_unavailable(
                calls,
                &format!("its executor could not start a thread: {error}").into(),
            );
        }
    }

    /// For a tokio task that has finished a call. If it is to idle, it waits on `mailbox`.
    pub(super) fn poll_task(&self, mailbox: Arc<Mailbox>) -> Next {
        let mut state = self.state.lock();
        if let Some((call, permit)) = state.queue.pop(Kind::Async) {
            return Next::Run(call, permit);
        }
        let mailbox = (!state.queue.is_closed()).then_some(mailbox);
        if state.tasks.set_idle(mailbox) { Next::Idle(None) } else { Next::Exit }
    }

    pub(super) fn count_task_started(&self) {
        self.update(|state| state.tasks.starting_count -= 1);
    }

    /// A busy tokio task has ended, because its runtime has.
    pub(super) fn remove_task(&self, is_starting: bool) {
        self.update(|state| {
            state.tasks.busy_count -= 1;
            state.tasks.starting_count -= usize::from(is_starting);
        });
    }

    /// No runtime can run the task of `assignment`, nor therefore the queued calls.
    #[cold]
    pub(super) fn fail_task(
        &self,
        is_starting: bool,
        (call, permit): Assignment,
        message: &Arc<str>,
    ) {
        let calls = self.update(|state| {
            state.queue.release(permit);
            state.queue.drain(Kind::Async)
        });
        self.reject_unavailable([call].into_iter().chain(calls), message);
        self.remove_task(is_starting);
    }

    fn reject_unavailable(&self, calls: impl IntoIterator<Item = Arc<Call>>, message: &Arc<str>) {
        for call in calls {
            self.reject(call, Reason::Rejected(Rejection::Unavailable(Arc::clone(message))));
        }
    }

    pub(super) fn pop_task(&self, kind: Kind) -> Option<Task> {
        let mut state = self.state.lock();
        let (call, permit) = state.queue.pop(kind)?;
        state.task_count += 1;
        Some(Task::new(self.this(), call, permit))
    }

    pub(super) fn count_task_dropped(&self) {
        self.state.lock().task_count -= 1;
    }
}
