//! Asynchronous request processing for axum and actix-web, modelled on Spring MVC.
//!
//! | To | Use | In Spring |
//! |---|---|---|
//! | run a handler on a pool | [`#[async_task("pool", web)]`](crate::async_task) | `Callable` |
//! | run work with a timeout and fallbacks | [`WebTask`] | `WebAsyncTask` |
//! | set the result from another task or thread | [`DeferredResult`], [`Waiters`] | `DeferredResult` |
//! | write the response incrementally | `AsyncContext` | `AsyncContext` |
//! | send events | `SseEmitter`, `SseGroup` | `SseEmitter` |
//! | set defaults | [`WebOptions`], [`Interceptor`] | `AsyncSupportConfigurer` |
//!
//! The features `axum` and `actix-web` convert [`TaskError`](crate::TaskError) into a response, and
//! add the streaming types. The other types need no framework; a `DeferredResult` needs tokio.
//!
//! A request ends exactly once, on the first of result, error, timeout, disconnect and shutdown.
//! Servers drop a request's future when its client disconnects, so a drop counts as a disconnect.
//!
//! ```
//! use springtide::web::Waiters;
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), springtide::TaskError> {
//! let waiters = Waiters::new();
//! let request = waiters.wait("order 7").on_timeout(|| "no update");
//! assert_eq!(waiters.publish(&"order 7", "shipped"), 1);
//! assert_eq!(request.await?, "shipped");
//! # Ok(())
//! # }
//! ```

mod callable;
mod callbacks;
mod deferred;
mod error;
mod exchange;
#[cfg(any(feature = "axum", feature = "actix-web"))]
mod http;
mod interceptor;
mod options;
mod parked;
mod task;
mod timeout;
mod waiters;

#[doc(hidden)]
pub use self::callable::Callable;
pub use self::deferred::DeferredResult;
pub use self::error::WebError;
pub use self::exchange::{Exchange, Form};
#[cfg(any(feature = "axum", feature = "actix-web"))]
pub use self::http::{
    AsyncContext, AsyncResponse, BoxError, Event, Reply, Responding, SseEmitter, SseGroup,
    StreamError,
};
pub use self::interceptor::{Interceptor, Outcome};
pub use self::options::WebOptions;
pub use self::task::WebTask;
pub use self::waiters::Waiters;

pub(crate) use self::options::Defaults;
pub(crate) use self::timeout::DurationSetting;

#[cfg(all(doctest, feature = "axum", feature = "actix-web"))]
#[doc = include_str!("../../../docs/web.md")]
struct Manual;
