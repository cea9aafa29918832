//! Finds and controls stored calls, functions and batches.

use super::backend::CallAction;
use super::call::StoredCall;
use super::call_info::{BatchInfo, CallInfo, FunctionCounts};
use super::error::ClusterError;
use super::filter::CallFilter;
use super::handle::ClusterHandle;
use crate::task::{Progress, ProgressStream};

impl ClusterHandle {
    /// One page of the calls that `filter` matches, the newest first. Only the last page has
    /// fewer calls than the filter's limit. Its cost does not grow with the number of stored calls.
    ///
    /// ```
    /// use springtide::cluster::{CallFilter, CallState, ClusterHandle};
    ///
    /// async fn print_dead_calls(cluster: &ClusterHandle) -> anyhow::Result<()> {
    ///     let mut filter = CallFilter::default().with_state(CallState::Dead);
    ///     loop {
    ///         let page = cluster.list_calls(filter.clone()).await?;
    ///         let Some(last) = page.last() else { return Ok(()) };
    ///         filter = filter.with_cursor(&last.id);
    ///         page.iter().for_each(|call| println!("{}({})", call.function, call.arguments));
    ///     }
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// If the limit is over 1,000, the cursor or the batch's id is malformed, or the database fails.
    pub async fn list_calls(&self, filter: CallFilter) -> Result<Vec<CallInfo>, ClusterError> {
        self.backend.list_calls(filter).await
    }

    /// The number of calls that `filter` matches, on all pages. It reads each of them.
    ///
    /// # Errors
    ///
    /// If the batch's id is malformed, or the database fails.
    pub async fn count_calls(&self, filter: CallFilter) -> Result<u64, ClusterError> {
        self.backend.count_calls(filter).await
    }

    /// The stored call with this id, in any state.
    ///
    /// ```
    /// async fn print_call(cluster: &springtide::cluster::ClusterHandle, id: &str) -> anyhow::Result<()> {
    ///     if let Some(call) = cluster.find_call(id).await? {
    ///         println!("{} is {} after {} attempts", call.function, call.state, call.attempts);
    ///     }
    ///     Ok(())
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// If the database fails.
    pub async fn find_call(&self, id: impl AsRef<str>) -> Result<Option<CallInfo>, ClusterError> {
        self.backend.find_call(id.as_ref()).await
    }

    /// Cancels a call, which frees its unique key. False if it has finished or is not stored.
    ///
    /// A waiting call never runs. A running one is stopped within 2 s on whichever replica, as by
    /// [`TaskHandle::cancel`](crate::TaskHandle::cancel), and is not retried. If it ends before
    /// that, it can still succeed or die.
    ///
    /// ```standalone_crate
    /// #[springtide::async_task(durable)]
    /// async fn remind(order: u64) {}
    ///
    /// async fn remind_and_cancel(cluster: &springtide::cluster::ClusterHandle) -> anyhow::Result<()> {
    ///     let reminder = remind(7).delay(std::time::Duration::from_hours(1)).await?;
    ///     assert!(cluster.cancel_call(reminder.id()).await?);
    ///     assert!(reminder.result().await.unwrap_err().is_cancelled());
    ///     Ok(())
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// If the database fails.
    pub async fn cancel_call(&self, id: impl AsRef<str>) -> Result<bool, ClusterError> {
        self.backend.change_call(id.as_ref(), CallAction::Cancel).await
    }

    /// [Cancels](Self::cancel_call) the unfinished calls that `filter` matches, on all pages, and
    /// returns their number. Each transaction changes at most 500 calls.
    ///
    /// ```
    /// use springtide::cluster::{CallFilter, ClusterError, ClusterHandle};
    ///
    /// async fn cancel_deliveries(cluster: &ClusterHandle, tenant_id: u64) -> Result<u64, ClusterError> {
    ///     cluster.cancel_calls(CallFilter::default().with_function("deliver").with_key(tenant_id)).await
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// If the batch's id is malformed, or the database fails. The completed transactions then
    /// stay in effect, and repeating the operation changes the remaining calls.
    pub async fn cancel_calls(&self, filter: CallFilter) -> Result<u64, ClusterError> {
        self.backend.change_calls(filter, CallAction::Cancel).await
    }

    /// Like [`cancel_calls`](Self::cancel_calls), but [requeues](Self::requeue) the dead calls.
    ///
    /// # Errors
    ///
    /// As `cancel_calls`.
    pub async fn requeue_calls(&self, filter: CallFilter) -> Result<u64, ClusterError> {
        self.backend.change_calls(filter, CallAction::Requeue).await
    }

    /// Like [`cancel_calls`](Self::cancel_calls), but [discards](Self::discard) the dead calls.
    ///
    /// # Errors
    ///
    /// As `cancel_calls`.
    pub async fn discard_calls(&self, filter: CallFilter) -> Result<u64, ClusterError> {
        self.backend.change_calls(filter, CallAction::Discard).await
    }

