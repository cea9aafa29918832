//! A request that waits for one call.

use std::fmt::{self, Debug};
use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use super::callbacks::Callbacks;
use super::error::RequestError;
use super::interceptor::InterceptorChain;
use super::timeout::{CallDeadline, DurationSetting};
use super::{Exchange, Form, WebError};
use crate::report::{Reason, TaskError};
use crate::task::{
    Async, Blocking, Body, DebugError, NotResult, ResultClassifier, Route, TaskHandle, spawn,
};

/// Work on an executor that produces a request's result, with a timeout and fallbacks. Spring's
/// `WebAsyncTask`.
///
/// Await it in the handler. A timeout cancels the work, and so does dropping the task, which a
/// server does on a disconnect. Shutdown lets it finish, like any other call.
///
/// ```standalone_crate
/// use springtide::{TaskError, async_task, web::WebTask};
/// use std::time::Duration;
///
/// #[async_task]
/// async fn fetch_quote() -> String {
///     std::future::pending().await
/// }
///
/// async fn handler() -> Result<String, TaskError> {
///     WebTask::new(fetch_quote())
///         .timeout(Duration::from_millis(20))
///         .on_timeout(|| "try again later".into())
///         .on_error(|error| format!("no quote from {}", error.executor()))
///         .on_completion(|| println!("done"))
///         .await
/// }
///
/// #[springtide::main]
/// async fn main() {
///     assert_eq!(handler().await.unwrap(), "try again later");
/// }
/// ```
#[must_use = "dropping a `WebTask` cancels its work; await it"]
pub struct WebTask<T, E: RequestError = TaskError> {
    exchange: Exchange,
    stage: Stage<T, E>,
    callbacks: Callbacks<T, E>,
    deadline: CallDeadline,
}

type StartFn<T, E> = Box<dyn FnOnce(Arc<Route>, &Exchange) -> Box<dyn Work<T, E>> + Send>;

enum Stage<T, E> {
    Unstarted { start: StartFn<T, E>, executor: Option<String> },
    Running(Box<dyn Work<T, E>>),
    Ended,
}

impl<T: Send + 'static> WebTask<T> {
    /// Waits for a call that has started.
    #[track_caller]
    pub fn new(call: TaskHandle<T>) -> Self {
        Self::from_handle(Exchange::new(Form::WebTask, call.route()), call, Ok)
    }

    /// Runs a closure that may block, once the task is awaited.
    ///
    /// ```
    /// use springtide::{Pool, Runtime, web::WebTask};
    ///
    /// # #[tokio::main]
    /// # async fn main() -> anyhow::Result<()> {
    /// let runtime = Runtime::builder().executor("reports", Pool::new()).start()?;
    /// let thread = WebTask::blocking(std::thread::current).executor("reports").await?;
    /// assert!(thread.name().unwrap().starts_with("reports-"));
    /// # Ok(())
    /// # }
    /// ```
    #[track_caller]
    pub fn blocking(work: impl FnOnce() -> T + Send + 'static) -> Self {
        Self::from_body(|interceptors| Blocking(|| interceptors.run_blocking(work)), NotResult, Ok)
    }

    /// Runs a future, once the task is awaited.
    #[track_caller]
    pub fn future(work: impl Future<Output = T> + Send + 'static) -> Self {
        Self::from_body(|interceptors| Async(|| interceptors.run_future(|| work)), NotResult, Ok)
    }
}

impl<T: Send + 'static, E: Debug + Send + 'static> WebTask<T, WebError<E>> {
    /// Like [`new`](WebTask::new), but [`on_error`](Self::on_error) also receives the call's `Err`.
    #[track_caller]
    pub fn try_new(call: TaskHandle<Result<T, E>>) -> Self {
        Self::from_handle(Exchange::new(Form::WebTask, call.route()), call, wrap_returned_error)
    }

    /// Like [`blocking`](WebTask::blocking), but [`on_error`](Self::on_error) also receives the
    /// closure's `Err`.
    #[track_caller]
    pub fn try_blocking(work: impl FnOnce() -> Result<T, E> + Send + 'static) -> Self {
        Self::from_body(
            |interceptors| Blocking(|| interceptors.run_blocking(work)),
            DebugError,
            wrap_returned_error,
        )
    }

    /// Like [`future`](WebTask::future), but [`on_error`](Self::on_error) also receives the
    /// future's `Err`.
    #[track_caller]
    pub fn try_future(work: impl Future<Output = Result<T, E>> + Send + 'static) -> Self {
        Self::from_body(
            |interceptors| Async(|| interceptors.run_future(|| work)),
            DebugError,
            wrap_returned_error,
        )
    }
}

fn wrap_returned_error<T, E>(returned: Result<T, E>) -> Result<T, WebError<E>> {
    returned.map_err(WebError::Returned)
}

