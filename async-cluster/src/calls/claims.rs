//! Tracks what a replica has claimed, and plans what it claims next. It does no I/O.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use springtide::Progress;
use springtide::cluster::backend::{AttemptToken, DurableFunction, SuspensionCallback};
use tokio::sync::Notify;
use tokio::time::Instant;

use super::attempt::is_quarantined;
use super::batch_queue::{BatchQueue, MAX_BATCH_SIZE};
use super::cursor::{Cursor, Scan};
use super::executor_load::{ExecutorLoad, StartCounts};
use super::limiter::LimiterState;
use crate::store::acknowledge::{Acknowledgement, Transition};
use crate::store::claim::{AttemptCounts, ClaimedCall};

/// Nothing is claimed while this many outcomes wait to be recorded.
const MAX_UNACKNOWLEDGED: usize = 4 * MAX_BATCH_SIZE;
/// The most awaited calls that one transaction claims. Each takes a statement.
const MAX_AWAITED_CLAIMS: usize = 64;
const ACKNOWLEDGEMENT_RETRY_INTERVAL: Duration = Duration::from_secs(1);
/// A claimed call that has not started after this long may be released.
const MAX_START_DELAY: Duration = Duration::from_millis(500);

#[expect(clippy::struct_excessive_bools, reason = "they are independent")]
pub(super) struct FunctionState {
    pub(super) function: Arc<dyn DurableFunction>,
    executor_index: usize,
    pub(super) has_ready_calls: bool,
    pub(super) has_due_delayed_calls: bool,
    pub(super) is_paused: bool,
    is_claim_in_flight: bool,
    pub(super) cursor: Cursor,
    pub(super) undecodable_reported_at: Option<Instant>,
    pub(super) limiter: LimiterState,
}

struct ExecutorState {
    load: ExecutorLoad,
    /// Claimed calls that are waiting for another call's result.
    suspended_count: Arc<AtomicUsize>,
    on_suspension: SuspensionCallback,
    function_indices: Vec<usize>,
}

/// A call that has been submitted to an executor.
pub(super) struct Attempt {
    pub(super) function_index: usize,
    pub(super) counts: AttemptCounts,
    pub(super) token: AttemptToken,
    pub(super) claimed_at: Instant,
    pub(super) size: usize,
    pub(super) history: Option<Vec<u8>>,
    pub(super) stored_progress: Option<Box<Progress>>,
    /// Whether the call was cancelled after this attempt had started.
    pub(super) is_cancelled_while_running: bool,
    /// How many calls with each hash it has added to its batch. See `member_keys`.
    pub(super) added_member_counts: BTreeMap<u64, u32>,
}

/// An outcome that the database has yet to record.
pub(super) struct PendingOutcome {
    pub(super) row: Acknowledgement,
    /// `None` for a call whose claim this replica did not see.
    pub(super) function_index: Option<usize>,
    /// Recording an outcome rewrites the call's arguments too.
    pub(super) argument_size: usize,
}

/// One function's part of a claim, for which capacity is reserved.
pub(super) struct PlannedClaim {
    pub(super) function_index: usize,
    pub(super) count: usize,
    pub(super) min_rank: i64,
    pub(super) promotes: bool,
    /// Claims only this call.
    pub(super) id: Option<String>,
}

pub(super) struct Claims {
    pub(super) functions: Vec<FunctionState>,
    executors: Vec<ExecutorState>,
    pub(super) attempts: HashMap<String, Attempt>,
    pub(super) acknowledgements: BatchQueue<PendingOutcome>,
    /// While true nothing is claimed, so that no stale outcome is applied to a new claim.
    pub(super) is_acknowledgement_failing: bool,
    /// The quarantined call that runs here, until its outcome is recorded.
    pub(super) quarantined_id: Option<String>,
    /// During shutdown: the ids and function indices of the due calls whose results are awaited.
    pub(super) awaited_calls: Vec<(String, usize)>,
    /// False until it is known whether the database has a backlog.
    pub(super) has_polled: bool,
    /// The function that the next claim serves first. It rotates, so that none starves another.
    next_function_index: usize,
}

