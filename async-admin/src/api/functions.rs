//! Functions, their running calls, and pausing a durable one.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use springtide::RunningCall;
use springtide::cluster::{ClusterHandle, FunctionCounts};

use super::format::format_progress;
use super::named::Name;
use super::page::check_limit;
use super::store::Store;
use crate::context::Context;
use crate::error::ApiResult;
use crate::extract::Params;
use crate::history::{Sample, SampledFunction};

#[derive(Serialize)]
pub(crate) struct FunctionList {
    functions: Vec<Value>,
    /// Functions that have stored calls, and that this build does not define as durable.
    unknown_functions: Vec<Value>,
}

pub(crate) async fn list_functions(State(context): State<Arc<Context>>) -> Json<FunctionList> {
    let data = context.read_cluster().await.and_then(|snapshot| snapshot.data);
    let counts = data.iter().flat_map(|data| &data.functions);
    let mut counts: BTreeMap<_, _> = counts.map(|it| (it.function.as_str(), it)).collect();
    let functions = context.history.sample_functions(&context.runtime);
    let functions = functions.iter().map(|sampled @ SampledFunction { function, .. }| {
        let stored = if function.is_durable { counts.remove(function.name) } else { None };
        format_function(sampled, stored)
    });
    let functions = functions.collect();
    let format_unknown = |counts: &FunctionCounts| json!({ "name": counts.function, "stored": format_counts(counts) });
    Json(FunctionList {
        functions,
        unknown_functions: counts.into_values().map(format_unknown).collect(),
    })
}

fn format_function(
    SampledFunction { function, window: [first, last] }: &SampledFunction,
    stored: Option<&FunctionCounts>,
) -> Value {
    let compute_increase = |get: fn(&Sample) -> u64| get(last).saturating_sub(get(first));
    json!({
        "name": function.name,
        "module": function.module,
        "executor": function.executor,
        "is_async": function.is_async,
        "is_durable": function.is_durable,
        "options": function.options,
        "active": function.active,
        "queued": function.queued,
        "limited": function.limited,
        "debouncing": function.debouncing,
        "backing_off": function.backing_off,
        "completed": function.completed,
        "failed": function.failed,
        "rejected": function.rejected,
        "cancelled": function.cancelled,
        "timed_out": function.timed_out,
        "timed": last.timed,
        "seconds_waiting": last.seconds_waiting,
        "seconds_running": last.seconds_running,
        "run_time_buckets": function.run_time.buckets().filter(|&(_, count)| count > 0)
            .map(|(bound, count)| json!([bound.as_secs_f64(), count])).collect::<Value>(),
        "recent": {
            "seconds": last.at.duration_since(first.at).as_secs_f64(),
            "completed": compute_increase(|sample| sample.completed),
            "failed": compute_increase(|sample| sample.failed),
            "timed": compute_increase(|sample| sample.timed),
            "seconds_waiting": last.seconds_waiting - first.seconds_waiting,
            "seconds_running": last.seconds_running - first.seconds_running,
        },
        "stored": stored.map(format_counts),
    })
}

fn format_counts(counts: &FunctionCounts) -> Value {
    json!({
        "is_paused": counts.is_paused,
        "ready": counts.ready,
        "delayed": counts.delayed,
        "blocked": counts.blocked,
        "pending": counts.pending,
        "running": counts.running,
        "dead": counts.dead,
        "oldest_waiting_seconds": counts.oldest_waiting.map(|wait| wait.as_secs_f64()),
    })
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct RunningQuery {
    executor: Option<String>,
    function: Option<String>,
    limit: Option<usize>,
}

/// The oldest first.
pub(crate) async fn list_running_calls(
    State(context): State<Arc<Context>>,
    Params(query): Params<RunningQuery>,
) -> ApiResult<Value> {
    let limit = check_limit(query.limit)?;
    let list_calls = move |context: &Context| {
        let executors = match &query.executor {
            Some(name) => context.runtime.executor(name).into_iter().collect(),
            None => context.runtime.executors(),
        };
        let function = query.function.as_deref();
        let calls = executors.iter().flat_map(|it| it.list_running_calls(function, limit));
        let mut calls: Vec<_> = calls.collect();
        calls.sort_by_key(|call| Reverse(call.age));
        calls.iter().take(limit).map(format_running_call).collect::<Value>()
    };
    Ok(Json(json!({ "calls": context.run_blocking(list_calls).await })))
}

fn format_running_call(call: &RunningCall) -> Value {
    json!({
        "id": call.call_id,
        "function": call.function,
        "executor": call.executor,
        "is_stored": call.is_stored,
        "attempt": call.attempt,
        "age_seconds": call.age.as_secs_f64(),
        "progress": call.progress.as_ref().map(format_progress),
    })
}

pub(crate) async fn pause_function(
    store: Store,
    Params(Name { name }): Params<Name>,
) -> ApiResult<Value> {
    let pause = async |cluster: ClusterHandle, name: String| {
        cluster.pause_function(&name).await.map(|()| true)
    };
    store.change_item(("paused", "function"), name, pause).await
}

pub(crate) async fn resume_function(
    store: Store,
    Params(Name { name }): Params<Name>,
) -> ApiResult<Value> {
    let resume = async |cluster: ClusterHandle, name: String| cluster.resume_function(&name).await;
    store.change_item(("resumed", "paused function"), name, resume).await
}