impl<T: 'static, E: RequestError> WebTask<T, E> {
    pub(super) fn from_handle<R: 'static>(
        exchange: Exchange,
        handle: TaskHandle<R>,
        convert: fn(R) -> Result<T, E>,
    ) -> Self {
        Self::from_stage(Stage::Running(Box::new(Call { handle, convert })), exchange)
    }

    #[track_caller]
    fn from_body<B: Body>(
        body: impl FnOnce(InterceptorChain) -> B + Send + 'static,
        classifier: impl ResultClassifier<B::Output>,
        convert: fn(B::Output) -> Result<T, E>,
    ) -> Self {
        let start: StartFn<T, E> = Box::new(move |route, exchange| {
            let handle = spawn(
                route,
                exchange.get_call_site(),
                body(InterceptorChain::new(exchange)),
                classifier,
            );
            Box::new(Call { handle, convert })
        });
        Self::from_stage(
            Stage::Unstarted { start, executor: None },
            Exchange::new(Form::WebTask, None),
        )
    }

    fn from_stage(stage: Stage<T, E>, exchange: Exchange) -> Self {
        Self { exchange, stage, callbacks: Callbacks::default(), deadline: CallDeadline::default() }
    }
}

impl<T, E: RequestError> WebTask<T, E> {
    /// Overrides the [default executor](super::WebOptions::executor). If `name` is unknown, the
    /// task fails with an error that suggests the closest registered name.
    ///
    /// # Panics
    ///
    /// If the work has already started, as it has for [`new`](WebTask::new).
    #[track_caller]
    pub fn executor(mut self, name: impl Into<String>) -> Self {
        let Stage::Unstarted { executor, .. } = &mut self.stage else {
            panic!(
                "`{}` has started, so its executor cannot change; name it in `#[async_task]`, or \
                 use `WebTask::blocking` or `WebTask::future`",
                self.exchange.name()
            );
        };
        *executor = Some(name.into());
        self
    }

    /// Overrides the [default timeout](super::WebOptions::timeout). It starts at the first poll.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.callbacks.timeout = DurationSetting::After(timeout);
        self
    }

    /// Disables the timeout.
    pub fn no_timeout(mut self) -> Self {
        self.callbacks.timeout = DurationSetting::Never;
        self
    }

    /// Sets the fallback that produces the result when the request or the call times out.
    pub fn on_timeout(mut self, fallback: impl FnOnce() -> T + Send + 'static) -> Self {
        self.callbacks.on_timeout = Some(Box::new(fallback));
        self
    }

    /// Sets the fallback that produces the result after any failure except a timeout. On a
    /// disconnect it receives an error that [is cancelled](TaskError::is_cancelled), and its return
    /// value is discarded.
    ///
    /// Errors that it receives are not passed to the runtime's
    /// [`on_error`](crate::Builder::on_error).
    pub fn on_error(mut self, fallback: impl FnOnce(E) -> T + Send + 'static) -> Self {
        self.callbacks.on_error = Some(Box::new(fallback));
        self
    }

    /// Adds a callback that runs exactly once when the request ends.
    pub fn on_completion(mut self, callback: impl FnOnce() + Send + 'static) -> Self {
        self.callbacks.add_completion(Box::new(callback));
        self
    }

    fn poll_work(&mut self, cx: &mut Context<'_>) -> Poll<Result<T, E>> {
        let mut work = match mem::replace(&mut self.stage, Stage::Ended) {
            Stage::Unstarted { start, executor } => {
                let route = self.exchange.resolve_route(executor.as_deref());
                self.exchange.route = Some(Arc::clone(&route));
                start(route, &self.exchange)
            }
            Stage::Running(work) => work,
            Stage::Ended => panic!("`WebTask` polled after completion"),
        };
        if let Poll::Ready(result) = work.poll(cx) {
            return Poll::Ready(result);
        }
        let timeout = self.callbacks.timeout.unwrap_or(self.exchange.get_defaults().timeout);
        let timeout_and_route = timeout.zip(self.exchange.route.as_deref());
        let expiry =
            timeout_and_route.map(|(timeout, route)| self.deadline.poll(timeout, route, cx));
        let Some(Poll::Ready(reason)) = expiry else {
            self.stage = Stage::Running(work);
            return Poll::Pending;
        };
        work.stop(reason.clone());
        Poll::Ready(Err(self.exchange.create_error(reason).into()))
    }
}

impl<T, E: RequestError> Future for WebTask<T, E> {
    type Output = Result<T, E>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let result = ready!(self.poll_work(cx));
        self.deadline = CallDeadline::default();
        Poll::Ready(mem::take(&mut self.callbacks).finish_request(&self.exchange, result))
    }
}

impl<T, E: RequestError> Drop for WebTask<T, E> {
    fn drop(&mut self) {
        match mem::replace(&mut self.stage, Stage::Ended) {
            Stage::Unstarted { .. } => {}
            Stage::Running(work) => work.stop(Reason::Cancelled),
            Stage::Ended => return,
        }
        mem::take(&mut self.callbacks).disconnect(&self.exchange);
    }
}

impl<T, E: RequestError> Debug for WebTask<T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WebTask").field("exchange", &self.exchange).finish_non_exhaustive()
    }
}

/// A call with its return type erased.
trait Work<T, E>: Send {
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<T, E>>;

    fn stop(self: Box<Self>, reason: Reason);
}

struct Call<R, T, E> {
    handle: TaskHandle<R>,
    convert: fn(R) -> Result<T, E>,
}

impl<R, T, E: RequestError> Work<T, E> for Call<R, T, E> {
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<T, E>> {
        Pin::new(&mut self.handle).poll(cx).map(|result| (self.convert)(result?))
    }

    fn stop(self: Box<Self>, reason: Reason) {
        // If the call finished first, its result is unobserved, and dropping the handle reports it.
        if self.handle.stop(reason) {
            self.handle.ignore();
        }
    }
}