impl FunctionState {
    /// Calls may have become ready at any rank.
    pub(super) fn mark_ready(&mut self) {
        (self.has_ready_calls, self.cursor) = (true, Cursor::default());
    }

    fn has_backlog(&self) -> bool {
        !self.is_paused
            && (self.has_ready_calls || self.has_due_delayed_calls || self.is_claim_in_flight)
    }
}

impl ExecutorState {
    fn new(capacity_freed: Arc<Notify>) -> Self {
        let suspended_count = Arc::new(AtomicUsize::new(0));
        let count = Arc::clone(&suspended_count);
        let on_suspension = Arc::new(move |is_suspended| {
            if is_suspended {
                count.fetch_add(1, Ordering::AcqRel);
                capacity_freed.notify_one();
            } else {
                count.fetch_sub(1, Ordering::AcqRel);
            }
        });
        Self {
            load: ExecutorLoad::default(),
            suspended_count,
            on_suspension,
            function_indices: Vec::new(),
        }
    }
}

impl Claims {
    /// `capacity_freed` is notified when a claimed call starts to wait for another's result.
    pub(super) fn new(
        functions: &[Arc<dyn DurableFunction>],
        capacity_freed: &Arc<Notify>,
    ) -> Self {
        let (mut executors, mut executor_indices) = (Vec::new(), HashMap::new());
        let create_state = |(index, function): (usize, &Arc<dyn DurableFunction>)| {
            let name = function.get_executor_name().to_owned();
            let executor_index = *executor_indices.entry(name).or_insert_with(|| {
                executors.push(ExecutorState::new(Arc::clone(capacity_freed)));
                executors.len() - 1
            });
            executors[executor_index].function_indices.push(index);
            FunctionState {
                function: Arc::clone(function),
                executor_index,
                has_ready_calls: false,
                has_due_delayed_calls: false,
                is_paused: false,
                is_claim_in_flight: false,
                cursor: Cursor::default(),
                undecodable_reported_at: None,
                limiter: LimiterState::default(),
            }
        };
        Self {
            functions: functions.iter().enumerate().map(create_state).collect(),
            executors,
            attempts: HashMap::new(),
            acknowledgements: BatchQueue::new(ACKNOWLEDGEMENT_RETRY_INTERVAL),
            is_acknowledgement_failing: false,
            quarantined_id: None,
            awaited_calls: Vec::new(),
            has_polled: false,
            next_function_index: 0,
        }
    }

    /// The functions that have ready calls, among the others on the executor of `function_index`.
    pub(super) fn list_competing_functions(&self, function_index: usize) -> Vec<usize> {
        let executor = &self.executors[self.functions[function_index].executor_index];
        let indices = executor.function_indices.iter().copied();
        indices
            .filter(|&index| index != function_index && self.functions[index].has_backlog())
            .collect()
    }

    pub(super) fn get_load(&mut self, function_index: usize) -> &mut ExecutorLoad {
        &mut self.executors[self.functions[function_index].executor_index].load
    }

    /// Reserves capacity for up to `max_count` calls, and returns their number.
    pub(super) fn reserve(
        &mut self,
        function_index: usize,
        max_count: usize,
        now: Instant,
    ) -> usize {
        if self.is_acknowledgement_failing
            || self.functions[function_index].is_paused
            || self.acknowledgements.get_ready_count() >= MAX_UNACKNOWLEDGED
        {
            return 0;
        }
        let FunctionState { function, executor_index, .. } = &self.functions[function_index];
        let ExecutorState { load, suspended_count, .. } = &mut self.executors[*executor_index];
        let suspended_count = suspended_count.load(Ordering::Acquire);
        let count =
            load.get_free_capacity(function.get_capacity(), suspended_count, now).min(max_count);
        load.claimed_count += count;
        count
    }

    pub(super) fn cancel_reservation(&mut self, function_index: usize, count: usize) {
        self.get_load(function_index).claimed_count -= count;
    }

