//! Records that this replica is alive, and recovers the calls of those that are not.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use tokio::time::Instant;

use crate::context::Context;
use crate::database::Database;
use crate::health::Backoff;
use crate::store::clock_steps::repair_future_times;
use crate::store::replicas;
use crate::time::{duration_to_millis, sleep_until};

/// Runs until it is dropped. `database` is on the heartbeat's own pool.
pub(super) async fn send_heartbeats(context: Arc<Context>, database: Database) {
    let (interval, mut backoff) = (context.settings.get_heartbeat_interval(), Backoff::default());
    loop {
        database.pool.copy_connect_options(&context.database.pool);
        let sent_at = Instant::now();
        let result = replicas::record_heartbeat(&database, &context.replica_id).await;
        let Some(database_time) = context.health.record("send its heartbeat", result) else {
            backoff.sleep().await;
            continue;
        };
        backoff.reset();
        let was_alive = context.is_alive();
        context.liveness.send_modify(|liveness| {
            liveness.record_heartbeat(Instant::now(), database_time, interval);
        });
        if !was_alive {
            context.signals.poll_requested.notify_one();
        }
        tokio::select! {
            () = sleep_until(sent_at + interval) => {}
            () = context.signals.heartbeat_requested.notified() => {}
        }
    }
}

/// Checks the other replicas after each heartbeat, until it is dropped.
pub(super) async fn monitor_replicas(context: Arc<Context>) {
    let mut heartbeats = context.liveness.subscribe();
    heartbeats.mark_changed();
    let mut needs_repair = false;
    while heartbeats.changed().await.is_ok() {
        let result = check_replicas(&context, &mut needs_repair).await;
        context.health.record("recover calls from dead replicas", result);
    }
}

/// `needs_repair` stays true from a backward step of the clock until every row has been repaired.
async fn check_replicas(context: &Context, needs_repair: &mut bool) -> sqlx::Result<()> {
    let (database, settings) = (&context.database, &context.settings);
    let summary = replicas::read_liveness_summary(database, settings.dead_after).await?;
    context.live_replica_count.store(summary.live_replica_count, Ordering::Relaxed);
    if summary.has_future_times && !*needs_repair {
        tracing::warn!("the database's clock has been set back; adjusting the stored times");
        *needs_repair = true;
    }
    if *needs_repair {
        *needs_repair = !repair_future_times(database).await?;
        context.signals.poll_requested.notify_one();
    }
    if summary.has_orphaned_calls && context.can_take_over(summary.now) {
        let deadline = summary.now + duration_to_millis(settings.get_heartbeat_interval());
        let count =
            replicas::recover_orphaned_calls(database, settings.dead_after, deadline).await?;
        if count > 0 {
            tracing::warn!(count, "the durable calls of a dead replica will run again");
            context.signals.poll_requested.notify_one();
        }
    }
    Ok(())
}
