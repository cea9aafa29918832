//! The query parameters that identify an item, and the lookup of a job or an executor by name.

use std::sync::Arc;

use axum::extract::{FromRequestParts, Query};
use axum::http::request::Parts;
use serde::Deserialize;
use springtide::{Executor, Job};

use crate::context::Context;
use crate::error::ApiError;

/// The job or executor of `?name=`.
pub(crate) struct Named<T>(pub(crate) T);

#[derive(Deserialize)]
pub(crate) struct Id {
    pub(super) id: String,
}

#[derive(Deserialize)]
pub(crate) struct Name {
    pub(super) name: String,
}

impl FromRequestParts<Arc<Context>> for Named<Job> {
    type Rejection = ApiError;

    async fn from_request_parts(
        request: &mut Parts,
        context: &Arc<Context>,
    ) -> Result<Self, ApiError> {
        let Query(Name { name }) = Query::try_from_uri(&request.uri)?;
        context.runtime.scheduler().job(&name).map(Self).ok_or_else(|| {
            ApiError::not_found(format!(
                "there is no job `{name}`; `api/jobs?search=` finds the exact names"
            ))
        })
    }
}

impl FromRequestParts<Arc<Context>> for Named<Executor> {
    type Rejection = ApiError;

    async fn from_request_parts(
        request: &mut Parts,
        context: &Arc<Context>,
    ) -> Result<Self, ApiError> {
        let Query(Name { name }) = Query::try_from_uri(&request.uri)?;
        context.runtime.executor(&name).map(Self).ok_or_else(|| {
            let executors = context.runtime.executors();
            let names = executors.iter().map(Executor::name).collect::<Vec<_>>().join("`, `");
            ApiError::not_found(format!("there is no executor `{name}`, only `{names}`"))
        })
    }
}
