//! Inserts buffered calls. Those made at the same time share a statement.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use springtide::cluster::backend::InsertResult;
use tokio::time::{Instant, timeout_at};

use super::batch_queue::{Batch, BatchQueue};
use super::buffer::{BufferedCall, CallBuffer};
use super::consumer::Consumer;
use crate::database::{ErrorClass, Session, classify_error, describe_error, wrap_write_error};
use crate::health::Backoff;
use crate::store::claim::ClaimedCall;
use crate::store::insert::{insert_calls, list_stored_ids};
use crate::store::pause::commit_claims;

/// An awaited call fails after this long without the database. Others stay in the buffer.
pub(super) const AWAIT_TIMEOUT: Duration = Duration::from_secs(10);
/// A key that an open transaction holds delays the other calls by a few times this, once.
const KEY_LOCK_TIMEOUT: Duration = Duration::from_millis(5);
const OPERATION: &str = "store calls";

struct Writer {
    buffer: Arc<CallBuffer>,
    consumer: Arc<Consumer>,
    failing_since: Option<Instant>,
}

/// Runs until the replica closes and the buffer is empty.
pub(crate) async fn run(buffer: Arc<CallBuffer>, consumer: Arc<Consumer>) {
    let context = Arc::clone(&consumer.context);
    let (mut writer, mut backoff) =
        (Writer { buffer, consumer, failing_since: None }, Backoff::default());
    while let Some(mut batch) = writer.wait_for_batch().await {
        let started_at = Instant::now();
        match writer.store_batch(&mut batch.items).await {
            Ok(results) => {
                for (call, result) in batch.items.into_iter().zip(results) {
                    call.send_reply(Ok(result));
                }
                writer.update_queue(BatchQueue::record_success);
            }
            Err(error) if classify_error(&error).is_outage() => {
                context.health.record_error(OPERATION, &error);
                writer.failing_since.get_or_insert(started_at);
                writer.update_queue(|queue| queue.restore(batch));
                writer.fail_expired_calls(error);
                backoff.sleep().await;
                continue;
            }
            Err(error) => writer.isolate_failure(batch, error),
        }
        writer.end_outage();
        backoff.reset();
    }
}

impl Writer {
    fn update_queue<T>(&self, update: impl FnOnce(&mut BatchQueue<BufferedCall>) -> T) -> T {
        update(self.buffer.queue.lock().as_mut().expect("the buffer is open while its writer runs"))
    }

    fn end_outage(&mut self) {
        if self.failing_since.take().is_some() {
            self.consumer.context.health.record_success(OPERATION);
        }
    }

    /// `None` once there will be no more calls.
    async fn wait_for_batch(&mut self) -> Option<Batch<BufferedCall>> {
        let closing = self.consumer.context.signals.closing.clone();
        loop {
            let get_size = |call: &BufferedCall| call.row.arguments.len();
            let (batch, retry_at) = self.update_queue(|queue| {
                (queue.take_batch(Instant::now(), get_size), queue.get_retry_time())
            });
            if batch.is_some() {
                return batch;
            }
            self.end_outage();
            let call_added = self.buffer.call_added.notified();
            if let Some(retry_at) = retry_at {
                drop(timeout_at(retry_at, call_added).await);
            } else if closing.run_until_cancelled(call_added).await.is_none()
                && self.buffer.queue.lock().take_if(|queue| queue.is_empty()).is_some()
            {
                return None;
            }
        }
    }

    /// Inserts `calls`, and starts those for which this replica has capacity. Claiming them in the
    /// insert saves a commit, which is most of the time from a call to its start.
    async fn store_batch(&self, calls: &mut [BufferedCall]) -> sqlx::Result<Vec<InsertResult>> {
        let (consumer, signals) = (&self.consumer, &self.consumer.context.signals);
        let audit_guard = consumer.audit_lock.try_read();
        let can_claim =
            audit_guard.is_ok() && consumer.context.is_alive() && !signals.stopping.is_cancelled();
        let function_indices: Vec<_> =
            calls.iter().map(|call| consumer.find_function_index(call.row.function_name)).collect();
        {
            let (now, mut claims) = (Instant::now(), consumer.claims.lock());
            for (call, function_index) in calls.iter_mut().zip(&function_indices) {
                call.row.is_claimed = can_claim
                    && call.row.is_immediate()
                    && !call.may_be_stored
                    && function_index.is_some_and(|index| claims.reserve_for_new_call(index, now));
            }
        }
        let results = self.insert_batch(calls).await;
        for (index, (call, function_index)) in calls.iter().zip(function_indices).enumerate() {
            let (row, Some(function_index)) = (&call.row, function_index) else { continue };
            let is_inserted = results.as_ref().is_ok_and(|results| results[index].is_new);
            match (row.is_claimed, is_inserted) {
                (true, true) if signals.stopping.is_cancelled() => {
                    consumer.release_call(function_index, row.id.clone(), row.arguments.len());
                }
                (true, true) => {
                    let call = ClaimedCall {
                        id: row.id.clone(),
                        arguments: row.arguments.clone().into_bytes(),
                        context: row.context.clone().map(String::into_bytes),
                        priority: row.priority,
                        ..ClaimedCall::default()
                    };
                    consumer.start_attempt(function_index, call, None);
                }
                (true, false) => {
                    consumer.claims.lock().cancel_reservation(function_index, 1);
                    consumer.acknowledgement_queued.notify_one();
                }
                (false, true) if row.is_immediate() => {
                    consumer.claims.lock().functions[function_index].has_ready_calls = true;
                    consumer.claim_possible.notify_one();
                }
                (false, true) => signals.poll_requested.notify_one(),
                (false, false) => {}
            }
        }
        results
    }

