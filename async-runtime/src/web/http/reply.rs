//! A response under construction.

use std::fmt::Display;

use http::header::{CONTENT_LENGTH, CONTENT_TYPE, RETRY_AFTER, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};

use crate::report::{Cause, Reason};

/// The error of a write to a response.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum StreamError {
    /// The request has ended.
    #[error("the request has ended: it completed, timed out or failed, or its client disconnected")]
    Closed,
    /// The buffer is full, and the method does not wait.
    #[error(
        "the stream buffer is full; wait for capacity with `send`, or increase `stream_buffer`"
    )]
    Full,
    /// The status and the headers are already committed.
    #[error("the status and headers have been sent; set them before the first flush")]
    Committed,
    /// The status or the header is invalid.
    #[error("{0}")]
    Invalid(String),
}

/// The response that a timeout or error listener of an [`AsyncContext`](super::AsyncContext) can
/// write. It starts empty, with status 200. If no listener modifies it, the client receives the
/// default 503 or 500.
///
/// Once the context [is committed](Self::is_committed), only the body can be appended to.
#[derive(Debug, Default)]
pub struct Reply {
    pub(super) status: StatusCode,
    pub(super) headers: HeaderMap,
    pub(super) body: Vec<u8>,
    pub(super) is_committed: bool,
    pub(super) is_modified: bool,
}

impl Reply {
    /// Returns the default response to `cause`, which exposes no internal details.
    pub(super) fn from_failure(cause: &Cause) -> Self {
        let reason = match cause {
            Cause::Task(error) => Some(error.reason()),
            Cause::Returned { .. } | Cause::Cluster(_) | Cause::Stalled(_) => None,
        };
        let unavailable = |text| (StatusCode::SERVICE_UNAVAILABLE, text);
        let (status, text) = match reason {
            Some(Reason::Timeout(_)) => unavailable("The request timed out.\n"),
            Some(Reason::Rejected(_)) => unavailable("The server is busy.\n"),
            Some(Reason::Shutdown) => unavailable("The server is shutting down.\n"),
            Some(Reason::NotRunning(_)) => unavailable("The service is not available.\n"),
            _ => (StatusCode::INTERNAL_SERVER_ERROR, "The request failed.\n"),
        };
        let mut reply = Self { status, body: text.into(), ..Self::default() };
        reply.headers.insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
        if matches!(reason, Some(Reason::Rejected(_) | Reason::Shutdown)) {
            reply.headers.insert(RETRY_AFTER, HeaderValue::from_static("1"));
        }
        reply
    }

    /// Whether the status permits a body (RFC 9110, sections 6.4.1 and 15.3.6).
    pub(super) fn allows_body(&self) -> bool {
        !matches!(
            self.status,
            StatusCode::NO_CONTENT | StatusCode::RESET_CONTENT | StatusCode::NOT_MODIFIED
        )
    }

    /// Whether the status and the headers have been sent.
    pub fn is_committed(&self) -> bool {
        self.is_committed
    }

    /// Sets the status: a number, or either framework's `StatusCode`.
    ///
    /// # Errors
    ///
    /// If it is not from 200 to 599, or the response is committed.
    pub fn set_status(
        &mut self,
        status: impl TryInto<u16> + Display + Copy,
    ) -> Result<(), StreamError> {
        self.apply_change(HeadChange::parse_status(status)?)
    }

    /// Sets a header, replacing any with the same name.
    ///
    /// # Errors
    ///
    /// If `name` is invalid; if `value` contains a line break or another control character; for
    /// `Content-Length` and `Transfer-Encoding`, which the server sets; or if the response is
    /// committed.
    pub fn set_header(
        &mut self,
        name: impl AsRef<str>,
        value: impl AsRef<[u8]>,
    ) -> Result<(), StreamError> {
        self.apply_change(HeadChange::parse_header(name.as_ref(), value.as_ref(), HeadChange::Set)?)
    }

    /// Appends a header, keeping any with the same name.
    ///
    /// # Errors
    ///
    /// As for [`set_header`](Self::set_header).
    pub fn add_header(
        &mut self,
        name: impl AsRef<str>,
        value: impl AsRef<[u8]>,
    ) -> Result<(), StreamError> {
        self.apply_change(HeadChange::parse_header(name.as_ref(), value.as_ref(), HeadChange::Add)?)
    }

    /// Appends to the body.
    pub fn write(&mut self, bytes: impl AsRef<[u8]>) {
        self.is_modified = true;
        self.body.extend_from_slice(bytes.as_ref());
    }

    pub(super) fn apply_change(&mut self, change: HeadChange) -> Result<(), StreamError> {
        if self.is_committed {
            return Err(StreamError::Committed);
        }
        let too_many_headers = |_| StreamError::Invalid("the response has too many headers".into());
        match change {
            HeadChange::Status(status) => self.status = status,
            HeadChange::Set(name, value) => {
                self.headers.try_insert(name, value).map_err(too_many_headers)?;
            }
            HeadChange::Add(name, value) => {
                self.headers.try_append(name, value).map_err(too_many_headers)?;
            }
        }
        self.is_modified = true;
        Ok(())
    }
}

/// A validated change to the status or the headers.
pub(super) enum HeadChange {
    Status(StatusCode),
    Set(HeaderName, HeaderValue),
    Add(HeaderName, HeaderValue),
}

impl HeadChange {
    pub(super) fn parse_status(
        status: impl TryInto<u16> + Display + Copy,
    ) -> Result<Self, StreamError> {
        let code = status.try_into().ok().filter(|code| (200..600).contains(code));
        code.and_then(|code| StatusCode::from_u16(code).ok()).map(Self::Status).ok_or_else(|| {
            StreamError::Invalid(format!(
                "`{status}` is not a final status; expected a value from 200 to 599"
            ))
        })
    }

    pub(super) fn parse_header(
        name: &str,
        value: &[u8],
        change: fn(HeaderName, HeaderValue) -> Self,
    ) -> Result<Self, StreamError> {
        let invalid =
            |message: &str| StreamError::Invalid(format!("the header {name:?} {message}"));
        let name = HeaderName::try_from(name)
            .map_err(|_| invalid("has an invalid name; use letters, digits and `-`"))?;
        if name == CONTENT_LENGTH || name == TRANSFER_ENCODING {
            return Err(invalid("is computed by the server from the body; remove it"));
        }
        let value = HeaderValue::from_bytes(value).map_err(|_| {
            invalid("has a line break or another control character in its value; encode the value")
        })?;
        Ok(change(name, value))
    }
}
