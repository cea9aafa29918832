//! A request whose result is set by another task or thread.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;
use std::{fmt, mem};

use super::callbacks::Callbacks;
use super::timeout::{Deadline, DurationSetting};
use super::{Exchange, Form};
use crate::report::{Reason, TaskError, TaskResult};
use crate::sync::Mutex;

/// A request that is parked (waits without a thread) until its result is set. Spring's
/// `DeferredResult`.
///
/// Clones share one result. The handler awaits one clone, and any other can call
/// [`set_result`](Self::set_result). Dropping the awaited clone, or all clones, counts as a
/// disconnect. It fails immediately when shutdown begins or if
/// [`max_parked`](super::WebOptions::max_parked) is exceeded.
///
/// ```
/// use springtide::web::DeferredResult;
/// use std::time::Duration;
///
/// # #[tokio::main]
/// # async fn main() -> Result<(), springtide::TaskError> {
/// let price = DeferredResult::new().timeout(Duration::from_secs(60)).on_timeout(|| 0);
/// let feed = price.clone();
/// std::thread::spawn(move || feed.set_result(42));
/// assert_eq!(price.await?, 42);
/// # Ok(())
/// # }
/// ```
#[must_use = "a `DeferredResult` produces no response unless it is awaited"]
pub struct DeferredResult<T> {
    shared: Arc<Shared<T, dyn WaiterIndex>>,
    /// Set in the one clone that is awaited.
    is_reader: bool,
    deadline: Deadline,
}

/// A collection that contains a request until its result is set.
pub(super) trait WaiterIndex: Send + Sync {
    fn remove(&self, id: u64);
}

impl WaiterIndex for () {
    fn remove(&self, _: u64) {}
}

/// `index` is stored inline to save an allocation for each parked request.
pub(super) struct Shared<T, I: ?Sized> {
    pub(super) exchange: Exchange,
    state: Mutex<State<T>>,
    pub(super) index: I,
}

struct State<T> {
    stage: Stage<T>,
    reader: Option<Waker>,
    callbacks: Option<Box<Callbacks<T, TaskError>>>,
    clone_count: u32,
    has_reader: bool,
}

enum Stage<T> {
    Open,
    Resolved(TaskResult<T>),
    Ended,
}

impl<T, I> Shared<T, I> {
    #[track_caller]
    pub(super) fn new(index: I) -> Arc<Self> {
        let state = State {
            stage: Stage::Open,
            reader: None,
            callbacks: None,
            clone_count: 1,
            has_reader: false,
        };
        let exchange = Exchange::new(Form::DeferredResult, None);
        Arc::new(Self { exchange, state: Mutex::new(state), index })
    }
}

impl<T, I: WaiterIndex + ?Sized> Shared<T, I> {
    /// Sets the result, and returns `false` if it was already set or the request has ended.
    pub(super) fn try_set_result(&self, result: TaskResult<T>) -> bool {
        let mut state = self.state.lock();
        if !matches!(state.stage, Stage::Open) {
            return false;
        }
        state.stage = Stage::Resolved(result);
        let reader = state.reader.take();
        drop(state);
        self.index.remove(self.exchange.id());
        if let Some(reader) = reader {
            reader.wake();
        }
        true
    }

    /// Unregisters the request and runs its callbacks. Returns `None` if it had already ended, or
    /// if it has no result, which counts as a disconnect.
    fn end_request(&self) -> Option<TaskResult<T>> {
        let mut state = self.state.lock();
        let result = match mem::replace(&mut state.stage, Stage::Ended) {
            Stage::Open => None,
            Stage::Resolved(result) => Some(result),
            Stage::Ended => return None,
        };
        let (callbacks, _reader) = (state.callbacks.take(), state.reader.take());
        drop(state);
        self.index.remove(self.exchange.id());
        self.exchange.get_defaults().parked.unregister(self.exchange.id());
        let callbacks = callbacks.map(|callbacks| *callbacks).unwrap_or_default();
        let Some(result) = result else {
            callbacks.disconnect(&self.exchange);
            return None;
        };
        Some(callbacks.finish_request(&self.exchange, result))
    }
}

impl<T> DeferredResult<T> {
    /// Creates a request with no result.
    #[track_caller]
    pub fn new() -> Self {
        Self::from_shared(Shared::new(()))
    }

    pub(super) fn from_shared(shared: Arc<Shared<T, dyn WaiterIndex>>) -> Self {
        Self { shared, is_reader: false, deadline: Deadline::default() }
    }

