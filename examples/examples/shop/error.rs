//! A handler's error as a response.

use std::fmt::Display;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};

#[derive(Debug)]
pub(crate) struct ApiError(pub(crate) StatusCode, pub(crate) String);

impl ApiError {
    pub(crate) fn not_found(subject: &str) -> Self {
        Self(StatusCode::NOT_FOUND, format!("there is no such {subject}"))
    }

    pub(crate) fn invalid(reason: impl Display) -> Self {
        Self(StatusCode::UNPROCESSABLE_ENTITY, reason.to_string())
    }
}

/// The cause goes to the log, and not to the client.
impl<E: std::error::Error> From<E> for ApiError {
    fn from(error: E) -> Self {
        tracing::error!("the request failed: {error}");
        Self(StatusCode::INTERNAL_SERVER_ERROR, "the request failed".to_owned())
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.0, self.1).into_response()
    }
}
