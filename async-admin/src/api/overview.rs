//! The data that every view of the dashboard needs.

use std::sync::Arc;

use axum::extract::State;
use axum::{Extension, Json};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::cluster_view::format_cluster;
use super::executors::ExecutorView;
use crate::access::Operator;
use crate::context::Context;
use crate::extract::Params;
use crate::health::Health;
use crate::job_index::JobCounts;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct OverviewQuery {
    /// Only later samples are returned.
    since: Option<Timestamp>,
}

#[derive(Serialize)]
pub(crate) struct Overview {
    now: Timestamp,
    /// Samples of different starts have unrelated totals.
    started_at: Timestamp,
    operator: Operator,
    health: Health,
    jobs: JobCounts,
    executors: Vec<ExecutorView>,
    cluster: Option<Value>,
}

pub(crate) async fn get_overview(
    State(context): State<Arc<Context>>,
    Extension(operator): Extension<Operator>,
    Params(query): Params<OverviewQuery>,
) -> Json<Overview> {
    let (jobs, cluster) = tokio::join!(context.get_job_index(), context.read_cluster());
    let executors = context.history.sample_executors(&context.runtime);
    let since = query.since.unwrap_or(Timestamp::MIN);
    Json(Overview {
        now: context.runtime.now(),
        started_at: context.started_at,
        operator,
        health: Health::evaluate(&context, &jobs, &executors, cluster.as_ref()),
        cluster: cluster.as_ref().map(format_cluster),
        jobs: jobs.counts,
        executors: executors.into_iter().map(|it| ExecutorView::new(it, since)).collect(),
    })
}
