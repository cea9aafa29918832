//! Durable calls that are stored together, and a call that runs after them.

use std::panic::Location;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::{fmt, thread};

use super::backend::{BatchTarget, InsertResult, NewBatch, NewCall};
use super::call::DurableCall;
use super::call_info::BatchInfo;
use super::error::{ClusterError, ClusterErrorKind};
use super::handle::ClusterHandle;
use super::request::{Origin, StoreRequest, find_cluster};
use crate::context::Handle;
use crate::task::{CallContext, block_on};

/// Durable calls, its *members*, with an optional *continuation*: a call that runs after every
/// member has succeeded, died or been cancelled. No task waits in between.
///
/// All of it is stored or none, when it is first awaited or else when it is dropped. A panic
/// discards it, because it may be incomplete. It takes at most [`MAX_SIZE`](Self::MAX_SIZE)
/// members, with 256 MiB of arguments.
///
/// ```standalone_crate
/// use springtide::cluster::{Batch, ClusterError};
/// use springtide::{CallContext, async_task};
///
/// #[async_task(durable, retry = 5)]
/// async fn bill_tenant(tenant_id: u64) {}
///
/// #[async_task(durable)]
/// async fn send_summary(period: String, #[inject] context: CallContext) -> Result<(), ClusterError> {
///     let batch = context.read_batch().await?;
///     println!("{period}: {} billed, {} failed", batch.succeeded, batch.dead);
///     Ok(())
/// }
///
/// async fn bill_all(period: String) -> Result<(), ClusterError> {
///     let members = (1..=500).map(bill_tenant);
///     Batch::new().add_calls(members).set_continuation(send_summary(period)).await?;
///     Ok(())
/// }
/// ```
pub struct Batch {
    request: StoreRequest<NewBatch>,
}

#[expect(clippy::return_self_not_must_use, reason = "dropping the batch stores it")]
impl Batch {
    /// The most members that one `Batch` takes. Running members can
    /// [add more](CallContext::extend_batch), up to ten times this in all.
    pub const MAX_SIZE: usize = 100_000;

    /// A batch without members. If it gets none, its continuation runs at once.
    #[track_caller]
    pub fn new() -> Self {
        Self::with_target(BatchTarget::New { continuation: None })
    }

    #[track_caller]
    fn with_target(target: BatchTarget) -> Self {
        let caller = Location::caller();
        let origin = Handle::current().map(|runtime| Origin {
            services: Arc::clone(&runtime.0.services),
            function: "Batch".into(),
            executor: "none".into(),
            caller,
        });
        let batch = NewBatch { target, members: Vec::new() };
        let request = find_cluster().map(|cluster| (cluster, batch));
        let request = request.map_err(|reason| create_error(ClusterErrorKind::NotRunning, reason));
        Self { request: StoreRequest::new(request, origin) }
    }

    /// Adds a member, which is then stored only through this batch. If it cannot be stored, neither
    /// is the batch. A call whose [key](DurableCall::unique) is taken is left out, and
    /// [counted](StoredBatch::skipped_count).
    pub fn add_call<T>(self, call: DurableCall<T>) -> Self {
        self.take_call(call, |batch, call| {
            if batch.members.len() == Self::MAX_SIZE {
                return Err(format!(
                    "it has more than {} members; store several batches, or let members add the \
                     rest with `CallContext::extend_batch`",
                    Self::MAX_SIZE
                ));
            }
            batch.members.push(call);
            Ok(())
        })
    }

    /// [`add_call`](Self::add_call) for each of `calls`.
    pub fn add_calls<T>(self, calls: impl IntoIterator<Item = DurableCall<T>>) -> Self {
        calls.into_iter().fold(self, Self::add_call)
    }

    /// Sets the continuation, which is then stored only through this batch, under the batch's id.
    /// It can [read the counts](CallContext::read_batch). A batch has at most one.
    ///
    /// If its [key](DurableCall::unique) is taken, none of the batch is stored, and the result is
    /// the earlier batch.
    pub fn set_continuation<T>(self, call: DurableCall<T>) -> Self {
        self.take_call(call, |batch, call| match &mut batch.target {
            BatchTarget::New { continuation: continuation @ None } => {
                *continuation = Some(Box::new(call));
                Ok(())
            }
            BatchTarget::New { .. } => Err("`set_continuation` was called twice".to_owned()),
            BatchTarget::Existing { .. } => {
                Err("`extend_batch` adds members, and cannot set a continuation".to_owned())
            }
        })
    }

    /// Blocks this thread until the batch is stored. In async code, await it instead.
    ///
    /// # Errors
    ///
    /// If one of its calls cannot be stored, it is too large, the database is unavailable for 10 s,
    /// or no runtime with a cluster is running.
    pub fn join(self) -> Result<StoredBatch, ClusterError> {
        block_on(None, self)
    }

