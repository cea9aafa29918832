//! The typed part of a call: its arguments, then its future, then its value.
//!
//! It is the only code that is compiled for each annotated function. It is boxed, so the rest of a
//! call is not generic and never copies a large value. A queued call has no future yet.

use std::any::Any;
use std::cell::Cell;
use std::future::Pending;
use std::marker::PhantomData;
use std::mem;
use std::num::NonZeroI64;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use super::decorator::{CallerContext, Captured};
use super::{Kind, ResultClassifier};
use crate::report::{Cause, TaskError};
use crate::time::Clock;

/// Each thread times its first calls, and then one in this many.
const SAMPLE_INTERVAL: u32 = 16;

/// A future that may borrow.
pub type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// The work that holds a call's value, or why there is none.
pub(crate) type Outcome = Result<Box<Work>, TaskError>;

/// A function with its arguments.
pub(crate) trait Body: Sized + Send + 'static {
    type Output: Send + 'static;
    type Future: Future<Output = Self::Output> + Unpin + Send;

    const KIND: Kind;

    fn start(self) -> Started<Self::Future, Self::Output>;

    /// Returns the body of the next attempt.
    fn take(input: &mut Option<Self>) -> Option<Self> {
        input.take()
    }
}

pub(crate) enum Started<F, T> {
    Future(F),
    Value(T),
}

#[derive(Clone)]
pub(crate) struct Blocking<F>(pub(crate) F);

/// A closure that creates the future.
#[derive(Clone)]
pub(crate) struct Async<F>(pub(crate) F);

/// A body that is cloned for each attempt, which a route with retries needs.
pub(crate) struct Cloned<B>(pub(crate) B);

impl<T: Send + 'static, F: FnOnce() -> T + Send + 'static> Body for Blocking<F> {
    type Output = T;
    type Future = Pending<T>;

    const KIND: Kind = Kind::Blocking;

    fn start(self) -> Started<Pending<T>, T> {
        Started::Value(self.0())
    }
}

impl<F, Fut> Body for Async<F>
where
    F: FnOnce() -> Fut + Send + 'static,
    Fut: Future<Output: Send + 'static> + Send + 'static,
{
    type Output = Fut::Output;
    type Future = Pin<Box<Fut>>;

    const KIND: Kind = Kind::Async;

    fn start(self) -> Started<Self::Future, Fut::Output> {
        Started::Future(Box::pin(self.0()))
    }
}

impl<B: Body + Clone> Body for Cloned<B> {
    type Output = B::Output;
    type Future = B::Future;

    const KIND: Kind = B::KIND;

    fn start(self) -> Started<B::Future, B::Output> {
        self.0.start()
    }

    fn take(input: &mut Option<Self>) -> Option<Self> {
        input.as_ref().map(|Self(body)| Self(body.clone()))
    }
}

pub(crate) struct Work<S: ?Sized = dyn Stages> {
    pub(super) context: CallerContext,
    stages: S,
}

pub(crate) trait Stages: Send {
    fn kind(&self) -> Kind;

    /// Returns whether the value is a failure.
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<bool>;

    /// Returns `None` once the attempt has started.
    fn queue_time(&mut self) -> Option<&mut Option<NonZeroI64>>;

    fn discard_attempt(&mut self);

    fn discard_input(&mut self);

    fn get_cause(&self) -> Option<Cause>;

    /// An `Option` of the value.
    fn output(&mut self) -> Option<&mut dyn Any>;
}

struct TypedStages<B: Body, C> {
    input: Option<B>,
    stage: Stage<B::Future, B::Output>,
    classifier: PhantomData<C>,
}

enum Stage<F, T> {
    /// With one more than the monotonic time at which the attempt was queued, if it is sampled.
    Queued(Option<NonZeroI64>),
    Future(F),
    Output(Option<T>),
}

