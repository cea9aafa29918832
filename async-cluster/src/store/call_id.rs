//! The ids of stored calls: ULIDs, which increase in the order in which one process creates them.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

use parking_lot::Mutex;
use springtide::cluster::backend::TestClock;
use ulid::{Generator, Ulid};

use crate::time::timestamp_to_millis;

static GENERATOR: Mutex<Generator> = Mutex::new(Generator::new());

pub(crate) fn generate() -> String {
    static TEST_CALL_COUNT: AtomicU64 = AtomicU64::new(0);

    // Parallel tests have different times, so they cannot share a generator.
    if let Some(clock) = TestClock::find_current() {
        let millis = clock.read_time().as_millisecond().try_into().unwrap_or(0);
        return Ulid::from_parts(millis, TEST_CALL_COUNT.fetch_add(1, Relaxed).into()).to_string();
    }
    GENERATOR.lock().generate().unwrap_or_else(|_| Ulid::generate()).to_string()
}

/// The stored form of an id that may have any letter case and surrounding whitespace.
pub(crate) fn parse(text: &str) -> Option<String> {
    Ulid::from_string(text.trim()).ok().map(|id| id.to_string())
}

/// When the call was made, by the clock of the replica that made it.
pub(crate) fn get_creation_time(id: &str) -> Option<SystemTime> {
    Ulid::from_string(id).ok().map(|id| id.datetime())
}

/// The ids of the calls that were made before `instant` sort before this, and no others do.
pub(crate) fn get_lower_bound(instant: jiff::Timestamp) -> String {
    let millis = timestamp_to_millis(instant).max(0).unsigned_abs();
    Ulid::from_parts(millis, 0).to_string()
}
