//! The work that every queue's handler does, and what it has seen.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

/// About 200 bytes as JSON.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Payload {
    pub(crate) number: u64,
    pub(crate) text: String,
}

static CALL_COUNT: AtomicU64 = AtomicU64::new(0);
static NUMBER_SUM: AtomicU64 = AtomicU64::new(0);
static TEXT_SIZE_SUM: AtomicU64 = AtomicU64::new(0);
static EXPECTED_COUNT: AtomicU64 = AtomicU64::new(0);
static FIRST_START: Mutex<Option<Instant>> = Mutex::new(None);
/// The number and start time of each call, after [`begin_recording_starts`].
static STARTS: OnceLock<Mutex<Vec<(u64, Instant)>>> = OnceLock::new();
static COMPLETED: Notify = Notify::const_new();

impl Payload {
    pub(crate) fn new(number: u64) -> Self {
        Self { number, text: format!("{number:x>170}") }
    }
}

pub(crate) fn handle(payload: &Payload) -> u64 {
    if let Some(starts) = STARTS.get() {
        starts.lock().unwrap().push((payload.number, Instant::now()));
    }
    NUMBER_SUM.fetch_add(payload.number, Relaxed);
    TEXT_SIZE_SUM.fetch_add(payload.text.len() as u64, Relaxed);
    let count = CALL_COUNT.fetch_add(1, Relaxed) + 1;
    if count == 1 {
        *FIRST_START.lock().unwrap() = Some(Instant::now());
    }
    if count == EXPECTED_COUNT.load(Relaxed) {
        COMPLETED.notify_one();
    }
    payload.number * 2
}

/// The calls that follow have the numbers `0..count`.
pub(crate) fn expect_calls(count: u64) {
    CALL_COUNT.store(0, Relaxed);
    NUMBER_SUM.store(0, Relaxed);
    TEXT_SIZE_SUM.store(0, Relaxed);
    EXPECTED_COUNT.store(count, Relaxed);
    *FIRST_START.lock().unwrap() = None;
}

pub(crate) fn get_call_count() -> u64 {
    CALL_COUNT.load(Relaxed)
}

pub(crate) fn get_text_size_sum() -> u64 {
    TEXT_SIZE_SUM.load(Relaxed)
}

/// Recording continues until the process exits.
pub(crate) fn begin_recording_starts() {
    STARTS.get_or_init(Mutex::default);
}

pub(crate) fn take_starts() -> Vec<(u64, Instant)> {
    std::mem::take(&mut STARTS.get().expect("recording has begun").lock().unwrap())
}

/// Checks that the expected calls have run, and returns when the first started.
pub(crate) async fn wait_for_calls() -> Result<Instant> {
    let count = EXPECTED_COUNT.load(Relaxed);
    while CALL_COUNT.load(Relaxed) < count || FIRST_START.lock().unwrap().is_none() {
        let timeout = tokio::time::timeout(Duration::from_mins(30), COMPLETED.notified());
        timeout.await.context("the queue does not drain")?;
    }
    ensure!(NUMBER_SUM.load(Relaxed) == count * (count - 1) / 2, "a call was lost or repeated");
    FIRST_START.lock().unwrap().context("checked above")
}
