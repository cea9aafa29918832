//! The caller's end of a call.

use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use tokio::task::coop;

use super::{Call, CancelToken, Kind, Outcome, Route, Work, run_blocking};
use crate::report::{Cause, Reason, TaskError};
use crate::time::park_until_ready;

/// A call that has started, and later its result. Spring's `CompletableFuture`.
///
/// Await it, or [`join`](Self::join) it from blocking code. Dropping it lets the call continue,
/// and a failure then goes to the [`on_error`](crate::Builder::on_error) handler.
///
/// ```standalone_crate
/// #[springtide::async_task]
/// fn square(n: u64) -> u64 {
///     n * n
/// }
///
/// #[springtide::main]
/// async fn main() -> Result<(), springtide::TaskError> {
///     let (a, b) = (square(3), square(4)); // both are running
///     assert_eq!(a.await? + b.await?, 25);
///     Ok(())
/// }
/// ```
pub struct TaskHandle<T> {
    call: UntypedHandle,
    /// A pointer, so that the handle's methods need no `T: 'static`.
    into_output: fn(Box<Work>) -> T,
}

/// `None` once the result has been read.
struct UntypedHandle(Option<Arc<Call>>);

impl<T> TaskHandle<T> {
    #[inline]
    pub(super) fn new(call: Arc<Call>) -> Self
    where
        T: 'static,
    {
        Self { call: UntypedHandle(Some(call)), into_output: Work::into_output }
    }

    /// Blocks this thread until the call ends. In async code, await the handle instead.
    ///
    /// # Errors
    ///
    /// If the call was rejected or stopped, or panicked. If it could never return, the error comes
    /// at once and is a [`Deadlock`](crate::TaskErrorKind::Deadlock).
    ///
    /// # Panics
    ///
    /// On the thread of a test with a virtual clock, if the call is an `async fn` that has not
    /// ended: that thread is the only one that could run it.
    pub fn join(mut self) -> Result<T, TaskError> {
        self.call.join().map(self.into_output)
    }

    /// Stops the call, and returns whether this is what stopped it.
    ///
    /// A queued call is removed and an `async fn` is aborted. A running `fn` is signalled through
    /// its [`CancelToken`]: the handle resolves at once, but the call keeps its permit on the
    /// executor until it returns.
    ///
    /// ```
    /// # let runtime = springtide::Runtime::builder().start()?;
    /// # let executor = runtime.executor("default").unwrap();
    /// let call = executor.spawn(std::future::pending::<()>());
    /// assert!(call.cancel());
    /// assert!(call.join().unwrap_err().is_cancelled());
    /// # Ok::<(), anyhow::Error>(())
    /// ```
    pub fn cancel(&self) -> bool {
        self.stop(Reason::Cancelled)
    }

    /// Whether the result is available, so that awaiting or joining would not wait.
    pub fn is_finished(&self) -> bool {
        self.call.0.as_ref().is_none_or(|call| call.state.lock().is_resolved())
    }

    /// Passes the result to `callback` when the call ends, and returns a handle that still yields
    /// it. Spring's `whenComplete` and `thenAccept`.
    ///
    /// The callback runs on the thread that ends the call, or here if it has ended. It counts as
    /// reading the result, so a failure does not go to the `on_error` handler as well.
    ///
    /// ```
    /// # let runtime = springtide::Runtime::builder().start()?;
    /// # let executor = runtime.executor("default").unwrap();
    /// let call = executor.spawn_blocking(|| 42).on_complete(|result| println!("{result:?}"));
    /// assert_eq!(call.join()?, 42);
    /// # Ok::<(), anyhow::Error>(())
    /// ```
    #[expect(clippy::return_self_not_must_use, reason = "dropping a handle is common")]
    pub fn on_complete(self, callback: impl FnOnce(&Result<T, TaskError>) + Send + 'static) -> Self
    where
        T: Send + 'static,
    {
        /// Returns the value to its work, even if the callback panics.
        struct Borrowed<'a, T>(Option<Result<T, TaskError>>, &'a mut Option<T>);
        impl<T> Drop for Borrowed<'_, T> {
            fn drop(&mut self) {
                *self.1 = self.0.take().and_then(Result::ok);
            }
        }

