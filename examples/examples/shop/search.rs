//! An index of each tenant's customers, which is updated once its orders have paused.

use std::sync::Arc;

use axum::Json;
use axum::extract::{self, Path, Query};
use serde::Deserialize;
use springtide::{State, async_task};
use springtide_cluster::sqlx;

use crate::Shop;
use crate::database::dispatch;
use crate::error::ApiError;

#[async_task(durable, key = tenant_id, debounce = "2s", max_debounce = "30s", retry = 5)]
pub(crate) async fn index_customers(
    tenant_id: i64,
    #[inject] shop: State<Shop>,
) -> sqlx::Result<()> {
    const INDEX: &str = "INSERT INTO customers
        SELECT tenant_id, lower(email) FROM orders WHERE tenant_id = $1 ON CONFLICT DO NOTHING";
    dispatch!(&shop.database, pool => sqlx::query(INDEX).bind(tenant_id).execute(pool).await.map(drop))
}

#[derive(Deserialize)]
pub(crate) struct Search {
    email: String,
}

/// The customers whose address starts with `email`.
pub(crate) async fn find_customers(
    extract::State(shop): extract::State<Arc<Shop>>,
    Path(tenant_id): Path<i64>,
    Query(search): Query<Search>,
) -> Result<Json<Vec<String>>, ApiError> {
    const FIND: &str = "SELECT email FROM customers
        WHERE tenant_id = $1 AND substr(email, 1, length($2)) = lower($2) ORDER BY email LIMIT 20";
    Ok(Json(dispatch!(&shop.database, pool => {
        sqlx::query_scalar(FIND).bind(tenant_id).bind(&search.email).fetch_all(pool).await?
    })))
}
