//! Waits for calls that may be doing real I/O. Such a call is indistinguishable from one that waits
//! for a timer, so a call that makes no progress within a timeout counts as the latter.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use super::virtual_clock::{VirtualClock, count_completed_calls};
use crate::context::Handle;
use crate::task::Call;

const CHECK_INTERVAL: Duration = Duration::from_micros(500);

/// A manual clock waits this long at each step in which a call makes no further progress.
const MANUAL_CLOCK_TIMEOUT: Duration = Duration::from_millis(250);
const REAL_CLOCK_TIMEOUT: Duration = Duration::from_secs(1);

/// Longer than a replica takes to claim a call that it has stored.
const CLUSTER_TIMEOUT: Duration = Duration::from_millis(300);

/// A job on the real clock can complete runs indefinitely.
const MAX_CLUSTER_ROUNDS: usize = 10;

/// `clock` is the test's manual clock, or `None` on the real one.
pub(super) async fn wait_for_calls(runtime: &Handle, clock: Option<&VirtualClock>) {
    let timeout = if clock.is_some() { MANUAL_CLOCK_TIMEOUT } else { REAL_CLOCK_TIMEOUT };
    let (mut watched, mut progress_time) = (Vec::<Arc<Call>>::new(), Instant::now());
    loop {
        if let Some(clock) = clock {
            clock.settle().await;
        }
        let previous_count = watched.len();
        watched.retain(|call| !call.is_complete());
        // On the real clock a call that polls in a loop would never count as waiting.
        let was_polled = watched.iter().filter(|call| call.mark_unpolled()).count() > 0;
        if watched.len() < previous_count || (was_polled && clock.is_some()) {
            progress_time = Instant::now();
        }
        if progress_time.elapsed() >= timeout {
            watched.clear();
            if clock.is_none() {
                return;
            }
        }
        if watched.is_empty() {
            watched = list_holders(runtime).filter(|call| call.mark_unpolled()).collect();
            progress_time = Instant::now();
        }
        if watched.is_empty() && (clock.is_some() || !has_unlisted_calls(runtime)) {
            return;
        }
        sleep_in_real_time(CHECK_INTERVAL).await;
    }
}

/// For a cluster that does not follow the test's clock.
pub(super) async fn wait_for_cluster(runtime: &Handle, clock: Option<&VirtualClock>) {
    for _ in 0..MAX_CLUSTER_ROUNDS {
        let previous_count = count_completed_calls(runtime);
        sleep_in_real_time(CLUSTER_TIMEOUT).await;
        wait_for_calls(runtime, clock).await;
        if count_completed_calls(runtime) == previous_count {
            return;
        }
    }
}

fn list_holders(runtime: &Handle) -> impl Iterator<Item = Arc<Call>> {
    runtime.0.iterate_dispatchers().flat_map(|dispatcher| dispatcher.list_holders())
}

/// A worker releases its permit before it runs callbacks and reports a failure.
fn has_unlisted_calls(runtime: &Handle) -> bool {
    runtime.0.iterate_dispatchers().any(|dispatcher| dispatcher.is_delivering())
}

async fn sleep_in_real_time(duration: Duration) {
    let _ = tokio::task::spawn_blocking(move || thread::sleep(duration)).await;
}
