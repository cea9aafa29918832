//! Decides what becomes of a claimed call, before an attempt and after it.

use std::time::Duration;

use springtide::cluster::backend::AttemptOutcome;

use crate::store::acknowledge::Transition;
use crate::store::claim::AttemptCounts;
use crate::store::text::sanitize_error;

/// A call whose replica has died this often may be the cause. A replica runs only one such call at
/// a time, so that the calls that merely ran beside it finish.
const QUARANTINE_THRESHOLD: u32 = 3;
const MAX_INTERRUPTIONS: u32 = 5;
/// This long after the first failure to decode a call, no deploy of a build that can is expected.
const MAX_UNDECODABLE_DURATION: Duration = Duration::from_hours(24);

pub(super) fn is_quarantined(attempts: AttemptCounts) -> bool {
    attempts.interruption_count >= QUARANTINE_THRESHOLD
}

/// For a quarantined call: what happens instead of an attempt, if it must not start.
pub(super) fn check_quarantine(
    attempts: AttemptCounts,
    is_another_running: bool,
) -> Option<Transition> {
    let count = attempts.interruption_count;
    let error =
        format!("the replica that had claimed the call died or was unreachable, {count} times");
    if count >= MAX_INTERRUPTIONS {
        return Some(Transition::Kill { error: format!("{error}; the call may be the cause") });
    }
    is_another_running.then_some(Transition::Retry { delay: Duration::from_secs(2), error })
}

/// Also counts a failure in `attempts`. `undecodable_for` is the time since the first failure to
/// decode the call.
pub(super) fn decide_transition(
    outcome: AttemptOutcome,
    attempts: &mut AttemptCounts,
    undecodable_for: Duration,
    max_result_size: usize,
) -> Transition {
    let (error, retry_delay) = match outcome {
        AttemptOutcome::Rejected | AttemptOutcome::Aborted | AttemptOutcome::Late => {
            return Transition::Release;
        }
        AttemptOutcome::Succeeded(Ok(json)) if json.len() > max_result_size => {
            return Transition::Succeed(Err(format!(
                "its result is {} bytes as JSON, and `Cluster::max_call_size` is {}",
                json.len(),
                max_result_size
            )));
        }
        AttemptOutcome::Succeeded(result) => {
            return Transition::Succeed(result.map_err(|error| sanitize_error(&error)));
        }
        AttemptOutcome::Failed { error, retry_delay, .. } => {
            attempts.failure_count += 1;
            (error, retry_delay)
        }
        AttemptOutcome::Undecodable(reason) => {
            let delay = (undecodable_for / 4).clamp(Duration::from_secs(1), Duration::from_mins(1));
            let error = format!("this build cannot decode the call's arguments: {reason}");
            (error, (undecodable_for < MAX_UNDECODABLE_DURATION).then_some(delay))
        }
    };
    let error = sanitize_error(&error);
    match retry_delay {
        Some(delay) => Transition::Retry { delay, error },
        None => Transition::Kill { error },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_counts(interruption_count: u32) -> AttemptCounts {
        AttemptCounts { failure_count: 0, interruption_count }
    }

    fn decide(outcome: AttemptOutcome, attempts: &mut AttemptCounts, hours: u64) -> Transition {
        decide_transition(outcome, attempts, Duration::from_hours(hours), 0)
    }

    #[test]
    fn interruption_uses_no_retry() {
        let mut attempts = create_counts(2);
        let mut fail = |retry_delay| {
            let outcome = AttemptOutcome::Failed {
                error: "no".into(),
                retry_delay,
                span: tracing::Span::none(),
            };
            decide(outcome, &mut attempts, 0)
        };
        assert!(matches!(fail(Some(Duration::ZERO)), Transition::Retry { .. }));
        assert_eq!(fail(None), Transition::Kill { error: "no".into() });
        assert_eq!(attempts, AttemptCounts { failure_count: 2, interruption_count: 2 });
    }

    #[test]
    fn quarantined_calls_run_one_at_a_time_up_to_the_limit() {
        assert!(!is_quarantined(create_counts(2)) && is_quarantined(create_counts(3)));
        assert_eq!(check_quarantine(create_counts(4), false), None);
        assert!(matches!(check_quarantine(create_counts(3), true), Some(Transition::Retry { .. })));
        assert!(matches!(check_quarantine(create_counts(5), false), Some(Transition::Kill { .. })));
    }

    #[test]
    fn undecodable_call_is_retried_for_a_day() {
        let mut attempts = create_counts(0);
        let mut decide_at =
            |hours| decide(AttemptOutcome::Undecodable(String::new()), &mut attempts, hours);
        assert!(matches!(decide_at(23), Transition::Retry { delay, .. } if delay.as_secs() == 60));
        assert!(matches!(decide_at(24), Transition::Kill { .. }));
        assert_eq!(attempts, create_counts(0));
    }
}
