//! The write half of a stream, which the application holds.

use std::ops::Deref;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::Notify;

use super::backlog::MAX_BYTE_COUNT;
use super::{Phase, Reader, State, Stream, wake_reader};
use crate::report::{Cause, Reason, Rejection};
use crate::sync::{Mutex, MutexGuard};
use crate::task::run_blocking;
use crate::time::Parker;
use crate::web::http::reply::HeadChange;
use crate::web::{Exchange, Form, Reply, StreamError};

/// Dropping the last writer ends the stream, because nothing can complete it afterwards.
pub(in crate::web::http) struct Writer(Arc<Stream>);

impl Writer {
    #[track_caller]
    pub(in crate::web::http) fn new(form: Form, reply: Reply) -> Self {
        let state = Mutex::new(State { reply, writer_count: 1, ..State::default() });
        Self(Arc::new(Stream {
            exchange: Exchange::new(form, None),
            state,
            capacity_available: Notify::new(),
        }))
    }

    /// Converts this writer into the stream's reader. Returns `None` if it already has one.
    pub(in crate::web::http) fn into_reader(self) -> Option<Reader> {
        let is_taken = std::mem::replace(&mut self.lock().has_reader, true);
        (!is_taken).then(|| Reader::new(Arc::clone(&self.0)))
    }

    pub(in crate::web::http) fn change_head(&self, change: HeadChange) -> Result<(), StreamError> {
        self.lock_open()?.reply.apply_change(change)
    }

    pub(in crate::web::http) fn flush(&self) -> Result<(), StreamError> {
        self.lock_open().map(|state| self.flush_locked(state))
    }

    /// An empty buffer accepts any length, or a write larger than the capacity could never succeed.
    fn has_capacity(&self, state: &State, byte_count: usize) -> bool {
        let buffered_len = state.reply.body.len() + state.backlog.byte_count();
        buffered_len == 0 || buffered_len + byte_count <= self.get_capacity(state)
    }

    /// Appends all of `bytes` or none.
    pub(in crate::web::http) fn try_write(&self, bytes: &[u8]) -> Result<(), StreamError> {
        self.append(self.lock_open()?, bytes, false)
    }

    /// As `try_write`, for a caller that would wait. The only writer of a stream without a reader is
    /// the handler, which would wait for itself, so it may exceed the capacity.
    fn write_unless_full(&self, bytes: &[u8]) -> Result<(), StreamError> {
        let state = self.lock_open()?;
        let is_handler = !state.has_reader && state.writer_count == 1;
        if is_handler
            && !self.has_capacity(&state, bytes.len())
            && state.reply.body.len() + bytes.len() > MAX_BYTE_COUNT
        {
            drop(state);
            let message = format!(
                "its handler wrote more than {} MiB before it returned; write from another task",
                MAX_BYTE_COUNT >> 20
            );
            self.stop(Reason::Rejected(Rejection::Unavailable(message.into())));
            return Err(StreamError::Closed);
        }
        self.append(state, bytes, is_handler)
    }

    fn append(
        &self,
        mut state: MutexGuard<'_, State>,
        bytes: &[u8],
        may_exceed_capacity: bool,
    ) -> Result<(), StreamError> {
        let fits = self.has_capacity(&state, bytes.len());
        let is_accepted = fits || may_exceed_capacity;
        if is_accepted {
            let State { reply, backlog, .. } = &mut *state;
            backlog.drain_into(&mut reply.body, usize::MAX);
            reply.body.extend_from_slice(bytes);
        }
        if !fits || self.exchange.form() == Form::SseEmitter {
            self.flush_locked(state);
        }
        if is_accepted { Ok(()) } else { Err(StreamError::Full) }
    }

