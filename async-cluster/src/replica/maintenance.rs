//! Prunes old rows, reports the calls of functions that this build lacks, and unblocks those whose
//! limits have changed.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use crate::context::{Context, PollTimer};
use crate::store::{batches, finished, limits, replicas, search, waits};

/// Runs until it is dropped.
pub(super) async fn run(context: Arc<Context>) {
    let (database, settings) = (&context.database, &context.settings);
    let interval = settings.keep_finished.clamp(Duration::from_secs(1), Duration::from_mins(1));
    let retry_interval = interval.min(settings.get_heartbeat_interval());
    let mut reported_functions = HashSet::new();
    let functions = context.registrations.functions.iter();
    let scopes: Vec<_> =
        functions.map(|it| (it.get_name(), it.get_policy().limit_scope.as_deref())).collect();
    let (mut is_start_up, mut timer) = (true, PollTimer::new(database));
    loop {
        let result = async {
            report_unknown_functions(&context, &mut reported_functions).await?;
            finished::prune_finished_calls(database, settings.keep_finished).await?;
            batches::prune_batches(database, settings.keep_finished).await?;
            replicas::prune_replicas(database, settings.dead_after).await?;
            waits::prune_waits(database).await?;
            limits::repair_blocked_calls(database, &scopes, is_start_up).await
        };
        let has_succeeded = context.health.record("prune finished calls", result.await).is_some();
        is_start_up &= !has_succeeded;
        timer.wait(if has_succeeded { interval } else { retry_interval }).await;
    }
}

/// Reports each function once, until its calls are gone.
async fn report_unknown_functions(
    context: &Context,
    reported: &mut HashSet<String>,
) -> sqlx::Result<()> {
    let waiting = search::list_waiting_functions(&context.database).await?.into_iter();
    let unknown: HashSet<_> = waiting.filter(|name| !context.has_function(name)).collect();
    for name in unknown.difference(reported) {
        let message = format!(
            "stored calls are waiting for a durable function that this build does not have. They \
             are kept for a replica that has it; if it was renamed, give it `name = {name:?}`"
        );
        context.report_function_failure(name, message);
    }
    *reported = unknown;
    Ok(())
}
