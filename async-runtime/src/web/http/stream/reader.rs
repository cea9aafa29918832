//! The read half of a stream, which the server polls.

use std::mem;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use bytes::Bytes;
use tokio::task::AbortHandle;
use tokio::time::{Instant, sleep};

use super::{Phase, Stream};
use crate::report::Reason;
use crate::web::http::response::{AsyncResponse, Body};
use crate::web::timeout::{Deadline, DurationSetting};
use crate::web::{Form, Reply};

/// A comment, which clients of an event stream ignore.
const KEEP_ALIVE: &[u8] = b":\n\n";

/// Makes the server abort the connection, so that the client detects an incomplete response.
#[derive(Debug, thiserror::Error)]
#[error("the response failed after a part of it had been sent")]
pub(in crate::web::http) struct Truncated;

/// Dropping the reader before the end of the stream counts as a disconnect.
pub(in crate::web::http) struct Reader {
    stream: Arc<Stream>,
    /// Taken by the first poll, which starts the timer because it is guaranteed to run on tokio.
    timeout: Option<Duration>,
    timer: Option<AbortHandle>,
    /// Whether each chunk restarts the timeout, so that the default never ends an active download.
    is_idle_timeout: bool,
    keep_alive: Option<Duration>,
    idle_deadline: Deadline,
    /// Whether the reader has yielded once, so that the server could write its buffered bytes.
    has_yielded: bool,
}

impl Reader {
    /// Parks the request, or fails it at shutdown or above `max_parked`.
    pub(super) fn new(stream: Arc<Stream>) -> Self {
        stream.run_start_listeners();
        let (defaults, state) = (stream.exchange.get_defaults(), stream.lock());
        let (timeout, keep_alive) = match stream.exchange.form() {
            Form::SseEmitter => (
                state.options.timeout.unwrap_or(None),
                state.options.keep_alive.unwrap_or(defaults.keep_alive),
            ),
            _ => (state.options.timeout.unwrap_or(defaults.timeout), None),
        };
        let is_idle_timeout = timeout.is_some() && state.options.timeout == DurationSetting::Unset;
        let is_open = state.phase == Phase::Open;
        drop(state);

        if is_open {
            match defaults.parked.register(stream.exchange.id(), &Waker::from(Arc::clone(&stream)))
            {
                Ok(()) => {}
                Err(Reason::Shutdown) => stream.shut_down(),
                Err(reason) => _ = stream.stop(reason),
            }
        }
        let idle_deadline = Deadline::default();
        Self {
            stream,
            timeout,
            timer: None,
            is_idle_timeout,
            keep_alive,
            idle_deadline,
            has_yielded: false,
        }
    }

    /// Ready once the head is committed, or the stream has ended.
    pub(in crate::web::http) fn poll_head(&mut self, cx: &Context<'_>) -> Poll<()> {
        self.check_timeout_and_shutdown();
        let mut state = self.stream.lock();
        match state.phase {
            Phase::Open if state.reply.is_committed => Poll::Ready(()),
            Phase::Draining | Phase::Ended { .. } => Poll::Ready(()),
            Phase::Open | Phase::Failing => {
                state.reader = Some(cx.waker().clone());
                Poll::Pending
            }
        }
    }

    /// Takes the head, and also the body if it is complete.
    pub(in crate::web::http) fn into_response(self) -> AsyncResponse {
        let mut state = self.stream.lock();
        let is_complete =
            matches!(state.phase, Phase::Draining | Phase::Ended { is_truncated: false })
                && state.backlog.is_empty();
        state.is_head_sent = true;
        let body = if is_complete { Vec::new() } else { mem::take(&mut state.reply.body) };
        let rest = Reply { body, is_committed: true, ..Reply::default() };
        let response = AsyncResponse::from(mem::replace(&mut state.reply, rest));
        drop(state);
        if is_complete {
            response
        } else {
            AsyncResponse { body: Body::Streamed(self), ..response }
        }
    }

    pub(in crate::web::http) fn poll_chunk(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Bytes, Truncated>>> {
        self.check_timeout_and_shutdown();
        let mut state = self.stream.lock();
        let is_ready = mem::take(&mut state.is_flushed) || state.phase != Phase::Open;
        let chunk = if is_ready && !state.reply.body.is_empty() {
            state.backlog.record_progress();
            mem::take(&mut state.reply.body).into()
        } else {
            state.backlog.take_chunk()
        };
        if self.is_idle_timeout && !chunk.is_empty() {
            state.timeout_restart = Some(Instant::now());
        }
        let phase = state.phase;
        state.reader = Some(cx.waker().clone());
        drop(state);

        let chunk = match phase {
            _ if !chunk.is_empty() => {
                self.stream.capacity_available.notify_waiters();
                chunk
            }
            Phase::Open | Phase::Failing => {
                ready!(self.idle_deadline.poll(self.keep_alive, cx));
                Bytes::from_static(KEEP_ALIVE)
            }
            // On an error, servers close the connection and discard their unwritten bytes.
            Phase::Ended { is_truncated: true } if !mem::replace(&mut self.has_yielded, true) => {
                cx.waker().wake_by_ref();
                return Poll::Pending;
            }
            Phase::Ended { is_truncated: true } => return Poll::Ready(Some(Err(Truncated))),
            Phase::Draining | Phase::Ended { .. } => return Poll::Ready(None),
        };
        self.idle_deadline = Deadline::default();
        Poll::Ready(Some(Ok(chunk)))
    }

    /// Starts the timeout on the first call, and checks for shutdown.
    fn check_timeout_and_shutdown(&mut self) {
        // A separate task, because a server does not poll the reader of a stalled client.
        if let Some(timeout) = self.timeout.take() {
            let (stream, expiry) = (Arc::clone(&self.stream), sleep(timeout));
            let timer = tokio::spawn(async move {
                expiry.await;
                let take_restart = || stream.lock().timeout_restart.take();
                while let Some(restart) = take_restart() {
                    sleep(timeout.saturating_sub(restart.elapsed())).await;
                }
                stream.stop(Reason::Timeout(timeout));
            });
            self.timer = Some(timer.abort_handle());
        }
        // Work that was allowed to finish at shutdown may since have ended or committed.
        if self.stream.exchange.get_defaults().parked.is_closed() {
            self.stream.shut_down();
        }
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        if let Some(timer) = &self.timer {
            timer.abort();
        }
        let stream = &self.stream;
        if !stream.is_closed() {
            stream.disconnect();
        }
        stream.finish_draining();
        // The stream may have ended, and unregistered, just before it was registered.
        stream.exchange.get_defaults().parked.unregister(stream.exchange.id());
        // Free the buffers, which the application's remaining clones would otherwise retain.
        let mut state = stream.lock();
        let _unsent =
            (state.reader.take(), mem::take(&mut state.reply), mem::take(&mut state.backlog));
        drop(state);
    }
}
