//! Lists and cancels batches.

use axum::Json;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use springtide::cluster::{BatchInfo, ClusterHandle};

use super::named::Id;
use super::page::{Page, check_limit};
use super::store::{Store, run_read};
use crate::error::{ApiError, ApiResult};
use crate::extract::Params;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct BatchQuery {
    cursor: Option<String>,
    limit: Option<usize>,
}

#[derive(Serialize)]
pub(crate) struct BatchView {
    id: String,
    total: u64,
    succeeded: u64,
    dead: u64,
    cancelled: u64,
    skipped: u64,
    is_cancelled: bool,
    continuation: Option<String>,
    created_at: Timestamp,
    finished_at: Option<Timestamp>,
}

impl From<BatchInfo> for BatchView {
    fn from(batch: BatchInfo) -> Self {
        Self {
            id: batch.id,
            total: batch.total,
            succeeded: batch.succeeded,
            dead: batch.dead,
            cancelled: batch.cancelled,
            skipped: batch.skipped,
            is_cancelled: batch.is_cancelled,
            continuation: batch.continuation,
            created_at: batch.created_at,
            finished_at: batch.finished_at,
        }
    }
}

pub(crate) async fn list_batches(
    store: Store,
    Params(query): Params<BatchQuery>,
) -> ApiResult<Page<BatchView>> {
    let limit = check_limit(query.limit)?;
    let batches = run_read(store.cluster.list_batches(query.cursor.as_deref(), limit + 1)).await?;
    let views = batches.into_iter().map(BatchView::from).collect();
    Ok(Json(Page::new(views, limit, |batch| &batch.id)))
}

pub(crate) async fn get_batch(store: Store, Params(Id { id }): Params<Id>) -> ApiResult<BatchView> {
    let batch = run_read(store.cluster.find_batch(&id)).await?;
    let batch = batch.ok_or_else(|| ApiError::not_found(format!("there is no batch `{id}`")))?;
    Ok(Json(batch.into()))
}

pub(crate) async fn cancel_batch(store: Store, Params(Id { id }): Params<Id>) -> ApiResult<Value> {
    let cancel = async |cluster: ClusterHandle, id: String| cluster.cancel_batch(&id).await;
    store.change_item(("cancelled", "unfinished batch"), id, cancel).await
}
