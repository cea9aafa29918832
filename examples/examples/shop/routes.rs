//! The shop's HTTP interface.

use std::sync::Arc;

use axum::routing::{get, post, put};
use axum::{Router, middleware};

use crate::{Shop, exports, orders, reports, request_id, search};

pub(crate) fn build_router(shop: Arc<Shop>) -> Router {
    let tenant_routes = Router::new()
        .route("/orders", post(orders::create_order))
        .route("/orders/{id}/ship", post(orders::ship_order))
        .route("/orders/{id}/status", get(orders::poll_status))
        .route("/sales", get(reports::get_sales))
        .route("/report", put(reports::save_schedule).delete(reports::delete_schedule))
        .route("/search", get(search::find_customers))
        .route("/exports", post(exports::start_export))
        .route("/exports/{id}", get(exports::download_export))
        .route("/exports/{id}/progress", get(exports::stream_progress));
    Router::new()
        .nest("/tenants/{tenant_id}", tenant_routes)
        .layer(middleware::from_fn(request_id::assign_request_id))
        .with_state(shop)
}
