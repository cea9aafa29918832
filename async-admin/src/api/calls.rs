//! Finds stored calls, and cancels, requeues or discards them.

use axum::Json;
use axum::http::StatusCode;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use springtide::cluster::{
    CallFilter, CallInfo, CallState, ClusterError, ClusterHandle, FailedAttempt,
};

use super::format::{format_progress, truncate};
use super::named::Id;
use super::page::{Page, check_limit};
use super::store::{Store, run_read};
use crate::error::{ApiError, ApiResult};
use crate::extract::Params;

/// The maximum length of an error in a list, in characters.
const MAX_LISTED_ERROR_LENGTH: usize = 300;

/// An unknown parameter is an error, since a bulk change would otherwise match more calls.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct CallQuery {
    function: Option<String>,
    /// States, separated by commas.
    state: Option<String>,
    key: Option<String>,
    batch: Option<String>,
    created_before: Option<Timestamp>,
    finished_before: Option<Timestamp>,
    cursor: Option<String>,
    limit: Option<usize>,
}

impl CallQuery {
    fn to_filter(&self, store: &Store) -> Result<CallFilter, ApiError> {
        // A match would confirm a guess of the key.
        if self.key.is_some() && !store.can_see_keys() {
            let message = "this operator's role does not see keys, so it cannot filter by `key`";
            return Err(ApiError::new(StatusCode::FORBIDDEN, message));
        }
        let mut filter = CallFilter::default();
        for text in self.state.iter().flat_map(|states| states.split(',')) {
            let state = text.trim().parse::<CallState>();
            filter =
                filter.with_state(state.map_err(|error| ApiError::invalid(error.to_string()))?);
        }
        filter = self.function.iter().fold(filter, CallFilter::with_function);
        filter = self.key.iter().fold(filter, CallFilter::with_key);
        filter = self.batch.iter().fold(filter, CallFilter::with_batch);
        filter = self.created_before.into_iter().fold(filter, CallFilter::with_created_before);
        Ok(self.finished_before.into_iter().fold(filter, CallFilter::with_finished_before))
    }

    /// The filter for the audit log. It omits the key's value, which can be a secret.
    fn describe_filter(&self) -> Value {
        json!({
            "function": self.function,
            "state": self.state,
            "batch": self.batch,
            "has_key": self.key.is_some(),
            "created_before": self.created_before,
            "finished_before": self.finished_before,
        })
    }
}

#[derive(Serialize)]
pub(crate) struct CallView {
    id: String,
    function: String,
    state: &'static str,
    attempts: u32,
    priority: i64,
    is_cancel_requested: bool,
    progress: Option<Value>,
    error: Option<String>,
    limit_key: Option<String>,
    unique_key: Option<String>,
    batch_id: Option<String>,
    schedule_id: Option<String>,
    replica_id: Option<String>,
    created_at: Timestamp,
    run_at: Option<Timestamp>,
    finished_at: Option<Timestamp>,
}

#[derive(Serialize)]
pub(crate) struct CallDetails {
    #[serde(flatten)]
    call: CallView,
    /// `None` if the operator may not see them.
    arguments: Option<String>,
    failed_attempts: Vec<Value>,
}

impl CallView {
    fn new(call: CallInfo, store: &Store, max_error_length: usize) -> Self {
        let shows_keys = store.can_see_keys();
        Self {
            id: call.id,
            function: call.function,
            state: call.state.as_str(),
            attempts: call.attempts,
            priority: call.priority,
            is_cancel_requested: call.is_cancel_requested,
            progress: call.progress.as_ref().map(format_progress),
            error: call.error.map(|error| truncate(error, max_error_length)),
            limit_key: call.limit_key.filter(|_| shows_keys),
            unique_key: call.unique_key.filter(|_| shows_keys),
            batch_id: call.batch_id,
            schedule_id: call.schedule_id,
            replica_id: call.replica_id,
            created_at: call.created_at,
            run_at: call.run_at,
            finished_at: call.finished_at,
        }
    }
}

fn format_attempt(attempt: &FailedAttempt) -> Value {
    let FailedAttempt { attempt, failed_at, replica_id, error, .. } = attempt;
    json!({ "attempt": attempt, "failed_at": failed_at, "replica_id": replica_id, "error": error })
}

