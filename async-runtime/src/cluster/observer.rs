//! Receives the result of one attempt at a durable call, and decides whether another follows.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::oneshot;
use tracing::Span;

use super::backend::AttemptOutcome;
use super::function::AttemptResult;
use super::occurrence::Occurrence;
use super::propagator::Propagators;
use super::token::AttemptToken;
use crate::sync::Mutex;
use crate::task::{Observer, Outcome, Progress, Retry, RetryPolicy, Route, Work};
use crate::time::{Nanos, nanos_to_duration};

/// Passes on the result once the body has exited, so that no retry starts beside it.
pub(super) struct AttemptObserver {
    pub(super) sender: Mutex<Option<oneshot::Sender<AttemptOutcome>>>,
    pub(super) token: AttemptToken,
    pub(super) route: Arc<Route>,
    pub(super) retry: RetryPolicy,
    pub(super) call_id: String,
    pub(super) number: u32,
    pub(super) failure_count: u32,
    /// The time since the first attempt, and when it was measured.
    pub(super) elapsed: (Duration, Nanos),
    pub(super) propagated: Option<(Propagators, Arc<BTreeMap<String, String>>)>,
    pub(super) occurrence: Option<Occurrence>,
}

impl AttemptObserver {
    /// Runs in the attempt's span.
    fn create_failure(&self, error: String, decision: Retry) -> AttemptOutcome {
        let now = self.route.services.clock().read_monotonic();
        let elapsed = self.elapsed.0 + nanos_to_duration(now - self.elapsed.1);
        let retry_delay =
            self.retry.decide_delay(self.failure_count.saturating_add(1), decision, elapsed);
        if let Some(delay) = retry_delay {
            self.route.services.log_failed_attempt(
                &self.route.function,
                self.number,
                &error,
                delay,
            );
        }
        AttemptOutcome::Failed { error, retry_delay, span: Span::current() }
    }

    fn convert_outcome(&self, outcome: Outcome) -> AttemptOutcome {
        match outcome.map(Work::into_output) {
            Ok(AttemptResult::Returned(value)) => AttemptOutcome::Succeeded(value),
            Ok(AttemptResult::Failed(cause, decision)) => {
                self.create_failure(cause.to_string(), decision)
            }
            Ok(AttemptResult::Undecodable(reason)) => AttemptOutcome::Undecodable(reason),
            Ok(AttemptResult::Withdrawn) => AttemptOutcome::Aborted,
            Ok(AttemptResult::Late) => AttemptOutcome::Late,
            Err(error) if error.is_cancelled() || error.is_shutdown() => AttemptOutcome::Aborted,
            // A call that timed out in the executor's queue has not had its attempt.
            Err(error) if error.is_rejected() || (error.is_timeout() && self.token.try_take()) => {
                AttemptOutcome::Rejected
            }
            Err(error) => self.create_failure(error.to_string(), Retry::Backoff),
        }
    }
}

impl Observer for AttemptObserver {
    fn get_stored_attempt(&self) -> Option<(String, u32)> {
        Some((self.call_id.clone(), self.number))
    }

    fn get_occurrence(&self) -> Option<(String, Timestamp)> {
        self.occurrence.clone().map(|occurrence| (occurrence.schedule_id, occurrence.planned))
    }

    fn create_span(&self, _: u64, _: u32) -> Span {
        let (function, id, attempt) = (&*self.route.function, &*self.call_id, self.number);
        let span = tracing::info_span!(target: "springtide", parent: None, "durable_call", function, id, attempt);
        if let Some((Propagators(propagators), values)) = &self.propagated {
            for propagator in propagators {
                propagator.prepare_span(values, &span);
            }
        }
        span
    }

    fn on_progress(&self, progress: Progress) {
        self.token.set_progress(progress);
    }

    fn on_suspension(&self, is_suspended: bool) {
        self.token.set_suspended(is_suspended);
    }

    fn on_exit(self: Arc<Self>, _: u32, outcome: Outcome, _: bool) {
        self.token.set_suspended(false);
        let sender = self.sender.lock().take();
        drop(sender.map(|sender| sender.send(self.convert_outcome(outcome))));
    }
}
