//! Assembles a [`ClusterStatus`], and each function's [`FunctionCounts`].

use std::collections::BTreeMap;

use springtide::cluster::{ClusterStatus, FunctionCounts, Queue, Replica};

use crate::context::Context;
use crate::store::jobs::JobStore;
use crate::store::{inspect, pause, replicas};
use crate::time::{millis_to_duration, millis_to_timestamp};

type CountsByName = BTreeMap<String, FunctionCounts>;

pub(super) async fn read_status(
    context: &Context,
    job_store: &JobStore,
) -> sqlx::Result<(ClusterStatus, Vec<FunctionCounts>)> {
    let live = replicas::list_live_replicas(&context.database, context.settings.dead_after).await?;
    let create_replica = |(id, last_seen_at)| Replica {
        is_self: id == context.replica_id,
        id,
        last_seen: millis_to_timestamp(last_seen_at),
    };
    let replicas = live.into_iter().map(create_replica).collect();
    let (leases, functions) = (job_store.list_leases().await?, count_calls(context).await?);
    let status = ClusterStatus { replicas, leases, queues: sum_by_executor(&functions) };
    Ok((status, add_pauses(context, functions).await?))
}

pub(super) async fn read_function_counts(context: &Context) -> sqlx::Result<Vec<FunctionCounts>> {
    add_pauses(context, count_calls(context).await?).await
}

fn sum_by_executor(functions: &CountsByName) -> Vec<Queue> {
    let mut queues = BTreeMap::<_, Queue>::new();
    for counts in functions.values() {
        let queue = queues.entry(counts.executor.clone()).or_default();
        queue.waiting += counts.ready + counts.delayed + counts.blocked + counts.pending;
        queue.limited += counts.blocked;
        queue.running += counts.running;
        queue.dead += counts.dead;
        queue.oldest_waiting = queue.oldest_waiting.max(counts.oldest_waiting);
    }
    queues.into_iter().map(|(executor, queue)| Queue { executor, ..queue }).collect()
}

async fn add_pauses(
    context: &Context,
    mut functions: CountsByName,
) -> sqlx::Result<Vec<FunctionCounts>> {
    for name in pause::list_paused_functions(&context.database).await? {
        get_or_insert(&mut functions, name).is_paused = true;
    }
    Ok(functions.into_values().collect())
}

/// Includes the functions of this build that have no calls.
async fn count_calls(context: &Context) -> sqlx::Result<CountsByName> {
    let mut functions = CountsByName::new();
    for function in &context.registrations.functions {
        let counts = get_or_insert(&mut functions, function.get_name().to_owned());
        function.get_executor_name().clone_into(&mut counts.executor);
    }
    for count in inspect::count_calls(&context.database).await? {
        let counts = get_or_insert(&mut functions, count.function_name);
        *match &*count.state {
            "ready" => &mut counts.ready,
            "delayed" => &mut counts.delayed,
            "blocked" => &mut counts.blocked,
            "pending" => &mut counts.pending,
            "running" => &mut counts.running,
            _ => &mut counts.dead,
        } = count.total;
        let max_wait = count.max_wait.filter(|millis| *millis >= 0).map(millis_to_duration);
        counts.oldest_waiting = counts.oldest_waiting.max(max_wait);
    }
    Ok(functions)
}

/// A new entry is that of a function that this build lacks.
fn get_or_insert(functions: &mut CountsByName, name: String) -> &mut FunctionCounts {
    functions.entry(name).or_insert_with_key(|name| {
        let mut counts = FunctionCounts::default();
        counts.function.clone_from(name);
        counts.executor = format!("unknown function: {name}");
        counts
    })
}
