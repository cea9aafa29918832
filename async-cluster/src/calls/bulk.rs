//! Cancels, requeues and discards calls, in transactions of a bounded size.

use springtide::cluster::CallState;
use springtide::cluster::backend::CallAction;

use super::batch_queue::count_within_byte_limit;
use super::consumer::Consumer;
use crate::database::{ErrorClass, classify_error};
use crate::store::cancel::{Cancellation, REQUEST_REASON, cancel_calls};
use crate::store::finished::{discard_dead_calls, requeue_dead_calls};
use crate::store::search::Search;

const MAX_STEP_SIZE: usize = 500;
/// PostgreSQL aborts one of two transactions that lock the same calls in different orders.
const MAX_DEADLOCK_RETRIES: u32 = 5;

/// Returns the number of changed calls. It visits each id once, so it terminates even if calls are
/// added meanwhile or become dead again.
pub(crate) async fn change_matching_calls(
    consumer: &Consumer,
    mut search: Search,
    action: CallAction,
) -> sqlx::Result<u64> {
    search.states.retain(|&state| match action {
        CallAction::Cancel => !state.is_finished(),
        CallAction::Requeue | CallAction::Discard => state == CallState::Dead,
    });
    let (includes_running, mut changed_count) = (search.states.contains(&CallState::Running), 0);
    loop {
        let page = search.list_ids(&consumer.context.database, MAX_STEP_SIZE).await?;
        let sizes = page.iter().map(|&(_, size)| usize::try_from(size).unwrap_or_default());
        let count = count_within_byte_limit(sizes);
        let ids: Vec<_> = page.into_iter().take(count).map(|(id, _)| id).collect();
        let Some(last_id) = ids.last() else { return Ok(changed_count) };
        search.continue_after(last_id);
        changed_count += change_calls(consumer, &ids, action, includes_running).await? as u64;
    }
}

/// Applies `action` in one transaction to those of `ids` that are in a state for it.
pub(crate) async fn change_calls(
    consumer: &Consumer,
    ids: &[String],
    action: CallAction,
    includes_running: bool,
) -> sqlx::Result<usize> {
    for _ in 0..MAX_DEADLOCK_RETRIES {
        match try_change_calls(consumer, ids, action, includes_running).await {
            Err(error) if classify_error(&error) == ErrorClass::LockTimeout => {}
            result => return result,
        }
    }
    try_change_calls(consumer, ids, action, includes_running).await
}

async fn try_change_calls(
    consumer: &Consumer,
    ids: &[String],
    action: CallAction,
    includes_running: bool,
) -> sqlx::Result<usize> {
    let (context, mut cancellation) = (&consumer.context, Cancellation::default());
    let mut transaction = context.database.begin().await?;
    let session = &mut transaction.as_session();
    let changed_count = match action {
        CallAction::Cancel => {
            cancellation = cancel_calls(session, ids, includes_running, REQUEST_REASON).await?;
            cancellation.finished_count + cancellation.running_ids.len()
        }
        CallAction::Requeue => requeue_dead_calls(session, ids).await?,
        CallAction::Discard => discard_dead_calls(session, ids).await?,
    };
    if action == CallAction::Requeue || cancellation.has_started_continuation {
        transaction.commit_and_notify(&context.replica_id).await?;
    } else {
        transaction.commit().await?;
    }
    consumer.stop_cancelled_attempts(&cancellation.running_ids);
    context.signals.poll_requested.notify_one();
    context.signals.results_changed.notify_one();
    Ok(changed_count)
}
