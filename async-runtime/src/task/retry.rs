//! Whether a failed attempt is followed by another, and when.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use springtide_schedule::format_duration;

use super::{Call, Services, Work};
use crate::report::{Cause, Severity, TaskError};
use crate::time::{Nanos, duration_to_nanos, nanos_to_duration};

const DEFAULT_MAX_BACKOFF: Duration = Duration::from_mins(1);

/// What a `retry_if` function decides for an error. It can also return a `bool`, where `true` is
/// [`Backoff`](Self::Backoff).
///
/// ```standalone_crate
/// use springtide::{Retry, async_task};
///
/// fn classify_status(status: &u16) -> Retry {
///     match status {
///         429 => Retry::After(std::time::Duration::from_secs(30)),
///         500.. => Retry::Backoff,
///         _ => Retry::Never,
///     }
/// }
///
/// #[async_task(retry = 5, retry_if = classify_status)]
/// fn fetch() -> Result<(), u16> {
///     Err(404)
/// }
///
/// let runtime = springtide::Runtime::builder().start()?;
/// assert_eq!(fetch().join()?, Err(404)); // after one attempt
/// # Ok::<(), anyhow::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Retry {
    /// The error is the call's result.
    Never,
    /// Retry after the delay that the backoff options give, if any attempt is left.
    #[default]
    Backoff,
    /// Retry after exactly this delay, if any attempt is left.
    After(Duration),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct RetryPolicy {
    /// Attempts after the first.
    pub(crate) times: Option<u32>,
    /// The delay before the first of them.
    pub(crate) backoff: Duration,
    pub(crate) max_backoff: Option<Duration>,
    pub(crate) multiplier: f64,
    /// No attempt starts later than this after the first.
    pub(crate) retry_for: Option<Duration>,
}

impl Default for RetryPolicy {
    fn default() -> Self {
        let backoff = Duration::from_millis(100);
        Self { times: None, backoff, max_backoff: None, multiplier: 2.0, retry_for: None }
    }
}

impl RetryPolicy {
    pub(crate) fn get_max_retries(&self) -> u32 {
        self.times.unwrap_or(if self.retry_for.is_some() { u32::MAX - 1 } else { 0 })
    }

    /// Whether an attempt may not start `elapsed` after the first.
    pub(crate) fn has_expired(&self, elapsed: Duration) -> bool {
        self.retry_for.is_some_and(|retry_for| elapsed > retry_for)
    }

    /// The delay after `failure_count` failed attempts, the first of which started `elapsed` ago,
    /// or `None` if no attempt follows.
    pub(crate) fn decide_delay(
        &self,
        failure_count: u32,
        decision: Retry,
        elapsed: Duration,
    ) -> Option<Duration> {
        let delay = match decision {
            Retry::Never => return None,
            Retry::Backoff => self.compute_backoff(failure_count),
            Retry::After(delay) => delay,
        };
        let has_retries_left = failure_count <= self.get_max_retries();
        (has_retries_left && !self.has_expired(elapsed.saturating_add(delay))).then_some(delay)
    }

    /// The delay is lengthened at random by up to itself, but not beyond the maximum.
    fn compute_backoff(&self, failure_count: u32) -> Duration {
        let max_backoff = self.max_backoff.unwrap_or(match self.backoff {
            backoff if backoff < DEFAULT_MAX_BACKOFF => DEFAULT_MAX_BACKOFF,
            backoff => backoff.saturating_mul(2),
        });
        let growth = self.multiplier.powf(failure_count.saturating_sub(1).into()).min(1e100);
        let seconds = self.backoff.as_secs_f64() * growth * (1.0 + fastrand::f64());
        Duration::try_from_secs_f64(seconds).map_or(max_backoff, |delay| delay.min(max_backoff))
    }
}

/// What a call remembers between its attempts.
#[derive(Default)]
pub(super) struct RetryState {
    /// What `retry_if` returned for the current attempt.
    decision: Retry,
    /// With `retry_for`, the monotonic time of the first attempt.
    first_started_at: Option<Nanos>,
    /// With `retry_for`, why the previous attempt has no value.
    previous_error: Option<TaskError>,
}

