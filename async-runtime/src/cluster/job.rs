//! A `cluster` job. The back end, not the timer, decides when it runs here.

use std::sync::Arc;

use jiff::Timestamp;
use tokio::sync::oneshot;

use super::backend::{
    AttemptToken, Backend, BoxFuture, ClusterJob, HISTORY_LENGTH, JobCommands, JobEvent,
    JobOptions, JobSchedule, OverrideRequest, RunOutcome, TriggerSpec,
};
use super::job_state::ClusterJobState;
use crate::report::{Cause, TaskError};
use crate::scheduler::{JobEntry, RunRecord};
use crate::sync::Mutex;
use crate::task::{Observer, Outcome};
use crate::time::{Nanos, to_nanos, to_timestamp};

/// A `cluster` job, as the back end sees it.
pub(crate) struct SharedJob {
    job: Arc<JobEntry>,
    state: Arc<ClusterJobState>,
}

impl SharedJob {
    pub(crate) fn new(job: &Arc<JobEntry>, state: Arc<ClusterJobState>) -> Arc<Self> {
        Arc::new(Self { job: Arc::clone(job), state })
    }

    pub(super) fn set_backend(&self, backend: &Arc<dyn Backend>) {
        self.state.backend.get_or_init(|| Arc::downgrade(backend));
    }

    /// Through an internal task, because the back end's thread runs no user code.
    pub(super) fn report_failure(&self, message: String) {
        let job = Arc::clone(&self.job);
        self.job.services().spawn_internal(move || job.report(Cause::Cluster(message)));
    }

    /// After the back end has closed, reports the requests that it has not applied, and fails the
    /// waits for them.
    pub(super) fn report_pending_commands(&self) {
        self.state.view.lock().is_closed = true;
        self.state.view_changed.notify_waiters();
        let commands = self.get_commands();
        let pause = commands.set_paused.map(|it| if it { "pause" } else { "resume" });
        let reschedule = (self.get_override_request())
            .map(|it| if it.trigger.is_some() { "reschedule" } else { "reset_schedule" });
        for method in
            [pause, reschedule, commands.run_now.then_some("run_now")].into_iter().flatten()
        {
            self.report_failure(format!(
                "the runtime shut down before the database had confirmed `{method}`; repeat it"
            ));
        }
    }
}

impl JobSchedule for SharedJob {
    fn get_name(&self) -> &str {
        &self.job.name
    }

    fn get_options(&self) -> &JobOptions {
        &self.state.options
    }

    fn find_next(&self, after: Timestamp, origin: Timestamp) -> Option<Timestamp> {
        self.state.get_triggers().find_next(to_nanos(after), to_nanos(origin)).map(to_timestamp)
    }

    fn find_next_after_run(
        &self,
        last_finished: Option<Timestamp>,
        origin: Timestamp,
    ) -> Option<Timestamp> {
        self.state
            .get_triggers()
            .find_next_after_run(last_finished.map(to_nanos), to_nanos(origin))
            .map(to_timestamp)
    }

    fn find_resume_time(&self, latest: Timestamp, now: Timestamp) -> Timestamp {
        to_timestamp(self.state.get_triggers().find_resume_time(to_nanos(latest), to_nanos(now)))
    }
}

