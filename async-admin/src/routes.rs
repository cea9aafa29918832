//! The router and its middleware.

use std::sync::Arc;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::http::HeaderValue;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::middleware::{from_fn_with_state, map_response};
use axum::response::Response;
use axum::routing::get;

use super::{api, assets, health, prometheus, scheduled_tasks};
use crate::access::authorize_request;
use crate::context::Context;

const MAX_BODY_SIZE: usize = 16 * 1024;

/// Nothing inline, nothing from another origin, no markup made from strings, and no framing.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'";

/// Names and ids go in the query: a job may be called `..` or `a/b`, which clients and proxies
/// rewrite in a path.
pub(crate) fn create_router(context: Arc<Context>) -> Router {
    let protected = api::create_router()
        .route("/actuator/scheduledtasks", get(scheduled_tasks::list_tasks))
        .route("/metrics", get(prometheus::render_metrics))
        .route_layer(from_fn_with_state(Arc::clone(&context.access), authorize_request));
    assets::create_router()
        .route("/actuator/health", get(health::get_health))
        .route("/actuator/health/liveness", get(health::get_liveness))
        .route("/actuator/health/readiness", get(health::get_readiness))
        .merge(protected)
        .route_layer(DefaultBodyLimit::max(MAX_BODY_SIZE))
        .route_layer(map_response(add_security_headers))
        .with_state(context)
}

async fn add_security_headers(mut response: Response) -> Response {
    let headers = [
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "same-origin"),
        (CACHE_CONTROL, "no-store"),
    ];
    response
        .headers_mut()
        .extend(headers.map(|(name, text)| (name, HeaderValue::from_static(text))));
    response
}
