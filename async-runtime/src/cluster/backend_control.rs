//! The part of [`backend`](super::backend) that finds and controls calls, and stores batches.

use super::backend::{BackendFuture, NewCall, StoreReply};
use super::call_info::{BatchInfo, CallInfo, FunctionCounts};
use super::error::ClusterError;
use super::filter::CallFilter;
use super::status::DeadCall;
use crate::task::Progress;

/// A method without a description implements that of `ClusterHandle` with the same name.
#[expect(missing_docs, reason = "`ClusterHandle` describes them")]
pub trait CallControl {
    fn list_calls(&self, filter: CallFilter) -> BackendFuture<'_, Vec<CallInfo>>;
    fn count_calls(&self, filter: CallFilter) -> BackendFuture<'_, u64>;
    fn find_call(&self, id: &str) -> BackendFuture<'_, Option<CallInfo>>;
    /// See `ClusterHandle::dead_calls`.
    fn list_dead_calls(&self, limit: usize) -> BackendFuture<'_, Vec<DeadCall>>;

    /// False if the call is not stored, or is in a state to which `action` does not apply.
    fn change_call(&self, id: &str, action: CallAction) -> BackendFuture<'_, bool>;
    /// Applies `action` to the calls that `filter` matches, and returns how many it changed.
    fn change_calls(&self, filter: CallFilter, action: CallAction) -> BackendFuture<'_, u64>;
    /// See `ClusterHandle::get_progress`.
    fn read_progress(&self, id: &str) -> BackendFuture<'_, Option<Progress>>;

    /// The call's progress once that differs from `last`, or `None` if it finishes first.
    fn wait_for_progress<'a>(
        &'a self,
        id: &'a str,
        last: Option<Progress>,
    ) -> BackendFuture<'a, Option<Progress>>;

    fn pause_function<'a>(&'a self, name: &'a str) -> BackendFuture<'a, ()>;
    fn resume_function<'a>(&'a self, name: &'a str) -> BackendFuture<'a, bool>;
    fn list_paused_functions(&self) -> BackendFuture<'_, Vec<String>>;
    fn count_calls_by_function(&self) -> BackendFuture<'_, Vec<FunctionCounts>>;

    /// Refuses a batch that is over a limit. Each of its calls has been checked.
    ///
    /// # Errors
    ///
    /// Names the limit.
    fn check_batch(&self, batch: &NewBatch) -> Result<(), ClusterError>;
    /// Starts to store a batch that has been checked.
    fn store_batch(&self, batch: NewBatch, reply: Box<dyn StoreReply>);
    fn list_batches(&self, cursor: Option<&str>, limit: usize)
    -> BackendFuture<'_, Vec<BatchInfo>>;
    fn find_batch(&self, id: &str) -> BackendFuture<'_, Option<BatchInfo>>;
    fn cancel_batch(&self, id: &str) -> BackendFuture<'_, bool>;
}

/// A change to stored calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallAction {
    /// For unfinished calls.
    Cancel,
    /// For dead calls.
    Requeue,
    /// For dead calls.
    Discard,
}

/// Members that are about to be stored.
#[derive(Debug)]
pub struct NewBatch {
    /// The batch that they join.
    pub target: BatchTarget,
    /// In the order in which they were added.
    pub members: Vec<NewCall>,
}

/// See [`NewBatch::target`].
#[derive(Debug)]
#[expect(missing_docs, reason = "the variants describe their fields")]
pub enum BatchTarget {
    /// A batch that is stored with the members.
    New { continuation: Option<Box<NewCall>> },
    /// The batch of the unfinished call `member_id`.
    Existing { member_id: String },
}
