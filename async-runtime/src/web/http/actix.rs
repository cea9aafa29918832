//! The adapter for actix-web, which has its own version of the `http` crate's types.

use std::pin::Pin;
use std::task::{Context, Poll};

use actix_web::body::{self, BodySize, BoxBody, MessageBody};
use actix_web::http::{Method, StatusCode};
use actix_web::{HttpRequest, HttpResponse, Responder, ResponseError};
use bytes::Bytes;

use super::response::Body;
use super::stream::{Reader, Truncated};
use crate::report::{Cause, TaskError};
use crate::web::{AsyncResponse, Reply, SseEmitter, WebError};

fn convert_status(status: http::StatusCode) -> StatusCode {
    StatusCode::from_u16(status.as_u16()).expect("both versions of `http` accept the same codes")
}

impl From<AsyncResponse> for HttpResponse {
    fn from(response: AsyncResponse) -> Self {
        let mut builder = Self::build(convert_status(response.status));
        for (name, value) in &response.headers {
            builder.append_header((name.as_str(), value.as_bytes()));
        }
        match response.body {
            Body::Complete(bytes) => builder.body(bytes),
            Body::Streamed(reader) => builder.body(reader),
        }
    }
}

impl Responder for AsyncResponse {
    type Body = BoxBody;

    fn respond_to(self, request: &HttpRequest) -> HttpResponse {
        // actix-web keeps polling a stream in response to `HEAD`, which blocks the connection, and
        // sends a body in response to `CONNECT`. Drop the body in both cases, as axum does.
        let omits_body = match *request.method() {
            Method::HEAD => matches!(self.body, Body::Streamed(_)),
            Method::CONNECT => self.status.is_success(),
            _ => false,
        };
        let response = HttpResponse::from(self);
        if omits_body { response.set_body(BoxBody::new(body::None::new())) } else { response }
    }
}

impl Responder for SseEmitter {
    type Body = BoxBody;

    fn respond_to(self, request: &HttpRequest) -> HttpResponse {
        let mut response = self.into_async_response();
        // The `Compress` middleware would buffer events, but skips a body that has an encoding.
        let identity = http::HeaderValue::from_static("identity");
        response.headers.insert(http::header::CONTENT_ENCODING, identity);
        response.respond_to(request)
    }
}

/// 503 for a timeout, with `Retry-After` for a rejection or a shutdown, and 500 for a panic.
impl ResponseError for TaskError {
    fn status_code(&self) -> StatusCode {
        convert_status(Reply::from_failure(&Cause::Task(self.clone())).status)
    }

    fn error_response(&self) -> HttpResponse {
        AsyncResponse::from_error(self).into()
    }
}

/// `E` need not be a `ResponseError` itself: `actix_web::Error` is not.
impl<E: Into<actix_web::Error>> From<WebError<E>> for actix_web::Error {
    fn from(error: WebError<E>) -> Self {
        match error {
            WebError::Returned(error) => error.into(),
            WebError::Task(error) => error.into(),
        }
    }
}

impl MessageBody for Reader {
    type Error = Truncated;

    fn size(&self) -> BodySize {
        BodySize::Stream
    }

    fn poll_next(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Bytes, Truncated>>> {
        self.poll_chunk(cx)
    }
}