impl<B: Body, C: ResultClassifier<B::Output>> Stages for TypedStages<B, C> {
    fn kind(&self) -> Kind {
        B::KIND
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<bool> {
        if let Stage::Queued(_) = self.stage {
            let body = B::take(&mut self.input).expect("a body that is retried is `Cloned`");
            self.stage = match body.start() {
                Started::Future(future) => Stage::Future(future),
                Started::Value(value) => Stage::Output(Some(value)),
            };
        }
        if let Stage::Future(future) = &mut self.stage {
            let output = Stage::Output(Some(ready!(Pin::new(future).poll(cx))));
            drop(mem::replace(&mut self.stage, output));
        }
        Poll::Ready(matches!(&self.stage, Stage::Output(Some(output)) if C::is_failure(output)))
    }

    fn queue_time(&mut self) -> Option<&mut Option<NonZeroI64>> {
        if let Stage::Queued(time) = &mut self.stage { Some(time) } else { None }
    }

    fn discard_attempt(&mut self) {
        drop(mem::replace(&mut self.stage, Stage::Queued(None)));
    }

    fn discard_input(&mut self) {
        self.input = None;
    }

    fn get_cause(&self) -> Option<Cause> {
        if let Stage::Output(Some(output)) = &self.stage { C::get_cause(output) } else { None }
    }

    fn output(&mut self) -> Option<&mut dyn Any> {
        if let Stage::Output(output) = &mut self.stage { Some(output) } else { None }
    }
}

impl Work {
    #[inline]
    pub(crate) fn new<B: Body, C: ResultClassifier<B::Output>>(body: B, _: C) -> Box<Self> {
        let stages = TypedStages::<B, C> {
            input: Some(body),
            stage: Stage::Queued(None),
            classifier: PhantomData,
        };
        Box::new(Work { context: CallerContext::none(), stages })
    }

    /// Has the body run inside `scopes`, the outermost first.
    pub(crate) fn set_scopes(&mut self, scopes: Vec<Box<dyn Captured>>) {
        self.context = CallerContext::Decorated(Box::new((tracing::Span::none(), scopes)));
    }

    pub(crate) fn kind(&self) -> Kind {
        self.stages.kind()
    }

    /// Records the time if this attempt is in the sample. Reading the clock for every attempt would
    /// cost as much as a short call.
    pub(super) fn sample_queue_time(&mut self, clock: &Clock) {
        thread_local!(static CALL_COUNT: Cell<u32> = const { Cell::new(0) });

        let index = CALL_COUNT.replace(CALL_COUNT.get().wrapping_add(1));
        // The golden ratio spreads the sample over any repeating pattern of calls.
        let is_sampled =
            index < SAMPLE_INTERVAL || index.wrapping_mul(0x9E37_79B9) < u32::MAX / SAMPLE_INTERVAL;
        if is_sampled && let Some(time) = self.stages.queue_time() {
            *time = NonZeroI64::new(clock.read_monotonic() + 1);
        }
    }

    pub(super) fn get_queue_time(&mut self) -> Option<i64> {
        self.stages.queue_time()?.map(|time| time.get() - 1)
    }

    /// Polls the body in its caller's context. The result is whether its value is a failure, or
    /// the message of its panic.
    pub(super) fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<bool, String>> {
        let mut poll = Poll::Pending;
        match self.context.run(&mut || poll = self.stages.poll(cx)) {
            Ok(()) => poll.map(Ok),
            Err(message) => Poll::Ready(Err(message)),
        }
    }

    /// Drops the future in its caller's context, and returns the message of a panic.
    pub(super) fn abort(&mut self) -> Result<(), String> {
        self.context.run(&mut || self.stages.discard_attempt())
    }

    pub(super) fn discard_attempt(&mut self) {
        self.stages.discard_attempt();
    }

    pub(super) fn discard_input(&mut self) {
        self.stages.discard_input();
        self.context = CallerContext::none();
    }

    /// The failure in the value, if it is one.
    pub(crate) fn get_cause(&self) -> Option<Cause> {
        self.stages.get_cause()
    }

    pub(crate) fn output<T: 'static>(&mut self) -> &mut Option<T> {
        let output = self.stages.output().and_then(<dyn Any>::downcast_mut);
        output.expect("the body has returned a `T`")
    }

    #[expect(clippy::boxed_local, reason = "`Self` is unsized")]
    pub(crate) fn into_output<T: 'static>(mut self: Box<Self>) -> T {
        self.output().take().expect("the body has returned")
    }
}
