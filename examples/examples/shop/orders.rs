//! Orders. Each change is committed together with the calls that it causes.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};
use springtide_cluster::{StoreIn, sqlx};

use crate::Shop;
use crate::database::dispatch;
use crate::error::ApiError;
use crate::mail::{Mail, Priority, is_valid_address, send_mail};
use crate::search::index_customers;
use crate::webhooks::deliver_webhook;

#[derive(Deserialize)]
pub(crate) struct NewOrder {
    email: String,
    cents: u32,
}

pub(crate) async fn create_order(
    State(shop): State<Arc<Shop>>,
    Path(tenant_id): Path<i64>,
    Json(order): Json<NewOrder>,
) -> Result<(StatusCode, Json<Value>), ApiError> {
    const TAKE_ID: &str = "INSERT INTO tenants VALUES ($1, 1)
        ON CONFLICT (id) DO UPDATE SET order_count = tenants.order_count + 1 RETURNING order_count";

    let email = order.email.trim();
    if !is_valid_address(email) {
        return Err(ApiError::invalid("`email` must be a mail address"));
    }
    let id = dispatch!(&shop.database, pool => {
        let mut transaction = pool.begin().await?;
        let id: i64 = sqlx::query_scalar(TAKE_ID).bind(tenant_id).fetch_one(&mut *transaction).await?;
        sqlx::query("INSERT INTO orders VALUES ($1, $2, $3, $4, 'placed')")
            .bind(tenant_id).bind(id).bind(email).bind(i64::from(order.cents))
            .execute(&mut *transaction).await?;
        let mail = Mail { to: email.to_owned(), subject: format!("Thank you for order {id}") };
        send_mail(mail, Priority::Urgent).store_in(&mut transaction).await?;
        deliver_webhook(tenant_id, &format!("placed {id}")).store_in(&mut transaction).await?;
        index_customers(tenant_id).store_in(&mut transaction).await?;
        transaction.commit().await?;
        id
    });
    tracing::info!(tenant_id, id, "created an order");
    Ok((StatusCode::CREATED, Json(json!({ "id": id }))))
}

pub(crate) async fn ship_order(
    State(shop): State<Arc<Shop>>,
    Path((tenant_id, id)): Path<(i64, i64)>,
) -> Result<StatusCode, ApiError> {
    const SHIP: &str = "UPDATE orders SET status = 'shipped' WHERE tenant_id = $1 AND id = $2 AND status = 'placed'";

    read_status(&shop, tenant_id, id).await?;
    dispatch!(&shop.database, pool => {
        let mut transaction = pool.begin().await?;
        let result = sqlx::query(SHIP).bind(tenant_id).bind(id).execute(&mut *transaction).await?;
        if result.rows_affected() == 0 {
            return Err(ApiError(StatusCode::CONFLICT, "the order has been shipped".to_owned()));
        }
        deliver_webhook(tenant_id, &format!("shipped {id}")).store_in(&mut transaction).await?;
        transaction.commit().await?;
    });
    shop.status_waiters.publish(&(tenant_id, id), ());
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize)]
pub(crate) struct Poll {
    seen: Option<String>,
}

/// Responds when this replica changes the status from `seen`, or else after the timeout.
pub(crate) async fn poll_status(
    State(shop): State<Arc<Shop>>,
    Path((tenant_id, id)): Path<(i64, i64)>,
    Query(poll): Query<Poll>,
) -> Result<String, axum::response::ErrorResponse> {
    // Register the waiter before reading the status, or a concurrent change would be missed.
    let change = shop.status_waiters.wait((tenant_id, id));
    if poll.seen != Some(read_status(&shop, tenant_id, id).await?) {
        change.set_result(());
    }
    change.on_timeout(|| ()).await?;
    Ok(read_status(&shop, tenant_id, id).await?)
}

async fn read_status(shop: &Shop, tenant_id: i64, id: i64) -> Result<String, ApiError> {
    const READ: &str = "SELECT status FROM orders WHERE tenant_id = $1 AND id = $2";
    let status = dispatch!(&shop.database, pool => {
        sqlx::query_scalar(READ).bind(tenant_id).bind(id).fetch_optional(pool).await?
    });
    status.ok_or_else(|| ApiError::not_found("order"))
}
