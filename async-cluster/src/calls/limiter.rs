//! Claims the calls of a function that has limits. `store::limits` describes the rows.
//!
//! A claim reads a bounded number of ready calls and of due events, and for their keys only as many
//! blocked calls as may start. So its cost grows with neither the keys nor their backlogs.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use springtide::cluster::backend::FunctionPolicy;
use springtide_schedule::Rate;
use tokio::time::Instant;

use super::batch_queue::MAX_BATCH_SIZE;
use super::debounce::DebouncePlan;
use crate::database::Session;
use crate::store::cancel::cancel_calls;
use crate::store::claim::{ClaimRequest, ClaimedCall};
use crate::store::limits::{self, Candidate};
use crate::time::delay_to_millis;

/// The most ready calls, events or blocked calls that one claim reads.
const MAX_SCAN_COUNT: usize = 2 * MAX_BATCH_SIZE;

/// The margin of a rate is this fraction of its window, within the two bounds.
const MARGIN_DIVISOR: u32 = 10;
const MIN_MARGIN: Duration = Duration::from_millis(20);
const MAX_MARGIN: Duration = Duration::from_secs(2);
/// The bound of a margin that late starts have increased.
const MAX_INCREASED_MARGIN: Duration = Duration::from_mins(5);

/// A key has about this many events in a window, or one for each [`MAX_EVENT_INTERVAL`].
const EVENTS_PER_WINDOW: u32 = 64;
const MAX_EVENT_INTERVAL: Duration = Duration::from_mins(1);

/// What one function's claims have learnt.
#[derive(Clone, Copy, Default)]
pub(super) struct LimiterState {
    /// Whether the last claim read only calls that could not start, and left others unread.
    scans_further: bool,
    /// The time that recent calls have needed from their claim to their start.
    start_delay: Duration,
    /// The part of that which the last claim spent in its transaction.
    commit_time: Duration,
}

#[derive(Default)]
pub(super) struct LimitedClaim {
    /// Under a rate, a call that has not started by then is released. Its start counts from the
    /// claim until a window after this, so the rate holds however late a replica is.
    pub(super) start_deadline: Option<Instant>,
    recorded_at: Option<Instant>,
    /// Whether another claim may find more at once.
    pub(super) has_more: bool,
    /// Whether a poll is needed to learn when to claim next.
    pub(super) needs_poll: bool,
    pub(super) has_replaced_calls: bool,
}

impl LimiterState {
    /// A call missed its start deadline, and was released `elapsed` after it was submitted.
    pub(super) fn record_late_start(&mut self, elapsed: Duration) {
        let needed = 2 * (self.commit_time + elapsed);
        self.start_delay = self.start_delay.max(needed).min(MAX_INCREASED_MARGIN);
    }

    pub(super) fn record_claim(
        &mut self,
        claim: &LimitedClaim,
        claimed_count: usize,
        max_count: usize,
    ) {
        self.scans_further = claim.has_more && claimed_count < max_count;
        if claimed_count > 0 {
            self.start_delay -= self.start_delay / 8;
            self.commit_time = claim.recorded_at.map(|at| at.elapsed()).unwrap_or_default();
        }
    }

    fn compute_margin(self, rate: Rate) -> Duration {
        (rate.window / MARGIN_DIVISOR).clamp(MIN_MARGIN, MAX_MARGIN).max(self.start_delay)
    }
}

pub(super) struct Limiter<'a> {
    pub(super) replica_id: &'a str,
    pub(super) scope: &'a str,
    pub(super) policy: &'a FunctionPolicy,
    pub(super) request: &'a ClaimRequest<'a>,
    pub(super) state: LimiterState,
    pub(super) paused_functions: Vec<&'a str>,
}

