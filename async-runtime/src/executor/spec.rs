//! The kinds of executor, as users describe them to the builder.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::limits::Bounds;
use super::{Limits, LimitsError, OnFull, TaskExecutor};

/// The concurrent calls of a pool that sets no size: `async fn`, and `fn`.
const DEFAULT_POOL_LIMITS: [usize; 2] = [65_536, 512];

/// The description of an executor of any kind: what a [`Pool`], [`ThreadPerCall`], [`Inline`],
/// [`TokioRuntime`] or [`CustomExecutor`] converts into.
///
/// ```
/// use springtide::{ExecutorSpec, Inline, Pool};
///
/// fn mail(debugging: bool) -> ExecutorSpec {
///     if debugging { Inline.into() } else { Pool::new().max_size(8).into() }
/// }
/// ```
#[derive(Clone, Debug, Default)]
pub struct ExecutorSpec {
    pub(crate) flavor: Flavor,
    pub(crate) limits: Limits,
    pub(crate) on_full: OnFull,
    pub(crate) thread_name_prefix: Option<String>,
    /// Applies without a `thread_name_prefix`, and gives a pool no tokio threads of its own.
    pub(crate) default_thread_name_prefix: Option<String>,
    pub(crate) stack_size: Option<usize>,
    pub(crate) dedicated_threads: Option<usize>,
}

#[derive(Clone, Default)]
pub(crate) enum Flavor {
    #[default]
    Pool,
    ThreadPerCall,
    Inline,
    Tokio(tokio::runtime::Handle),
    Custom(Arc<dyn TaskExecutor>),
}

/// Which kind an [`Executor`](crate::Executor) is.
///
/// ```
/// # let runtime = springtide::Runtime::builder().start()?;
/// let kind = runtime.executor("default").unwrap().kind();
/// assert_eq!((kind, kind.to_string()), (springtide::ExecutorKind::Pool, "pool".into()));
/// # Ok::<(), anyhow::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ExecutorKind {
    /// A [`Pool`].
    Pool,
    /// A [`ThreadPerCall`].
    ThreadPerCall,
    /// An [`Inline`].
    Inline,
    /// A [`TokioRuntime`].
    Tokio,
    /// A [`CustomExecutor`].
    Custom,
}

impl fmt::Display for ExecutorKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Pool => "pool",
            Self::ThreadPerCall => "thread_per_call",
            Self::Inline => "inline",
            Self::Tokio => "tokio",
            Self::Custom => "custom",
        })
    }
}

impl Flavor {
    pub(crate) fn kind(&self) -> ExecutorKind {
        match self {
            Self::Pool => ExecutorKind::Pool,
            Self::ThreadPerCall => ExecutorKind::ThreadPerCall,
            Self::Inline => ExecutorKind::Inline,
            Self::Tokio(_) => ExecutorKind::Tokio,
            Self::Custom(_) => ExecutorKind::Custom,
        }
    }
}

impl fmt::Debug for Flavor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.kind().fmt(f)
    }
}

impl ExecutorKind {
    pub(super) fn compute_bounds(self, limits: Limits) -> Result<Bounds, LimitsError> {
        match self {
            Self::Inline if limits != Limits::default() => Err(LimitsError::Inline),
            Self::Pool => limits.to_bounds(DEFAULT_POOL_LIMITS),
            _ => limits.to_bounds([usize::MAX; 2]),
        }
    }
}

impl ExecutorSpec {
    pub(super) fn compute_bounds(&self) -> Result<Bounds, LimitsError> {
        if self.dedicated_threads == Some(0) {
            return Err(LimitsError::Zero("dedicated_threads"));
        }
        self.flavor.kind().compute_bounds(self.limits)
    }

    fn with_flavor(flavor: Flavor) -> Self {
        Self { flavor, ..Self::default() }
    }
}

/// The options of every kind that has a queue.
macro_rules! queue_options {
    ($kind:ident) => {
        impl $kind {
            /// The maximum number of concurrent calls.
            pub fn max_size(mut self, calls: usize) -> Self {
                self.0.limits.max_size = Some(calls);
                self
            }

            /// How many calls may wait. Unless set, it is 1,000,000, or fewer if the process
            /// nears its memory limit. The queue takes memory only as it fills.
            /// With 0, a call starts immediately or not at all.
            pub fn queue_capacity(mut self, calls: usize) -> Self {
                self.0.limits.queue_capacity = Some(calls);
                self
            }

            /// What happens to a call that finds the queue full: [`OnFull::Reject`] unless set.
            pub fn on_full(mut self, policy: OnFull) -> Self {
                self.0.on_full = policy;
                self
            }
        }

        impl From<$kind> for ExecutorSpec {
            fn from(executor: $kind) -> Self {
                executor.0
            }
        }
    };
}

/// The options of every kind that starts threads.
macro_rules! thread_options {
    ($kind:ident) => {
        impl $kind {
            /// Threads are named this plus a number. Unless set, it is the executor's name and `-`.
            pub fn thread_name_prefix(mut self, prefix: impl Into<String>) -> Self {
                self.0.thread_name_prefix = Some(prefix.into());
                self
            }

            /// The size of each thread's stack. Unless set, it is Rust's default of 2 MiB.
            pub fn stack_size(mut self, bytes: usize) -> Self {
                self.0.stack_size = Some(bytes);
                self
            }
        }
    };
}

