//! The `missed` policy: which of the occurrences that are due get a run.

use std::collections::VecDeque;
use std::iter::successors;

use super::{Nanos, SECOND};
use crate::Missed;

/// [`Missed::RunAll`] replays at most this many occurrences, the most recent.
pub const MAX_REPLAYED: usize = 100;

/// Occurrences that have to be counted one by one are counted up to this number.
pub const MAX_COUNTED: usize = 100_000;

/// Under [`Missed::Skip`], an occurrence that is this late is still on time.
const MAX_LATENESS: Nanos = 60 * SECOND;

/// An increasing sequence of planned times. A closure with the signature of
/// [`find_next`](Self::find_next) is one; [`apply_missed_policy`] has an example.
pub trait Occurrences {
    /// The first occurrence strictly after `after`.
    fn find_next(&self, after: Nanos) -> Option<Nanos>;

    /// The number of occurrences from the occurrence `first` to `last`, both included. It may stop
    /// counting at [`MAX_COUNTED`].
    fn count_between(&self, first: Nanos, last: Nanos) -> u64 {
        count_by_iteration(self, first, last)
    }
}

impl<F: Fn(Nanos) -> Option<Nanos>> Occurrences for F {
    fn find_next(&self, after: Nanos) -> Option<Nanos> {
        self(after)
    }
}

/// What [`apply_missed_policy`] decides.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CatchUp {
    /// The occurrences to run before `latest`, oldest first. Only [`Missed::RunAll`] has any.
    pub replayed: VecDeque<Nanos>,
    /// The latest occurrence that is due.
    pub latest: Nanos,
    /// Whether `latest` runs.
    pub runs_latest: bool,
    /// The number of due occurrences that get no run.
    pub missed_count: u64,
    /// The occurrence after `latest`.
    pub next: Option<Nanos>,
}

/// Decides about the occurrences from `first`, which is due, up to `now`. With jitter, pass the
/// current time minus the jitter of `first`.
///
/// ```
/// use springtide_schedule::{Missed, rules::apply_missed_policy};
///
/// let every_ten = |after: i64| Some((after.div_euclid(10) + 1) * 10);
/// let catch_up = apply_missed_policy(Missed::RunOnce, &every_ten, 10, 45);
/// assert_eq!((catch_up.latest, catch_up.missed_count, catch_up.next), (40, 3, Some(50)));
/// ```
pub fn apply_missed_policy(
    policy: Missed,
    occurrences: &impl Occurrences,
    first: Nanos,
    now: Nanos,
) -> CatchUp {
    let (mut earlier, mut latest, mut due_count) = (VecDeque::new(), first, 1);
    let mut next = occurrences.find_next(first);
    if let Some(second) = next.filter(|&second| second <= now) {
        let count = if policy == Missed::RunAll { MAX_REPLAYED } else { 2 };
        earlier = list_latest(occurrences, first, second - first, now, count);
        latest = earlier.pop_back().unwrap_or(second);
        due_count = occurrences.count_between(first, latest);
        next = occurrences.find_next(latest);
    }
    // The last of several is on time only if it has just become due.
    let max_lateness =
        earlier.back().map_or(MAX_LATENESS, |previous| MAX_LATENESS.min((latest - previous) / 10));
    let runs_latest = policy != Missed::Skip || now.saturating_sub(latest) <= max_lateness;
    if policy != Missed::RunAll {
        earlier.clear();
    }
    let missed_count = due_count - earlier.len() as u64 - u64::from(runs_latest);
    CatchUp { replayed: earlier, latest, runs_latest, missed_count, next }
}

pub(super) fn count_by_iteration(
    occurrences: &(impl Occurrences + ?Sized),
    first: Nanos,
    last: Nanos,
) -> u64 {
    iterate_occurrences(occurrences, Some(first), last).take(MAX_COUNTED).count() as u64
}

/// The last `count` occurrences from `first` to `last`. The search window starts at `window` and
/// doubles, so a gap of years costs little more than one of days.
fn list_latest(
    occurrences: &impl Occurrences,
    first: Nanos,
    mut window: Nanos,
    last: Nanos,
    count: usize,
) -> VecDeque<Nanos> {
    let mut latest = VecDeque::with_capacity(count);
    loop {
        let after = last.saturating_sub(window);
        let is_complete = after < first || window == Nanos::MAX;
        let start = if is_complete { Some(first) } else { occurrences.find_next(after) };
        for planned in iterate_occurrences(occurrences, start, last) {
            if latest.len() == count {
                latest.pop_front();
            }
            latest.push_back(planned);
        }
        if is_complete || latest.len() == count {
            return latest;
        }
        latest.clear();
        window = window.saturating_mul(2);
    }
}

fn iterate_occurrences(
    occurrences: &(impl Occurrences + ?Sized),
    first: Option<Nanos>,
    last: Nanos,
) -> impl Iterator<Item = Nanos> {
    successors(first, |&planned| occurrences.find_next(planned))
        .take_while(move |&planned| planned <= last)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_a_list_of_all_occurrences() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut all = vec![0];
            for _ in 0..400 {
                let max_gap = if random.u8(..20) == 0 { 100_000 } else { 100 };
                all.push(all[all.len() - 1] + random.i64(1..max_gap) * SECOND);
            }
            let find_next = |after| all.get(all.partition_point(|&time| time <= after)).copied();
            let now = all[random.usize(..all.len())] + random.i64(0..90 * SECOND);
            let due = &all[..all.partition_point(|&time| time <= now)];

            for policy in [Missed::RunOnce, Missed::RunAll, Missed::Skip] {
                let catch_up = apply_missed_policy(policy, &find_next, 0, now);
                let mut runs = Vec::from(catch_up.replayed);
                runs.extend(catch_up.runs_latest.then_some(catch_up.latest));
                let expected_count = match (policy, due) {
                    (Missed::RunOnce, _) => 1,
                    (Missed::RunAll, _) => due.len().min(MAX_REPLAYED),
                    (Missed::Skip, [.., previous, latest]) => {
                        usize::from(now - latest <= MAX_LATENESS.min((latest - previous) / 10))
                    }
                    (Missed::Skip, _) => usize::from(now <= MAX_LATENESS),
                };
                assert_eq!(runs, due[due.len() - expected_count..], "{seed} {policy}");
                assert_eq!(catch_up.missed_count, (due.len() - runs.len()) as u64, "{seed}");
                assert_eq!(catch_up.next, find_next(now), "{seed}");
            }
        }
    }
}