/// What becomes of the candidates whose state changes.
#[derive(Default)]
struct Decision<'a> {
    claimed: Vec<&'a Candidate>,
    blocked: Vec<&'a str>,
    unblocked: Vec<&'a str>,
    /// The keys of unblocked calls that cannot start, each with no starts.
    paused_keys: Vec<(&'a str, u32)>,
    /// Whether a call that may start was left ready.
    has_ready_calls: bool,
}

impl Limiter<'_> {
    pub(super) async fn claim_calls(
        &self,
        session: &mut Session<'_>,
    ) -> sqlx::Result<(Vec<ClaimedCall>, LimitedClaim)> {
        let (scope, request) = (self.scope, self.request);
        if !limits::try_lock_scope(session, scope).await? {
            return Ok((Vec::new(), LimitedClaim { needs_poll: true, ..LimitedClaim::default() }));
        }
        let scan_count = if self.state.scans_further { MAX_SCAN_COUNT } else { request.max_count };
        let woken_keys = limits::take_due_events(session, scope, scan_count).await?;
        let mut ready =
            limits::list_ready_calls(session, request.function_name, scan_count, request.id)
                .await?;
        // Beyond this, a blocked call could overtake a ready one that was not read.
        let last_read = ready.last().filter(|_| ready.len() == scan_count && request.id.is_none());
        let last_read = last_read.map(|call| (call.rank, call.id.clone()));
        let mut claim = LimitedClaim {
            has_more: last_read.is_some() || woken_keys.len() == scan_count,
            ..LimitedClaim::default()
        };
        let ready_keys = ready.iter().map(|call| call.get_key().to_owned());
        let keys: BTreeSet<_> = ready_keys.chain(woken_keys).collect();
        let keys: Vec<_> = keys.iter().map(String::as_str).collect();
        if keys.is_empty() {
            return Ok((Vec::new(), claim));
        }
        if let Some(max_delay) = self.policy.max_debounce {
            let calls = limits::list_debounced_calls(session, request.function_name, &keys).await?;
            let plan = DebouncePlan::new(&calls, delay_to_millis(max_delay));
            let replacement =
                cancel_calls(session, &plan.replaced, false, "a newer call replaced it").await?;
            limits::update_debounced_calls(session, &plan.updates).await?;
            let excluded_ids = plan.list_excluded_ids();
            ready.retain(|call| !excluded_ids.contains(&*call.id));
            claim.has_replaced_calls = !plan.replaced.is_empty();
            claim.needs_poll = !plan.updates.is_empty() || replacement.has_started_continuation;
        }

        let (mut available_counts, mut candidates) =
            self.list_unblockable(session, &keys, &mut claim).await?;
        candidates.append(&mut ready);
        candidates.sort_by(|left, right| (left.rank, &left.id).cmp(&(right.rank, &right.id)));
        candidates.dedup_by(|left, right| left.id == right.id);
        let decision = self.decide(&candidates, &mut available_counts, last_read.as_ref());
        claim.has_more |= decision.has_ready_calls || !decision.paused_keys.is_empty();
        limits::insert_events(session, scope, (0, 1), &decision.paused_keys).await?;
        limits::set_waiting_state(session, scope, "blocked", &decision.blocked).await?;
        limits::set_waiting_state(session, scope, "ready", &decision.unblocked).await?;
        let ids: Vec<_> = decision.claimed.iter().map(|call| &*call.id).collect();
        let calls = limits::claim_by_ids(session, self.replica_id, scope, &ids).await?;
        // Another function of the group may have been unblocked.
        claim.needs_poll |= !decision.unblocked.is_empty() || self.policy.limits.rate.is_some();
        if let Some(rate) = self.policy.limits.rate {
            claim.recorded_at = Some(Instant::now());
            claim.start_deadline =
                Some(self.record_starts(session, rate, &decision.claimed).await?);
        }
        Ok((calls, claim))
    }

    /// Returns how many calls of each key may start, and that many of its blocked calls.
    async fn list_unblockable(
        &self,
        session: &mut Session<'_>,
        keys: &[&str],
        claim: &mut LimitedClaim,
    ) -> sqlx::Result<(HashMap<String, u32>, Vec<Candidate>)> {
        let usage = limits::count_usage(session, self.scope, keys).await?.into_iter();
        let mut available_counts: HashMap<_, _> = usage
            .map(|(key, claimed, started)| {
                (key, self.policy.limits.count_available(claimed, started))
            })
            .filter(|&(_, count)| count > 0)
            .collect();
        let Some(&max_available) = available_counts.values().max() else {
            return Ok(Default::default());
        };
        let share = u32::try_from(MAX_SCAN_COUNT / available_counts.len()).unwrap_or(u32::MAX);
        let max_count = max_available.min(share.max(1));
        let keys: Vec<_> = available_counts.keys().map(String::as_str).collect();
        let blocked =
            limits::list_blocked_calls(session, self.scope, &keys, max_count as usize).await?;

        // A key that could start more calls than were read continues in the next claim.
        let mut unfinished_keys = Vec::new();
        for (key, read_count) in count_by_key(&blocked) {
            if let Some(count) = available_counts.get_mut(key)
                && read_count == max_count
                && *count > max_count
            {
                *count = max_count;
                unfinished_keys.push((key, 0));
            }
        }
        limits::insert_events(session, self.scope, (0, 1), &unfinished_keys).await?;
        claim.has_more |= !unfinished_keys.is_empty();
        Ok((available_counts, blocked))
    }

    /// `candidates` are in claim order.
    fn decide<'a>(
        &self,
        candidates: &'a [Candidate],
        available_counts: &mut HashMap<String, u32>,
        last_read: Option<&(i64, String)>,
    ) -> Decision<'a> {
        let (request, mut decision, mut size) = (self.request, Decision::default(), 0);
        for call in candidates {
            // It must not keep the group's other functions waiting.
            if call.is_blocked && self.paused_functions.contains(&&*call.function_name) {
                decision.unblocked.push(&call.id);
                decision.paused_keys.push((call.get_key(), 0));
                continue;
            }
            let Some(count) = available_counts.get_mut(call.get_key()).filter(|count| **count > 0)
            else {
                decision.blocked.extend((!call.is_blocked).then_some(&*call.id));
                continue;
            };
            *count -= 1;
            let is_own = call.function_name == request.function_name;
            let is_claimed = is_own
                && decision.claimed.len() < request.max_count
                && size < request.max_bytes
                && call.rank <= request.max_rank
                && request.id.is_none_or(|id| id == call.id)
                && last_read.is_none_or(|(rank, id)| (call.rank, &call.id) <= (*rank, id));
            if is_claimed {
                size += call.size;
                decision.claimed.push(call);
            } else {
                decision.has_ready_calls |= is_own;
                decision.unblocked.extend(call.is_blocked.then_some(&*call.id));
            }
        }
        decision
    }

    /// Returns the start deadline.
    async fn record_starts(
        &self,
        session: &mut Session<'_>,
        rate: Rate,
        calls: &[&Candidate],
    ) -> sqlx::Result<Instant> {
        let margin = self.state.compute_margin(rate);
        let interval = MAX_EVENT_INTERVAL.min(rate.window / EVENTS_PER_WINDOW);
        // One more millisecond, because the database's clock is rounded.
        let times = (delay_to_millis(rate.window + margin) + 1, delay_to_millis(interval).max(1));
        let start_counts: Vec<_> = count_by_key(calls.iter().copied()).into_iter().collect();
        let deadline = Instant::now() + margin;
        limits::insert_events(session, self.scope, times, &start_counts).await?;
        Ok(deadline)
    }
}

fn count_by_key<'a>(calls: impl IntoIterator<Item = &'a Candidate>) -> BTreeMap<&'a str, u32> {
    let mut counts = BTreeMap::new();
    for call in calls {
        *counts.entry(call.get_key()).or_default() += 1;
    }
    counts
}
