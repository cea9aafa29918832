//! Starts the attempts of claimed calls, and queues their outcomes for acknowledgement.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use springtide::cluster::backend::{AttemptOutcome, AttemptToken, FunctionPolicy, NewAttempt};
use tokio::sync::{Notify, RwLock};
use tokio::time::Instant;
use tracing::Span;

use super::attempt::decide_transition;
use super::claims::{Attempt, Claims, PendingOutcome};
use crate::arguments::decode_object;
use crate::context::Context;
use crate::store::acknowledge::{Acknowledgement, Transition};
use crate::store::cancel::REQUEST_REASON;
use crate::store::claim::{AttemptCounts, ClaimedCall};
use crate::store::history::{append_failure, decode_history, encode_progress};
use crate::time::millis_to_duration;

const UNDECODABLE_REPORT_INTERVAL: Duration = Duration::from_mins(1);

pub(crate) struct Consumer {
    pub(super) context: Arc<Context>,
    pub(super) claims: Mutex<Claims>,
    /// Read-locked from a statement that changes claims until `claims` reflects it, and
    /// write-locked by the audit that compares the two.
    pub(super) audit_lock: RwLock<()>,
    /// The claimer may have something to do.
    pub(super) claim_possible: Arc<Notify>,
    /// The acknowledger may have something to do.
    pub(super) acknowledgement_queued: Notify,
    function_indices: HashMap<String, usize>,
}

impl Consumer {
    pub(crate) fn new(context: Arc<Context>) -> Self {
        let (functions, claim_possible) = (&context.registrations.functions, Arc::default());
        let names = functions.iter().map(|function| function.get_name().to_owned());
        Self {
            function_indices: names.zip(0..).collect(),
            claims: Mutex::new(Claims::new(functions, &claim_possible)),
            audit_lock: RwLock::new(()),
            claim_possible,
            acknowledgement_queued: Notify::new(),
            context,
        }
    }

    pub(super) fn find_function_index(&self, name: &str) -> Option<usize> {
        self.function_indices.get(name).copied()
    }

    pub(super) fn get_function_name(&self, function_index: usize) -> &str {
        self.context.registrations.functions[function_index].get_name()
    }

    pub(super) fn get_policy(&self, function_index: usize) -> &FunctionPolicy {
        self.context.registrations.functions[function_index].get_policy()
    }

    pub(super) fn has_limits(&self, function_index: usize) -> bool {
        self.get_policy(function_index).limit_scope.is_some()
    }

    /// `names` are all the paused functions. Their calls that have not started are released.
    pub(crate) fn set_paused_functions(&self, names: &[String]) {
        let mut claims = self.claims.lock();
        for (index, state) in claims.functions.iter_mut().enumerate() {
            let is_paused = names.iter().any(|name| name == self.get_function_name(index));
            if std::mem::replace(&mut state.is_paused, is_paused) && !is_paused {
                state.mark_ready();
                self.context.signals.poll_requested.notify_one();
            }
        }
        if !names.is_empty() {
            for attempt in claims.attempts.values() {
                if claims.functions[attempt.function_index].is_paused {
                    attempt.token.withdraw();
                }
            }
        }
    }

    pub(super) fn list_paused_functions(&self) -> Vec<&str> {
        let claims = self.claims.lock();
        let indices = (0..claims.functions.len()).filter(|&it| claims.functions[it].is_paused);
        indices.map(|index| self.get_function_name(index)).collect()
    }

    /// `ids` have `cancel_requested_at`. Those that are not running here are ignored.
    pub(super) fn stop_cancelled_attempts(&self, ids: &[String]) {
        let mut claims = self.claims.lock();
        for id in ids {
            if let Some(attempt) = claims.attempts.get_mut(id)
                && !attempt.token.is_cancelled()
            {
                attempt.is_cancelled_while_running = !attempt.token.withdraw();
                attempt.token.cancel();
            }
        }
    }

    /// Submits a claimed call, for which capacity is reserved, to its executor.
    pub(super) fn start_attempt(
        self: &Arc<Self>,
        function_index: usize,
        call: ClaimedCall,
        start_deadline: Option<Instant>,
    ) {
        let ClaimedCall { id, arguments, attempts: counts, context, history, priority, .. } = call;
        let (now, elapsed) = (Instant::now(), call.elapsed.map(millis_to_duration));
        let undecodable_for = call.undecodable_for.map(millis_to_duration).unwrap_or_default();
        let remaining = self.get_policy(function_index).retry_for.zip(elapsed);
        let remaining = remaining.map(|(retry_for, elapsed)| retry_for.saturating_sub(elapsed));
        if remaining == Some(Duration::ZERO) {
            return self.expire_call(function_index, id, counts, history.as_deref());
        }
        let token = {
            let mut claims = self.claims.lock();
            if let Some(attempt) = claims.attempts.get_mut(&id) {
                // It was recovered while this replica appeared dead, and is still running here.
                attempt.counts = counts;
                return claims.cancel_reservation(function_index, 1);
            }
            if claims.functions[function_index].is_paused {
                drop(claims);
                return self.release_call(function_index, id, arguments.len());
            }
            claims.add_attempt(id.clone(), function_index, counts, arguments.len(), history, now)
        };
        let arguments = match decode_object(&arguments) {
            Ok(arguments) => arguments,
            Err(reason) => {
                let outcome = AttemptOutcome::Undecodable(reason);
                return self.complete_attempt(id, &token, outcome, undecodable_for);
            }
        };
        let start_timeout = start_deadline.map(|deadline| deadline - now);
        let attempt = NewAttempt {
            id: id.clone(),
            number: counts.get_next_number(),
            failure_count: counts.failure_count,
            priority,
            elapsed: elapsed.unwrap_or_default(),
            start_timeout: start_timeout.into_iter().chain(remaining).min(),
            arguments,
            context: context
                .and_then(|json| serde_json::from_slice(&json).ok())
                .unwrap_or_default(),
        };
        let function = &self.context.registrations.functions[function_index];
        let (outcome, consumer) = (function.start_attempt(attempt, &token), Arc::clone(self));
        tokio::spawn(async move {
            consumer.complete_attempt(id, &token, outcome.await, undecodable_for);
        });
    }

