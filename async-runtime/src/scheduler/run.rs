//! A run: an ordinary call, whose observer is its job.

use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use tracing::Span;

use super::body::{RunClassifier, RunProgress};
use super::state::NewRun;
use super::{Event, Job, JobBody, JobEntry, RunFailure};
use crate::report::{Cause, TaskError};
use crate::task::{
    Body, BoxFuture, Call, CancelToken, Cloned, Kind, Observer, Outcome, Started, Work, block_on,
};
use crate::time::{Nanos, to_timestamp};

/// The current run of a job. A job takes it as a parameter.
///
/// ```standalone_crate
/// use springtide::{Run, scheduled};
///
/// #[scheduled(cron = "0 0 0 * * *", zone = "UTC")]
/// fn close_books(run: Run) {
///     println!("closing the day before {}", run.planned());
/// }
///
/// close_books(Run::manual("2027-01-01T00:00:00Z".parse()?));
/// # Ok::<(), anyhow::Error>(())
/// ```
#[derive(Clone)]
pub struct Run {
    planned: Timestamp,
    started: Timestamp,
    /// `None` for a manual run.
    scheduled: Option<(Arc<JobEntry>, CancelToken)>,
}

impl Run {
    /// A run that belongs to no job, for calling a job's function directly.
    pub fn manual(planned: Timestamp) -> Self {
        Self { planned, started: planned, scheduled: None }
    }

    /// The instant at which the run was due, however late it started. Base queries on this, not
    /// on the current time.
    pub fn planned(&self) -> Timestamp {
        self.planned
    }

    /// The instant at which it started, on the runtime's clock.
    pub fn started(&self) -> Timestamp {
        self.started
    }

    /// The job, to control it from inside. A [manual](Self::manual) run has none.
    pub fn job(&self) -> Option<Job> {
        self.scheduled.as_ref().map(|(job, _)| Job(Arc::clone(job)))
    }

    /// Whether this run has been stopped, by its timeout, a shutdown or the loss of its lease. It
    /// works on any thread. A [manual](Self::manual) run is part of the call that is running here.
    pub fn is_cancelled(&self) -> bool {
        match &self.scheduled {
            Some((_, token)) => token.is_cancelled(),
            None => CancelToken::current().is_cancelled(),
        }
    }
}

impl fmt::Debug for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run")
            .field("job", &self.job())
            .field("planned", &self.planned)
            .finish_non_exhaustive()
    }
}

#[derive(Clone)]
struct RunBody<const IS_ASYNC: bool> {
    job: Arc<JobEntry>,
    body: JobBody,
    id: u32,
    planned: Nanos,
}

impl<const IS_ASYNC: bool> RunBody<IS_ASYNC> {
    fn into_work(self) -> Box<Work> {
        // Without retries, an `async fn` keeps the job's closure only until it has its future.
        if self.job.config.route.policy.retry.get_max_retries() > 0 {
            Work::new(Cloned(self), RunClassifier)
        } else {
            Work::new(self, RunClassifier)
        }
    }
}

impl<const IS_ASYNC: bool> Body for RunBody<IS_ASYNC> {
    type Output = RunFailure;
    type Future = BoxFuture<'static, RunFailure>;

    const KIND: Kind = if IS_ASYNC { Kind::Async } else { Kind::Blocking };

    fn start(self) -> Started<Self::Future, RunFailure> {
        let Self { job, body, id, planned } = self;
        let (mut locked, cx) = job.lock();
        let actions = job.decide(&mut locked, Event::RunStarted { id }, &cx);
        let state = &locked.state;
        let started = state.find_run(id).map_or(cx.now, |index| state.active_runs[index].since);
        drop(locked);
        job.perform(actions);

        let scheduled = Some((job, CancelToken::current()));
        match body.call(Run {
            planned: to_timestamp(planned),
            started: to_timestamp(started.wall),
            scheduled,
        }) {
            RunProgress::Finished(failure) => Started::Value(failure),
            RunProgress::Pending(future) if IS_ASYNC => Started::Future(future),
            RunProgress::Pending(future) => Started::Value(block_on(None, future)),
        }
    }
}

impl JobEntry {
    /// Starts the occurrence at `planned` for the job's coordinator, unless the job has ended.
    /// `observer` must forward to the job.
    pub(crate) fn run_occurrence(
        self: &Arc<Self>,
        planned: Nanos,
        observer: Arc<dyn Observer>,
    ) -> Option<Arc<Call>> {
        let (mut locked, cx) = self.lock();
        let mut actions = self.decide(&mut locked, Event::RunOccurrence(planned), &cx);
        drop(locked);
        let run = actions.run.take();
        self.perform(actions);
        run.map(|run| self.submit_run(run, observer))
    }

    /// The one way in which a run starts.
    pub(super) fn submit_run(
        self: &Arc<Self>,
        run: NewRun,
        observer: Arc<dyn Observer>,
    ) -> Arc<Call> {
        let (NewRun { id, planned, body, overlaps }, job) = (run, Arc::clone(self));
        // An annotated `async fn` gets a thread, so that it delays no other job if it blocks. There
        // are few of them, unless runs overlap.
        let has_thread = self.config.site.is_some()
            && !overlaps
            && self.config.dispatcher.can_run_async_on_thread();
        let worker_kind = if has_thread { Kind::Blocking } else { body.kind() };
        let work = match body.kind() {
            Kind::Async => RunBody::<true> { job, body, id, planned }.into_work(),
            Kind::Blocking => RunBody::<false> { job, body, id, planned }.into_work(),
        };
        let call = Call::with_observer(
            Arc::clone(&self.config.route),
            self.origin,
            work,
            worker_kind,
            (observer, id),
        );
        call.submit();
        call
    }
}

impl Observer for JobEntry {
    fn get_name(&self) -> Option<Arc<str>> {
        Some(Arc::clone(&self.name))
    }

    fn create_span(&self, id: u64, attempt: u32) -> Span {
        tracing::info_span!(target: "springtide", parent: None, "job", function = &*self.name, id, attempt)
    }

    fn allows_retry(&self) -> bool {
        !self.locked.lock().state.is_cancelled
    }

    fn on_abandon(self: Arc<Self>, error: TaskError) {
        self.report(Cause::Task(error));
    }

    fn on_exit(self: Arc<Self>, id: u32, outcome: Outcome, was_abandoned: bool) {
        let failure: RunFailure =
            outcome.map_or_else(|error| Some(Box::new(Cause::Task(error))), Work::into_output);
        let unreported = failure.clone().filter(|_| !was_abandoned);
        self.apply(Event::RunFinished { id, failure });
        if let Some(cause) = unreported {
            self.report(*cause);
        }
    }
}
