//! A response that the application writes incrementally.

use std::error::Error;
use std::fmt::{self, Display};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use super::reply::HeadChange;
use super::stream::{Reader, Writer};
use super::{AsyncResponse, Reply, StreamError};
use crate::report::Cause;
use crate::task::{Async, Blocking, Body, ChainedError, NotResult, ResultClassifier, spawn};
use crate::web::interceptor::InterceptorChain;
use crate::web::timeout::DurationSetting;
use crate::web::{Exchange, Form};

/// A boxed error, so that `?` accepts any error type in an [`AsyncContext`]'s work.
pub type BoxError = Box<dyn Error + Send + Sync>;

/// A response that is written incrementally, from any thread. The servlet `AsyncContext`.
///
/// The handler awaits one clone for the [`AsyncResponse`] that it returns, and other clones write.
/// The first [`flush`](Self::flush), or a full buffer, commits the status and the headers. Statuses
/// 204, 205 and 304 have no body, so committing one of them completes the response.
///
/// A timeout, a disconnect, a shutdown, a failure of the work, and dropping every clone without
/// [`complete`](Self::complete) each end the request and cancel its work. The client receives 503
/// or 500 before the commit, and a truncated response after it, unless a listener writes the
/// response.
///
/// ```
/// use springtide::web::{AsyncContext, AsyncResponse};
///
/// async fn export() -> AsyncResponse {
///     let context = AsyncContext::new().on_timeout(|reply| reply.write("(timed out)\n"));
///     context.start_blocking(|context| {
///         context.set_header("content-type", "text/csv")?;
///         for row in 1..=3 {
///             context.write_blocking(format!("{row}\n"))?;
///             context.flush()?;
///         }
///         context.complete();
///         Ok(())
///     });
///     context.await
/// }
/// # #[tokio::main]
/// # async fn main() {
/// #     let _runtime = springtide::Runtime::builder().start().unwrap();
/// #     assert!(format!("{:?}", export().await).contains("text/csv"));
/// # }
/// ```
#[derive(Clone)]
#[must_use = "the handler awaits an `AsyncContext` for its response"]
pub struct AsyncContext(Writer);

impl AsyncContext {
    /// Creates a response with status 200, no headers and an empty body.
    #[track_caller]
    pub fn new() -> Self {
        Self(Writer::new(Form::AsyncContext, Reply::default()))
    }

    /// Limits the time from the first poll to `complete()`. It replaces the
    /// [default timeout](crate::web::WebOptions::timeout), which restarts whenever the server takes
    /// a chunk of the body.
    pub fn timeout(self, timeout: Duration) -> Self {
        self.0.lock().options.timeout = DurationSetting::After(timeout);
        self
    }

    /// Disables the timeout. A write still waits for a slow client for at most the default timeout.
    pub fn no_timeout(self) -> Self {
        self.0.lock().options.timeout = DurationSetting::Never;
        self
    }

    /// Overrides the [default executor](crate::web::WebOptions::executor).
    pub fn executor(self, name: impl Into<String>) -> Self {
        let name = name.into();
        self.0.lock().options.executor = Some(name);
        self
    }

    /// Overrides the [default buffer size](crate::web::WebOptions::stream_buffer).
    pub fn buffer(self, bytes: usize) -> Self {
        self.0.lock().options.buffer = Some(bytes);
        self
    }

    /// Adds a listener that runs once, before the first work starts or when the context is awaited.
    pub fn on_start(self, listener: impl FnOnce() + Send + 'static) -> Self {
        self.0.lock().options.on_start.push(Box::new(listener));
        self
    }

    /// Adds a listener for the timeout, which can write the response.
    pub fn on_timeout(self, listener: impl FnOnce(&mut Reply) + Send + 'static) -> Self {
        self.0.lock().options.on_timeout.push(Box::new(|_, reply| listener(reply)));
        self
    }

    /// Adds a listener for every other failure, which can write the response. A disconnect is an
    /// error that [is cancelled](crate::TaskError::is_cancelled).
    ///
    /// Errors that it receives are not passed to the runtime's
    /// [`on_error`](crate::Builder::on_error).
    pub fn on_error(self, listener: impl FnOnce(&Cause, &mut Reply) + Send + 'static) -> Self {
        self.0.lock().options.on_error.push(Box::new(listener));
        self
    }

    /// Adds a listener that runs exactly once when the request ends, or immediately if it has
    /// ended.
    pub fn on_completion(self, listener: impl FnOnce() + Send + 'static) -> Self {
        self.0.on_completion(Box::new(listener));
        self
    }

    /// Runs async work on the executor, with a clone of the context. Its `Err`, its panic or its
    /// rejection fails the request. If the request has ended, it does not run.
    pub fn start<F>(&self, work: impl FnOnce(Self) -> F + Send + 'static)
    where
        F: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        self.submit_work(|interceptors, context| {
            Async(|| async { to_failure_cause(interceptors.run_future(|| work(context)).await) })
        });
    }

    /// Like [`start`](Self::start), for work that may block.
    pub fn start_blocking(&self, work: impl FnOnce(Self) -> Result<(), BoxError> + Send + 'static) {
        self.submit_work(|interceptors, context| {
            Blocking(|| to_failure_cause(interceptors.run_blocking(|| work(context))))
        });
    }

