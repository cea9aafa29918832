//! Stored schedules, as they are read.

use std::time::Duration;

use jiff::Timestamp;
use springtide_schedule::{Missed, Overlap};

use super::error::ClusterError;
use super::handle::ClusterHandle;
use crate::scheduler::{JobStatus, TriggerInfo};

const DEFAULT_PAGE_SIZE: usize = 100;

/// A stored schedule at one moment. [`ClusterHandle::list_schedules`] has an example.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ScheduleInfo {
    /// The id that it was stored under.
    pub id: String,
    /// Its trigger. One that this build cannot read is `Custom("unknown")`.
    pub trigger: TriggerInfo,
    /// The name of the durable function that it calls.
    pub function: String,
    /// An object with a member for each parameter.
    pub arguments: serde_json::Value,
    /// See [`ScheduleUpsert::missed`](super::ScheduleUpsert::missed).
    pub missed: Missed,
    /// See [`ScheduleUpsert::overlap`](super::ScheduleUpsert::overlap).
    pub overlap: Overlap,
    /// See [`ScheduleUpsert::jitter`](super::ScheduleUpsert::jitter).
    pub jitter: Duration,
    /// `Scheduled`, `Paused`, or `Finished` once its trigger has no more occurrences.
    pub status: JobStatus,
    /// Its next occurrence, which may be overdue. It is `None` unless the status is `Scheduled`,
    /// and while a fixed delay waits for its call to finish.
    pub next_run: Option<Timestamp>,
    /// The planned time of the last call that it stored.
    pub last_planned: Option<Timestamp>,
    /// The id of that call.
    pub last_call_id: Option<String>,
    /// The calls that it has stored.
    pub call_count: u64,
    /// The occurrences that got no call because the previous call had not finished.
    pub skipped_count: u64,
    /// The occurrences that got no call because no replica was running.
    pub missed_count: u64,
    /// When it was first stored.
    pub created_at: Timestamp,
}

impl ScheduleInfo {
    #[doc(hidden)]
    pub fn new(id: String, trigger: Option<TriggerInfo>, created_at: Timestamp) -> Self {
        Self {
            id,
            trigger: trigger.unwrap_or(TriggerInfo::Custom("unknown")),
            function: String::new(),
            arguments: serde_json::Value::Null,
            missed: Missed::default(),
            overlap: Overlap::default(),
            jitter: Duration::ZERO,
            status: JobStatus::Scheduled,
            next_run: None,
            last_planned: None,
            last_call_id: None,
            call_count: 0,
            skipped_count: 0,
            missed_count: 0,
            created_at,
        }
    }
}

/// One page of stored schedules. [`ClusterHandle::list_schedules`] has an example.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct ScheduleFilter {
    id_prefix: String,
    after: Option<String>,
    limit: usize,
}

impl Default for ScheduleFilter {
    fn default() -> Self {
        Self { id_prefix: String::new(), after: None, limit: DEFAULT_PAGE_SIZE }
    }
}

impl ScheduleFilter {
    /// Only the schedules whose id starts with `prefix`.
    pub fn id_prefix(self, prefix: impl Into<String>) -> Self {
        Self { id_prefix: prefix.into(), ..self }
    }

    /// Only the schedules after `id`, which is the last id of the previous page.
    pub fn after(self, id: impl Into<String>) -> Self {
        Self { after: Some(id.into()), ..self }
    }

    /// The size of the page: 100 unless set, and at most 1,000.
    pub fn limit(self, limit: usize) -> Self {
        Self { limit, ..self }
    }

    /// The smallest id that can match, without a NUL, which no id has and SQL text cannot hold.
    fn find_first_id(&self) -> String {
        let strip = |text: &str| text.split('\0').next().unwrap_or_default().to_owned();
        let successor = self.after.as_deref().map(|id| strip(id) + "\u{1}");
        strip(&self.id_prefix).max(successor.unwrap_or_default())
    }
}

impl ClusterHandle {
    /// One page of the stored schedules, in the byte order of their ids. Its cost does not depend
    /// on how many there are.
    ///
    /// ```
    /// use springtide::cluster::{ClusterHandle, ScheduleFilter};
    ///
    /// async fn print_reports(cluster: &ClusterHandle) -> anyhow::Result<()> {
    ///     let mut filter = ScheduleFilter::default().id_prefix("report/");
    ///     loop {
    ///         let page = cluster.list_schedules(filter.clone()).await?;
    ///         let Some(last) = page.last() else { return Ok(()) };
    ///         filter = filter.after(&last.id);
    ///         for schedule in page {
    ///             println!("{} runs {}", schedule.id, schedule.trigger);
    ///         }
    ///     }
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// If the limit is over 1,000, the database does not respond, or the runtime has shut down.
    pub async fn list_schedules(
        &self,
        filter: ScheduleFilter,
    ) -> Result<Vec<ScheduleInfo>, ClusterError> {
        let mut page = self.backend.list_schedules(filter.find_first_id(), filter.limit).await?;
        page.retain(|schedule| schedule.id.starts_with(&filter.id_prefix));
        Ok(page)
    }

    /// The stored schedule with this id.
    ///
    /// ```
    /// async fn print_next_run(cluster: &springtide::cluster::ClusterHandle) -> anyhow::Result<()> {
    ///     if let Some(schedule) = cluster.find_schedule("report/7").await? {
    ///         println!("{:?}", schedule.next_run);
    ///     }
    ///     Ok(())
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// If the database does not respond, or the runtime has shut down.
    pub async fn find_schedule(
        &self,
        id: impl AsRef<str>,
    ) -> Result<Option<ScheduleInfo>, ClusterError> {
        let id = id.as_ref().to_owned();
        let mut page =
            self.list_schedules(ScheduleFilter::default().id_prefix(&id).limit(1)).await?;
        Ok(page.pop().filter(|schedule| schedule.id == id))
    }
}
