//! What a running call can learn about itself, and tell others.

use std::fmt;
use std::sync::{Arc, Weak};

use tokio::sync::watch;

use super::{Call, ProgressStream, TaskHandle};

/// A longer message is truncated.
const MAX_MESSAGE_SIZE: usize = 1024;

/// The current attempt of a call. An `#[async_task]` takes it as an `#[inject]` parameter.
///
/// ```standalone_crate
/// use springtide::{CallContext, async_task};
///
/// #[async_task(retry = 2, backoff = "1ms")]
/// fn import(#[inject] context: CallContext) -> Result<u32, &'static str> {
///     context.report_progress(1, 2, "parsed");
///     if context.attempt < 2 { Err("busy") } else { Ok(context.attempt) }
/// }
///
/// let runtime = springtide::Runtime::builder().start()?;
/// assert_eq!(import().join()?, Ok(2));
/// # Ok::<(), anyhow::Error>(())
/// ```
#[derive(Clone)]
pub struct CallContext {
    /// The number of this attempt, from 1.
    pub attempt: u32,
    /// The same for every attempt. For a durable call it is the stored call's id, and so can be an
    /// idempotency key; otherwise it is a number that is unique in this process.
    pub call_id: String,
    /// The id of the [stored schedule](crate::cluster::ClusterHandle::upsert_schedule) that made
    /// the call, if one did.
    pub schedule_id: Option<String>,
    /// When that schedule's occurrence was due, however late the attempt starts.
    pub planned: Option<jiff::Timestamp>,
    call: Weak<Call>,
}

/// What a call last passed to [`CallContext::report_progress`].
///
/// ```standalone_crate
/// # use springtide::{CallContext, async_task};
/// #[async_task]
/// fn export(#[inject] context: CallContext) {
///     context.report_progress(3, 10, "page 3");
/// }
///
/// let runtime = springtide::Runtime::builder().start()?;
/// if let Some(progress) = export().get_progress() {
///     println!("{} of {}: {}", progress.completed, progress.total, progress.message);
/// }
/// # Ok::<(), anyhow::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Progress {
    /// The units of work that are done.
    pub completed: u64,
    /// The units of work in all.
    pub total: u64,
    /// At most 1,024 bytes.
    pub message: String,
}

pub(super) type ProgressSender = watch::Sender<ProgressState>;

/// The progress of an in-memory call.
pub(super) struct ProgressState {
    latest: Option<Progress>,
    pub(super) has_exited: bool,
}

/// Creates the channel at its first use, so that other calls take no memory for it.
fn get_progress_sender(call: &Call) -> ProgressSender {
    let mut state = call.state.lock();
    let initial = ProgressState { latest: None, has_exited: state.has_exited() };
    let sender = &mut state.links.get_or_insert_default().progress;
    sender.get_or_insert_with(|| watch::Sender::new(initial)).clone()
}

fn watch_progress_after(
    mut receiver: watch::Receiver<ProgressState>,
    last: Option<Progress>,
) -> ProgressStream {
    ProgressStream::new(async move {
        let changed = receiver.wait_for(|state| state.has_exited || state.latest != last);
        let latest = changed.await.ok()?.latest.clone();
        (latest != last).then_some(())?;
        Some((latest.clone()?, watch_progress_after(receiver, latest)))
    })
}

impl CallContext {
    pub(crate) fn new(call: &Arc<Call>) -> Self {
        let stored = call.get_observer().and_then(|observer| observer.get_stored_attempt());
        let (call_id, attempt) =
            stored.unwrap_or_else(|| (call.id.to_string(), call.state.lock().attempt));
        let (schedule_id, planned) =
            call.get_observer().and_then(|observer| observer.get_occurrence()).unzip();
        Self { attempt, call_id, schedule_id, planned, call: Arc::downgrade(call) }
    }

    /// Records how far the call is, without waiting. `message` is truncated to 1,024 bytes.
    pub fn report_progress(&self, completed: u64, total: u64, message: impl Into<String>) {
        let Some(call) = self.call.upgrade() else { return };
        let mut message = message.into();
        message.truncate(message.floor_char_boundary(MAX_MESSAGE_SIZE));
        let progress = Progress { completed, total, message };
        call.get_observer().inspect(|observer| observer.on_progress(progress.clone()));
        get_progress_sender(&call).send_modify(|state| state.latest = Some(progress));
    }
}

impl Call {
    pub(crate) fn get_progress(&self) -> Option<Progress> {
        self.state.lock().links.as_ref()?.progress.as_ref()?.borrow().latest.clone()
    }
}

impl fmt::Debug for CallContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CallContext")
            .field("attempt", &self.attempt)
            .field("call_id", &self.call_id)
            .finish_non_exhaustive()
    }
}

impl<T> TaskHandle<T> {
    /// What the call last reported, until its result is read. [`Progress`] has an example.
    pub fn get_progress(&self) -> Option<Progress> {
        self.get_call()?.get_progress()
    }

    /// The call's current report, and then the latest one whenever it has changed, until the call
    /// ends. The stream does not borrow the handle. [`ProgressStream`] has an example.
    pub fn watch_progress(&self) -> ProgressStream {
        let receiver = self.get_call().map(|call| get_progress_sender(call).subscribe());
        receiver.map(|receiver| watch_progress_after(receiver, None)).unwrap_or_default()
    }
}