impl ClusterJob for SharedJob {
    fn start_run(
        &self,
        planned: Timestamp,
        token: &AttemptToken,
    ) -> BoxFuture<'static, RunOutcome> {
        let (sender, exited) = oneshot::channel();
        let observer = RunObserver { job: Arc::clone(&self.job), sender: Mutex::new(Some(sender)) };
        let (call, token) =
            (self.job.run_occurrence(to_nanos(planned), Arc::new(observer)), token.clone());
        Box::pin(async move {
            let Some(call) = call else { return RunOutcome::Aborted };
            token.supervise(exited, &call).await.unwrap_or(RunOutcome::Aborted)
        })
    }

    fn is_busy(&self) -> bool {
        self.job.has_active_run()
    }

    fn get_commands(&self) -> JobCommands {
        let is_cancelled = self.job.has_ended();
        let view = self.state.view.lock();
        JobCommands {
            set_paused: view.commands.set_paused,
            run_now: view.commands.run_now && !is_cancelled,
            is_inactive: is_cancelled
                || view.is_disabled
                || self.state.declared.triggers.is_empty(),
        }
    }

    fn get_override_request(&self) -> Option<OverrideRequest> {
        self.state.view.lock().override_request.clone()
    }

    fn set_stored_override(&self, stored: Option<(TriggerSpec, Nanos)>) {
        let stored = stored.filter(|_| !self.state.declared.triggers.is_empty());
        self.state.view.lock().stored_override = stored.map(|(trigger, start)| {
            let triggers = Arc::new(self.state.create_override(&trigger, start));
            (trigger, triggers)
        });
    }

    fn append_history(&self, record: RunRecord) {
        let history = &mut self.state.view.lock().history;
        if history.len() == HISTORY_LENGTH {
            history.pop_front();
        }
        history.push_back(record);
    }

    fn apply_event(&self, event: JobEvent) {
        let (job, view) = (&self.job, &self.state.view);
        match event {
            JobEvent::Read(state) => {
                let previous = view.lock().stored.replace(state);
                if previous.is_some_and(|previous| previous.last_finished != state.last_finished) {
                    job.reset_skips_in_a_row();
                }
            }
            JobEvent::PauseRecorded(is_paused) => {
                let mut view = view.lock();
                view.commands.set_paused.take_if(|requested| *requested == is_paused);
                view.stored.get_or_insert_default().is_paused = is_paused;
            }
            JobEvent::OverrideRecorded(id) => {
                view.lock().override_request.take_if(|request| request.id == id);
            }
            JobEvent::ManualRunClaimed => view.lock().commands.run_now = false,
            JobEvent::Skipped { count, first } => {
                job.count_skipped(count, to_nanos(first));
                job.warn(format!(
                    "skipped {count} run(s) from {first} on, because its lease was held"
                ));
            }
            JobEvent::Missed { count, first } => {
                job.count_missed(count, to_nanos(first));
                job.warn(format!(
                    "missed {count} run(s) from {first} on: no replica could claim them in time"
                ));
            }
        }
        self.state.view_changed.notify_waiters();
    }
}

/// Forwards to the job's own observer, and then sends the outcome to the back end.
struct RunObserver {
    job: Arc<JobEntry>,
    sender: Mutex<Option<oneshot::Sender<RunOutcome>>>,
}

impl Observer for RunObserver {
    fn get_name(&self) -> Option<Arc<str>> {
        self.job.get_name()
    }

    fn create_span(&self, call_id: u64, attempt: u32) -> tracing::Span {
        self.job.create_span(call_id, attempt)
    }

    fn allows_retry(&self) -> bool {
        self.job.allows_retry()
    }

    /// A lost lease stops a run from the back end's thread, which runs no user code.
    fn on_abandon(self: Arc<Self>, error: TaskError) {
        let job = Arc::clone(&self.job);
        self.job.services().spawn_internal(move || job.on_abandon(error));
    }

    fn on_exit(self: Arc<Self>, id: u32, outcome: Outcome, was_abandoned: bool) {
        let run_outcome = match &outcome {
            Ok(work) => (work.get_cause())
                .map_or(RunOutcome::Succeeded, |cause| RunOutcome::Failed(cause.to_string())),
            Err(error) if error.is_cancelled() || error.is_shutdown() => RunOutcome::Aborted,
            Err(error) => RunOutcome::Failed(error.to_string()),
        };
        Arc::clone(&self.job).on_exit(id, outcome, was_abandoned);
        let sender = self.sender.lock().take();
        sender.map(|sender| sender.send(run_outcome));
    }
}
