//! `/actuator/health`.
//!
//! A problem is `DEGRADED` with status 200, because a restart fixes none of them, and a probe that
//! received 503 would restart a pod that still serves requests.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::request::Parts;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::cluster_cache::ClusterSnapshot;
use crate::context::Context;
use crate::extract::Params;
use crate::history::SampledExecutor;
use crate::job_index::JobIndex;
use crate::problems::{Problem, find_cluster_problems, find_executor_problem};

/// A component counts all its problems, and lists this many.
const MAX_LISTED_PROBLEMS: usize = 20;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
enum Status {
    Up,
    Degraded,
    OutOfService,
}

#[derive(Serialize)]
pub(crate) struct Health {
    status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    components: Option<Components>,
}

#[derive(Serialize)]
struct Components {
    jobs: Component,
    executors: Component,
    #[serde(skip_serializing_if = "Option::is_none")]
    cluster: Option<Component>,
}

#[derive(Serialize)]
struct Component {
    status: Status,
    details: Details,
}

#[derive(Serialize)]
struct Details {
    count: usize,
    problems: Vec<Problem>,
}

impl Component {
    fn new(problems: &[Problem]) -> Self {
        let listed = problems.iter().take(MAX_LISTED_PROBLEMS).cloned().collect();
        Self {
            status: if problems.is_empty() { Status::Up } else { Status::Degraded },
            details: Details { count: problems.len(), problems: listed },
        }
    }
}

impl Health {
    pub(crate) fn evaluate(
        context: &Context,
        jobs: &JobIndex,
        executors: &[SampledExecutor],
        cluster: Option<&ClusterSnapshot>,
    ) -> Self {
        let (now, thresholds) = (context.runtime.now(), &context.thresholds);
        let executor_problems: Vec<_> =
            executors.iter().filter_map(|it| find_executor_problem(it, now, thresholds)).collect();
        let components = Components {
            jobs: Component::new(&jobs.problems),
            executors: Component::new(&executor_problems),
            cluster: cluster.map(|it| Component::new(&find_cluster_problems(it, thresholds))),
        };
        let Components { jobs, executors, cluster } = &components;
        let status = if context.runtime.is_shutting_down() {
            Status::OutOfService
        } else if [jobs, executors].into_iter().chain(cluster).all(|it| it.status == Status::Up) {
            Status::Up
        } else {
            Status::Degraded
        };
        Self { status, components: Some(components) }
    }
}

#[derive(Deserialize)]
pub(crate) struct HealthQuery {
    /// Present, with any value but `false`, for a monitor that expects 503 on a problem.
    strict: Option<String>,
}

pub(crate) async fn get_health(
    State(context): State<Arc<Context>>,
    Params(query): Params<HealthQuery>,
    request: Parts,
) -> (StatusCode, Json<Health>) {
    let (jobs, cluster, operator) = tokio::join!(
        context.get_job_index(),
        context.read_cluster(),
        context.access.authenticate(&request)
    );
    let executors = context.history.sample_executors(&context.runtime);
    let mut health = Health::evaluate(&context, &jobs, &executors, cluster.as_ref());
    if operator.is_err() {
        health.components = None;
    }
    let is_strict = query.strict.is_some_and(|value| !value.eq_ignore_ascii_case("false"));
    (health.status.to_status_code(is_strict), Json(health))
}

pub(crate) async fn get_liveness() -> Json<Value> {
    Json(json!({ "status": Status::Up }))
}

pub(crate) async fn get_readiness(
    State(context): State<Arc<Context>>,
) -> (StatusCode, Json<Health>) {
    let status = if context.runtime.is_shutting_down() { Status::OutOfService } else { Status::Up };
    (status.to_status_code(false), Json(Health { status, components: None }))
}

impl Status {
    fn to_status_code(self, is_strict: bool) -> StatusCode {
        match self {
            Self::Up => StatusCode::OK,
            Self::Degraded if !is_strict => StatusCode::OK,
            Self::Degraded | Self::OutOfService => StatusCode::SERVICE_UNAVAILABLE,
        }
    }
}
