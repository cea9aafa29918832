//! Why a job could not be scheduled or controlled.

/// Why the scheduler refused a request.
///
/// ```
/// use springtide::{ScheduleError, trigger::FixedRate};
///
/// # let runtime = springtide::Runtime::builder().start()?;
/// let zero_period = FixedRate::new(std::time::Duration::ZERO);
/// let error = runtime.scheduler().schedule_blocking("poll", zero_period, |_| ()).unwrap_err();
/// assert!(matches!(error, ScheduleError::Invalid(_)));
/// # Ok::<(), anyhow::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ScheduleError {
    /// A job that is still scheduled has this name.
    #[error(
        "there is already a job named `{0}`; choose another name, or cancel or reschedule that job"
    )]
    DuplicateName(String),
    /// A trigger or an option cannot work. The text names the cause and the fix.
    #[error("{0}")]
    Invalid(String),
    /// The named job was cancelled, or has had its last run.
    #[error("job `{0}` was cancelled or has had its last run; schedule it again")]
    Ended(String),
    /// The runtime is shutting down.
    #[error("the runtime is shutting down, so no more runs start")]
    ShuttingDown,
}