impl Call {
    pub(crate) fn set_retry_decision(&self, decision: Retry) {
        self.state.lock().links.get_or_insert_default().retry.decision = decision;
    }

    pub(crate) fn take_retry_decision(&self) -> Retry {
        let mut state = self.state.lock();
        state
            .links
            .as_mut()
            .map(|links| std::mem::take(&mut links.retry.decision))
            .unwrap_or_default()
    }

    /// The time since the first attempt started, which is now if none has. It is zero without
    /// `retry_for`.
    fn measure_retry_time(&self) -> Duration {
        if self.route.policy.retry.retry_for.is_none() {
            return Duration::ZERO;
        }
        let (now, mut state) = (self.services().clock().read_monotonic(), self.state.lock());
        let retry = &mut state.links.get_or_insert_default().retry;
        nanos_to_duration(now - *retry.first_started_at.get_or_insert(now))
    }

    /// If this attempt has waited beyond `retry_for`, returns the result of the previous one.
    pub(super) fn check_retry_expiry(&self) -> Option<Result<bool, TaskError>> {
        self.route.policy.retry.retry_for?;
        self.route.policy.retry.has_expired(self.measure_retry_time()).then(|| {
            let mut state = self.state.lock();
            state.links.get_or_insert_default().retry.previous_error.take().map_or(Ok(true), Err)
        })
    }

    /// Returns the delay before the next attempt if one follows, after logging this one's failure.
    pub(super) fn prepare_retry(
        self: &Arc<Self>,
        work: &mut Work,
        error: Option<&TaskError>,
    ) -> Option<Duration> {
        let (policy, attempt) = (&self.route.policy.retry, self.state.lock().attempt);
        let decision = self.take_retry_decision();
        let decision = if error.is_some() { Retry::Backoff } else { decision };
        let delay = policy.decide_delay(attempt, decision, self.measure_retry_time())?;
        self.run_user_code(|| {
            let cause = error.cloned().map(Cause::Task).or_else(|| work.get_cause());
            let _entered = work.context.get_span().enter();
            cause.inspect(|cause| {
                self.services().log_failed_attempt(&self.get_name(), attempt, cause, delay);
            });
        });
        if policy.retry_for.is_some() {
            // The failure is kept, because it is the result if the next attempt starts too late.
            self.state.lock().links.get_or_insert_default().retry.previous_error = error.cloned();
        } else {
            self.run_user_code(|| work.discard_attempt());
        }
        Some(delay)
    }
}

impl Services {
    pub(crate) fn log_failed_attempt(
        &self,
        name: &Arc<str>,
        attempt: u32,
        cause: &dyn Display,
        delay: Duration,
    ) {
        let millis = (duration_to_nanos(delay) / 1_000_000).unsigned_abs();
        let delay = format_duration(Duration::from_millis(millis));
        self.reporter.log(
            Severity::Warning,
            name,
            &format_args!(
                "attempt {attempt} of `{name}` failed, and the next is in {delay}: {cause}"
            ),
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delay_grows_by_the_multiplier_up_to_the_maximum() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let (backoff, max_backoff) = (random.u64(..5000), random.u64(1..100_000));
            let policy = RetryPolicy {
                times: Some(u32::MAX),
                backoff: Duration::from_millis(backoff),
                max_backoff: Some(Duration::from_millis(max_backoff)),
                multiplier: 1.0 + 3.0 * random.f64(),
                retry_for: None,
            };
            let failure_count = random.choice([1, 2, 3, 9, 200]).unwrap();
            let delay = policy.decide_delay(failure_count, Retry::Backoff, Duration::ZERO).unwrap();
            let base =
                policy.backoff.as_secs_f64() * policy.multiplier.powf((failure_count - 1).into());
            let max = policy.max_backoff.unwrap().as_secs_f64();
            let expected = base.min(max) - 1e-6..=(2.0 * base).min(max) + 1e-6;
            assert!(expected.contains(&delay.as_secs_f64()), "{policy:?} {delay:?}");
        }
    }
}