pub(crate) async fn list_calls(
    store: Store,
    Params(query): Params<CallQuery>,
) -> ApiResult<Page<CallView>> {
    let limit = check_limit(query.limit)?;
    let filter = query.cursor.iter().fold(query.to_filter(&store)?, CallFilter::with_cursor);
    let calls = run_read(store.cluster.list_calls(filter.with_limit(limit + 1))).await?;
    let views = calls.into_iter().map(|call| CallView::new(call, &store, MAX_LISTED_ERROR_LENGTH));
    Ok(Json(Page::new(views.collect(), limit, |call| &call.id)))
}

pub(crate) async fn count_calls(
    store: Store,
    Params(query): Params<CallQuery>,
) -> ApiResult<Value> {
    Ok(Json(
        json!({ "count": run_read(store.cluster.count_calls(query.to_filter(&store)?)).await? }),
    ))
}

pub(crate) async fn get_call(
    store: Store,
    Params(Id { id }): Params<Id>,
) -> ApiResult<CallDetails> {
    let mut call = run_read(store.cluster.find_call(&id)).await?.ok_or_else(|| {
        ApiError::not_found(format!("there is no stored call `{id}`; it may have been deleted"))
    })?;
    Ok(Json(CallDetails {
        arguments: store.format_arguments(&call.function, call.arguments.take()),
        failed_attempts: call.failed_attempts.iter().map(format_attempt).collect(),
        call: CallView::new(call, &store, usize::MAX),
    }))
}

pub(crate) async fn cancel_call(store: Store, Params(Id { id }): Params<Id>) -> ApiResult<Value> {
    let cancel = async |cluster: ClusterHandle, id: String| cluster.cancel_call(&id).await;
    store.change_item(("cancelled", "unfinished call"), id, cancel).await
}

pub(crate) async fn requeue_call(store: Store, Params(Id { id }): Params<Id>) -> ApiResult<Value> {
    let requeue = async |cluster: ClusterHandle, id: String| cluster.requeue(&id).await;
    store.change_item(("requeued", "dead call"), id, requeue).await
}

pub(crate) async fn discard_call(store: Store, Params(Id { id }): Params<Id>) -> ApiResult<Value> {
    let discard = async |cluster: ClusterHandle, id: String| cluster.discard(&id).await;
    store.change_item(("discarded", "dead call"), id, discard).await
}

pub(crate) async fn cancel_calls(
    store: Store,
    Params(query): Params<CallQuery>,
) -> ApiResult<Value> {
    let cancel = async |cluster: ClusterHandle, filter| cluster.cancel_calls(filter).await;
    change_calls(store, query, "cancelled", cancel).await
}

pub(crate) async fn requeue_calls(
    store: Store,
    Params(query): Params<CallQuery>,
) -> ApiResult<Value> {
    let requeue = async |cluster: ClusterHandle, filter| cluster.requeue_calls(filter).await;
    change_calls(store, query, "requeued", requeue).await
}

pub(crate) async fn discard_calls(
    store: Store,
    Params(query): Params<CallQuery>,
) -> ApiResult<Value> {
    let discard = async |cluster: ClusterHandle, filter| cluster.discard_calls(filter).await;
    change_calls(store, query, "discarded", discard).await
}

async fn change_calls<F>(
    store: Store,
    query: CallQuery,
    verb: &'static str,
    change: impl FnOnce(ClusterHandle, CallFilter) -> F,
) -> ApiResult<Value>
where
    F: Future<Output = Result<u64, ClusterError>> + Send + 'static,
{
    if query.cursor.is_some() || query.limit.is_some() {
        return Err(ApiError::invalid("this changes every match; remove `cursor` and `limit`"));
    }
    if query.state.is_none() {
        return Err(ApiError::invalid("this changes every match, so `state` is required"));
    }
    let filter = query.to_filter(&store)?;
    // An error can follow a partial change, so the request is logged too.
    let description = query.describe_filter();
    store
        .operator
        .log_change(format_args!("requested that calls be {verb} if they match {description}"));
    let describe = move |count: &u64| Some(format!("{verb} {count} calls"));
    let count = store.run_write(|cluster| change(cluster, filter), describe).await?;
    Ok(Json(json!({ "count": count })))
}
