//! A running executor, as users hold it.

use std::fmt::{self, Display};
use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use super::{
    Dispatcher, EffectiveLimits, ExecutorKind, ExecutorStats, Limits, LimitsError, OnFull,
    RunningCall,
};
use crate::task::{
    AnyValue, Async, Blocking, Body, DisplayError, Kind, Policy, ResultClassifier, Route,
    TaskHandle, spawn,
};

/// A running executor: it takes plain closures and futures, and can be inspected and resized.
///
/// ```
/// use springtide::{Pool, Runtime};
///
/// let runtime = Runtime::builder().executor("reports", Pool::new().max_size(2)).start()?;
/// let reports = runtime.executor("reports").unwrap();
///
/// let pages = reports.spawn_blocking(|| 12);
/// let title = reports.spawn(async { "Q4" });
/// assert_eq!((title.join()?, pages.join()?), ("Q4", 12));
/// # Ok::<(), anyhow::Error>(())
/// ```
#[derive(Clone)]
pub struct Executor {
    dispatcher: Arc<Dispatcher>,
    route: Arc<Route>,
}

impl Executor {
    pub(crate) fn new(dispatcher: &Arc<Dispatcher>) -> Self {
        let route = Arc::new(dispatcher.create_route("closure", Policy::default()));
        Self { dispatcher: Arc::clone(dispatcher), route }
    }

    /// The name that it was given.
    pub fn name(&self) -> &str {
        &self.dispatcher.name
    }

    /// Its kind.
    pub fn kind(&self) -> ExecutorKind {
        self.dispatcher.kind
    }

    /// What it does with a call when it is full.
    pub fn on_full(&self) -> OnFull {
        self.dispatcher.on_full
    }

    /// Its limits, as they were last set.
    pub fn limits(&self) -> Limits {
        self.dispatcher.state.lock().limits
    }

    /// What it is doing, and has done so far.
    pub fn stats(&self) -> ExecutorStats {
        self.dispatcher.get_stats()
    }

    /// Changes the limits that `change` sets, and leaves the others. No call is lost: those
    /// beyond a lowered limit continue running or waiting, and no more start until it holds.
    ///
    /// # Errors
    ///
    /// If the limits would contradict each other. Nothing is changed then.
    pub fn resize(&self, change: Limits) -> Result<(), LimitsError> {
        self.update_limits(|limits| change.or(limits)).map(drop)
    }

    /// As [`resize`](Self::resize), but replaces the limits with what `update` returns for the
    /// current ones, so it can also unset a limit. Returns the limits that it replaced. `update`
    /// runs again if another thread changes them meanwhile.
    ///
    /// ```
    /// use springtide::{Limits, Pool, Runtime};
    ///
    /// let runtime = Runtime::builder().executor("mail", Pool::new().core_size(2).max_size(8)).start()?;
    /// let mail = runtime.executor("mail").unwrap();
    /// mail.update_limits(|limits| Limits { core_size: None, ..limits })?;
    /// assert_eq!(mail.limits(), Limits { max_size: Some(8), ..Limits::default() });
    /// # Ok::<(), anyhow::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the limits would contradict each other. Nothing is changed then.
    pub fn update_limits(&self, update: impl Fn(Limits) -> Limits) -> Result<Limits, LimitsError> {
        loop {
            let current = self.limits();
            if self.dispatcher.replace_limits(current, update(current))? {
                return Ok(current);
            }
        }
    }

    /// What this executor would enforce with exactly `limits`. [`EffectiveLimits`] has an example.
    ///
    /// # Errors
    ///
    /// If the limits contradict each other.
    pub fn preview_limits(&self, limits: Limits) -> Result<EffectiveLimits, LimitsError> {
        self.dispatcher.kind.compute_bounds(limits).map(EffectiveLimits::from_bounds)
    }

