//! The periodic work on claimed calls: releasing those that do not start, storing their progress,
//! stopping cancelled ones, and reconciling them with the database.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::claims::Attempt;
use super::consumer::Consumer;
use crate::context::PollTimer;
use crate::store::cancel::list_requested_ids;
use crate::store::claim::{filter_claimed_ids, list_claimed_ids};
use crate::store::history::write_progress;
use crate::time::sleep;

const PROGRESS_INTERVAL: Duration = Duration::from_millis(250);
const CANCELLATION_INTERVAL: Duration = Duration::from_millis(500);
const START_CHECK_INTERVAL: Duration = Duration::from_millis(250);

/// Runs until it is dropped.
pub(crate) async fn run(consumer: Arc<Consumer>) {
    tokio::join!(
        release_unstarted_calls(&consumer),
        audit_periodically(&consumer),
        store_progress(&consumer),
        poll_cancellations(&consumer)
    );
}

async fn store_progress(consumer: &Consumer) {
    let context = &consumer.context;
    let mut timer = PollTimer::new(&context.database);
    loop {
        wait_for_next_check(consumer, &mut timer, PROGRESS_INTERVAL).await;
        let find_change = |(id, attempt): (&String, &Attempt)| {
            let progress = attempt.token.get_progress()?;
            (attempt.stored_progress.as_deref() != Some(&progress)).then(|| (id.clone(), progress))
        };
        let reports: Vec<_> =
            consumer.claims.lock().attempts.iter().filter_map(find_change).collect();
        if reports.is_empty() {
            continue;
        }
        // Excludes the acknowledger, which locks the same rows in another order.
        let _audit_guard = consumer.audit_lock.write().await;
        if let Err(error) = write_progress(&context.database, &context.replica_id, &reports).await {
            tracing::debug!(%error, "could not store the progress of durable calls");
            continue;
        }
        let mut claims = consumer.claims.lock();
        for (id, progress) in reports {
            if let Some(attempt) = claims.attempts.get_mut(&id) {
                attempt.stored_progress = Some(Box::new(progress));
            }
        }
    }
}

async fn poll_cancellations(consumer: &Consumer) {
    let context = &consumer.context;
    let mut timer = PollTimer::new(&context.database);
    loop {
        timer.wait(context.database.select_batching_delay(CANCELLATION_INTERVAL)).await;
        let is_idle = consumer.claims.lock().attempts.is_empty();
        let result = if is_idle {
            Ok(Vec::new())
        } else {
            list_requested_ids(&context.database, &context.replica_id).await
        };
        let ids = context.health.record("read cancellations", result);
        consumer.stop_cancelled_attempts(&ids.unwrap_or_default());
    }
}

/// A running call can report progress without changing the database.
async fn wait_for_next_check(consumer: &Consumer, timer: &mut PollTimer, interval: Duration) {
    let has_attempts = !consumer.claims.lock().attempts.is_empty();
    if has_attempts { sleep(interval).await } else { timer.wait(interval).await }
}

async fn release_unstarted_calls(consumer: &Consumer) {
    let stopping = &consumer.context.signals.stopping;
    let mut timer = PollTimer::new(&consumer.context.database);
    while !stopping.is_cancelled() {
        stopping.run_until_cancelled(timer.wait(START_CHECK_INTERVAL)).await;
        if !stopping.is_cancelled() {
            consumer.claims.lock().release_unstarted_calls(false, Instant::now());
            consumer.acknowledgement_queued.notify_one();
        }
    }
    consumer.claims.lock().release_unstarted_calls(true, Instant::now());
    consumer.acknowledgement_queued.notify_one();
}

async fn audit_periodically(consumer: &Consumer) {
    let context = &consumer.context;
    loop {
        sleep(context.settings.get_heartbeat_interval()).await;
        context.health.record("audit its claims", audit_claims(consumer).await);
    }
}

/// Listing the claims is slow while PostgreSQL cannot vacuum, so claims and acknowledgements
/// continue meanwhile. They wait only while the differences are read again by primary key.
async fn audit_claims(consumer: &Consumer) -> sqlx::Result<()> {
    let (database, replica_id) = (&consumer.context.database, &consumer.context.replica_id);
    let mut suspect_ids: HashSet<_> =
        list_claimed_ids(database, replica_id).await?.into_iter().collect();
    for id in consumer.claims.lock().attempts.keys() {
        if !suspect_ids.remove(id) {
            suspect_ids.insert(id.clone());
        }
    }
    if suspect_ids.is_empty() {
        return Ok(());
    }
    let _audit_guard = consumer.audit_lock.write().await;
    let ids: Vec<_> = suspect_ids.iter().map(String::as_str).collect();
    let mut unknown_ids: HashSet<_> =
        filter_claimed_ids(database, replica_id, &ids).await?.into_iter().collect();
    let mut claims = consumer.claims.lock();
    for (id, attempt) in claims.attempts.iter().filter(|(id, _)| suspect_ids.contains(*id)) {
        if !unknown_ids.remove(id) && !attempt.token.is_cancelled() {
            let function = consumer.get_function_name(attempt.function_index);
            tracing::warn!(
                function,
                id,
                "another replica has taken over a durable call; cancelling it here"
            );
            attempt.token.cancel();
        }
    }
    for outcome in claims.acknowledgements.iter() {
        unknown_ids.remove(&outcome.row.id);
    }
    // These were claimed by a transaction whose response was lost.
    for id in unknown_ids {
        claims.queue_release(id, None, 0);
        consumer.acknowledgement_queued.notify_one();
    }
    Ok(())
}
