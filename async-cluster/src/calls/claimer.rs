//! Polls for due calls, and claims as many as the executors have capacity for.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::sync::RwLockReadGuard;
use tokio::time::Instant;

use super::attempt::{check_quarantine, is_quarantined};
use super::batch_queue::MAX_BATCH_BYTES;
use super::claims::PlannedClaim;
use super::consumer::Consumer;
use super::cursor::Scan;
use super::limiter::{LimitedClaim, Limiter};
use crate::database::{Dialect, Session};
use crate::health::Backoff;
use crate::store::acknowledge::{Acknowledgement, acknowledge_calls};
use crate::store::claim::{self, ClaimRequest, ClaimedCall};
use crate::store::{limits, pause};
use crate::time::{millis_to_duration, sleep_until};

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// While the database announces new calls, polling finds only those of other transactions.
const POLL_INTERVAL_WHILE_LISTENING: Duration = Duration::from_millis(250);
/// `store_in` sends no notification, which would serialise the application's commits. The replica
/// that ran it polls after this long, and then at doubling intervals.
const MIN_POLL_INTERVAL: Duration = Duration::from_millis(5);

/// Half a level of priority. Within it a claim may overtake another function's calls, so that the
/// calls of two functions with one priority are still claimed in batches.
const MAX_RANK_INVERSION: i64 = 1_800_000;

/// A transaction claims for at most this many functions in turn, with one statement each. On
/// PostgreSQL, 1,000 functions drain at 0.38 of one function's rate, and at 0.20 with one at a time.
const MAX_CLAIMS_PER_TRANSACTION: usize = 64;

/// Submitting a batch yields this often, so that statements in flight make progress.
const STARTS_PER_YIELD: usize = 32;

struct Claimer<'a> {
    consumer: &'a Consumer,
    poll_at: Instant,
    poll_interval: Duration,
}

/// What one [`PlannedClaim`] found.
#[derive(Default)]
struct ClaimResult {
    calls: Vec<ClaimedCall>,
    scan: Scan,
    has_more_delayed_calls: bool,
    /// Whether the function left capacity to another's higher priorities.
    is_limited_by_priority: bool,
    /// For a function with limits.
    limited: Option<LimitedClaim>,
    /// The quarantined calls that must not start, with their transitions.
    excluded: Vec<Acknowledgement>,
}

impl ClaimResult {
    fn count_bytes(&self) -> usize {
        self.calls.iter().map(|call| call.arguments.len()).sum()
    }
}

/// Calls that are claimed and have yet to be submitted to their executors.
struct ClaimedBatch<'a> {
    results: Vec<(PlannedClaim, ClaimResult)>,
    _audit_guard: RwLockReadGuard<'a, ()>,
}

/// Runs until the replica closes.
pub(crate) async fn run(consumer: Arc<Consumer>) {
    let (context, signals) = (&consumer.context, &consumer.context.signals);
    let mut claimer =
        Claimer { consumer: &consumer, poll_at: Instant::now(), poll_interval: POLL_INTERVAL };
    let (mut backoff, mut batch) = (Backoff::default(), None);
    while !signals.closing.is_cancelled() {
        let is_stopping = signals.stopping.is_cancelled();
        // The database runs the next claim while the previous one's calls are submitted.
        let (result, ()) =
            tokio::join!(claimer.poll_and_claim(is_stopping), start_batch(&consumer, batch.take()));
        let Some(next_batch) = context.health.record("claim calls", result) else {
            backoff.sleep().await;
            continue;
        };
        backoff.reset();
        batch = next_batch;
        if batch.is_some() {
            continue;
        }
        tokio::select! {
            () = consumer.claim_possible.notified() => {}
            () = signals.poll_requested.notified() => claimer.poll_at = Instant::now(),
            () = signals.commit_expected.notified(), if !is_stopping => {
                claimer.poll_interval = MIN_POLL_INTERVAL;
                claimer.poll_at = claimer.poll_at.min(Instant::now() + MIN_POLL_INTERVAL);
            }
            () = sleep_until(claimer.poll_at), if !is_stopping => {}
            () = signals.closing.cancelled() => {}
        }
    }
    start_batch(&consumer, batch).await;
}

