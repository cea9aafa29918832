//! Counts the events that every call must cause.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Instant;

use springtide_tests::WAIT_TIMEOUT;

pub(crate) const INTENTIONAL_PANIC: &str = "intentional panic";

pub(crate) fn panic_intentionally() -> ! {
    std::panic::panic_any(INTENTIONAL_PANIC)
}

/// The expected and actual counts of an event that must occur exactly once for each call.
#[derive(Debug, Default)]
pub(crate) struct EventCounter {
    expected_count: AtomicU64,
    actual_count: AtomicU64,
}

impl EventCounter {
    pub(crate) fn expect_event(&self) {
        self.expected_count.fetch_add(1, SeqCst);
    }

    pub(crate) fn record_event(&self) {
        self.actual_count.fetch_add(1, SeqCst);
    }

    fn is_balanced(&self) -> bool {
        self.expected_count.load(SeqCst) == self.actual_count.load(SeqCst)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Counters {
    /// A call's arguments are dropped, whether it ran or not.
    pub(crate) arguments: EventCounter,
    pub(crate) callbacks: EventCounter,
    /// A failure whose handle was dropped reaches the handler.
    pub(crate) reports: EventCounter,
}

impl Counters {
    /// Calls that shutdown aborted may still be unwinding.
    pub(crate) fn wait_until_balanced(&self) {
        let start_time = Instant::now();
        while ![&self.arguments, &self.callbacks, &self.reports]
            .iter()
            .all(|counter| counter.is_balanced())
        {
            assert!(start_time.elapsed() < WAIT_TIMEOUT, "{self:?}");
            std::thread::yield_now();
        }
    }
}

/// A call's argument.
pub(crate) struct Argument {
    counters: Arc<Counters>,
    should_panic: bool,
}

impl Argument {
    pub(crate) fn new(counters: &Arc<Counters>, should_panic: bool) -> Self {
        counters.arguments.expect_event();
        Self { counters: Arc::clone(counters), should_panic }
    }
}

impl Clone for Argument {
    fn clone(&self) -> Self {
        Self::new(&self.counters, self.should_panic)
    }
}

impl Drop for Argument {
    fn drop(&mut self) {
        self.counters.arguments.record_event();
        if self.should_panic && !std::thread::panicking() {
            panic_intentionally();
        }
    }
}
