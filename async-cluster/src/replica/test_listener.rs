//! Under a test's clock, wakes the tasks that would otherwise poll.

use std::sync::Arc;

use crate::context::Context;
use crate::database::Simulation;

/// Runs until it is dropped.
pub(super) async fn run(context: Arc<Context>, simulation: Arc<Simulation>) {
    let (mut changes, mut times) = (simulation.changes.subscribe(), simulation.clock.subscribe());
    let signals = &context.signals;
    loop {
        tokio::select! {
            Ok(()) = changes.changed() => {
                signals.poll_requested.notify_one();
                signals.results_changed.notify_one();
                signals.schedule_changed.notify_one();
            }
            Ok(()) = times.changed() => {
                // The heartbeat detects a step of the clock, and is itself a change.
                signals.heartbeat_requested.notify_one();
                signals.job_command_received.notify_one();
            }
        }
    }
}
