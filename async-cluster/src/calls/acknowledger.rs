//! Records the outcomes of attempts in batches.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep_until, timeout_at};

use super::batch_queue::{Batch, MAX_BATCH_SIZE};
use super::claims::PendingOutcome;
use super::consumer::Consumer;
use crate::database::{ErrorClass, classify_error};
use crate::health::Backoff;
use crate::store::acknowledge::{Transition, acknowledge_calls};
use crate::store::limits::insert_outcome_events;

/// Outcomes share a commit by waiting this long after the previous one, unless they fill a batch.
const MIN_COMMIT_INTERVAL: Duration = Duration::from_millis(5);
/// A row that another transaction has locked delays the other outcomes by a few times this.
const LOCK_TIMEOUT: Duration = Duration::from_millis(100);
const REFUSED_TEXT: &str = "the database refused to store the outcome of its attempt";
const OPERATION: &str = "record the outcomes of calls";
const ISOLATED_OPERATION: &str = "record the outcome of one call";

/// Runs until the replica closes and everything that it claimed is acknowledged.
pub(crate) async fn run(consumer: Arc<Consumer>) {
    let closing = &consumer.context.signals.closing;
    let commit_interval = consumer.context.database.select_batching_delay(MIN_COMMIT_INTERVAL);
    let mut backoff = Backoff::default();
    loop {
        let started_at = Instant::now();
        match write_next_batch(&consumer).await {
            Ok(true) => {
                backoff.reset();
                if consumer.claims.lock().acknowledgements.get_ready_count() < MAX_BATCH_SIZE {
                    sleep_until(started_at + commit_interval).await;
                }
            }
            Ok(false) => {
                let is_closing = closing.is_cancelled();
                let retry_at = {
                    let claims = consumer.claims.lock();
                    if is_closing && claims.is_idle() {
                        return;
                    }
                    claims.acknowledgements.get_retry_time()
                };
                let queued = consumer.acknowledgement_queued.notified();
                match retry_at {
                    Some(retry_at) => drop(timeout_at(retry_at, queued).await),
                    None if is_closing => queued.await,
                    None => drop(closing.run_until_cancelled(queued).await),
                }
            }
            Err(error) => {
                consumer.context.health.record_error(OPERATION, &error);
                backoff.sleep().await;
            }
        }
    }
}

/// Returns false if no outcome was due.
async fn write_next_batch(consumer: &Consumer) -> sqlx::Result<bool> {
    let _audit_guard = consumer.audit_lock.read().await;
    let get_size = |outcome: &PendingOutcome| {
        let transition = &outcome.row.transition;
        outcome.argument_size
            + transition.get_result().or(transition.get_error()).map_or(0, str::len)
    };
    let Some(batch) = consumer.claims.lock().acknowledgements.take_batch(Instant::now(), get_size)
    else {
        return Ok(false);
    };
    let result = write_batch(consumer, &batch.items).await;
    let is_outage = result.as_ref().is_err_and(|error| classify_error(error).is_outage());
    consumer.claims.lock().is_acknowledgement_failing = is_outage;
    match result {
        Ok(()) => handle_success(consumer, &batch),
        Err(error) if is_outage => {
            consumer.claims.lock().acknowledgements.restore(batch);
            return Err(error);
        }
        Err(error) => isolate_failure(consumer, batch, &error),
    }
    consumer.context.health.record_success(OPERATION);
    consumer.claim_possible.notify_one();
    Ok(true)
}

async fn write_batch(consumer: &Consumer, items: &[PendingOutcome]) -> sqlx::Result<()> {
    let (database, replica_id) = (&consumer.context.database, &consumer.context.replica_id);
    let rows: Vec<_> = items.iter().map(|outcome| &outcome.row).collect();
    let mut transaction = database.begin_with_lock_timeout(LOCK_TIMEOUT).await?;
    let limited =
        items.iter().filter(|it| it.function_index.is_some_and(|index| consumer.has_limits(index)));
    let limited_ids: Vec<_> = limited.map(|outcome| &*outcome.row.id).collect();
    let write = async {
        insert_outcome_events(&mut transaction.as_session(), &limited_ids).await?;
        acknowledge_calls(&mut transaction.as_session(), replica_id, &rows).await
    };
    let has_started_continuation = match write.await {
        Ok(has_started) => has_started,
        Err(error) => return Err(transaction.abort(error).await),
    };
    if has_started_continuation || rows.iter().any(|row| row.transition == Transition::Release) {
        transaction.commit_and_notify(replica_id).await?;
    } else {
        transaction.commit().await?;
    }
    if has_started_continuation {
        consumer.context.signals.poll_requested.notify_one();
    }
    Ok(())
}

fn handle_success(consumer: &Consumer, batch: &Batch<PendingOutcome>) {
    let (context, mut claims) = (&consumer.context, consumer.claims.lock());
    claims.acknowledgements.record_success();
    for outcome in &batch.items {
        claims.quarantined_id.take_if(|id| *id == outcome.row.id);
        if let Some(index) = outcome.function_index.filter(|&index| consumer.has_limits(index)) {
            claims.functions[index].mark_ready();
        }
        match (&outcome.row.transition, outcome.function_index) {
            (Transition::Release, Some(index)) => claims.functions[index].mark_ready(),
            (Transition::Release | Transition::Retry { .. }, _) => {
                context.signals.poll_requested.notify_one();
            }
            (Transition::Succeed(_) | Transition::Kill { .. }, _) => {}
        }
    }
    let is_recovered = batch.is_deferred && claims.acknowledgements.get_retry_time().is_none();
    drop(claims);
    if is_recovered {
        context.health.record_success(ISOLATED_OPERATION);
    }
    context.signals.results_changed.notify_one();
}

/// An outcome that fails alone is retried without its text, and after that at intervals.
fn isolate_failure(consumer: &Consumer, batch: Batch<PendingOutcome>, error: &sqlx::Error) {
    let was_deferred = batch.is_deferred;
    let isolated = consumer.claims.lock().acknowledgements.isolate_failure(batch);
    let Some(mut outcome) = isolated else { return };
    let is_replaced = !was_deferred
        && classify_error(error) == ErrorClass::InvalidData
        && replace_text(&mut outcome.row.transition);
    if !is_replaced {
        consumer.context.health.record_error(ISOLATED_OPERATION, error);
        return consumer.claims.lock().acknowledgements.defer(outcome, Instant::now());
    }
    if let Some(name) = outcome.function_index.map(|index| consumer.get_function_name(index)) {
        let message = format!("call {}: {REFUSED_TEXT}: {error}", outcome.row.id);
        consumer.context.report_function_failure(name, message);
    }
    (outcome.row.history, outcome.row.progress) = (None, None);
    consumer.claims.lock().acknowledgements.push(outcome);
}

/// Replaces the result or error with [`REFUSED_TEXT`]. False if there is none left to replace.
fn replace_text(transition: &mut Transition) -> bool {
    if transition.get_error() == Some(REFUSED_TEXT) {
        return false;
    }
    match transition {
        Transition::Succeed(result) => *result = Err(REFUSED_TEXT.to_owned()),
        Transition::Retry { error, .. } | Transition::Kill { error } => {
            REFUSED_TEXT.clone_into(error);
        }
        Transition::Release => return false,
    }
    true
}