        let callback = Box::new(move |outcome: &mut Outcome| match outcome {
            Ok(work) => {
                let output = work.output::<T>();
                if let Some(result) = &Borrowed(output.take().map(Ok), output).0 {
                    callback(result);
                }
            }
            Err(error) => callback(&Err(error.clone())),
        });
        if let Some(call) = &self.call.0 {
            let delivery = call.state.lock().add_callback(callback);
            if let Some(delivery) = delivery {
                call.deliver(delivery);
            }
        }
        self
    }

    pub(super) fn get_call(&self) -> Option<&Arc<Call>> {
        self.call.0.as_ref()
    }

    pub(crate) fn route(&self) -> Option<Arc<Route>> {
        self.call.0.as_ref().map(|call| Arc::clone(&call.route))
    }

    pub(crate) fn stop(&self, reason: Reason) -> bool {
        self.call.0.as_ref().is_some_and(|call| call.stop(reason))
    }

    /// Drops the handle without having a failure reported.
    pub(crate) fn ignore(mut self) {
        self.call.detach(true);
    }

    /// Makes the current call last until this one's body has exited, and returns its failure.
    /// A stop of the current call no longer aborts it, but cancels this one.
    pub(crate) fn supervise(self) -> impl Future<Output = Option<Cause>> + Send + use<T> {
        self.call.supervise()
    }
}

impl UntypedHandle {
    fn call(&self) -> &Arc<Call> {
        self.0.as_ref().expect("a `TaskHandle` is not polled after its result")
    }

    fn poll_outcome(&mut self, waker: &Waker, is_join: bool) -> Poll<Outcome> {
        let call = self.call();
        let mut state = call.state.lock();
        if let Some(outcome) = state.take_outcome() {
            drop(state);
            self.0 = None;
            return Poll::Ready(outcome);
        }
        state.set_handle_waker(waker);
        let current = Call::current();
        let new_waiter = current.as_ref().filter(|waiter| state.set_waiter(waiter, is_join));
        drop(state);
        if let Some(waiter) = new_waiter {
            waiter.add_awaited(call);
        }
        Poll::Pending
    }

    fn poll_cooperatively(&mut self, cx: &mut Context<'_>) -> Poll<Outcome> {
        let budget = ready!(coop::poll_proceed(cx));
        let outcome = ready!(self.poll_outcome(cx.waker(), false));
        budget.made_progress();
        Poll::Ready(outcome)
    }

    fn join(&mut self) -> Outcome {
        if let Poll::Ready(outcome) = self.poll_outcome(Waker::noop(), true) {
            return outcome;
        }
        let call = Arc::clone(self.call());
        assert!(
            call.kind == Kind::Blocking || !call.services().clock().is_driven_by_current_thread(),
            "`join` would block the only thread that can run `{}` in this test; await it instead",
            call.get_name(),
        );
        if call.route.host.needs_current_thread(&call) {
            let cause = "it runs on this thread's current-thread tokio runtime; await it instead";
            return Err(call.create_error(Reason::Deadlock(cause)));
        }
        if Call::current().is_some_and(|current| call.is_joining(&current)) {
            let cause = "it is the call that joins it, or is blocked in `join` on that call";
            return Err(call.create_error(Reason::Deadlock(cause)));
        }
        let outcome = poll_fn(|cx| self.poll_outcome(cx.waker(), true));
        run_blocking(Some(call.services()), || park_until_ready(outcome))
    }

    async fn supervise(mut self) -> Option<Cause> {
        let (call, token) = (self.0.clone()?, CancelToken::current());
        let supervisor = Call::current()?;
        supervisor.state.lock().is_abortable = false;
        let outcome = poll_fn(|cx| {
            if token.poll_cancelled(cx).is_ready() {
                call.stop(Reason::Cancelled);
            }
            self.poll_outcome(cx.waker(), false)
        })
        .await;

        // An `async fn` would have been aborted by now, so it does not wait for a retry.
        let stop_error = supervisor.state.lock().get_error();
        if let Some(error) =
            stop_error.filter(|_| supervisor.kind == Kind::Async && call.is_running())
        {
            supervisor.stop(error.reason().clone());
        }
        poll_fn(|cx| {
            let mut state = call.state.lock();
            state.set_handle_waker(cx.waker());
            if state.has_exited() { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
        outcome.map_or_else(|error| Some(Cause::Task(error)), |work| work.get_cause())
    }

    fn detach(&mut self, is_ignored: bool) {
        if let Some(call) = self.0.take() {
            let (delivery, _waker) = call.state.lock().detach(is_ignored);
            if let Some(delivery) = delivery {
                call.deliver(delivery);
            }
        }
    }
}

impl Drop for UntypedHandle {
    fn drop(&mut self) {
        self.detach(false);
    }
}

impl<T> Future for TaskHandle<T> {
    type Output = Result<T, TaskError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.call.poll_cooperatively(cx).map_ok(self.into_output)
    }
}

impl<T> fmt::Debug for TaskHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TaskHandle")
            .field("function", &self.call.0.as_ref().map(|call| call.get_name()))
            .field("is_finished", &self.is_finished())
            .finish_non_exhaustive()
    }
}
