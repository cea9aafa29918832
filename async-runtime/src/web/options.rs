//! The defaults of all requests, from the builder and the `[web]` section.

use std::fmt;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use super::Interceptor;
use super::parked::ParkedRequests;
use super::timeout::DurationSetting;
use crate::context::{Extension, Handle};
use crate::executor::DEFAULT_EXECUTOR;
use crate::task::BoxFuture;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const DEFAULT_MAX_PARKED: usize = 100_000;
/// Common proxies close a connection that is idle for 60 s.
const DEFAULT_KEEP_ALIVE: Duration = Duration::from_secs(15);
const DEFAULT_STREAM_BUFFER: usize = 256 * 1024;

/// The defaults of asynchronous requests. Spring's `AsyncSupportConfigurer`.
///
/// The configuration's `[web]` section has a key for every option except the interceptors, and
/// takes precedence.
///
/// ```
/// use springtide::{Pool, Runtime, web::WebOptions};
/// use std::time::Duration;
///
/// let runtime = Runtime::builder()
///     .executor("requests", Pool::new().max_size(32))
///     .web(WebOptions::new().executor("requests").timeout(Duration::from_secs(10)))
///     .start()?;
/// # Ok::<(), springtide::StartError>(())
/// ```
#[derive(Clone, Default)]
#[must_use = "options do nothing until they are passed to `Builder::web`"]
pub struct WebOptions {
    pub(crate) timeout: DurationSetting,
    pub(crate) executor: Option<String>,
    pub(crate) max_parked: Option<usize>,
    pub(crate) keep_alive: DurationSetting,
    pub(crate) stream_buffer: Option<usize>,
    pub(crate) interceptors: Vec<Arc<dyn Interceptor>>,
}

impl WebOptions {
    /// Creates options with no value set.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the timeout of requests that have none of their own. The default is 30 s.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: DurationSetting::After(timeout), ..self }
    }

    /// Disables the default timeout.
    pub fn no_timeout(self) -> Self {
        Self { timeout: DurationSetting::Never, ..self }
    }

    /// Sets the executor for work that names none. The default is `default`.
    pub fn executor(self, name: impl Into<String>) -> Self {
        Self { executor: Some(name.into()), ..self }
    }

    /// Sets the maximum number of open deferred results and streams. The default is 100,000. Above
    /// it, a request receives 503, and an event stream ends with a `retry` field.
    pub fn max_parked(self, limit: usize) -> Self {
        Self { max_parked: Some(limit), ..self }
    }

    /// Sets the idle time after which an event stream sends a comment. The default is 15 s.
    pub fn keep_alive(self, interval: Duration) -> Self {
        Self { keep_alive: DurationSetting::After(interval), ..self }
    }

    /// Sets the number of bytes that a stream buffers before writes wait. The default is 256 KiB.
    pub fn stream_buffer(self, bytes: usize) -> Self {
        Self { stream_buffer: Some(bytes), ..self }
    }

    /// Adds an interceptor. The first added is the outermost.
    pub fn interceptor(mut self, interceptor: impl Interceptor) -> Self {
        self.interceptors.push(Arc::new(interceptor));
        self
    }

    pub(crate) fn merge_onto(self, base: Self) -> Self {
        Self {
            timeout: self.timeout.or(base.timeout),
            executor: self.executor.or(base.executor),
            max_parked: self.max_parked.or(base.max_parked),
            keep_alive: self.keep_alive.or(base.keep_alive),
            stream_buffer: self.stream_buffer.or(base.stream_buffer),
            interceptors: [base.interceptors, self.interceptors].concat(),
        }
    }
}

impl fmt::Debug for WebOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WebOptions")
            .field("timeout", &self.timeout)
            .field("executor", &self.executor)
            .field("max_parked", &self.max_parked)
            .finish_non_exhaustive()
    }
}

impl Handle {
    /// The number of requests that currently count against [`max_parked`](WebOptions::max_parked).
    pub fn parked_requests(&self) -> usize {
        self.get_extension::<Defaults>().map_or(0, |defaults| defaults.parked.len())
    }
}

/// The options of a running runtime.
#[cfg_attr(
    not(any(feature = "axum", feature = "actix-web")),
    expect(dead_code, reason = "one configuration file serves builds with and without streams")
)]
pub(crate) struct Defaults {
    pub(super) timeout: Option<Duration>,
    executor: Option<Arc<str>>,
    pub(super) keep_alive: Option<Duration>,
    pub(super) stream_buffer: usize,
    pub(super) interceptors: Vec<Arc<dyn Interceptor>>,
    pub(super) parked: ParkedRequests,
}

impl Defaults {
    /// Returns the defaults that apply while no runtime is running.
    pub(super) fn get_built_in() -> Arc<Self> {
        static BUILT_IN: LazyLock<Arc<Defaults>> =
            LazyLock::new(|| Arc::new(Defaults::new(WebOptions::default(), None)));
        Arc::clone(&BUILT_IN)
    }

    pub(crate) fn new(options: WebOptions, executor: Option<Arc<str>>) -> Self {
        Self {
            timeout: options.timeout.unwrap_or(Some(DEFAULT_TIMEOUT)),
            executor,
            keep_alive: options.keep_alive.unwrap_or(Some(DEFAULT_KEEP_ALIVE)),
            stream_buffer: options.stream_buffer.unwrap_or(DEFAULT_STREAM_BUFFER),
            interceptors: options.interceptors,
            parked: ParkedRequests::new(options.max_parked.unwrap_or(DEFAULT_MAX_PARKED)),
        }
    }

    /// The executor for work that names none.
    pub(crate) fn executor(&self) -> &str {
        self.executor.as_deref().unwrap_or(DEFAULT_EXECUTOR)
    }
}

impl Extension for Defaults {
    /// Fails all current and future parked requests with a shutdown error.
    fn begin_shutdown(&self, _: &Handle) {
        self.parked.close();
    }

    /// A test can still make requests, which must find the shutdown.
    fn close(&self, runtime: &Handle, _: Duration) -> Option<BoxFuture<'static, ()>> {
        if runtime.0.services.test_scope.is_none() {
            runtime.remove_extension::<Self>();
        }
        None
    }
}