    /// Queues a broadcast event without copying it or waiting. The event may exceed the buffer's
    /// capacity; if the backlog is full or the reader is stalled, the stream fails.
    pub(in crate::web::http) fn write_shared(&self, event: &Arc<Bytes>) -> Result<(), StreamError> {
        let mut state = self.lock_open()?;
        if !self.has_capacity(&state, event.len()) {
            let timeout = self.get_write_timeout(&state);
            if let Err(error) = state.backlog.check_overflow(event.len(), timeout) {
                drop(state);
                self.stop(Reason::Rejected(Rejection::Unavailable(error.to_string().into())));
                return Err(StreamError::Closed);
            }
        }
        state.backlog.push(Arc::clone(event));
        self.flush_locked(state);
        Ok(())
    }

    pub(in crate::web::http) async fn write(&self, bytes: &[u8]) -> Result<(), StreamError> {
        let written = self.write_when_available(bytes);
        let timeout = self.get_write_timeout(&self.lock());
        let Some(timeout) = timeout else {
            return written.await;
        };
        tokio::time::timeout(timeout, written)
            .await
            .unwrap_or_else(|_| self.fail_with_timeout(timeout))
    }

    pub(in crate::web::http) fn write_blocking(&self, bytes: &[u8]) -> Result<(), StreamError> {
        match self.write_unless_full(bytes) {
            Err(StreamError::Full) => run_blocking(None, || self.block_until_written(bytes)),
            result => result,
        }
    }

    fn block_until_written(&self, bytes: &[u8]) -> Result<(), StreamError> {
        let (timeout, parker) = (self.get_write_timeout(&self.lock()), Parker::new());
        let mut written = pin!(self.write_when_available(bytes));
        loop {
            if let Poll::Ready(result) =
                written.as_mut().poll(&mut Context::from_waker(parker.waker()))
            {
                break result;
            }
            if let (false, Some(timeout)) = (parker.park(timeout), timeout) {
                break self.fail_with_timeout(timeout);
            }
        }
    }

    async fn write_when_available(&self, bytes: &[u8]) -> Result<(), StreamError> {
        loop {
            // Created before the write, so that a concurrent notification is not lost.
            let capacity_available = self.capacity_available.notified();
            match self.write_unless_full(bytes) {
                Err(StreamError::Full) => capacity_available.await,
                result => return result,
            }
        }
    }

    /// Returns how long a write waits for capacity. A stalled client must not block a thread
    /// indefinitely, so the default timeout applies to a stream that has none.
    fn get_write_timeout(&self, state: &State) -> Option<Duration> {
        state.options.timeout.unwrap_or(None).or(self.exchange.get_defaults().timeout)
    }

    fn fail_with_timeout(&self, timeout: Duration) -> Result<(), StreamError> {
        self.stop(Reason::Timeout(timeout));
        Err(StreamError::Closed)
    }

    fn lock_open(&self) -> Result<MutexGuard<'_, State>, StreamError> {
        Some(self.lock()).filter(|state| state.phase == Phase::Open).ok_or(StreamError::Closed)
    }

    fn flush_locked(&self, mut state: MutexGuard<'_, State>) {
        (state.is_flushed, state.reply.is_committed) = (true, true);
        if state.reply.allows_body() {
            wake_reader(state);
        } else {
            // The head is the entire response.
            self.complete_locked(state);
        }
    }
}

impl Deref for Writer {
    type Target = Stream;

    fn deref(&self) -> &Stream {
        &self.0
    }
}

impl Clone for Writer {
    fn clone(&self) -> Self {
        self.lock().writer_count += 1;
        Self(Arc::clone(&self.0))
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        let mut state = self.lock();
        state.writer_count -= 1;
        if state.writer_count > 0 || state.phase != Phase::Open {
            return;
        }
        let has_reader = state.has_reader;
        drop(state);
        if !has_reader {
            self.disconnect();
        } else if self.exchange.form() == Form::SseEmitter {
            self.complete();
        } else {
            // The body may be incomplete, so it must not be sent as a successful response.
            let message = "every clone of the `AsyncContext` was dropped without `complete()`";
            self.fail(&Cause::Returned { type_name: "AsyncContext", message: message.into() });
        }
    }
}
