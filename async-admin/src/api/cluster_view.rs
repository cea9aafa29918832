//! The cluster's status as the API shows it.

use serde_json::{Value, json};
use springtide::cluster::{DeadCall, Lease, Queue, Replica};

use super::format::truncate;
use crate::cluster_cache::{ClusterData, ClusterSnapshot};

const MAX_ERROR_LENGTH: usize = 500;

/// While the database cannot be read, the view has no lists.
pub(super) fn format_cluster(ClusterSnapshot { error, data }: &ClusterSnapshot) -> Value {
    let Some(ClusterData { status, dead_calls, .. }) = data.as_deref() else {
        return json!({ "fault": error });
    };
    json!({
        "fault": error,
        "replicas": status.replicas.iter().map(format_replica).collect::<Value>(),
        "leases": status.leases.iter().map(format_lease).collect::<Value>(),
        "queues": status.queues.iter().map(format_queue).collect::<Value>(),
        "dead_calls": dead_calls.iter().map(format_dead_call).collect::<Value>(),
    })
}

fn format_replica(Replica { id, last_seen, is_self }: &Replica) -> Value {
    json!({ "id": id, "last_seen": last_seen, "is_self": is_self })
}

fn format_lease(Lease { job, holder, since, until }: &Lease) -> Value {
    json!({ "job": job, "holder": holder, "since": since, "until": until })
}

fn format_queue(queue: &Queue) -> Value {
    json!({
        "executor": queue.executor,
        "waiting": queue.waiting,
        "limited": queue.limited,
        "running": queue.running,
        "dead": queue.dead,
        "oldest_waiting_seconds": queue.oldest_waiting.map(|wait| wait.as_secs_f64()),
    })
}

fn format_dead_call(DeadCall { id, function, attempts, error, died_at }: &DeadCall) -> Value {
    json!({
        "id": id,
        "function": function,
        "attempts": attempts,
        "died_at": died_at,
        "error": truncate(error.clone(), MAX_ERROR_LENGTH),
    })
}
