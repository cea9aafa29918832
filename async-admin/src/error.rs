//! The API's error response.

use axum::Json;
use axum::extract::rejection::{BytesRejection, QueryRejection};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use springtide::cluster::{ClusterError, ClusterErrorKind};
use springtide::{LimitsError, ScheduleError};

pub(crate) type ApiResult<T> = Result<Json<T>, ApiError>;

#[derive(Debug, Serialize)]
pub(crate) struct ApiError {
    #[serde(skip)]
    status: StatusCode,
    #[serde(rename = "error")]
    message: String,
    /// The field of the request's body that caused it.
    #[serde(skip_serializing_if = "Option::is_none")]
    field: Option<&'static str>,
    /// Whether the database may have committed the change.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    may_have_changed: bool,
}

impl ApiError {
    pub(crate) fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into(), field: None, may_have_changed: false }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub(crate) fn not_found(message: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }

    pub(crate) fn unavailable(message: impl Into<String>) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, message)
    }

    pub(crate) fn with_field(self, field: &'static str) -> Self {
        Self { field: Some(field), ..self }
    }

    /// For the error of a write: after a database error its outcome is unknown.
    pub(crate) fn mark_uncertain(self) -> Self {
        Self { may_have_changed: self.status.is_server_error(), ..self }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.status, Json(self)).into_response()
    }
}

impl From<ScheduleError> for ApiError {
    fn from(error: ScheduleError) -> Self {
        let status = match error {
            ScheduleError::Ended(_) => StatusCode::CONFLICT,
            ScheduleError::ShuttingDown => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::BAD_REQUEST,
        };
        Self::new(status, error.to_string())
    }
}

impl From<ClusterError> for ApiError {
    fn from(error: ClusterError) -> Self {
        let status = match error.kind() {
            ClusterErrorKind::NotFound => StatusCode::NOT_FOUND,
            ClusterErrorKind::InvalidInput => StatusCode::BAD_REQUEST,
            _ => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, error.to_string())
    }
}

impl From<LimitsError> for ApiError {
    fn from(error: LimitsError) -> Self {
        let field = match error {
            LimitsError::Zero(field) => Some(field),
            LimitsError::CoreAboveMax { .. } => Some("core_size"),
            _ => None,
        };
        Self { field, ..Self::invalid(error.to_string()) }
    }
}

impl From<QueryRejection> for ApiError {
    fn from(rejection: QueryRejection) -> Self {
        Self::new(rejection.status(), rejection.body_text())
    }
}

impl From<BytesRejection> for ApiError {
    fn from(rejection: BytesRejection) -> Self {
        Self::new(rejection.status(), rejection.body_text())
    }
}
