//! The cloneable handle to a running runtime.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;
use std::{fmt, mem};

use jiff::Timestamp;
use parking_lot::RwLock;
use tokio_util::sync::CancellationToken;

use super::current::with_current;
use super::{Extension, State, States};
use crate::executor::{Dispatcher, Environment, Executor, ExecutorTable};
use crate::scheduler::{JobRegistry, Scheduler};
use crate::task::{Debouncer, Route, Services};
use crate::time::to_timestamp;

pub(crate) struct Context {
    pub(crate) services: Arc<Services>,
    pub(crate) environment: Environment,
    pub(crate) executors: Arc<ExecutorTable>,
    pub(crate) internal_executor: Arc<Dispatcher>,
    pub(crate) jobs: Arc<JobRegistry>,
    pub(crate) scheduler: Scheduler,
    /// By the index of each annotated function.
    pub(crate) routes: Vec<Arc<Route>>,
    pub(crate) states: RwLock<States>,
    pub(crate) extensions: RwLock<Vec<Arc<dyn Extension>>>,
    /// Cancelled when shutdown begins.
    pub(crate) shutdown_token: CancellationToken,
}

impl Context {
    /// Every executor, the internal one included.
    pub(crate) fn iterate_dispatchers(&self) -> impl Iterator<Item = &Arc<Dispatcher>> {
        self.executors.iter().chain([&self.internal_executor])
    }

    pub(crate) fn drop_states(&self) {
        let states = mem::take(&mut *self.states.write());
        drop(states);
    }
}

/// A cloneable handle to a [`Runtime`](crate::Runtime), which derefs to one. It does not keep the
/// runtime running.
///
/// ```
/// use springtide::{Handle, Runtime};
///
/// let runtime = Runtime::builder().start()?;
/// let from_anywhere = std::thread::spawn(|| Handle::current().unwrap().executors().len());
/// assert_eq!(from_anywhere.join().unwrap(), 2); // `default` and `scheduling`
/// # Ok::<(), springtide::StartError>(())
/// ```
#[derive(Clone)]
pub struct Handle(pub(crate) Arc<Context>);

impl Handle {
    /// The runtime that is running, or in a `#[springtide::test]` the test's own.
    pub fn current() -> Option<Self> {
        with_current(Arc::clone).map(Self)
    }

    /// The executor with this name, in any letter case.
    pub fn executor(&self, name: impl AsRef<str>) -> Option<Executor> {
        self.0.executors.get(name.as_ref()).map(Executor::new)
    }

    /// Every executor, in order of name.
    pub fn executors(&self) -> Vec<Executor> {
        self.0.executors.iter().map(Executor::new).collect()
    }

    /// The scheduler.
    pub fn scheduler(&self) -> &Scheduler {
        &self.0.scheduler
    }

    /// The value of this type that was registered with the builder, until shutdown has dropped it.
    pub fn state<T: Send + Sync + 'static>(&self) -> Option<State<T>> {
        self.0.states.read().get()
    }

    /// The time on the runtime's clock, which in a test is the virtual one.
    pub fn now(&self) -> Timestamp {
        to_timestamp(self.0.services.clock().read_wall())
    }

    /// Performs only the first step of shutdown: no more job runs or stored calls start, and parked
    /// web requests receive their responses. Calls are still accepted, so the application can
    /// drain.
    pub fn begin_shutdown(&self) {
        self.0.jobs.stop();
        self.0.shutdown_token.cancel();
        let debouncers =
            self.0.routes.iter().filter_map(|it| it.limits.as_ref()?.debouncer.as_ref());
        debouncers.for_each(Debouncer::flush);
        for extension in self.list_extensions() {
            extension.begin_shutdown(self);
        }
    }

    /// Whether shutdown has begun.
    pub fn is_shutting_down(&self) -> bool {
        self.0.shutdown_token.is_cancelled()
    }

    /// Runs `server` until it ends, or returns `None` once shutdown began `timeout` ago. A server's
    /// own graceful shutdown waits without limit for a client that has stalled.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> anyhow::Result<()> {
    /// let runtime = springtide::Runtime::builder().start()?;
    /// runtime.begin_shutdown();
    /// let stalled = std::future::pending::<()>();
    /// assert_eq!(runtime.drain_within(std::time::Duration::from_millis(5), stalled).await, None);
    /// # Ok(()) }
    /// ```
    pub async fn drain_within<F: IntoFuture>(
        &self,
        timeout: Duration,
        server: F,
    ) -> Option<F::Output> {
        let expiry = async {
            self.shutting_down().await;
            self.0.services.timer.sleep(timeout).await;
        };
        race(server.into_future(), expiry).await
    }

    /// Completes when shutdown begins. It installs no signal handler.
    pub fn shutting_down(&self) -> impl Future<Output = ()> + Send + use<> {
        self.0.shutdown_token.clone().cancelled_owned()
    }
}

/// The output of `preferred`, or `None` if `other` completes first.
pub(crate) async fn race<T>(
    preferred: impl Future<Output = T>,
    other: impl Future<Output = ()>,
) -> Option<T> {
    // Pinned here, so that a large future such as `main` is not copied into each layer.
    let (preferred, other) = (pin!(preferred), pin!(other));
    let other = async {
        other.await;
        None
    };
    select_first(async { Some(preferred.await) }, other).await
}

/// The output of the future that completes first. `preferred` is polled first.
pub(crate) async fn select_first<T>(
    preferred: impl Future<Output = T>,
    other: impl Future<Output = T>,
) -> T {
    let (mut preferred, mut other) = (pin!(preferred), pin!(other));
    poll_fn(|cx| match preferred.as_mut().poll(cx) {
        Poll::Pending => other.as_mut().poll(cx),
        ready @ Poll::Ready(_) => ready,
    })
    .await
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handle").field("executors", &self.executors()).finish_non_exhaustive()
    }
}