    /// Reserves capacity for a new call, unless it has limits or would overtake stored calls.
    pub(super) fn reserve_for_new_call(&mut self, function_index: usize, now: Instant) -> bool {
        let executor = &self.executors[self.functions[function_index].executor_index];
        self.has_polled
            && self.functions[function_index].function.get_policy().limit_scope.is_none()
            && !executor.function_indices.iter().any(|&index| self.functions[index].has_backlog())
            && self.reserve(function_index, 1, now) == 1
    }

    /// When the first executor that has rejected a call is tried again.
    pub(super) fn find_min_backoff(&self, now: Instant) -> Option<Duration> {
        self.executors.iter().filter_map(|it| it.load.get_remaining_backoff(now)).min()
    }

    /// Every planned claim must be passed to [`finish_claim`](Self::finish_claim).
    pub(super) fn plan_claims(&mut self, now: Instant) -> Vec<PlannedClaim> {
        let (mut planned, mut remaining_count) = (Vec::new(), MAX_BATCH_SIZE);
        for offset in 0..self.functions.len() {
            let function_index = (self.next_function_index + offset) % self.functions.len();
            if !self.functions[function_index].has_backlog() {
                continue;
            }
            let count = self.reserve(function_index, remaining_count, now);
            if count > 0 {
                remaining_count -= count;
                planned.push(self.begin_claim(function_index, count, now));
            }
        }
        if let Some(first) = planned.first() {
            self.next_function_index = first.function_index + 1;
        }
        planned
    }

    /// Moves what `claim` has reserved beyond `used_count` to the next function of its executor that
    /// has calls, for the same transaction.
    pub(super) fn plan_next_claim(
        &mut self,
        claim: &mut PlannedClaim,
        used_count: usize,
        now: Instant,
    ) -> Option<PlannedClaim> {
        let executor = &self.executors[self.functions[claim.function_index].executor_index];
        let indices = &executor.function_indices;
        let (before, after) =
            indices.split_at(indices.partition_point(|&it| it <= claim.function_index));
        let function_index = after.iter().chain(before).copied().find(|&index| {
            self.functions[index].has_backlog() && !self.functions[index].is_claim_in_flight
        })?;
        let unused_count = std::mem::replace(&mut claim.count, used_count) - used_count;
        self.cancel_reservation(claim.function_index, unused_count);
        let count = Some(self.reserve(function_index, unused_count, now)).filter(|&it| it > 0)?;
        self.next_function_index = function_index + 1;
        Some(self.begin_claim(function_index, count, now))
    }

    fn begin_claim(&mut self, function_index: usize, count: usize, now: Instant) -> PlannedClaim {
        let state = &mut self.functions[function_index];
        let promotes = state.has_due_delayed_calls;
        let min_rank = if promotes { i64::MIN } else { state.cursor.get_min_rank(now) };
        // Cleared now, so that a call that is stored during the claim sets them again.
        (state.has_ready_calls, state.has_due_delayed_calls) = (false, false);
        state.is_claim_in_flight = true;
        PlannedClaim { function_index, count, min_rank, promotes, id: None }
    }

    /// During shutdown, a run or call that awaits a result could otherwise never finish.
    pub(super) fn plan_awaited_claims(&mut self, now: Instant) -> Vec<PlannedClaim> {
        let mut planned = Vec::new();
        for (id, function_index) in std::mem::take(&mut self.awaited_calls) {
            if planned.len() < MAX_AWAITED_CLAIMS && self.reserve(function_index, 1, now) == 1 {
                let (min_rank, id) = (i64::MIN, Some(id));
                planned.push(PlannedClaim {
                    function_index,
                    count: 1,
                    min_rank,
                    promotes: false,
                    id,
                });
            } else {
                self.awaited_calls.push((id, function_index));
            }
        }
        planned
    }

    /// The claimed `calls` keep their reservation.
    pub(super) fn finish_claim(
        &mut self,
        claim: &PlannedClaim,
        calls: &[ClaimedCall],
        scan: Scan,
        now: Instant,
    ) {
        self.cancel_reservation(claim.function_index, claim.count - calls.len());
        if let Some(call) = calls.iter().find(|call| is_quarantined(call.attempts)) {
            self.quarantined_id = Some(call.id.clone());
        }
        let state = &mut self.functions[claim.function_index];
        state.is_claim_in_flight = false;
        state.has_ready_calls |= state.cursor.record_scan(claim.min_rank, scan, now);
        // With priorities, a new call can have any rank.
        if state.function.get_policy().has_priorities {
            state.cursor = Cursor::default();
        }
    }

