//! The soak's functions, and the producer that calls them on each replica.
//!
//! A call's only argument is a number that identifies it, and from which its key follows.

use std::ops::Range;
use std::time::Duration;

use futures_util::future::join_all;
use springtide::cluster::{Batch, ClusterHandle, DurableCall};
use springtide::{CallContext, Run, async_task, scheduled};
use tokio::task::JoinHandle;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::record::{AttemptGuard, Kind, Record, Stored, WorkId, read_true_clock};
use crate::protocol::{Event, Phase, emit_event};

// These repeat the attributes below.
pub(super) const MAX_ATTEMPTS: i64 = 3;
pub(super) const MAX_CONCURRENCY: usize = 2;
pub(super) const MAX_STARTS_PER_SECOND: usize = 10;

/// A batch's continuation has the number of its first member.
pub(super) const BATCH_SIZE: i64 = 16;
/// A producer makes no calls of a function that has more than this many groups of them waiting.
const MAX_WAITING_GROUPS: u64 = 4;
/// All replicas use one debounce key for this many milliseconds.
const DEBOUNCE_KEY_PERIOD: i64 = 2000;

/// In the order of [`KINDS`].
pub(super) const FUNCTIONS: [&str; 10] = [
    "soak_plain",
    "soak_urgent",
    "soak_retried",
    "soak_keyed",
    "soak_rated",
    "soak_debounced",
    "soak_unique",
    "soak_member",
    "soak_added_member",
    "soak_continuation",
];
pub(super) const KINDS: [Kind; 10] = [
    Kind::Plain,
    Kind::Urgent,
    Kind::Retried,
    Kind::Keyed,
    Kind::Rated,
    Kind::Debounced,
    Kind::Unique,
    Kind::Member,
    Kind::AddedMember,
    Kind::Continuation,
];

pub(super) fn get_limit_key(number: i64) -> i64 {
    number % 2
}

pub(super) fn get_debounce_key(number: i64) -> i64 {
    number & 0xf_ffff
}

/// Whether every attempt of the call fails.
pub(super) fn always_fails(kind: Kind, number: i64) -> bool {
    matches!(kind, Kind::Retried | Kind::Member) && number % 23 == 0
}

/// Whether the member adds another, with the same number, to its batch.
fn adds_member(number: i64) -> bool {
    number % BATCH_SIZE == 1
}

#[async_task(durable, name = "soak_plain")]
async fn run_plain(number: i64) {
    AttemptGuard::new(Kind::Plain, number).succeed();
}

#[async_task(durable, name = "soak_urgent")]
fn run_urgent(number: i64) {
    AttemptGuard::new(Kind::Urgent, number).succeed();
}

#[async_task(durable, name = "soak_retried", retry = 2, backoff = "50ms")]
async fn run_retried(number: i64, #[inject] context: CallContext) -> Result<(), &'static str> {
    let guard = AttemptGuard::new(Kind::Retried, number);
    if context.attempt == 1 || always_fails(Kind::Retried, number) {
        return Err("expected failure");
    }
    guard.succeed();
    Ok(())
}

#[async_task(durable, name = "soak_keyed", key = get_limit_key(number), max_concurrency = 2)]
async fn run_keyed(number: i64, #[inject] context: CallContext) {
    let guard = AttemptGuard::for_attempt(WorkId(Kind::Keyed, number), context.attempt);
    sleep(Duration::from_millis(if number % 3 == 0 { 900 } else { 20 })).await;
    guard.succeed();
}

#[async_task(durable, name = "soak_rated", key = get_limit_key(number), rate_limit = "10/s")]
async fn run_rated(number: i64) {
    AttemptGuard::new(Kind::Rated, number).succeed();
}

#[async_task(durable, name = "soak_debounced", key = get_debounce_key(number), debounce = "1s")]
async fn run_debounced(number: i64) {
    let guard = AttemptGuard::new(Kind::Debounced, number);
    sleep(Duration::from_millis(50)).await;
    guard.succeed();
}

#[async_task(durable, name = "soak_unique")]
async fn run_unique(number: i64) {
    AttemptGuard::new(Kind::Unique, number).succeed();
}

#[async_task(durable, name = "soak_member", retry = 2, backoff = "50ms")]
async fn run_member(number: i64, #[inject] context: CallContext) -> anyhow::Result<()> {
    let guard = AttemptGuard::new(Kind::Member, number);
    anyhow::ensure!(!always_fails(Kind::Member, number), "expected failure");
    if adds_member(number) {
        let made_at = read_true_clock();
        context.extend_batch().add_call(run_added_member(number).unique(number)).await?;
        record_stored(Kind::AddedMember, vec![number], made_at);
    }
    guard.succeed();
    Ok(())
}

#[async_task(durable, name = "soak_added_member")]
async fn run_added_member(number: i64) {
    let guard = AttemptGuard::new(Kind::AddedMember, number);
    sleep(Duration::from_millis(400)).await;
    guard.succeed();
}

