//! Frees the permit of a call while it waits for a stored result.
//!
//! The awaited call has no handle to transfer the permit to, and may not have been claimed yet. An
//! executor whose permits were all held by such waiters would never run it.

use std::collections::HashMap;
use std::iter;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use crate::context::race;
use crate::sync::Mutex;
use crate::task::Call;

/// How soon a call that starts to wait for a suspended one is suspended too.
pub(super) const WAITER_CHECK_INTERVAL: Duration = Duration::from_millis(500);

pub(super) struct Suspensions {
    /// The executors that run durable functions. Calls on others keep their permits.
    executor_names: Vec<Arc<str>>,
    /// By call id, because one call can wait for several results.
    wait_counts: Mutex<HashMap<u64, usize>>,
}

/// The calls that one wait has suspended. Dropping it resumes them.
struct Suspended<'a> {
    suspensions: &'a Suspensions,
    calls: Vec<Arc<Call>>,
}

impl Suspensions {
    pub(super) fn new(executor_names: Vec<Arc<str>>) -> Self {
        Self { executor_names, wait_counts: Mutex::default() }
    }

    /// Awaits `future` without the permits of the current call and of the calls that wait for it.
    /// The current call continues when it has a permit again.
    pub(super) async fn run_suspended<T>(&self, future: impl Future<Output = T>) -> T {
        let Some(call) = Call::current() else { return future.await };
        let mut suspended = Suspended { suspensions: self, calls: Vec::new() };
        let mut resumed = pin!(async {
            let output = future.await;
            if self.wait_counts.lock().get(&call.id) == Some(&1)
                && let Some(acquired) = call.route.host.reacquire_permit(&call)
            {
                drop(acquired.await);
            }
            output
        });
        loop {
            let waiters = call.iterate_waiters().map(|(waiter, _)| waiter);
            iter::once(Arc::clone(&call)).chain(waiters).for_each(|call| suspended.add_call(call));
            let check_due = call.services().timer.sleep(WAITER_CHECK_INTERVAL);
            if let Some(output) = race(resumed.as_mut(), check_due).await {
                return output;
            }
        }
    }
}

impl Suspended<'_> {
    fn add_call(&mut self, call: Arc<Call>) {
        if !self.suspensions.executor_names.contains(&call.route.executor)
            || self.calls.iter().any(|suspended| suspended.id == call.id)
        {
            return;
        }
        *self.suspensions.wait_counts.lock().entry(call.id).or_default() += 1;
        call.set_suspended(true);
        self.calls.push(call);
    }
}

impl Drop for Suspended<'_> {
    fn drop(&mut self) {
        for call in &self.calls {
            let mut wait_counts = self.suspensions.wait_counts.lock();
            let other_wait_count = wait_counts.remove(&call.id).map_or(0, |count| count - 1);
            if other_wait_count > 0 {
                wait_counts.insert(call.id, other_wait_count);
            }
            drop(wait_counts);
            // Another wait may have begun while this one was reacquiring the permit.
            call.set_suspended(other_wait_count > 0);
        }
    }
}
