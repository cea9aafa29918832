//! Executors that receive each call separately, as a [`Task`].

use std::cell::Cell;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Waker};

use tokio::runtime::Handle;

use super::OwnedThreads;
use super::thread_worker::{run_on_thread, start_async};
use crate::executor::Dispatcher;
use crate::panic::catch_panic;
use crate::report::{Reason, Rejection};
use crate::sync::const_thread_local;
use crate::task::{Attempt, Call, Host, Kind, Permit};
use crate::time::ClockGuard;

const_thread_local! {
    /// The id of the call that this thread is passing to `execute`, or 0.
    static HANDED_OFF_ID: Cell<u64> = Cell::new(0);
}

/// Runs calls your own way. Spring's `TaskExecutor`.
///
/// Springtide still handles the limits, the queue, timeouts, statistics and error reports. A closure
/// that takes a [`Task`] is a `TaskExecutor`.
///
/// ```
/// use springtide::{CustomExecutor, Runtime, Task, TaskExecutor};
/// use std::sync::mpsc::{Sender, channel};
///
/// /// Runs every call on one thread that owns, say, a C library's context.
/// struct Pinned(Sender<Task>);
///
/// impl TaskExecutor for Pinned {
///     fn execute(&self, task: Task) {
///         let _ = self.0.send(task);
///     }
/// }
///
/// let (sender, tasks) = channel();
/// std::thread::spawn(move || tasks.into_iter().for_each(Task::run));
/// let runtime = Runtime::builder().executor("gpu", CustomExecutor::new(Pinned(sender))).start()?;
/// assert_eq!(runtime.executor("gpu").unwrap().spawn_blocking(|| 2 + 2).join()?, 4);
/// # Ok::<(), anyhow::Error>(())
/// ```
pub trait TaskExecutor: Send + Sync + 'static {
    /// Arranges for `task` to run, and returns promptly: the caller may be the timer. Dropping
    /// the task rejects its call.
    fn execute(&self, task: Task);
}

impl<F: Fn(Task) + Send + Sync + 'static> TaskExecutor for F {
    fn execute(&self, task: Task) {
        self(task);
    }
}

/// One call, given to a [`TaskExecutor`] to run. Awaiting it is the same as
/// [`run`](Self::run), except that an `async fn` does not block.
pub struct Task {
    dispatcher: Arc<Dispatcher>,
    call: Arc<Call>,
    /// `None` once the call has started.
    permit: Option<Permit>,
    clock_guard: Option<ClockGuard>,
    /// Why the call is rejected if the task is dropped before it starts.
    drop_message: &'static str,
}

impl Task {
    pub(in crate::executor) fn new(
        dispatcher: Arc<Dispatcher>,
        call: Arc<Call>,
        permit: Permit,
    ) -> Self {
        let drop_message = "its executor dropped it without running it";
        Self { dispatcher, call, permit: Some(permit), clock_guard: None, drop_message }
    }

    /// Whether the call is an `async fn`, which is better awaited than run.
    pub fn is_async(&self) -> bool {
        self.call.kind == Kind::Async
    }

    /// Runs the call to its end on this thread. It does not unwind, whatever the call does. An
    /// `async fn` can use tokio's timers and sockets.
    pub fn run(mut self) {
        let Some(permit) = self.permit.take() else { return };
        let has_context = Handle::try_current().is_ok();
        let needs_context = !has_context && !self.is_async();
        let tokio =
            needs_context.then(|| self.dispatcher.backends.get_blocking_context()).flatten();
        let _context = tokio.as_ref().map(Handle::enter);
        ClockGuard::scope(self.clock_guard.take(), move || {
            run_on_thread(&self.dispatcher, Arc::clone(&self.call), permit, has_context);
            drop(self);
        });
    }

    /// Runs a `fn` to its end, or an `async fn` until it first suspends.
    pub(in crate::executor) fn run_on_caller(mut self) {
        if !self.is_async() {
            Call::current().inspect(|caller| caller.wait_for(&self.call));
            return self.run();
        }
        let start = |permit| start_async(&self.dispatcher, Arc::clone(&self.call), permit);
        let Some((tokio, mut attempt)) = self.permit.take().and_then(start) else { return };
        let _context = tokio.enter();
        // tokio polls a new task once, so no wake-up is lost with this waker.
        if Pin::new(&mut attempt).poll(&mut Context::from_waker(Waker::noop())).is_pending() {
            tokio.spawn(async move {
                let _task = self;
                attempt.await;
            });
        }
    }
}

impl IntoFuture for Task {
    type Output = ();
    type IntoFuture = Pin<Box<dyn Future<Output = ()> + Send>>;

    fn into_future(mut self) -> Self::IntoFuture {
        Box::pin(async move {
            if !self.is_async() {
                return self.run();
            }
            let start = |permit| Attempt::start(Arc::clone(&self.call), permit);
            if let Some(attempt) = self.permit.take().and_then(start) {
                attempt.await;
            }
        })
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        if let Some(permit) = self.permit.take() {
            self.dispatcher.release(permit, None);
            let rejection = Rejection::Unavailable(self.drop_message.into());
            self.dispatcher.reject(Arc::clone(&self.call), Reason::Rejected(rejection));
        }
        self.dispatcher.count_task_dropped();
    }
}

impl fmt::Debug for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Task").field("function", &self.call.get_name()).finish_non_exhaustive()
    }
}

pub(in crate::executor) fn hand_off_ready_calls(dispatcher: &Dispatcher, kind: Kind) {
    let executor = dispatcher.backends.task_executor.lock().clone();
    while let Some(mut task) = dispatcher.pop_task(kind) {
        task.clock_guard = dispatcher.services.clock().acquire_guard();
        let outer_id = HANDED_OFF_ID.with(|id| id.replace(task.call.id));
        // A panic drops the task, which rejects its call.
        let _ = catch_panic(|| executor.as_ref().map(move |executor| executor.execute(task)));
        HANDED_OFF_ID.with(|id| id.set(outer_id));
    }
}

/// Whether `call` has ended inside `execute`. The loop above then hands off the next call, which
/// would otherwise recurse once for each queued call.
pub(in crate::executor) fn is_handing_off(call: &Call) -> bool {
    HANDED_OFF_ID.with(Cell::get) == call.id
}

pub(super) fn spawn_thread_per_task(threads: Arc<OwnedThreads>) -> Arc<dyn TaskExecutor> {
    Arc::new(move |mut task: Task| {
        task.drop_message = "its executor could not start a thread";
        let _ = threads.spawn(|| task.run());
    })
}

pub(super) fn spawn_blocking_on(tokio: Handle) -> Arc<dyn TaskExecutor> {
    Arc::new(move |mut task: Task| {
        task.drop_message = "its tokio runtime has shut down, or could not start a thread";
        tokio.spawn_blocking(|| task.run());
    })
}
