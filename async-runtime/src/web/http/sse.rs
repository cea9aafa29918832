//! A stream of server-sent events.

use std::fmt;
use std::time::Duration;

use http::HeaderValue;
use http::header::{CACHE_CONTROL, CONTENT_TYPE};

use super::stream::{Reader, Writer};
use super::{AsyncResponse, Event, Reply, StreamError};
use crate::report::Cause;
use crate::web::Form;
use crate::web::timeout::DurationSetting;

/// A zero interval would cause a busy loop.
const MIN_KEEP_ALIVE: Duration = Duration::from_millis(1);

/// Server-sent events to one client. Spring's `SseEmitter`.
///
/// The handler returns one clone, and other clones send, from async or blocking code. Events that
/// are sent before the handler returns are buffered. The stream ends at
/// [`complete`](Self::complete), when every other clone is dropped, when the client disconnects, or
/// when shutdown begins. Unlike Spring's, it has no timeout by default.
///
/// A stream that is rejected, at shutdown or above
/// [`max_parked`](crate::web::WebOptions::max_parked), has status 200 and ends with a `retry`
/// field, because `EventSource` does not reconnect after an error status.
///
/// ```
/// use springtide::web::{Event, SseEmitter};
///
/// async fn countdown() -> SseEmitter {
///     let emitter = SseEmitter::new().on_completion(|| println!("closed"));
///     let sender = emitter.clone();
///     tokio::spawn(async move {
///         for n in (1..=3).rev() {
///             sender.send(Event::new(n.to_string()).name("tick")).await?;
///         }
///         sender.send("done").await
///     });
///     emitter
/// }
///
/// # #[cfg(feature = "axum")]
/// let app: axum::Router = axum::Router::new().route("/countdown", axum::routing::get(countdown));
/// ```
#[derive(Clone)]
#[must_use = "the handler returns an `SseEmitter` as its response"]
pub struct SseEmitter(pub(super) Writer);

impl SseEmitter {
    /// Creates a stream with no events.
    #[track_caller]
    pub fn new() -> Self {
        let mut head = Reply { is_committed: true, ..Reply::default() };
        head.headers.insert(CONTENT_TYPE, HeaderValue::from_static("text/event-stream"));
        head.headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-cache"));
        // Otherwise nginx delays events until its own buffer is full.
        head.headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
        Self(Writer::new(Form::SseEmitter, head))
    }

    /// Ends the stream `timeout` after the handler has returned it.
    pub fn timeout(self, timeout: Duration) -> Self {
        self.0.lock().options.timeout = DurationSetting::After(timeout);
        self
    }

    /// Overrides the [default idle time](crate::web::WebOptions::keep_alive) after which a comment
    /// is sent. The minimum is 1 ms. The comments stop proxies from closing the connection, and
    /// detect an unreachable client.
    pub fn keep_alive(self, interval: Duration) -> Self {
        self.0.lock().options.keep_alive = DurationSetting::After(interval.max(MIN_KEEP_ALIVE));
        self
    }

    /// Disables keep-alive comments.
    pub fn no_keep_alive(self) -> Self {
        self.0.lock().options.keep_alive = DurationSetting::Never;
        self
    }

    /// Overrides the [default buffer size](crate::web::WebOptions::stream_buffer). An empty buffer
    /// accepts an event of any size.
    pub fn buffer(self, bytes: usize) -> Self {
        self.0.lock().options.buffer = Some(bytes);
        self
    }

    /// Adds a callback for the stream's timeout, and for a send that times out on a full buffer.
    pub fn on_timeout(self, callback: impl FnOnce() + Send + 'static) -> Self {
        self.0.lock().options.on_timeout.push(Box::new(|_, _| callback()));
        self
    }

    /// Adds a callback for every other failure. A disconnect is an error that
    /// [is cancelled](crate::TaskError::is_cancelled).
    pub fn on_error(self, callback: impl FnOnce(&Cause) + Send + 'static) -> Self {
        self.0.lock().options.on_error.push(Box::new(|cause, _| callback(cause)));
        self
    }

    /// Adds a callback that runs exactly once when the stream ends, or immediately if it has ended.
    pub fn on_completion(self, callback: impl FnOnce() + Send + 'static) -> Self {
        self.0.on_completion(Box::new(callback));
        self
    }

    /// Sends an event, waiting for capacity if the buffer is full.
    ///
    /// # Errors
    ///
    /// If the stream has ended. Waiting for longer than its timeout, or with none the default
    /// timeout, ends it.
    pub async fn send(&self, event: impl Into<Event>) -> Result<(), StreamError> {
        self.0.write(event.into().to_string().as_bytes()).await
    }

    /// [`send`](Self::send) for blocking code.
    ///
    /// # Errors
    ///
    /// As for [`send`](Self::send).
    pub fn send_blocking(&self, event: impl Into<Event>) -> Result<(), StreamError> {
        self.0.write_blocking(event.into().to_string().as_bytes())
    }

    /// Sends an event if the buffer has capacity for it, without waiting.
    ///
    /// # Errors
    ///
    /// If the buffer is full, or the stream has ended.
    pub fn try_send(&self, event: impl Into<Event>) -> Result<(), StreamError> {
        self.0.try_write(event.into().to_string().as_bytes())
    }

    /// Ends the stream after the events sent so far, and returns `false` if it had already ended.
    pub fn complete(&self) -> bool {
        self.0.complete()
    }

    /// Fails the stream. `error` is passed to its [`on_error`](Self::on_error) callbacks, or else
    /// to the runtime's. The client receives 500 if the handler has not returned yet.
    pub fn complete_with_error<E: fmt::Display>(&self, error: E) -> bool {
        let type_name = std::any::type_name::<E>();
        let cause = Cause::Returned { type_name, message: format!("{error:#}") };
        let has_ended_stream = self.0.fail(&cause);
        if !has_ended_stream {
            self.0.exchange.report(cause);
        }
        has_ended_stream
    }

    /// Whether the stream has ended, so that nothing more can be sent.
    pub fn is_closed(&self) -> bool {
        self.0.is_closed()
    }

    pub(super) fn into_async_response(self) -> AsyncResponse {
        let exchange = self.0.exchange.clone();
        self.0
            .into_reader()
            .map_or_else(|| AsyncResponse::reject_second_reader(&exchange), Reader::into_response)
    }
}

impl Default for SseEmitter {
    #[track_caller]
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for SseEmitter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SseEmitter").field("is_closed", &self.is_closed()).finish_non_exhaustive()
    }
}