    fn submit_work<B: Body<Output = Option<Cause>>>(
        &self,
        body: impl FnOnce(InterceptorChain, Self) -> B,
    ) {
        self.0.run_start_listeners();
        if self.is_closed() {
            return;
        }
        let executor = self.0.lock().options.executor.clone();
        let mut exchange = self.0.exchange.clone();
        let route = exchange.resolve_route(executor.as_deref());
        exchange.route = Some(route.clone());
        let body = body(InterceptorChain::new(&exchange), self.clone());

        self.0.lock().running_call_count += 1;
        // This writer outlives the work's clone, so a panic is not misreported as a dropped
        // context.
        let writer = self.0.clone();
        let call =
            spawn(route, exchange.get_call_site(), body, NotResult).on_complete(move |result| {
                writer.on_call_finished(
                    result.clone().unwrap_or_else(|error| Some(Cause::Task(error))),
                );
            });
        self.0.track_call(call);
    }

    /// Sets the status: a number, or either framework's `StatusCode`.
    ///
    /// # Errors
    ///
    /// As for [`Reply::set_status`], or if the request has ended.
    pub fn set_status(
        &self,
        status: impl TryInto<u16> + Display + Copy,
    ) -> Result<(), StreamError> {
        self.0.change_head(HeadChange::parse_status(status)?)
    }

    /// Sets a header, replacing any with the same name.
    ///
    /// # Errors
    ///
    /// As for [`Reply::set_header`], or if the request has ended.
    pub fn set_header(
        &self,
        name: impl AsRef<str>,
        value: impl AsRef<[u8]>,
    ) -> Result<(), StreamError> {
        self.0.change_head(HeadChange::parse_header(
            name.as_ref(),
            value.as_ref(),
            HeadChange::Set,
        )?)
    }

    /// Appends a header, keeping any with the same name.
    ///
    /// # Errors
    ///
    /// As for [`set_header`](Self::set_header).
    pub fn add_header(
        &self,
        name: impl AsRef<str>,
        value: impl AsRef<[u8]>,
    ) -> Result<(), StreamError> {
        self.0.change_head(HeadChange::parse_header(
            name.as_ref(),
            value.as_ref(),
            HeadChange::Add,
        )?)
    }

    /// Appends to the body. If the buffer is full, flushes it and waits for capacity.
    ///
    /// # Errors
    ///
    /// If the request has ended. Waiting for longer than the timeout ends it.
    pub async fn write(&self, bytes: impl AsRef<[u8]>) -> Result<(), StreamError> {
        self.0.write(bytes.as_ref()).await
    }

    /// [`write`](Self::write) for blocking code.
    ///
    /// # Errors
    ///
    /// As for [`write`](Self::write).
    pub fn write_blocking(&self, bytes: impl AsRef<[u8]>) -> Result<(), StreamError> {
        self.0.write_blocking(bytes.as_ref())
    }

    /// Commits the response and passes the buffered bytes to the server, without waiting.
    ///
    /// # Errors
    ///
    /// If the request has ended.
    pub fn flush(&self) -> Result<(), StreamError> {
        self.0.flush()
    }

    /// Ends the response, and returns `false` if it had already ended. A response that was never
    /// flushed is sent with a `Content-Length`.
    pub fn complete(&self) -> bool {
        self.0.complete()
    }

    /// Whether the request has ended, so that nothing more can be written.
    pub fn is_closed(&self) -> bool {
        self.0.is_closed()
    }
}

fn to_failure_cause(returned: Result<(), BoxError>) -> Option<Cause> {
    // `StreamError::Closed` means that the request has ended, not that the work failed.
    let error =
        returned.err().filter(|error| error.downcast_ref() != Some(&StreamError::Closed))?;
    let message = ChainedError::get_cause(&Err::<(), _>(&*error))?.to_string();
    Some(Cause::Returned { type_name: "BoxError", message })
}

impl Default for AsyncContext {
    #[track_caller]
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for AsyncContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AsyncContext").field("is_closed", &self.is_closed()).finish_non_exhaustive()
    }
}

impl IntoFuture for AsyncContext {
    type Output = AsyncResponse;
    type IntoFuture = Responding;

    fn into_future(self) -> Responding {
        Responding { exchange: self.0.exchange.clone(), reader: self.0.into_reader() }
    }
}

/// An awaited [`AsyncContext`]. It is ready when the response is committed or has ended.
#[must_use = "dropping it is a disconnect; await it"]
pub struct Responding {
    exchange: Exchange,
    reader: Option<Reader>,
}

impl Future for Responding {
    type Output = AsyncResponse;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<AsyncResponse> {
        if let Some(reader) = &mut self.reader {
            ready!(reader.poll_head(cx));
        }
        let response = self.reader.take().map(Reader::into_response);
        Poll::Ready(response.unwrap_or_else(|| AsyncResponse::reject_second_reader(&self.exchange)))
    }
}

impl fmt::Debug for Responding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Responding").field("exchange", &self.exchange).finish_non_exhaustive()
    }
}