    /// Stops every replica from starting the calls of a durable function, also after a restart,
    /// until it is resumed. Calls are still stored, and running ones finish.
    ///
    /// ```
    /// async fn migrate(cluster: &springtide::cluster::ClusterHandle) -> anyhow::Result<()> {
    ///     cluster.pause_function("deliver").await?;
    ///     assert_eq!(cluster.list_paused_functions().await?, ["deliver"]);
    ///     cluster.resume_function("deliver").await?;
    ///     Ok(())
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// If `name` is the stored name neither of a durable function of this build nor of a stored
    /// call's function, or the database fails.
    pub async fn pause_function(&self, name: impl AsRef<str>) -> Result<(), ClusterError> {
        self.backend.pause_function(name.as_ref()).await
    }

    /// Reverses [`pause_function`](Self::pause_function), and returns whether it was paused.
    ///
    /// # Errors
    ///
    /// As `pause_function`, unless the function is paused.
    pub async fn resume_function(&self, name: impl AsRef<str>) -> Result<bool, ClusterError> {
        self.backend.resume_function(name.as_ref()).await
    }

    /// The stored names of the paused functions, in order.
    ///
    /// # Errors
    ///
    /// If the database fails.
    pub async fn list_paused_functions(&self) -> Result<Vec<String>, ClusterError> {
        self.backend.list_paused_functions().await
    }

    /// The counts of each durable function that this build has, that is paused, or that has
    /// unfinished or dead calls, in the order of their names.
    ///
    /// ```
    /// async fn print_backlogs(cluster: &springtide::cluster::ClusterHandle) -> anyhow::Result<()> {
    ///     for counts in cluster.count_calls_by_function().await? {
    ///         println!("{}: {} ready, {} dead", counts.function, counts.ready, counts.dead);
    ///     }
    ///     Ok(())
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// If the database fails.
    pub async fn count_calls_by_function(&self) -> Result<Vec<FunctionCounts>, ClusterError> {
        self.backend.count_calls_by_function().await
    }

    /// At most `limit` batches, the newest first. `cursor` is the last id of the previous page.
    ///
    /// ```
    /// async fn print_batches(cluster: &springtide::cluster::ClusterHandle) -> anyhow::Result<()> {
    ///     for batch in cluster.list_batches(None, 20).await? {
    ///         println!("{}: {} of {} left", batch.id, batch.count_unfinished(), batch.total);
    ///     }
    ///     Ok(())
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// If `limit` is over 1,000, `cursor` is malformed, or the database fails.
    pub async fn list_batches(
        &self,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<Vec<BatchInfo>, ClusterError> {
        self.backend.list_batches(cursor, limit).await
    }

    /// The batch with this id, until it is pruned.
    ///
    /// # Errors
    ///
    /// If the database fails.
    pub async fn find_batch(&self, id: impl AsRef<str>) -> Result<Option<BatchInfo>, ClusterError> {
        self.backend.find_batch(id.as_ref()).await
    }

    /// [Cancels](Self::cancel_call) the unfinished members of a batch, and refuses further ones.
    /// False if the batch has finished or is not stored.
    ///
    /// The continuation then runs, and can read [`BatchInfo::is_cancelled`]. To prevent that, first
    /// pass the same id to `cancel_call`.
    ///
    /// # Errors
    ///
    /// If the database fails. Repeating the operation then cancels the remaining members.
    pub async fn cancel_batch(&self, id: impl AsRef<str>) -> Result<bool, ClusterError> {
        self.backend.cancel_batch(id.as_ref()).await
    }

    /// The progress of the call with this id, on whichever replica: the current report, and then
    /// the latest one whenever it has changed. The stream ends when the call has finished.
    ///
    /// It waits through retries and database outages. It ends with an error if the call is not
    /// stored, or the runtime shuts down.
    ///
    /// ```
    /// async fn print_progress(cluster: &springtide::cluster::ClusterHandle, id: &str) -> anyhow::Result<()> {
    ///     let mut reports = cluster.watch_progress(id);
    ///     while let Some(progress) = reports.next().await.transpose()? {
    ///         println!("{} of {}", progress.completed, progress.total);
    ///     }
    ///     Ok(())
    /// }
    /// ```
    pub fn watch_progress(
        &self,
        id: impl Into<String>,
    ) -> ProgressStream<Result<Progress, ClusterError>> {
        self.clone().watch_progress_after(id.into(), None)
    }

    fn watch_progress_after(
        self,
        id: String,
        last: Option<Progress>,
    ) -> ProgressStream<Result<Progress, ClusterError>> {
        ProgressStream::new(async move {
            let next = self.backend.wait_for_progress(&id, last);
            Some(match self.suspensions.run_suspended(next).await.transpose()? {
                Ok(progress) => {
                    (Ok(progress.clone()), self.watch_progress_after(id, Some(progress)))
                }
                Err(error) => (Err(error), ProgressStream::default()),
            })
        })
    }
}

impl<T> StoredCall<T> {
    /// [`ClusterHandle::watch_progress`] for this call.
    pub fn watch_progress(&self) -> ProgressStream<Result<Progress, ClusterError>> {
        self.cluster.watch_progress(self.id())
    }
}