#[async_task(durable, name = "soak_continuation")]
async fn run_continuation(number: i64) {
    AttemptGuard::new(Kind::Continuation, number).succeed();
}

/// Longer than its period, so only the lease prevents an overlap.
#[scheduled(fixed_rate = "200ms", initial_delay = "${soak:1000d}", cluster, name = "soak")]
async fn run_job(run: Run) {
    let tag = run.planned().as_millisecond();
    let guard = AttemptGuard::new(Kind::Job, tag);
    emit_event(Event::Work { name: "soak".into(), tag, phase: Phase::Started });
    sleep(Duration::from_millis(300)).await;
    guard.succeed();
}

/// Keeps every function's queue filled, until it is stopped.
pub(crate) struct Producer {
    stopping: CancellationToken,
    task: JoinHandle<()>,
}

impl Producer {
    /// `index` differs for each producer of a soak, so that their numbers do.
    pub(crate) fn start(cluster: ClusterHandle, index: i64, seed: u64) -> Self {
        let stopping = CancellationToken::new();
        let random = fastrand::Rng::with_seed(seed);
        let task = tokio::spawn(produce_calls(cluster, index << 28, random, stopping.clone()));
        Self { stopping, task }
    }

    pub(crate) async fn stop(self) -> anyhow::Result<()> {
        self.stopping.cancel();
        Ok(self.task.await?)
    }
}

async fn produce_calls(
    cluster: ClusterHandle,
    mut next_number: i64,
    mut random: fastrand::Rng,
    stopping: CancellationToken,
) {
    while !stopping.is_cancelled() {
        sleep(Duration::from_millis(random.u64(20..100))).await;
        let Ok(counts) = cluster.count_calls_by_function().await else { continue };
        let groups = KINDS.into_iter().zip(FUNCTIONS).filter_map(|(kind, function)| {
            let max_size = get_group_size(kind)?;
            let counts = counts.iter().find(|counts| counts.function == function);
            let waiting_count = counts.map_or(0, |it| it.ready + it.delayed + it.blocked);
            // Aligned, so that a member's number identifies its batch.
            let first_number = next_number;
            next_number += (max_size / BATCH_SIZE + 1) * BATCH_SIZE;
            let numbers = first_number..first_number + random.i64(1..=max_size);
            (waiting_count <= MAX_WAITING_GROUPS * max_size.unsigned_abs())
                .then(|| store_group(kind, numbers))
        });
        join_all(groups.collect::<Vec<_>>()).await;
    }
}

/// The most calls that a producer makes at once. `None` if other calls store them.
fn get_group_size(kind: Kind) -> Option<i64> {
    match kind {
        Kind::Plain => Some(500),
        Kind::Urgent | Kind::Retried | Kind::Member => Some(BATCH_SIZE),
        Kind::Keyed | Kind::Rated | Kind::Unique => Some(10),
        Kind::Debounced => Some(4),
        Kind::AddedMember | Kind::Continuation | Kind::Job => None,
    }
}

async fn store_group(kind: Kind, numbers: Range<i64>) {
    let now = read_true_clock();
    match kind {
        Kind::Plain => store_calls(kind, numbers, run_plain).await,
        Kind::Urgent => store_calls(kind, numbers, run_urgent).await,
        Kind::Retried => store_calls(kind, numbers, run_retried).await,
        Kind::Keyed => store_calls(kind, numbers, run_keyed).await,
        Kind::Rated => store_calls(kind, numbers, run_rated).await,
        Kind::Debounced => {
            let key = get_debounce_key(now / DEBOUNCE_KEY_PERIOD);
            store_calls(kind, numbers.map(|number| number << 20 | key), run_debounced).await;
        }
        // The replicas compete for the same keys.
        Kind::Unique => {
            let keys = numbers.zip(now / 50..).map(|(_, key)| key);
            store_calls(kind, keys, |key| run_unique(key).unique(key)).await;
        }
        Kind::Member => {
            let members = numbers.start..numbers.start + BATCH_SIZE;
            let batch = Batch::new().add_calls(members.clone().map(run_member));
            if batch.set_continuation(run_continuation(members.start)).await.is_ok() {
                record_stored(Kind::Continuation, vec![members.start], now);
                record_stored(kind, members.collect(), now);
            }
        }
        Kind::AddedMember | Kind::Continuation | Kind::Job => unreachable!("it has no group size"),
    }
}

async fn store_calls<T>(
    kind: Kind,
    numbers: impl Iterator<Item = i64>,
    create_call: impl Fn(i64) -> DurableCall<T>,
) {
    let made_at = read_true_clock();
    let results = numbers.map(|number| {
        let call = create_call(number);
        async move { call.await.is_ok().then_some(number) }
    });
    let numbers = join_all(results.collect::<Vec<_>>()).await.into_iter().flatten().collect();
    record_stored(kind, numbers, made_at);
}

fn record_stored(kind: Kind, numbers: Vec<i64>, made_at: i64) {
    let stored = Stored { kind, numbers, made_at, acknowledged_at: read_true_clock() };
    emit_event(Event::Soak(Record::Stored(stored)));
}
