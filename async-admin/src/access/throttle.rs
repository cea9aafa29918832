//! Limits the rate at which tokens can be guessed.
//!
//! Refusing every token would lock operators out, and responding at once to the right one only
//! would let a client abandon each wrong guess early. So while the limit is exceeded, every request
//! with a token is delayed before it is checked.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::{Instant, sleep};

pub(super) const MAX_FAILURES: usize = 60;
pub(super) const WINDOW: Duration = Duration::from_mins(1);

/// Below the one second that a Kubernetes probe allows.
const DELAY: Duration = Duration::from_millis(400);

/// The times of the latest [`MAX_FAILURES`] wrong tokens, oldest first.
#[derive(Default)]
pub(super) struct Throttle(Mutex<VecDeque<Instant>>);

impl Throttle {
    /// Returns whether the limit is exceeded, and if so only after [`DELAY`].
    pub(super) async fn delay_if_exceeded(&self) -> bool {
        let is_exceeded = is_exceeded(&self.lock());
        if is_exceeded {
            sleep(DELAY).await;
        }
        is_exceeded
    }

    pub(super) fn count_failure(&self) {
        let mut failures = self.lock();
        let was_exceeded = is_exceeded(&failures);
        if failures.len() == MAX_FAILURES {
            failures.pop_front();
        }
        failures.push_back(Instant::now());
        let has_reached_limit = !was_exceeded && is_exceeded(&failures);
        drop(failures);
        if has_reached_limit {
            tracing::warn!(target: "springtide_admin", "received {MAX_FAILURES} wrong tokens within {WINDOW:?}; each request with a token is delayed by {DELAY:?} while that rate lasts");
        }
    }

    fn lock(&self) -> MutexGuard<'_, VecDeque<Instant>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn is_exceeded(failures: &VecDeque<Instant>) -> bool {
    failures.len() == MAX_FAILURES && failures[0].elapsed() < WINDOW
}
