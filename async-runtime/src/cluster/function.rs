//! A durable function on the replica that runs its calls.

use std::fmt;
use std::sync::Arc;

use tokio::sync::oneshot;

use super::backend::{
    Arguments, AttemptOutcome, BoxFuture, Capacity, DurableFunction, FunctionPolicy, NewAttempt,
};
use super::codec::{Returned, Storable, encode};
use super::observer::AttemptObserver;
use super::occurrence::Occurrence;
use super::propagator::Propagators;
use super::token::AttemptToken;
use crate::context::Function;
use crate::executor::Dispatcher;
use crate::panic::catch_panic;
use crate::report::Cause;
use crate::sync::Mutex;
use crate::task::{
    Async, Blocking, Call, Kind, Policy, ResultClassifier, Retry, RetryPolicy, Route, Work,
};
use crate::time::Nanos;

/// An `#[async_task(durable)]`.
#[derive(Debug)]
pub struct Durable {
    /// Its name, executor and options.
    pub function: &'static Function,
    /// Decodes a call's arguments, and binds them to the body.
    pub prepare: fn(&mut Arguments) -> Result<Attempt, String>,
}

/// Registers a [`Durable`].
#[derive(Debug)]
pub struct DurableEntry(pub &'static Durable);

inventory::collect!(DurableEntry);

/// A body with its arguments, and its types erased.
pub struct Attempt(ErasedBody);

enum ErasedBody {
    Blocking(Box<dyn FnOnce() -> AttemptResult + Send>),
    Async(BoxFuture<'static, AttemptResult>),
}

/// How an attempt that its executor ran has ended.
pub(super) enum AttemptResult {
    /// The value as JSON, or the reason why it has none.
    Returned(Result<String, String>),
    Failed(Cause, Retry),
    Undecodable(String),
    Withdrawn,
    Late,
}

impl Attempt {
    /// From a `fn`.
    pub fn from_blocking<const IS_RESULT: bool, R, C>(
        body: impl FnOnce() -> R + Send + 'static,
        _: C,
    ) -> Self
    where
        R: Returned<IS_RESULT, Value: Storable>,
        C: ResultClassifier<R>,
    {
        Self(ErasedBody::Blocking(Box::new(|| encode_output::<IS_RESULT, R, C>(&body()))))
    }

    /// From an `async fn`.
    pub fn from_async<const IS_RESULT: bool, Fut, C>(
        body: impl FnOnce() -> Fut + Send + 'static,
        _: C,
    ) -> Self
    where
        Fut: Future<Output: Returned<IS_RESULT, Value: Storable>> + Send,
        C: ResultClassifier<Fut::Output>,
    {
        Self(ErasedBody::Async(Box::pin(async {
            encode_output::<IS_RESULT, Fut::Output, C>(&body().await)
        })))
    }
}

impl fmt::Debug for Attempt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Attempt").finish_non_exhaustive()
    }
}

fn encode_output<const IS_RESULT: bool, R, C>(output: &R) -> AttemptResult
where
    R: Returned<IS_RESULT, Value: Storable>,
    C: ResultClassifier<R>,
{
    let Some(value) = output.value() else {
        let decision = Call::current().map(|call| call.take_retry_decision()).unwrap_or_default();
        return AttemptResult::Failed(
            C::get_cause(output).expect("an `Err` has a cause"),
            decision,
        );
    };
    AttemptResult::Returned(encode(value).map_err(|reason| format!("its result {reason}")))
}

impl Durable {
    /// Runs on the executor, because a `Deserialize` is user code that may be slow or panic.
    fn decode_body(
        &self,
        mut arguments: Arguments,
        token: &AttemptToken,
        start_deadline: Option<Nanos>,
    ) -> Result<ErasedBody, AttemptResult> {
        if !token.try_take() {
            return Err(AttemptResult::Withdrawn);
        }
        let attempt = catch_panic(|| (self.prepare)(&mut arguments)).flatten();
        let Attempt(body) = attempt.map_err(AttemptResult::Undecodable)?;
        // Ignoring an argument that a newer build passed would run a different call.
        match arguments.iter().find(|(_, json)| *json != "null") {
            Some((name, _)) => {
                Err(AttemptResult::Undecodable(format!("the function has no parameter `{name}`")))
            }
            None if start_deadline.is_some_and(has_passed) => Err(AttemptResult::Late),
            None => Ok(body),
        }
    }

    fn create_work(
        &'static self,
        arguments: Arguments,
        token: AttemptToken,
        start_deadline: Option<Nanos>,
    ) -> Box<Work> {
        let decode = move || self.decode_body(arguments, &token, start_deadline);
        if self.function.spec.kind == Kind::Async {
            let run = || async {
                match decode() {
                    Ok(ErasedBody::Async(body)) => body.await,
                    Ok(ErasedBody::Blocking(_)) => unreachable!("an `async fn` has an async body"),
                    Err(result) => result,
                }
            };
            return Work::new(Async(run), AttemptClassifier);
        }
        let run = || match decode() {
            Ok(ErasedBody::Blocking(body)) => body(),
            Ok(ErasedBody::Async(_)) => unreachable!("a `fn` has a blocking body"),
            Err(result) => result,
        };
        Work::new(Blocking(run), AttemptClassifier)
    }
}

