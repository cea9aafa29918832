//! Hooks that run for every asynchronous request.

use std::sync::Arc;

use super::Exchange;
use crate::report::{Cause, Reason};

/// Life-cycle hooks for every asynchronous request. Spring's `CallableProcessingInterceptor` and
/// `DeferredResultProcessingInterceptor`.
///
/// [`before`](Self::before) and [`after`](Self::after) wrap the work that a request starts, so they
/// do not run for a deferred result, an event stream or a call that was already running. The other
/// three hooks run after the request's own callbacks, often on the server's thread, and must not
/// block.
///
/// ```
/// use springtide::web::{Exchange, Interceptor, Outcome, WebOptions};
///
/// struct AccessLog;
///
/// impl Interceptor for AccessLog {
///     fn on_completion(&self, exchange: &Exchange, outcome: Outcome) {
///         println!("{} #{}: {outcome:?}", exchange.name(), exchange.id());
///     }
/// }
///
/// let options = WebOptions::new().interceptor(AccessLog);
/// let runtime = springtide::Runtime::builder().web(options).start()?;
/// # Ok::<(), springtide::StartError>(())
/// ```
#[expect(unused_variables, reason = "the names document the parameters")]
pub trait Interceptor: Send + Sync + 'static {
    /// Called on the executor's thread before the work runs. A panic here fails the request, and
    /// the work does not run.
    ///
    /// Async work shares its threads, so propagate thread-locals with a
    /// [`Decorator`](crate::Decorator).
    fn before(&self, exchange: &Exchange) {}

    /// Called after the work has returned, panicked or been aborted, for every `before` that
    /// returned, in reverse order.
    fn after(&self, exchange: &Exchange) {}

    /// Called when the request times out.
    fn on_timeout(&self, exchange: &Exchange) {}

    /// Called on any other failure, including a disconnect and a shutdown.
    fn on_error(&self, exchange: &Exchange, cause: &Cause) {}

    /// Called exactly once when the request ends, in reverse order of registration.
    fn on_completion(&self, exchange: &Exchange, outcome: Outcome) {}
}

/// The reason that a request ended, whether or not a fallback then produced a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Outcome {
    /// It produced a result.
    Success,
    /// Its work failed or panicked, or it was rejected.
    Error,
    /// It timed out.
    Timeout,
    /// Its client disconnected.
    Disconnect,
    /// The runtime began to shut down.
    Shutdown,
}

impl Outcome {
    pub(super) fn from_cause(cause: &Cause) -> Self {
        match cause {
            Cause::Task(error) => match error.reason() {
                Reason::Timeout(_) => Self::Timeout,
                Reason::Shutdown => Self::Shutdown,
                _ => Self::Error,
            },
            Cause::Returned { .. } | Cause::Cluster(_) | Cause::Stalled(_) => Self::Error,
        }
    }
}

/// Runs the interceptors around a request's work. It does not allocate if there are none.
#[derive(Clone, Debug)]
pub struct InterceptorChain(Option<Arc<Exchange>>);

impl InterceptorChain {
    pub(super) fn new(exchange: &Exchange) -> Self {
        Self((!exchange.get_interceptors().is_empty()).then(|| Arc::new(exchange.clone())))
    }

    /// Runs a closure between `before` and `after`.
    pub fn run_blocking<T>(self, work: impl FnOnce() -> T) -> T {
        let _guard = self.0.map(InterceptorGuard::new);
        work()
    }

    /// Creates and awaits a future between `before` and `after`.
    pub async fn run_future<F: Future>(self, work: impl FnOnce() -> F) -> F::Output {
        let _guard = self.0.map(InterceptorGuard::new);
        work().await
    }
}

/// Calls `after` on the first `entered_count` interceptors when dropped.
struct InterceptorGuard {
    exchange: Arc<Exchange>,
    entered_count: usize,
}

impl InterceptorGuard {
    fn new(exchange: Arc<Exchange>) -> Self {
        let mut guard = Self { exchange, entered_count: 0 };
        for interceptor in guard.exchange.get_interceptors() {
            interceptor.before(&guard.exchange);
            guard.entered_count += 1;
        }
        guard
    }
}

impl Drop for InterceptorGuard {
    fn drop(&mut self) {
        let exchange = &*self.exchange;
        for interceptor in exchange.get_interceptors()[..self.entered_count].iter().rev() {
            exchange.run_callback(|| interceptor.after(exchange));
        }
    }
}
