//! What a cluster reports about itself. All times are the database's.

use std::time::Duration;

use jiff::Timestamp;

/// The whole cluster at one moment, from [`ClusterHandle::status`](super::ClusterHandle::status).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ClusterStatus {
    /// The replicas that are alive, by id.
    pub replicas: Vec<Replica>,
    /// The leases in force, by job.
    pub leases: Vec<Lease>,
    /// The durable calls of each executor, by executor.
    pub queues: Vec<Queue>,
}

/// One running process.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Replica {
    /// Its host name, its process id, and a part that is new at every start.
    pub id: String,
    /// Its last heartbeat.
    pub last_seen: Timestamp,
    /// Whether it is the one that read this status.
    pub is_self: bool,
}

/// The right to run a job, which one replica has at a time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lease {
    /// The job's name.
    pub job: String,
    /// A replica's id, a slash and the number of the acquisition; or the name of a Java node.
    pub holder: String,
    /// When it was acquired.
    pub since: Timestamp,
    /// When it ends unless it is renewed.
    pub until: Timestamp,
}

/// The unfinished durable calls of one executor, on all replicas.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Queue {
    /// The executor's name. The calls of a function that this build lacks are listed separately, as
    /// `unknown function: <name>`.
    pub executor: String,
    /// Calls that no replica has claimed, delayed ones and those between attempts included.
    pub waiting: u64,
    /// Those of them that `max_concurrency` or `rate_limit` keeps from starting.
    pub limited: u64,
    /// Calls that a replica has claimed.
    pub running: u64,
    /// Calls that are kept until they are requeued or discarded.
    pub dead: u64,
    /// For how long the first waiting call has been due; `None` if none is due.
    pub oldest_waiting: Option<Duration>,
}

/// An attempt at a durable call that returned an error, panicked or timed out. See
/// [`ClusterHandle::list_failed_attempts`](super::ClusterHandle::list_failed_attempts).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FailedAttempt {
    /// Its number, from 1.
    pub attempt: u32,
    /// When it ended, by its replica's clock.
    pub failed_at: Timestamp,
    /// The replica that ran it.
    pub replica_id: String,
    /// Its error, up to 8 KiB.
    pub error: String,
}

impl FailedAttempt {
    #[doc(hidden)]
    pub fn new(attempt: u32, failed_at: Timestamp, replica_id: String, error: String) -> Self {
        Self { attempt, failed_at, replica_id, error }
    }
}

/// A durable call that has used up its attempts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeadCall {
    /// What [`ClusterHandle::requeue`](super::ClusterHandle::requeue) takes.
    pub id: String,
    /// The function's stored name.
    pub function: String,
    /// How often it was started.
    pub attempts: u32,
    /// Why the last attempt failed.
    pub error: String,
    /// When it became dead.
    pub died_at: Option<Timestamp>,
}