/// For a deadline on the monotonic clock of the current call.
fn has_passed(deadline: Nanos) -> bool {
    Call::current().is_some_and(|call| call.services().clock().read_monotonic() > deadline)
}

/// A durable function with its executor.
pub(super) struct RoutedFunction {
    pub(super) durable: &'static Durable,
    /// It makes one attempt. Retries go through the database.
    pub(super) route: Arc<Route>,
    retry: RetryPolicy,
    policy: FunctionPolicy,
    propagators: Propagators,
    /// `None` in a test that lacks the executor, where the route rejects every call.
    executor: Option<Arc<Dispatcher>>,
}

impl RoutedFunction {
    pub(super) fn new(
        durable: &'static Durable,
        route: &Route,
        propagators: Propagators,
        executor: Option<Arc<Dispatcher>>,
    ) -> Self {
        let policy = Policy { retry: RetryPolicy::default(), ..route.policy };
        let once = Route { policy, carries_context: false, is_durable: true, ..route.clone() };
        let limits = route.limits.as_ref().map(|limits| limits.policy.clone()).unwrap_or_default();
        let has_limits =
            limits.limits != springtide_schedule::KeyLimits::default() || limits.debounce.is_some();
        let scope = limits
            .group
            .map_or_else(|| format!("function {}", route.function), |it| format!("group {it}"));
        let policy = FunctionPolicy {
            limit_scope: has_limits.then_some(scope),
            limits: limits.limits,
            max_debounce: limits.debounce.map(|debounce| debounce.max_delay),
            retry_for: route.policy.retry.retry_for,
            has_priorities: executor.as_ref().is_some_and(|executor| executor.has_priorities()),
        };
        Self {
            durable,
            route: Arc::new(once),
            retry: route.policy.retry,
            policy,
            propagators,
            executor,
        }
    }
}

impl DurableFunction for RoutedFunction {
    fn get_name(&self) -> &str {
        self.durable.function.spec.name
    }

    fn get_executor_name(&self) -> &str {
        &self.route.executor
    }

    fn get_capacity(&self) -> Capacity {
        let kind = self.durable.function.spec.kind;
        let (max_running, max_queued, queued_count) =
            self.executor.as_ref().map_or((1, 0, 0), |executor| executor.get_capacity(kind));
        // A timeout and a rate count from the claim, and a prefetched call would overtake a higher
        // priority that is stored after it.
        let can_prefetch = self.route.policy.timeout.is_none()
            && self.policy.limits.rate.is_none()
            && !self.policy.has_priorities;
        let max_queued = if can_prefetch { max_queued } else { 0 };
        Capacity { max_running, max_queued, queued_count }
    }

    fn get_policy(&self) -> &FunctionPolicy {
        &self.policy
    }

    fn start_attempt(
        &self,
        mut attempt: NewAttempt,
        token: &AttemptToken,
    ) -> BoxFuture<'static, AttemptOutcome> {
        let occurrence = Occurrence::remove_from(&mut attempt.context);
        let clock = self.route.services.clock();
        let start_deadline = attempt.start_timeout.map(|timeout| clock.compute_deadline(timeout));
        let mut work = self.durable.create_work(attempt.arguments, token.clone(), start_deadline);
        let propagated = (!self.propagators.0.is_empty()).then(|| {
            let values = Arc::new(attempt.context);
            let create_scope = |it| Box::new((Arc::clone(it), Arc::clone(&values))) as _;
            work.set_scopes(self.propagators.0.iter().map(create_scope).collect());
            (self.propagators.clone(), values)
        });
        let ((sender, exit), token) = (oneshot::channel(), token.clone());
        let observer = Arc::new(AttemptObserver {
            sender: Mutex::new(Some(sender)),
            token: token.clone(),
            route: Arc::clone(&self.route),
            retry: self.retry,
            call_id: attempt.id,
            number: attempt.number,
            failure_count: attempt.failure_count,
            elapsed: (attempt.elapsed, clock.read_monotonic()),
            propagated,
            occurrence,
        });
        let priority = if self.policy.has_priorities { attempt.priority } else { 0 };
        let call = Call::with_priority(Arc::clone(&self.route), work, observer, priority);
        call.submit();
        Box::pin(
            async move { token.supervise(exit, &call).await.unwrap_or(AttemptOutcome::Aborted) },
        )
    }
}

/// Lets the executor count failures.
#[derive(Clone, Copy)]
struct AttemptClassifier;

impl ResultClassifier<AttemptResult> for AttemptClassifier {
    fn is_failure(result: &AttemptResult) -> bool {
        matches!(result, AttemptResult::Failed(..))
    }

    fn get_cause(result: &AttemptResult) -> Option<Cause> {
        if let AttemptResult::Failed(cause, _) = result { Some(cause.clone()) } else { None }
    }
}
