//! A framework-independent response.

use std::fmt;

use bytes::Bytes;
use http::{HeaderMap, StatusCode};

use super::Reply;
use super::stream::Reader;
use crate::report::{Cause, TaskError};
use crate::web::error::is_hidden_from_client;
use crate::web::{Exchange, Form};

/// The output of an awaited [`AsyncContext`](super::AsyncContext), which the handler returns. Its
/// body may still be incomplete.
#[must_use = "dropping the response is a disconnect; return it from the handler"]
pub struct AsyncResponse {
    pub(super) status: StatusCode,
    pub(super) headers: HeaderMap,
    pub(super) body: Body,
}

pub(super) enum Body {
    Complete(Bytes),
    Streamed(Reader),
}

impl AsyncResponse {
    /// Returns the response to `error`, and reports `error` if the response hides its details.
    pub(super) fn from_error(error: &TaskError) -> Self {
        let cause = Cause::Task(error.clone());
        let response = Reply::from_failure(&cause).into();
        if is_hidden_from_client(error) {
            Exchange::new(Form::WebTask, None).report(cause);
        }
        response
    }

    /// Returns the response for a stream that already serves another request, and reports it.
    pub(super) fn reject_second_reader(exchange: &Exchange) -> Self {
        let message =
            "the stream already serves a request; create a new one for each request".into();
        let cause = Cause::Returned { type_name: "AsyncResponse", message };
        let response = Reply::from_failure(&cause).into();
        exchange.report(cause);
        response
    }
}

impl From<Reply> for AsyncResponse {
    fn from(reply: Reply) -> Self {
        let body = if reply.allows_body() { reply.body.into() } else { Bytes::new() };
        Self { status: reply.status, headers: reply.headers, body: Body::Complete(body) }
    }
}

impl fmt::Debug for AsyncResponse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AsyncResponse")
            .field("status", &self.status)
            .field("headers", &self.headers)
            .finish_non_exhaustive()
    }
}
