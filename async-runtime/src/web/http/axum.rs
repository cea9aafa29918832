//! The adapter for axum.

use std::pin::Pin;
use std::task::{Context, Poll};

use axum_core::response::{IntoResponse, Response};
use bytes::Bytes;
use http_body::Frame;

use super::response::Body;
use super::stream::{Reader, Truncated};
use crate::report::TaskError;
use crate::web::{AsyncResponse, SseEmitter, WebError};

impl IntoResponse for AsyncResponse {
    fn into_response(self) -> Response {
        let mut response = Response::new(match self.body {
            Body::Complete(bytes) => bytes.into(),
            Body::Streamed(reader) => axum_core::body::Body::new(reader),
        });
        (*response.status_mut(), *response.headers_mut()) = (self.status, self.headers);
        response
    }
}

impl IntoResponse for SseEmitter {
    fn into_response(self) -> Response {
        self.into_async_response().into_response()
    }
}

/// 503 for a timeout, with `Retry-After` for a rejection or a shutdown, and 500 for a panic.
impl IntoResponse for TaskError {
    fn into_response(self) -> Response {
        AsyncResponse::from_error(&self).into_response()
    }
}

impl<E: IntoResponse> IntoResponse for WebError<E> {
    fn into_response(self) -> Response {
        match self {
            Self::Returned(error) => error.into_response(),
            Self::Task(error) => error.into_response(),
        }
    }
}

impl http_body::Body for Reader {
    type Data = Bytes;
    type Error = Truncated;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Truncated>>> {
        self.poll_chunk(cx).map_ok(Frame::data)
    }
}
