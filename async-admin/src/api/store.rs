//! Reads and changes the cluster's database for one request.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use serde_json::{Value, json};
use springtide::cluster::{ClusterError, ClusterHandle};

use crate::access::Operator;
use crate::cluster_cache::run_query;
use crate::context::Context;
use crate::error::{ApiError, ApiResult};

/// Below the dashboard's own timeout, so that it receives the cause.
pub(super) const DATABASE_TIMEOUT: Duration = Duration::from_secs(8);

pub(crate) struct Store {
    pub(super) cluster: ClusterHandle,
    context: Arc<Context>,
    pub(super) operator: Operator,
}

impl FromRequestParts<Arc<Context>> for Store {
    type Rejection = ApiError;

    async fn from_request_parts(
        request: &mut Parts,
        context: &Arc<Context>,
    ) -> Result<Self, ApiError> {
        let cluster = context.runtime.cluster().ok_or_else(|| {
            ApiError::not_found("this runtime has no cluster, so it stores no calls or schedules")
        })?;
        let operator = request.extensions.remove().expect("the middleware adds the operator");
        Ok(Self { cluster, context: Arc::clone(context), operator })
    }
}

/// Awaits `query` for at most [`DATABASE_TIMEOUT`].
pub(super) async fn run_read<T>(
    query: impl Future<Output = Result<T, ClusterError>>,
) -> Result<T, ApiError> {
    Ok(run_query(DATABASE_TIMEOUT, query).await.map_err(ApiError::unavailable)??)
}

impl Store {
    /// A key is computed from the arguments, so the same roles see both.
    pub(super) fn can_see_keys(&self) -> bool {
        self.context.arguments.is_visible_to(&self.operator)
    }

    /// `None` if the operator may not see them.
    pub(super) fn format_arguments(&self, function: &str, arguments: Value) -> Option<String> {
        self.context.arguments.format_arguments(&self.operator, function, arguments)
    }

    /// Runs `change` in a task of its own, so that it completes and is logged even if the client
    /// disconnects. `describe` returns the log line, or `None` if nothing has changed.
    pub(super) async fn run_write<T: Send + 'static, F>(
        self,
        change: impl FnOnce(ClusterHandle) -> F,
        describe: impl FnOnce(&T) -> Option<String> + Send + 'static,
    ) -> Result<T, ApiError>
    where
        F: Future<Output = Result<T, ClusterError>> + Send + 'static,
    {
        let Self { cluster, context, operator } = self;
        let change = change(cluster);
        let task = tokio::spawn(async move {
            let result = change.await;
            context.cluster_cache.invalidate();
            if let Some(line) = result.as_ref().ok().and_then(describe) {
                operator.log_change(format_args!("{line}"));
            }
            result.map_err(ApiError::from)
        });
        let result = task.await.map_err(|error| ApiError::unavailable(error.to_string()));
        result.flatten().map_err(ApiError::mark_uncertain)
    }

    /// Changes the `noun` with `id`, and responds with `{verb: id}`. `verb` is a past participle,
    /// and `change` returns whether there was such a `noun`.
    pub(super) async fn change_item<F>(
        self,
        (verb, noun): (&'static str, &'static str),
        id: String,
        change: impl FnOnce(ClusterHandle, String) -> F,
    ) -> ApiResult<Value>
    where
        F: Future<Output = Result<bool, ClusterError>> + Send + 'static,
    {
        let line = format!("{verb} {noun} {id:?}");
        let describe = move |&was_found: &bool| was_found.then_some(line);
        if self.run_write(|cluster| change(cluster, id.clone()), describe).await? {
            Ok(Json(json!({ verb: id })))
        } else {
            Err(ApiError::not_found(format!(
                "there is no {noun} `{id}`; it may have changed since"
            )))
        }
    }
}