    /// Sets the result, and returns `false` if it was already set or the request has ended. A
    /// result that is set before the handler awaits is kept.
    pub fn set_result(&self, value: T) -> bool {
        self.shared.try_set_result(Ok(value))
    }

    /// Whether the result is set or the request has ended, so that [`set_result`](Self::set_result)
    /// would return `false`.
    pub fn is_set_or_expired(&self) -> bool {
        !matches!(self.shared.state.lock().stage, Stage::Open)
    }

    /// Overrides the [default timeout](super::WebOptions::timeout). It starts at the first poll.
    pub fn timeout(self, timeout: Duration) -> Self {
        self.configure(|callbacks| callbacks.timeout = DurationSetting::After(timeout));
        self
    }

    /// Disables the timeout.
    pub fn no_timeout(self) -> Self {
        self.configure(|callbacks| callbacks.timeout = DurationSetting::Never);
        self
    }

    /// Sets the fallback that produces the result after a timeout.
    pub fn on_timeout(self, fallback: impl FnOnce() -> T + Send + 'static) -> Self {
        self.configure(|callbacks| callbacks.on_timeout.replace(Box::new(fallback)));
        self
    }

    /// Sets the fallback that produces the result at shutdown and when `max_parked` is exceeded. On
    /// a disconnect it receives an error that [is cancelled](TaskError::is_cancelled), and its
    /// return value is discarded.
    pub fn on_error(self, fallback: impl FnOnce(TaskError) -> T + Send + 'static) -> Self {
        self.configure(|callbacks| callbacks.on_error.replace(Box::new(fallback)));
        self
    }

    /// Adds a callback that runs exactly once when the request ends, or immediately if it has
    /// ended.
    pub fn on_completion(self, callback: impl FnOnce() + Send + 'static) -> Self {
        let mut callback = Some(Box::new(callback));
        self.configure(|callbacks| callback.take().map(|boxed| callbacks.add_completion(boxed)));
        if let Some(unregistered_callback) = callback {
            self.shared.exchange.run_callback(unregistered_callback);
        }
        self
    }

    /// Applies `change` unless the request has ended. Its return value is dropped after unlocking.
    fn configure<R>(&self, change: impl FnOnce(&mut Callbacks<T, TaskError>) -> R) {
        let mut state = self.shared.state.lock();
        if !matches!(state.stage, Stage::Ended) {
            let _replaced = change(state.callbacks.get_or_insert_default());
            drop(state);
        }
    }
}

impl<T> Future for DeferredResult<T> {
    type Output = Result<T, TaskError>;

    /// Only the first awaited clone receives the result. Others receive a cancellation error.
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { shared, is_reader, deadline } = self.get_mut();
        let exchange = &shared.exchange;
        let create_cancelled_error = || Err(exchange.create_error(Reason::Cancelled));

        let mut state = shared.state.lock();
        if !*is_reader && mem::replace(&mut state.has_reader, true) {
            return Poll::Ready(create_cancelled_error());
        }
        *is_reader = true;
        let is_open = matches!(state.stage, Stage::Open);
        let timeout =
            state.callbacks.as_ref().map_or(DurationSetting::Unset, |callbacks| callbacks.timeout);
        let _previous_waker = state.reader.replace(cx.waker().clone());
        drop(state);

        if is_open {
            let defaults = exchange.get_defaults();
            let reason = match defaults.parked.register(exchange.id(), cx.waker()) {
                Ok(()) => ready!(deadline.poll(timeout.unwrap_or(defaults.timeout), cx)),
                Err(reason) => reason,
            };
            shared.try_set_result(Err(exchange.create_error(reason)));
        }
        *deadline = Deadline::default();
        Poll::Ready(shared.end_request().unwrap_or_else(create_cancelled_error))
    }
}

impl<T> Clone for DeferredResult<T> {
    fn clone(&self) -> Self {
        self.shared.state.lock().clone_count += 1;
        Self::from_shared(Arc::clone(&self.shared))
    }
}

impl<T> Drop for DeferredResult<T> {
    fn drop(&mut self) {
        let mut state = self.shared.state.lock();
        state.clone_count -= 1;
        let is_last = state.clone_count == 0;
        drop(state);
        if self.is_reader || is_last {
            self.shared.end_request();
        }
    }
}

impl<T> Default for DeferredResult<T> {
    #[track_caller]
    fn default() -> Self {
        Self::new()
    }
}

impl<T> fmt::Debug for DeferredResult<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DeferredResult")
            .field("is_set_or_expired", &self.is_set_or_expired())
            .finish_non_exhaustive()
    }
}
