//! What the replicas record during a soak, on a clock that no fault steps.

use std::sync::LazyLock;
use std::time::Instant;

use serde::{Deserialize, Serialize};

use crate::harness::{OFFSET_FILE, read_clock};
use crate::protocol::{Event, emit_event};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Record {
    Stored(Stored),
    Started(Attempt),
    Ended(Attempt),
}

/// Calls whose storing the cluster has acknowledged.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Stored {
    pub kind: Kind,
    pub numbers: Vec<i64>,
    pub made_at: i64,
    pub acknowledged_at: i64,
}

/// A function of the workload, or its job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Kind {
    Plain,
    Urgent,
    Retried,
    Keyed,
    Rated,
    Debounced,
    Unique,
    Member,
    AddedMember,
    Continuation,
    Job,
}

/// A function and its argument, or the job and its planned time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct WorkId(pub Kind, pub i64);

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Attempt {
    pub id: WorkId,
    /// From 1. Zero for the functions whose checks do not need it.
    pub number: u32,
    pub started_at: i64,
    pub ended_at: i64,
    pub has_succeeded: bool,
}

/// Records an attempt when it is dropped, so also one that fails or is cancelled.
pub(super) struct AttemptGuard(Attempt);

impl AttemptGuard {
    pub(super) fn new(kind: Kind, number: i64) -> Self {
        Self::for_attempt(WorkId(kind, number), 0)
    }

    pub(super) fn for_attempt(id: WorkId, number: u32) -> Self {
        let now = read_true_clock();
        let attempt = Attempt { id, number, started_at: now, ended_at: now, has_succeeded: false };
        // For the checks that count an attempt whose replica is killed before its end.
        if matches!(id.0, Kind::Keyed | Kind::Rated | Kind::Continuation | Kind::Job) {
            emit_event(Event::Soak(Record::Started(attempt)));
        }
        Self(attempt)
    }

    pub(super) fn succeed(mut self) {
        self.0.has_succeeded = true;
    }
}

impl Drop for AttemptGuard {
    fn drop(&mut self) {
        emit_event(Event::Soak(Record::Ended(Attempt { ended_at: read_true_clock(), ..self.0 })));
    }
}

/// Milliseconds since 1970, without libfaketime's offset. The offset must be in seconds, and must
/// not change during a process's first call.
pub(crate) fn read_true_clock() -> i64 {
    static ORIGIN: LazyLock<(Instant, i64)> = LazyLock::new(|| {
        let read_offset = |file| std::fs::read_to_string(file).ok()?.parse().ok();
        let offset: i64 = std::env::var(OFFSET_FILE).ok().and_then(read_offset).unwrap_or(0);
        // The process may be preempted between two readings, so the closest pair counts.
        let read_pair = |_| (Instant::now(), read_clock() - offset * 1000, Instant::now());
        let pairs = (0..5).map(read_pair);
        let (instant, millis, _) = pairs.min_by_key(|(before, _, after)| *after - *before).unwrap();
        (instant, millis)
    });
    ORIGIN.1 + i64::try_from(ORIGIN.0.elapsed().as_millis()).unwrap()
}