    async fn insert_batch(&self, calls: &mut [BufferedCall]) -> sqlx::Result<Vec<InsertResult>> {
        let context = &self.consumer.context;
        let has_keys = calls.iter().any(|call| call.row.unique_key.is_some());
        let lock_timeout = if has_keys { KEY_LOCK_TIMEOUT } else { Duration::ZERO };
        let begin = context.database.begin_with_lock_timeout(lock_timeout);
        let deadline = self.failing_since.map(|since| since + AWAIT_TIMEOUT);
        let mut transaction = match deadline.filter(|deadline| *deadline > Instant::now()) {
            Some(deadline) => timeout_at(deadline, begin).await.map_err(std::io::Error::from)??,
            None => begin.await?,
        };
        let results = match self.insert_missing_calls(&mut transaction.as_session(), calls).await {
            Ok(results) => results,
            Err(error) => return Err(transaction.abort(error).await),
        };
        let needs_replica = calls.iter().any(|call| !call.row.is_claimed);
        for call in &mut *calls {
            call.may_be_stored = true;
        }
        if calls.iter().any(|call| call.row.is_claimed) {
            let sender_id = needs_replica.then_some(&*context.replica_id);
            self.consumer.set_paused_functions(&commit_claims(transaction, sender_id).await?);
        } else {
            transaction.commit_and_notify(&context.replica_id).await?;
        }
        Ok(results)
    }

    /// Skips the calls that an earlier commit stored, although its response was lost.
    async fn insert_missing_calls(
        &self,
        session: &mut Session<'_>,
        calls: &[BufferedCall],
    ) -> sqlx::Result<Vec<InsertResult>> {
        let mut stored_ids = HashSet::new();
        if calls.iter().any(|call| call.may_be_stored) {
            let ids: Vec<_> = calls.iter().map(|call| &*call.row.id).collect();
            stored_ids.extend(list_stored_ids(session, &ids).await?);
        }
        let missing: Vec<_> = calls
            .iter()
            .map(|call| &call.row)
            .filter(|row| !stored_ids.contains(&row.id))
            .collect();
        let mut results =
            insert_calls(session, &self.consumer.context.replica_id, &missing).await?.into_iter();
        let get_result = |call: &BufferedCall| match stored_ids.take(&call.row.id) {
            Some(id) => Some(InsertResult { id, is_new: true, skipped_count: 0 }),
            None => results.next(),
        };
        Ok(calls.iter().filter_map(get_result).collect())
    }

    /// A call that the database refuses fails. One whose key is locked waits, and delays no other.
    fn isolate_failure(&self, batch: Batch<BufferedCall>, error: sqlx::Error) {
        let Some(call) = self.update_queue(|queue| queue.isolate_failure(batch)) else { return };
        if classify_error(&error) == ErrorClass::InvalidData {
            return self.fail_call(call, &Arc::new(error));
        }
        self.update_queue(|queue| {
            let (function_name, key) = (call.row.function_name, call.row.unique_key.clone());
            queue.defer(call, Instant::now());
            if key.is_some() {
                queue.defer_matching(|other| {
                    other.row.function_name == function_name && other.row.unique_key == key
                });
            }
        });
        self.fail_expired_calls(error);
    }

    /// Withdraws the awaited calls that have waited for [`AWAIT_TIMEOUT`].
    fn fail_expired_calls(&self, error: sqlx::Error) {
        let outage_start =
            self.failing_since.filter(|_| classify_error(&error) != ErrorClass::LockTimeout);
        let is_expired = |call: &BufferedCall| {
            let waiting_since =
                outage_start.map_or(call.created_at, |start| start.max(call.created_at));
            waiting_since.elapsed() >= AWAIT_TIMEOUT && call.is_awaited()
        };
        let expired =
            self.update_queue(|queue| queue.remove_matching(outage_start.is_some(), is_expired));
        let error = Arc::new(error);
        for call in expired {
            self.fail_call(call, &error);
        }
    }

    fn fail_call(&self, call: BufferedCall, error: &Arc<sqlx::Error>) {
        let operation = format!("store a call of `{}`", call.row.function_name);
        let mut message =
            format!("{}; {}", describe_error(&operation, error), call.describe_state());
        if classify_error(error) == ErrorClass::LockTimeout {
            message += ". An open transaction holds its key, or has locked the table";
        }
        let dialect = self.consumer.context.database.get_dialect();
        call.send_reply(Err(wrap_write_error(dialect, message, Arc::clone(error))));
    }
}