async fn start_batch(consumer: &Arc<Consumer>, batch: Option<ClaimedBatch<'_>>) {
    let Some(ClaimedBatch { results, _audit_guard }) = batch else { return };
    for (PlannedClaim { function_index, id, .. }, result) in results {
        for row in &result.excluded {
            consumer.report_transition(function_index, row);
        }
        let start_deadline = result.limited.unwrap_or_default().start_deadline;
        for (call, number) in result.calls.into_iter().zip(1..) {
            if id.is_none() && consumer.context.signals.stopping.is_cancelled() {
                consumer.release_call(function_index, call.id, call.arguments.len());
            } else {
                consumer.start_attempt(function_index, call, start_deadline);
            }
            if number % STARTS_PER_YIELD == 0 {
                tokio::task::yield_now().await;
            }
        }
    }
}

impl<'a> Claimer<'a> {
    /// `None` if there is nothing to claim, or no capacity for it.
    async fn poll_and_claim(
        &mut self,
        is_stopping: bool,
    ) -> sqlx::Result<Option<ClaimedBatch<'a>>> {
        if !is_stopping && Instant::now() >= self.poll_at {
            self.poll_waiting_calls().await?;
        }
        let consumer = self.consumer;
        let audit_guard = consumer.audit_lock.read().await;
        // Read after the awaits: once the replica closes, the acknowledger may have ended.
        let signals = &consumer.context.signals;
        let can_claim = consumer.context.is_alive() && !signals.closing.is_cancelled();
        let mut planned = match (can_claim, signals.stopping.is_cancelled()) {
            (false, _) => Vec::new(),
            (true, false) => consumer.claims.lock().plan_claims(Instant::now()),
            (true, true) => consumer.claims.lock().plan_awaited_claims(Instant::now()),
        };
        if planned.is_empty() {
            return Ok(None);
        }
        let (results, error) = match self.execute_claims(&mut planned).await {
            Ok(results) => (results, None),
            Err(error) => (planned.iter().map(|_| ClaimResult::default()).collect(), Some(error)),
        };
        let results: Vec<_> = planned.into_iter().zip(results).collect();
        let mut claims = consumer.claims.lock();
        for (claim, result) in &results {
            claims.finish_claim(claim, &result.calls, result.scan, Instant::now());
            let state = &mut claims.functions[claim.function_index];
            state.has_due_delayed_calls |= result.has_more_delayed_calls;
            state.has_ready_calls |= result.is_limited_by_priority;
            let Some(limited) = &result.limited else { continue };
            state.has_ready_calls |= limited.has_more;
            state.limiter.record_claim(limited, result.calls.len(), claim.count);
            if limited.needs_poll {
                self.poll_at = self.poll_at.min(Instant::now() + MIN_POLL_INTERVAL);
            }
            if limited.has_replaced_calls {
                signals.results_changed.notify_one();
            }
        }
        // The acknowledger ends only after the last reservation.
        consumer.acknowledgement_queued.notify_one();
        error.map_or(Ok(Some(ClaimedBatch { results, _audit_guard: audit_guard })), Err)
    }

    async fn poll_waiting_calls(&mut self) -> sqlx::Result<()> {
        let (consumer, started_at) = (self.consumer, Instant::now());
        let functions: Vec<_> = (consumer.claims.lock().functions.iter().enumerate())
            .map(|(index, state)| {
                (consumer.get_function_name(index), state.cursor.get_min_rank(started_at))
            })
            .collect();
        let waiting = claim::find_waiting_calls(&consumer.context.database, &functions).await?;
        let get_scope = |index| consumer.get_policy(index).limit_scope.as_deref();
        let scopes: Vec<_> = (0..functions.len()).filter_map(get_scope).collect();
        let events = limits::find_next_events(&consumer.context.database, &scopes).await?;

        let is_listening = consumer.context.is_listening.load(Ordering::Relaxed);
        let max_interval = if is_listening { POLL_INTERVAL_WHILE_LISTENING } else { POLL_INTERVAL };
        self.poll_interval = max_interval.min(self.poll_interval * 2);
        let paused = waiting.iter().filter(|it| it.is_paused).map(|it| it.function_name.clone());
        consumer.set_paused_functions(&paused.collect::<Vec<_>>());
        let mut delay = consumer.context.database.select_poll_interval(self.poll_interval);
        // Calls that become due within a few milliseconds are promoted together.
        let min_delay = consumer.context.database.select_batching_delay(MIN_POLL_INTERVAL);
        let mut claims = consumer.claims.lock();
        claims.has_polled = true;
        delay = delay.min(claims.find_min_backoff(Instant::now()).unwrap_or(delay));
        for calls in waiting {
            let Some(index) = consumer.find_function_index(&calls.function_name) else { continue };
            claims.functions[index].has_ready_calls |= calls.has_ready_calls;
            match calls.next_delay {
                Some(..=0) => claims.functions[index].has_due_delayed_calls = true,
                Some(millis) => {
                    delay = delay.min(millis_to_duration(millis).max(min_delay));
                }
                None => {}
            }
        }
        for (scope, next_delay) in events {
            match next_delay {
                Some(..=0) => {
                    for index in (0..functions.len()).filter(|&it| get_scope(it) == Some(&scope)) {
                        claims.functions[index].mark_ready();
                    }
                }
                Some(millis) => delay = delay.min(millis_to_duration(millis)),
                None => {}
            }
        }
        self.poll_at = Instant::now() + delay;
        Ok(())
    }

    /// Capacity that a function does not use goes to further claims, which are added to `planned`.
    async fn execute_claims(
        &self,
        planned: &mut Vec<PlannedClaim>,
    ) -> sqlx::Result<Vec<ClaimResult>> {
        let context = &self.consumer.context;
        let mut transaction = context.database.begin().await?;
        let (mut session, mut results) = (transaction.as_session(), Vec::new());
        let mut size = 0;
        while results.len() < planned.len() {
            let has_room = planned.len() < MAX_CLAIMS_PER_TRANSACTION;
            let claim = &mut planned[results.len()];
            let result = self.execute_claim(&mut session, claim).await?;
            size += result.count_bytes();
            // A limited claim holds its scope's lock, and may have a deadline for its starts.
            if has_room && size < MAX_BATCH_BYTES && claim.id.is_none() && result.limited.is_none()
            {
                let mut claims = self.consumer.claims.lock();
                let next = claims.plan_next_claim(claim, result.calls.len(), Instant::now());
                planned.extend(next);
            }
            results.push(result);
        }
        self.exclude_quarantined_calls(&mut results);
        let excluded: Vec<_> = results.iter().flat_map(|result| &result.excluded).collect();
        let excluded_ids: Vec<_> = excluded.iter().map(|row| &*row.id).collect();
        limits::insert_outcome_events(&mut session, &excluded_ids).await?;
        acknowledge_calls(&mut session, &context.replica_id, &excluded).await?;
        self.consumer.set_paused_functions(&pause::commit_claims(transaction, None).await?);
        Ok(results)
    }

    async fn execute_claim(
        &self,
        session: &mut Session<'_>,
        claim: &PlannedClaim,
    ) -> sqlx::Result<ClaimResult> {
        let (consumer, index) = (&self.consumer, claim.function_index);
        let (function_name, policy) =
            (consumer.get_function_name(index), consumer.get_policy(index));
        let promotes = claim.promotes || (claim.id.is_some() && policy.limit_scope.is_some());
        let has_more_delayed_calls =
            promotes && claim::promote_due_calls(session, function_name, MAX_BATCH_BYTES).await?;
        let max_rank = self.find_max_rank(session, claim).await?;
        let request = ClaimRequest {
            function_name,
            max_count: claim.count,
            max_bytes: MAX_BATCH_BYTES,
            min_rank: claim.min_rank,
            max_rank: max_rank.unwrap_or(i64::MAX),
            id: claim.id.as_deref(),
        };
        let mut result = ClaimResult {
            has_more_delayed_calls,
            is_limited_by_priority: max_rank.is_some(),
            ..ClaimResult::default()
        };
        let replica_id = &consumer.context.replica_id;
        if let Some(scope) = &policy.limit_scope {
            let state = consumer.claims.lock().functions[index].limiter;
            let paused_functions = consumer.list_paused_functions();
            let limiter =
                Limiter { replica_id, scope, policy, request: &request, state, paused_functions };
            let (calls, claim) = limiter.claim_calls(session).await?;
            (result.calls, result.limited) = (calls, Some(claim));
        } else {
            let started_at = Instant::now();
            result.calls = claim::claim_calls(session, replica_id, &request).await?;
            // SQLite removes index entries at once, so a later start would save nothing.
            let is_postgres = session.get_dialect() == Dialect::Postgres;
            result.scan = Scan {
                last_rank: result.calls.last().map(|call| call.rank),
                is_full: result.calls.len() == claim.count
                    || result.count_bytes() >= MAX_BATCH_BYTES,
                duration: if is_postgres { started_at.elapsed() } else { Duration::ZERO },
            };
        }
        Ok(result)
    }

    /// With priorities, the claim's capacity belongs to the first calls of all the executor's
    /// functions. Returns the last rank to claim, if any of them is another function's.
    async fn find_max_rank(
        &self,
        session: &mut Session<'_>,
        claim: &PlannedClaim,
    ) -> sqlx::Result<Option<i64>> {
        let (consumer, own_index) = (&self.consumer, claim.function_index);
        if !consumer.get_policy(own_index).has_priorities || claim.id.is_some() {
            return Ok(None);
        }
        let mut indices = consumer.claims.lock().list_competing_functions(own_index);
        if indices.is_empty() {
            return Ok(None);
        }
        indices.push(own_index);
        let mut ranks = Vec::new();
        for index in indices {
            let name = consumer.get_function_name(index);
            if consumer.claims.lock().functions[index].has_due_delayed_calls {
                claim::promote_due_calls(session, name, MAX_BATCH_BYTES).await?;
            }
            let first_ranks = claim::list_first_ranks(session, name, claim.count).await?;
            ranks.extend(first_ranks.into_iter().map(|rank| (rank, index != own_index)));
        }
        ranks.sort_unstable();
        ranks.truncate(claim.count);
        let first_other = ranks.iter().find(|&&(_, is_other)| is_other);
        let last = ranks.last().filter(|_| ranks.len() == claim.count);
        Ok(first_other
            .map(|(rank, _)| (rank + MAX_RANK_INVERSION).min(last.map_or(i64::MAX, |it| it.0))))
    }

    /// The calls that must not start are returned in the claim's own transaction, so that they are
    /// not counted as interrupted if another quarantined call kills the process.
    fn exclude_quarantined_calls(&self, results: &mut [ClaimResult]) {
        let mut running_id = self.consumer.claims.lock().quarantined_id.clone();
        for ClaimResult { calls, excluded, .. } in results {
            calls.retain(|ClaimedCall { id, attempts, .. }| {
                if !is_quarantined(*attempts) || running_id.as_ref() == Some(id) {
                    return true;
                }
                let Some(transition) = check_quarantine(*attempts, running_id.is_some()) else {
                    running_id = Some(id.clone());
                    return true;
                };
                excluded.push(Acknowledgement::new(id.clone(), *attempts, transition));
                false
            });
        }
    }
}
