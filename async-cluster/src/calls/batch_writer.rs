//! Stores each `Batch` in a transaction of its own, through any outage of the database.

use std::sync::Arc;
use std::time::Duration;

use springtide::cluster::backend::{NewBatch, StoreReply};
use springtide::cluster::{ClusterError, ClusterErrorKind};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, sleep};

use super::buffer::CallBuffer;
use super::writer::AWAIT_TIMEOUT;
use crate::arguments::compute_encoded_size;
use crate::context::{Context, create_shutdown_error};
use crate::database::{ErrorClass, classify_error, describe_error, wrap_write_error};
use crate::health::Backoff;
use crate::store::batch_insert::{BatchResult, BatchRows};

const MAX_ARGUMENT_BYTES: usize = 256 << 20;
/// The memory that a buffered member takes beyond its arguments.
const MEMBER_OVERHEAD: usize = 256;
const OPERATION: &str = "store batches";
const OUTAGE_CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// Dropping it before [`store`](Self::store) has ended replies with an error.
pub(crate) struct BufferedBatch {
    rows: BatchRows,
    reply: Option<Box<dyn StoreReply>>,
    created_at: Instant,
    _memory_permit: OwnedSemaphorePermit,
}

fn sum_argument_sizes(batch: &NewBatch) -> usize {
    batch.members.iter().map(|call| compute_encoded_size(&call.arguments)).sum()
}

fn create_error(kind: ClusterErrorKind, reason: &str) -> ClusterError {
    ClusterError::new(kind, format!("could not store a batch: {reason}"))
}

pub(crate) fn check_batch(batch: &NewBatch) -> Result<(), ClusterError> {
    let size = sum_argument_sizes(batch);
    if size <= MAX_ARGUMENT_BYTES {
        return Ok(());
    }
    let reason = format!(
        "its members' arguments are {size} bytes as JSON, and the limit is {MAX_ARGUMENT_BYTES}; \
         pass references to the data"
    );
    Err(create_error(ClusterErrorKind::Unstorable, &reason))
}

impl BufferedBatch {
    /// If `buffer` is full, replies with an error instead.
    pub(crate) fn new(
        batch: NewBatch,
        reply: Box<dyn StoreReply>,
        buffer: &CallBuffer,
    ) -> Option<Self> {
        let size = sum_argument_sizes(&batch) + (batch.members.len() + 1) * MEMBER_OVERHEAD;
        let Some(permit) = buffer.reserve_memory(size) else {
            let reason = "1 GiB of calls is already waiting for the database; await batches, so \
                 that they are made no faster than they are stored";
            reply.send(Err(create_error(ClusterErrorKind::Overloaded, reason)));
            return None;
        };
        let (rows, created_at) = (BatchRows::new(batch), Instant::now());
        Some(Self { rows, reply: Some(reply), created_at, _memory_permit: permit })
    }

    pub(crate) async fn store(mut self, context: Arc<Context>, buffer: Arc<CallBuffer>) {
        let mut backoff = Backoff::default();
        let result = loop {
            let permit = tokio::select! {
                biased;
                permit = buffer.batch_writers.acquire() => permit,
                outage = self.wait_for_timeout(&context) => {
                    let reason = format!("the cluster {outage}; {}", self.describe_state());
                    break Err(create_error(ClusterErrorKind::Database, &reason));
                }
            };
            let error = match self.try_store(&context).await {
                Ok(result) => break result,
                Err(error) => error,
            };
            drop(permit);
            if classify_error(&error) == ErrorClass::InvalidData || self.has_timed_out() {
                let cause = describe_error("store a batch", &error);
                let message = format!("{cause}; {}", self.describe_state());
                break Err(wrap_write_error(context.database.get_dialect(), message, error.into()));
            }
            context.health.record_error(OPERATION, &error);
            backoff.sleep().await;
        };
        context.health.record_success(OPERATION);
        context.signals.poll_requested.notify_one();
        if let Some(reply) = self.reply.take() {
            reply.send(result);
        }
    }

    async fn try_store(&mut self, context: &Context) -> sqlx::Result<BatchResult> {
        let mut transaction = context.database.begin().await?;
        let result = match self.rows.insert(&mut transaction.as_session()).await {
            Ok(result) => result,
            Err(error) => return Err(transaction.abort(error).await),
        };
        if result.as_ref().is_ok_and(|result| result.is_new) {
            self.rows.may_be_stored = true;
            transaction.commit_and_notify(&context.replica_id).await?;
        } else {
            transaction.roll_back().await?;
        }
        Ok(result)
    }

    fn has_timed_out(&self) -> bool {
        self.created_at.elapsed() >= AWAIT_TIMEOUT
            && self.reply.as_ref().is_some_and(|reply| reply.is_awaited())
    }

    /// Returns the outage's description once the batch has timed out during one. Without an outage,
    /// waiting for other batches has no timeout.
    async fn wait_for_timeout(&self, context: &Context) -> String {
        loop {
            sleep(OUTAGE_CHECK_INTERVAL).await;
            if let Some(error) = context.health.get_first_error().filter(|_| self.has_timed_out()) {
                return error;
            }
        }
    }

    fn describe_state(&self) -> &'static str {
        if self.rows.may_be_stored { "it may have been stored" } else { "it was not stored" }
    }
}

impl Drop for BufferedBatch {
    fn drop(&mut self) {
        if let Some(reply) = self.reply.take() {
            let reason = format!("{}; {}", create_shutdown_error(), self.describe_state());
            reply.send(Err(create_error(ClusterErrorKind::NotRunning, &reason)));
        }
    }
}