    /// Turns a reservation into an attempt with `size` bytes of arguments.
    pub(super) fn add_attempt(
        &mut self,
        id: String,
        function_index: usize,
        counts: AttemptCounts,
        size: usize,
        history: Option<Vec<u8>>,
        now: Instant,
    ) -> AttemptToken {
        let executor = &mut self.executors[self.functions[function_index].executor_index];
        executor.load.claimed_bytes += size;
        let token = AttemptToken::new(Arc::clone(&executor.on_suspension));
        let attempt = Attempt {
            function_index,
            counts,
            token: token.clone(),
            claimed_at: now,
            size,
            history,
            stored_progress: None,
            is_cancelled_while_running: false,
            added_member_counts: BTreeMap::new(),
        };
        self.attempts.insert(id, attempt);
        token
    }

    /// `None` if the attempt with `token` was withdrawn earlier.
    pub(super) fn remove_attempt(&mut self, id: &str, token: &AttemptToken) -> Option<Attempt> {
        self.attempts.get(id).filter(|attempt| attempt.token == *token)?;
        let attempt = self.attempts.remove(id)?;
        let load = self.get_load(attempt.function_index);
        load.claimed_count -= 1;
        load.claimed_bytes -= attempt.size;
        Some(attempt)
    }

    pub(super) fn queue_release(
        &mut self,
        id: String,
        function_index: Option<usize>,
        argument_size: usize,
    ) {
        let (attempts, transition) = (AttemptCounts::default(), Transition::Release);
        let row = Acknowledgement::new(id, attempts, transition);
        self.acknowledgements.push(PendingOutcome { row, function_index, argument_size });
    }

    /// Releases the unstarted calls that executors are unlikely to start soon, or all of them.
    pub(super) fn release_unstarted_calls(&mut self, releases_all: bool, now: Instant) {
        let mut counts = vec![StartCounts::default(); self.executors.len()];
        for attempt in self.attempts.values() {
            let counts = &mut counts[self.functions[attempt.function_index].executor_index];
            if attempt.token.has_started() {
                counts.running += usize::from(!attempt.token.is_suspended());
            } else {
                counts.unstarted += 1;
                counts.is_stalled |= now - attempt.claimed_at >= MAX_START_DELAY;
            }
        }
        for (executor_index, counts) in counts.into_iter().enumerate() {
            let ExecutorState { load, function_indices, .. } = &mut self.executors[executor_index];
            let capacity = self.functions[function_indices[0]].function.get_capacity();
            let excess = load.observe_starts(counts, capacity, now);
            self.withdraw_newest(
                executor_index,
                if releases_all { counts.unstarted } else { excess },
            );
        }
    }

    /// Does not wait for the executor to drop the calls, because its threads may be blocked.
    fn withdraw_newest(&mut self, executor_index: usize, count: usize) {
        if count == 0 {
            return;
        }
        let mut candidates: Vec<_> = (self.attempts.iter())
            .filter(|(_, attempt)| {
                self.functions[attempt.function_index].executor_index == executor_index
            })
            .map(|(id, attempt)| (attempt.claimed_at, id.clone(), attempt.token.clone()))
            .collect();
        candidates.sort_by(|left, right| (right.0, &right.1).cmp(&(left.0, &left.1)));
        for (_, id, token) in
            candidates.into_iter().filter(|(_, _, token)| token.withdraw()).take(count)
        {
            if let Some(attempt) = self.remove_attempt(&id, &token) {
                self.queue_release(id, Some(attempt.function_index), attempt.size);
            }
        }
    }

    /// Whether nothing is claimed, being claimed, or waiting to be acknowledged.
    pub(super) fn is_idle(&self) -> bool {
        self.acknowledgements.is_empty()
            && self.executors.iter().all(|executor| executor.load.claimed_count == 0)
    }
}
