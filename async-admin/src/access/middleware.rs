//! The check before every protected route.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::{HOST, ORIGIN};
use axum::http::request::Parts;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::operator::{Operator, Role};
use super::policy::Access;
use crate::error::ApiError;

/// Adds the [`Operator`] to the extensions of a request that is allowed.
pub(crate) async fn authorize_request(
    State(access): State<Arc<Access>>,
    request: Request,
    next: Next,
) -> Response {
    let (mut request, body) = request.into_parts();
    let operator = match access.authenticate(&request).await {
        Ok(operator) => operator,
        Err(error) => return error.into_response(),
    };
    if let Err(message) = check_permission(&request, &operator) {
        return ApiError::new(StatusCode::FORBIDDEN, message).into_response();
    }
    request.extensions.insert(operator);
    next.run(Request::from_parts(request, body)).await
}

/// Every change is a `POST`, so a new route needs no check of its own.
fn check_permission(request: &Parts, operator: &Operator) -> Result<(), &'static str> {
    if request.method.is_safe() {
        Ok(())
    } else if operator.role == Role::ReadOnly {
        Err("this operator's role is read-only")
    } else if is_cross_origin(request) {
        Err("this request came from another site's page; if it is the dashboard's own, \
            use HTTPS or have the proxy pass on the `Host` header")
    } else {
        Ok(())
    }
}

/// A page can forge neither header, whatever the application's CORS policy. Browsers send
/// `Sec-Fetch-Site` to HTTPS and loopback addresses, and `Origin` with every `POST`; a request
/// with neither is not from a browser.
fn is_cross_origin(request: &Parts) -> bool {
    if let Some(site) = request.headers.get("sec-fetch-site") {
        return site != "same-origin" && site != "none";
    }
    let Some(origin) = request.headers.get(ORIGIN) else {
        return false;
    };
    let origin_host = origin.to_str().ok().and_then(|origin| Some(origin.split_once("://")?.1));
    let host = request.headers.get(HOST).and_then(|host| host.to_str().ok());
    let host = host.or_else(|| Some(request.uri.authority()?.as_str()));
    !origin_host.zip(host).is_some_and(|(origin_host, host)| origin_host.eq_ignore_ascii_case(host))
}