/// An executor with threads of its own. Spring's `ThreadPoolTaskExecutor`.
///
/// A `fn` call occupies a thread. An `async fn` call runs on the application's tokio runtime, unless
/// the pool has [dedicated threads](Self::dedicate_threads). Threads start on demand, and the limits count calls of both kinds:
///
/// | Set | Calls at once | When they are all busy |
/// |---|---|---|
/// | no size | 512 `fn` and 65,536 `async fn` | queue |
/// | `core_size` but no `max_size` | `core_size` | queue |
/// | `max_size`, but not both of the others | `max_size` | queue |
/// | `core_size`, `queue_capacity` and `max_size` | `core_size` | queue, then grow to `max_size` |
///
/// ```
/// use springtide::{Pool, Runtime};
///
/// let reports = Pool::new().core_size(5).queue_capacity(1).max_size(500);
/// let runtime = Runtime::builder().executor("reports", reports).start()?;
///
/// let call = runtime.executor("reports").unwrap().spawn_blocking(std::thread::current);
/// assert_eq!(call.join()?.name(), Some("reports-1"));
/// # Ok::<(), anyhow::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Pool(ExecutorSpec);

impl Pool {
    /// A pool with nothing set.
    pub fn new() -> Self {
        Self::default()
    }

    /// The threads that never retire. It is also the number of concurrent calls, except beside a
    /// `max_size` with no `queue_capacity`.
    pub fn core_size(mut self, calls: usize) -> Self {
        self.0.limits.core_size = Some(calls);
        self
    }

    /// Runs `async fn` calls on `count` tokio threads of the pool's own, so that one which blocks
    /// cannot delay the application's tasks. A pool with a `thread_name_prefix` or a `stack_size`
    /// has its own too: one for each core, up to `max_size`.
    ///
    /// ```
    /// use springtide::{Pool, Runtime};
    ///
    /// let runtime = Runtime::builder().executor("index", Pool::new().dedicate_threads(1)).start()?;
    /// let call = runtime.executor("index").unwrap().spawn(async { std::thread::current() });
    /// assert_eq!(call.join()?.name(), Some("index-1"));
    /// # Ok::<(), anyhow::Error>(())
    /// ```
    pub fn dedicate_threads(mut self, count: usize) -> Self {
        self.0.dedicated_threads = Some(count);
        self
    }

    /// How long a thread above `core_size` stays idle before it retires: 60 s unless set.
    pub fn keep_alive(mut self, idle: Duration) -> Self {
        self.0.limits.keep_alive = Some(idle);
        self
    }
}

queue_options!(Pool);
thread_options!(Pool);

/// An executor that starts a thread for every call. Spring's `SimpleAsyncTaskExecutor`.
///
/// ```
/// use springtide::{Runtime, ThreadPerCall};
///
/// let runtime = Runtime::builder().executor("imports", ThreadPerCall::new().max_size(4)).start()?;
/// let imports = runtime.executor("imports").unwrap();
/// let thread = || imports.spawn_blocking(|| std::thread::current().id()).join();
/// assert_ne!(thread()?, thread()?);
/// # Ok::<(), anyhow::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct ThreadPerCall(ExecutorSpec);

impl ThreadPerCall {
    /// With no limit on concurrent calls.
    pub fn new() -> Self {
        Self(ExecutorSpec::with_flavor(Flavor::ThreadPerCall))
    }
}

impl Default for ThreadPerCall {
    fn default() -> Self {
        Self::new()
    }
}

queue_options!(ThreadPerCall);
thread_options!(ThreadPerCall);

/// An executor that runs each call on its caller's thread. Spring's `SyncTaskExecutor`.
///
/// A `fn` has ended by the time its handle is returned. An `async fn` runs on the caller until it
/// first suspends, and continues in the background, since blocking there could deadlock.
///
/// ```
/// let runtime = springtide::Runtime::builder().executor("audit", springtide::Inline).start()?;
/// assert!(runtime.executor("audit").unwrap().spawn_blocking(|| 1).is_finished());
/// # Ok::<(), anyhow::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct Inline;

impl From<Inline> for ExecutorSpec {
    fn from(_: Inline) -> Self {
        Self::with_flavor(Flavor::Inline)
    }
}

/// An executor on the application's own tokio runtime: `async fn` calls run on its workers, and
/// `fn` calls on its blocking threads.
///
/// ```
/// use springtide::{Runtime, TokioRuntime};
///
/// #[tokio::main]
/// async fn main() -> anyhow::Result<()> {
///     let shared = TokioRuntime::new(tokio::runtime::Handle::current()).max_size(100);
///     let runtime = Runtime::builder().executor("shared", shared).start()?;
///     assert_eq!(runtime.executor("shared").unwrap().spawn(async { 1 }).await?, 1);
///     runtime.shutdown().await;
///     Ok(())
/// }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct TokioRuntime(ExecutorSpec);

impl TokioRuntime {
    /// With no limit on concurrent calls.
    pub fn new(runtime: tokio::runtime::Handle) -> Self {
        Self(ExecutorSpec::with_flavor(Flavor::Tokio(runtime)))
    }
}

queue_options!(TokioRuntime);

/// Your own [`TaskExecutor`] behind Springtide's limits, statistics and error reports. The trait
/// has an example.
#[derive(Clone, Debug)]
#[must_use]
pub struct CustomExecutor(ExecutorSpec);

impl CustomExecutor {
    /// With no limit on concurrent calls.
    pub fn new(executor: impl TaskExecutor) -> Self {
        Self(ExecutorSpec::with_flavor(Flavor::Custom(Arc::new(executor))))
    }
}

queue_options!(CustomExecutor);
