//! The cluster, as one replica sees it.

use std::fmt;
use std::sync::Arc;

use serde::de::DeserializeOwned;

use super::backend::{Backend, CallAction};
use super::call_info::FunctionCounts;
use super::codec::decode;
use super::error::{ClusterError, ClusterErrorKind};
use super::propagator::Propagators;
use super::result_wait::wait_for_result;
use super::status::{ClusterStatus, DeadCall, FailedAttempt};
use super::suspension::Suspensions;
use crate::task::Progress;

/// Reads the cluster's status and controls its stored work. From [`Handle::cluster`](crate::Handle::cluster).
///
/// ```
/// async fn requeue_all(runtime: &springtide::Handle) -> Result<(), springtide::cluster::ClusterError> {
///     let Some(cluster) = runtime.cluster() else { return Ok(()) };
///     for call in cluster.dead_calls(100).await? {
///         println!("{} failed {} times: {}", call.function, call.attempts, call.error);
///         cluster.requeue(&call.id).await?;
///     }
///     Ok(())
/// }
/// ```
#[derive(Clone)]
pub struct ClusterHandle {
    pub(super) backend: Arc<dyn Backend>,
    pub(super) suspensions: Arc<Suspensions>,
    pub(super) propagators: Arc<Propagators>,
}

impl ClusterHandle {
    #[doc(hidden)]
    pub fn get_backend(&self) -> &dyn Backend {
        &*self.backend
    }

    /// This replica's id, as in [`Replica::id`](super::Replica::id).
    pub fn replica_id(&self) -> &str {
        self.backend.get_replica_id()
    }

    /// Why this replica cannot use the database at present, if it cannot. It keeps retrying.
    pub fn problem(&self) -> Option<String> {
        self.backend.get_problem()
    }

    /// Reads the replicas, the leases and the queues.
    ///
    /// # Errors
    ///
    /// If the database does not respond, or the runtime has shut down.
    pub async fn status(&self) -> Result<ClusterStatus, ClusterError> {
        Ok(self.read_status_and_counts().await?.0)
    }

    /// The results of [`status`](Self::status) and
    /// [`count_calls_by_function`](Self::count_calls_by_function), from one count of the calls.
    ///
    /// ```
    /// async fn print_load(cluster: &springtide::cluster::ClusterHandle) -> anyhow::Result<()> {
    ///     let (status, functions) = cluster.read_status_and_counts().await?;
    ///     let ready_count: u64 = functions.iter().map(|counts| counts.ready).sum();
    ///     println!("{ready_count} calls are ready for {} replicas", status.replicas.len());
    ///     Ok(())
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// As `status`.
    pub async fn read_status_and_counts(
        &self,
    ) -> Result<(ClusterStatus, Vec<FunctionCounts>), ClusterError> {
        self.backend.read_status().await
    }

    /// At most `limit` dead calls, the most recent first.
    ///
    /// # Errors
    ///
    /// If the database does not respond, or the runtime has shut down.
    pub async fn dead_calls(&self, limit: usize) -> Result<Vec<DeadCall>, ClusterError> {
        self.backend.list_dead_calls(limit).await
    }

    /// Makes a dead call wait again, with all its attempts. False if no dead call has this id.
    ///
    /// # Errors
    ///
    /// If the database does not respond, or the runtime has shut down.
    pub async fn requeue(&self, id: &str) -> Result<bool, ClusterError> {
        self.backend.change_call(id, CallAction::Requeue).await
    }

    /// Deletes a dead call, which frees its key. False if no dead call has this id.
    ///
    /// # Errors
    ///
    /// If the database does not respond, or the runtime has shut down.
    pub async fn discard(&self, id: &str) -> Result<bool, ClusterError> {
        self.backend.change_call(id, CallAction::Discard).await
    }

    /// The failed attempts of a call, the oldest first: its first, and its latest nine.
    ///
    /// ```
    /// async fn explain(cluster: &springtide::cluster::ClusterHandle, id: &str) -> anyhow::Result<()> {
    ///     for failed in cluster.list_failed_attempts(id).await? {
    ///         println!("attempt {} at {}: {}", failed.attempt, failed.failed_at, failed.error);
    ///     }
    ///     Ok(())
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// If no stored call has this id, or the database fails.
    pub async fn list_failed_attempts(&self, id: &str) -> Result<Vec<FailedAttempt>, ClusterError> {
        let create_error =
            || ClusterError::new(ClusterErrorKind::NotFound, format!("there is no call {id:?}"));
        Ok(self.find_call(id).await?.ok_or_else(create_error)?.failed_attempts)
    }

    /// What a call's current or final attempt last passed to
    /// [`CallContext::report_progress`](crate::CallContext::report_progress). Reports are stored
    /// four times a second.
    ///
    /// # Errors
    ///
    /// If the database fails.
    pub async fn get_progress(&self, id: &str) -> Result<Option<Progress>, ClusterError> {
        self.backend.read_progress(id).await
    }

    /// Waits for the value of the call with this [`id`](super::StoredCall::id), whichever replica
    /// stored it. It waits through retries and database outages, so give it a timeout. On an
    /// executor that runs durable functions, the calling task holds no permit meanwhile.
    ///
    /// # Errors
    ///
    /// If the call is dead, cancelled or not stored, its value is not a `T`, the wait is a
    /// [deadlock](ClusterErrorKind::Deadlock), or the runtime shuts down.
    pub async fn result<T: DeserializeOwned>(&self, id: &str) -> Result<T, ClusterError> {
        let json = self.suspensions.run_suspended(wait_for_result(&*self.backend, id)).await?;
        decode(&json).map_err(|error| {
            let message = format!(
                "call {id} succeeded, but its result is not a `{}`: {error}",
                std::any::type_name::<T>()
            );
            ClusterError::new(ClusterErrorKind::Unstorable, message)
        })
    }
}

impl fmt::Debug for ClusterHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClusterHandle")
            .field("replica_id", &self.replica_id())
            .finish_non_exhaustive()
    }
}
