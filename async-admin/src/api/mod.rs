//! The JSON API behind the dashboard.

mod batches;
mod calls;
mod cluster_view;
mod executors;
mod format;
mod functions;
mod job_controls;
mod job_view;
mod jobs;
mod named;
mod overview;
mod page;
mod schedules;
mod store;

use std::sync::Arc;

use axum::Router;
use axum::routing::{get, post};

use crate::context::Context;

pub(crate) fn create_router() -> Router<Arc<Context>> {
    Router::new()
        .route("/api/overview", get(overview::get_overview))
        .route("/api/jobs", get(jobs::list_jobs))
        .route("/api/job", get(jobs::get_job))
        .route("/api/job/run", post(job_controls::run_job))
        .route("/api/job/pause", post(job_controls::pause_job))
        .route("/api/job/resume", post(job_controls::resume_job))
        .route("/api/job/preview", post(job_controls::preview_schedule))
        .route("/api/job/reschedule", post(job_controls::reschedule_job))
        .route("/api/job/reset", post(job_controls::reset_schedule))
        .route("/api/executor/preview", post(executors::preview_limits))
        .route("/api/executor/resize", post(executors::resize_executor))
        .route("/api/functions", get(functions::list_functions))
        .route("/api/running", get(functions::list_running_calls))
        .route("/api/function/pause", post(functions::pause_function))
        .route("/api/function/resume", post(functions::resume_function))
        .route("/api/cluster/calls", get(calls::list_calls))
        .route("/api/cluster/calls/count", get(calls::count_calls))
        .route("/api/cluster/calls/cancel", post(calls::cancel_calls))
        .route("/api/cluster/calls/requeue", post(calls::requeue_calls))
        .route("/api/cluster/calls/discard", post(calls::discard_calls))
        .route("/api/cluster/call", get(calls::get_call))
        .route("/api/cluster/cancel", post(calls::cancel_call))
        .route("/api/cluster/requeue", post(calls::requeue_call))
        .route("/api/cluster/discard", post(calls::discard_call))
        .route("/api/cluster/schedules", get(schedules::list_schedules))
        .route("/api/cluster/schedule", get(schedules::get_schedule))
        .route("/api/cluster/schedule/run", post(schedules::run_schedule))
        .route("/api/cluster/schedule/pause", post(schedules::pause_schedule))
        .route("/api/cluster/schedule/resume", post(schedules::resume_schedule))
        .route("/api/cluster/schedule/delete", post(schedules::delete_schedule))
        .route("/api/cluster/batches", get(batches::list_batches))
        .route("/api/cluster/batch", get(batches::get_batch))
        .route("/api/cluster/batch/cancel", post(batches::cancel_batch))
}