    /// For a back end that stores the batch by other means, and then makes the [`StoredBatch`].
    #[doc(hidden)]
    pub fn into_parts(mut self) -> Result<(ClusterHandle, NewBatch), ClusterError> {
        self.request.take_parts()
    }

    fn take_call<T>(
        mut self,
        call: DurableCall<T>,
        add: impl FnOnce(&mut NewBatch, NewCall) -> Result<(), String>,
    ) -> Self {
        // Also after an error, because a call that is dropped stores itself.
        let parts = call.into_parts();
        self.request.try_update(|batch| {
            let (_, call) = parts.map_err(|error| create_error(error.kind(), &error))?;
            add(batch, call).map_err(|reason| create_error(ClusterErrorKind::Unstorable, reason))
        });
        self
    }
}

fn create_error(kind: ClusterErrorKind, reason: impl fmt::Display) -> ClusterError {
    ClusterError::new(kind, format!("could not store a batch: {reason}"))
}

impl Default for Batch {
    #[track_caller]
    fn default() -> Self {
        Self::new()
    }
}

impl Future for Batch {
    type Output = Result<StoredBatch, ClusterError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.request.poll_response(cx).map_ok(|(_, insert_result)| StoredBatch::new(insert_result))
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        if thread::panicking() {
            drop(self.request.take_parts());
        }
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch").finish_non_exhaustive()
    }
}

/// A [`Batch`] that is in the database.
#[derive(Debug)]
pub struct StoredBatch {
    insert_result: InsertResult,
}

impl StoredBatch {
    #[doc(hidden)]
    pub fn new(insert_result: InsertResult) -> Self {
        Self { insert_result }
    }

    /// The id for [`find_batch`](ClusterHandle::find_batch). It is also the continuation's, so
    /// [`ClusterHandle::result`] waits for that.
    pub fn id(&self) -> &str {
        &self.insert_result.id
    }

    /// False if nothing was stored, because the continuation's [key](DurableCall::unique) is taken.
    pub fn is_new(&self) -> bool {
        self.insert_result.is_new
    }

    /// The number of calls that were left out because their [keys](DurableCall::unique) were taken.
    /// It is zero unless the batch [`is_new`](Self::is_new). After
    /// [`extend_batch`](CallContext::extend_batch), it includes the calls that an earlier attempt
    /// has added.
    pub fn skipped_count(&self) -> usize {
        self.insert_result.skipped_count
    }
}

impl CallContext {
    /// The batch of which this call is a member or the continuation. [`Batch`] has an example.
    ///
    /// # Errors
    ///
    /// If the call belongs to no batch, or the database fails.
    pub async fn read_batch(&self) -> Result<BatchInfo, ClusterError> {
        let cluster = find_cluster()
            .map_err(|reason| ClusterError::new(ClusterErrorKind::NotRunning, reason))?;
        let batch = match cluster.find_call(&self.call_id).await?.and_then(|call| call.batch_id) {
            Some(batch_id) => cluster.find_batch(batch_id).await?,
            None => None,
        };
        batch.ok_or_else(|| {
            let message = format!("call {} belongs to no batch", self.call_id);
            ClusterError::new(ClusterErrorKind::NotFound, message)
        })
    }

    /// [`read_batch`](Self::read_batch) for blocking code.
    ///
    /// # Errors
    ///
    /// As `read_batch`.
    pub fn read_batch_blocking(&self) -> Result<BatchInfo, ClusterError> {
        block_on(None, self.read_batch())
    }

    /// Further members for the batch of this running member. Await them before it returns, so that
    /// the continuation waits for them too. A repeated attempt does not add a call again that an
    /// earlier one has added with the same function and arguments: each call without a
    /// [key](DurableCall::unique) is given one that starts with this member's `call_id`.
    ///
    /// Storing them fails if this call is not an unfinished member, and with
    /// [`ClusterErrorKind::Cancelled`] if the batch was cancelled.
    ///
    /// ```standalone_crate
    /// use springtide::{CallContext, async_task, cluster::ClusterError};
    ///
    /// #[async_task(durable)]
    /// async fn import_row(row: u64) {}
    ///
    /// #[async_task(durable)]
    /// async fn import_page(page: u64, #[inject] context: CallContext) -> Result<(), ClusterError> {
    ///     let rows = page * 100..(page + 1) * 100;
    ///     context.extend_batch().add_calls(rows.map(import_row)).await?;
    ///     Ok(())
    /// }
    /// ```
    #[track_caller]
    pub fn extend_batch(&self) -> Batch {
        Batch::with_target(BatchTarget::Existing { member_id: self.call_id.clone() })
    }
}