    /// At most `limit` of the calls that have a permit, the oldest first. With a `function`, only
    /// the calls of the function or job with that name.
    ///
    /// ```
    /// # let runtime = springtide::Runtime::builder().start()?;
    /// let executor = runtime.executor("default").unwrap();
    /// let handle = executor.with_function_name("export").spawn(std::future::pending::<()>());
    ///
    /// let calls = executor.list_running_calls(None, 10);
    /// assert_eq!((calls[0].function.as_str(), calls[0].attempt), ("export", 1));
    /// # handle.cancel();
    /// # Ok::<(), anyhow::Error>(())
    /// ```
    pub fn list_running_calls(&self, function: Option<&str>, limit: usize) -> Vec<RunningCall> {
        self.dispatcher.list_running_calls(function, limit)
    }

    /// The same executor, with errors and reports naming its calls `function` and not `closure`.
    #[must_use]
    pub fn with_function_name(&self, function: impl Into<String>) -> Self {
        self.with_route(Route { function: function.into().into(), ..Route::clone(&self.route) })
    }

    /// The same executor, giving each call `timeout` from the moment it is made.
    ///
    /// ```
    /// # let runtime = springtide::Runtime::builder().start()?;
    /// # let executor = runtime.executor("default").unwrap();
    /// let timed = executor.with_timeout(std::time::Duration::from_millis(5));
    /// assert!(timed.spawn(std::future::pending::<()>()).join().unwrap_err().is_timeout());
    /// # Ok::<(), anyhow::Error>(())
    /// ```
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        let policy = Policy { timeout: Some(timeout), ..self.route.policy };
        self.with_route(Route { policy, ..Route::clone(&self.route) })
    }

    /// Runs a future. An unread `Err` is reported without its message; see
    /// [`try_spawn`](Self::try_spawn).
    #[track_caller]
    pub fn spawn<F>(&self, future: F) -> TaskHandle<F::Output>
    where
        F: Future<Output: Send + 'static> + Send + 'static,
    {
        self.submit(Async(|| future), AnyValue)
    }

    /// Runs a closure that may block. An unread `Err` is reported without its message; see
    /// [`try_spawn_blocking`](Self::try_spawn_blocking).
    #[track_caller]
    pub fn spawn_blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> TaskHandle<T> {
        self.submit(Blocking(work), AnyValue)
    }

    /// Runs a future whose `Err` is reported with its message, if it is not read.
    #[track_caller]
    pub fn try_spawn<T: Send + 'static, E: Display + Send + 'static>(
        &self,
        future: impl Future<Output = Result<T, E>> + Send + 'static,
    ) -> TaskHandle<Result<T, E>> {
        self.submit(Async(|| future), DisplayError)
    }

    /// Runs a closure whose `Err` is reported with its message, if it is not read.
    #[track_caller]
    pub fn try_spawn_blocking<T: Send + 'static, E: Display + Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T, E> + Send + 'static,
    ) -> TaskHandle<Result<T, E>> {
        self.submit(Blocking(work), DisplayError)
    }

    #[track_caller]
    fn submit<B: Body>(
        &self,
        body: B,
        classifier: impl ResultClassifier<B::Output>,
    ) -> TaskHandle<B::Output> {
        spawn(Arc::clone(&self.route), Location::caller(), body, classifier)
    }

    fn with_route(&self, route: Route) -> Self {
        Self { dispatcher: Arc::clone(&self.dispatcher), route: Arc::new(route) }
    }
}

impl Dispatcher {
    /// Returns an error if a job, or a function of `kind`, cannot run here.
    pub(crate) fn check_compatible(&self, kind: Kind, is_job: bool) -> Result<(), String> {
        let name = &self.name;
        if is_job && self.kind == ExecutorKind::Inline {
            Err(format!(
                "executor `{name}` is inline, so the job would run on the timer and delay every other job; give it a pool"
            ))
        } else if self.on_full == OnFull::CallerRuns && (is_job || kind == Kind::Async) {
            let cause = if is_job {
                "a job has no caller"
            } else {
                "an `async fn` cannot run on its caller"
            };
            Err(format!(
                "executor `{name}` has `OnFull::CallerRuns`, but {cause}; choose another policy, and slow producers down with `springtide::wait_for_room`"
            ))
        } else {
            Ok(())
        }
    }
}

impl fmt::Debug for Executor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Executor")
            .field("name", &self.name())
            .field("kind", &self.kind())
            .finish_non_exhaustive()
    }
}