    /// Ends a claimed call that has waited beyond `retry_for`, with its last error.
    fn expire_call(
        &self,
        function_index: usize,
        id: String,
        counts: AttemptCounts,
        history: Option<&[u8]>,
    ) {
        let error = decode_history(history).pop().map(|attempt| attempt.error).unwrap_or_default();
        let row = Acknowledgement::new(id, counts, Transition::Kill { error });
        let mut claims = self.claims.lock();
        claims.cancel_reservation(function_index, 1);
        if !claims.attempts.contains_key(&row.id) {
            self.report_transition(function_index, &row);
            claims.acknowledgements.push(PendingOutcome {
                row,
                function_index: Some(function_index),
                argument_size: 0,
            });
        }
        self.acknowledgement_queued.notify_one();
    }

    /// Releases a claimed call without an attempt, and cancels its reservation.
    pub(super) fn release_call(&self, function_index: usize, id: String, argument_size: usize) {
        let mut claims = self.claims.lock();
        claims.cancel_reservation(function_index, 1);
        if !claims.attempts.contains_key(&id) {
            claims.queue_release(id, Some(function_index), argument_size);
        }
        self.acknowledgement_queued.notify_one();
    }

    fn complete_attempt(
        &self,
        id: String,
        token: &AttemptToken,
        outcome: AttemptOutcome,
        undecodable_for: Duration,
    ) {
        let mut claims = self.claims.lock();
        let Some(attempt) = claims.remove_attempt(&id, token) else { return };
        let (function_index, mut attempts) = (attempt.function_index, attempt.counts);
        self.observe_outcome(&mut claims, &id, &attempt, &outcome);
        let (number, max_result_size) =
            (attempts.get_next_number(), self.context.settings.max_call_size);
        let failure_span = if let AttemptOutcome::Failed { span, .. } = &outcome {
            Some(span.clone())
        } else {
            None
        };
        let history = attempt.history.as_deref();
        let is_undecodable = matches!(outcome, AttemptOutcome::Undecodable(_));
        let mut transition =
            decide_transition(outcome, &mut attempts, undecodable_for, max_result_size);
        if attempt.is_cancelled_while_running && transition == Transition::Release {
            // Unlike a release, this counts the attempt. The store ends the call after either.
            attempts.interruption_count += 1;
            transition = Transition::Retry { delay: Duration::ZERO, error: REQUEST_REASON.into() };
        }
        let mut row = Acknowledgement::new(id, attempts, transition);
        row.is_undecodable = is_undecodable;
        row.progress = token.get_progress().as_ref().map(encode_progress);
        if let Some(error) = row.transition.get_error().filter(|_| failure_span.is_some()) {
            row.history = Some(append_failure(history, number, &self.context.replica_id, error));
            row.started_at = self.get_policy(function_index).retry_for.map(|_| attempt.claimed_at);
        }
        failure_span
            .unwrap_or_else(Span::none)
            .in_scope(|| self.report_transition(function_index, &row));
        claims.acknowledgements.push(PendingOutcome {
            row,
            function_index: Some(function_index),
            argument_size: attempt.size,
        });
        drop(claims);
        self.acknowledgement_queued.notify_one();
        self.claim_possible.notify_one();
    }

    /// Adapts the next claims to `outcome`, and reports an undecodable call.
    fn observe_outcome(
        &self,
        claims: &mut Claims,
        id: &str,
        attempt: &Attempt,
        outcome: &AttemptOutcome,
    ) {
        let (now, index) = (Instant::now(), attempt.function_index);
        match outcome {
            AttemptOutcome::Succeeded(_) | AttemptOutcome::Failed { .. } => {
                claims.get_load(index).record_finish(now);
            }
            AttemptOutcome::Rejected => claims.get_load(index).record_rejection(now),
            AttemptOutcome::Undecodable(reason) => {
                let reported_at = &mut claims.functions[index].undecodable_reported_at;
                if reported_at.is_none_or(|at| now - at >= UNDECODABLE_REPORT_INTERVAL) {
                    *reported_at = Some(now);
                    let message = format!(
                        "call {id} is kept for another build, because this build cannot decode \
                         its arguments: {reason}"
                    );
                    self.context.report_function_failure(self.get_function_name(index), message);
                }
            }
            AttemptOutcome::Late => {
                claims.functions[index].limiter.record_late_start(now - attempt.claimed_at);
            }
            AttemptOutcome::Aborted => {}
        }
    }

    pub(super) fn report_transition(
        &self,
        function_index: usize,
        acknowledgement: &Acknowledgement,
    ) {
        let (function, id) = (self.get_function_name(function_index), &acknowledgement.id);
        let message = match &acknowledgement.transition {
            Transition::Kill { error } => {
                format!("call {id} is dead until it is requeued: {error}")
            }
            Transition::Succeed(Err(reason)) => format!("call {id} succeeded, but {reason}"),
            Transition::Succeed(Ok(_)) | Transition::Retry { .. } | Transition::Release => return,
        };
        self.context.report_function_failure(function, message);
    }
}
