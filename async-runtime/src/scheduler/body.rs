//! A job's function, with its types erased.

use std::fmt::{self, Display};
use std::sync::Arc;

use super::Run;
use crate::report::Cause;
use crate::task::{BoxFuture, DisplayError, Kind, NotResult, ResultClassifier, TaskHandle};

/// The cause of a run's failure, if any.
pub(crate) type RunFailure = Option<Box<Cause>>;

/// A run has finished, or lasts as long as this future.
pub enum RunProgress {
    Finished(RunFailure),
    Pending(BoxFuture<'static, RunFailure>),
}

/// What a job may return.
#[diagnostic::on_unimplemented(
    message = "a job cannot return `{Self}`, because nothing would read it",
    note = "return `()`, a `Result` or a `TaskHandle`"
)]
pub trait JobOutput: Sized + 'static {
    #[doc(hidden)]
    fn into_progress<C: ResultClassifier<Self>>(self) -> RunProgress {
        RunProgress::Finished(C::get_cause(&self).map(Box::new))
    }
}

/// What a closure given to the [`Scheduler`](crate::Scheduler) may return: `()`, a `Result` whose
/// error is `Display`, or a [`TaskHandle`], in which case the run lasts until that call ends.
#[diagnostic::on_unimplemented(
    message = "a job cannot return `{Self}`",
    note = "return `()`, a `Result` whose error is `Display`, or a `TaskHandle`"
)]
pub trait JobResult: JobOutput {
    #[doc(hidden)]
    type Classifier: ResultClassifier<Self> + Default;
}

/// `!`, the type of a closure that only panics or loops, which stable Rust cannot name directly.
type Never = <fn() -> ! as Returns>::Output;

pub trait Returns {
    type Output;
}

impl<T> Returns for fn() -> T {
    type Output = T;
}

impl JobOutput for () {}
impl JobOutput for Never {}
impl<T: 'static, E: 'static> JobOutput for Result<T, E> {}

impl<T: 'static> JobOutput for TaskHandle<T> {
    fn into_progress<C: ResultClassifier<Self>>(self) -> RunProgress {
        RunProgress::from_future(self.supervise())
    }
}

impl JobResult for () {
    type Classifier = NotResult;
}

impl JobResult for Never {
    type Classifier = NotResult;
}

impl<T: 'static, E: Display + 'static> JobResult for Result<T, E> {
    type Classifier = DisplayError;
}

impl<T: 'static> JobResult for TaskHandle<T> {
    type Classifier = NotResult;
}

/// A job's function.
#[derive(Clone)]
pub struct JobBody(Arc<Function<dyn Fn(Run) -> RunProgress + Send + Sync>>);

struct Function<F: ?Sized> {
    kind: Kind,
    call: F,
}

impl JobBody {
    /// From a `fn`.
    pub fn from_blocking<T: JobOutput, C: ResultClassifier<T>>(
        body: impl Fn(Run) -> T + Send + Sync + 'static,
        _: C,
    ) -> Self {
        let call = move |run| body(run).into_progress::<C>();
        Self(Arc::new(Function { kind: Kind::Blocking, call }))
    }

    /// From an `async fn`.
    pub fn from_async<Fut, C>(body: impl Fn(Run) -> Fut + Send + Sync + 'static, _: C) -> Self
    where
        Fut: Future<Output: JobOutput> + Send + 'static,
        C: ResultClassifier<Fut::Output>,
    {
        let call = move |run| {
            let future = body(run);
            RunProgress::Pending(Box::pin(async move {
                let progress = future.await.into_progress::<C>();
                match progress {
                    RunProgress::Finished(failure) => failure,
                    RunProgress::Pending(rest) => rest.await,
                }
            }))
        };
        Self(Arc::new(Function { kind: Kind::Async, call }))
    }

    pub(crate) fn kind(&self) -> Kind {
        self.0.kind
    }

    pub(super) fn call(&self, run: Run) -> RunProgress {
        (self.0.call)(run)
    }
}

impl RunProgress {
    pub(crate) fn from_future(
        failure: impl Future<Output = Option<Cause>> + Send + 'static,
    ) -> Self {
        Self::Pending(Box::pin(async { failure.await.map(Box::new) }))
    }
}

#[derive(Clone, Copy)]
pub(super) struct RunClassifier;

impl ResultClassifier<RunFailure> for RunClassifier {
    fn is_failure(failure: &RunFailure) -> bool {
        failure.is_some()
    }

    fn get_cause(failure: &RunFailure) -> Option<Cause> {
        failure.as_deref().cloned()
    }
}

impl fmt::Debug for RunProgress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunProgress").finish_non_exhaustive()
    }
}

impl fmt::Debug for JobBody {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("JobBody").field(&self.kind()).finish()
    }
}
