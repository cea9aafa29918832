//! Polls the records of all cluster jobs, and applies the steps that are due.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use springtide::cluster::backend::{ClusterJob, FailureReport, JobEvent};
use tokio::task::{JoinError, JoinSet};
use tokio::time::Instant;

use super::initial::{InitialJobs, load_override};
use super::plan::{MAX_RERUNS, Planner, Step, Update};
use super::run::{ClaimedRun, Grant, RunContext};
use crate::context::Context;
use crate::health::Backoff;
use crate::store::job_runs::{JobRun, list_runs};
use crate::store::jobs::{JobRecord, JobStore};
use crate::time::{millis_to_duration, millis_to_timestamp, sleep_until};

/// How soon other replicas' changes are noticed. An occurrence does not wait for the next poll.
const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// A replica that shuts down this soon after one with the job disabled has started is taken to
/// be replaced by it.
const MAX_DEPLOY_DURATION: Duration = Duration::from_mins(10);
const OPERATION: &str = "claim the runs of jobs";

struct JobEntry {
    job: Arc<dyn ClusterJob>,
    is_registered: bool,
    is_running: bool,
    has_schedule_mismatch: bool,
    /// Why this replica cannot read the job's override, while it cannot.
    override_error: Option<String>,
    /// The `sequence` of the last entry in the job's history.
    run_sequence: i64,
    /// Since when this replica follows the schedule, on the database's clock.
    active_since: Option<i64>,
    /// When it last noticed the start of a replica that has the job disabled.
    disabled_replica_seen_at: Option<Instant>,
}

pub(crate) struct Driver {
    shared: Arc<RunContext>,
    entries: Vec<JobEntry>,
    /// On the database's clock.
    joined_at: i64,
    /// Each returns the index of its entry.
    runs: JoinSet<usize>,
    acquisition_count: u64,
}

impl Driver {
    /// Also gives each job its initial state.
    pub(crate) fn new(
        context: Arc<Context>,
        store: JobStore,
        renewal_store: JobStore,
        initial: &InitialJobs,
    ) -> Self {
        let joined_at = initial.estimate_database_time();
        let create_entry = |job: &Arc<dyn ClusterJob>| {
            let record = initial.predict_record(&**job, joined_at);
            publish_state(&**job, &record);
            let mut entry = JobEntry {
                job: Arc::clone(job),
                override_error: None,
                run_sequence: 0,
                is_registered: false,
                is_running: false,
                has_schedule_mismatch: false,
                active_since: (!job.get_commands().is_inactive).then_some(joined_at),
                disabled_replica_seen_at: None,
            };
            entry.append_history(initial.list_runs(job.get_name()));
            entry
        };
        Self {
            entries: context.registrations.jobs.iter().map(create_entry).collect(),
            shared: Arc::new(RunContext { context, store, renewal_store: renewal_store.into() }),
            joined_at,
            runs: JoinSet::new(),
            acquisition_count: 0,
        }
    }

    /// Runs until the replica stops claiming occurrences and its runs have ended.
    pub(crate) async fn run(mut self) {
        let context = Arc::clone(&self.shared.context);
        let mut backoff = Backoff::default();
        while !context.signals.stopping.is_cancelled() {
            let Some(wake_at) = context.health.record(OPERATION, self.poll_jobs().await) else {
                backoff.sleep().await;
                continue;
            };
            backoff.reset();
            tokio::select! {
                Some(result) = self.runs.join_next() => self.mark_run_ended(result),
                () = context.signals.job_command_received.notified() => {}
                () = context.signals.stopping.cancelled() => {}
                () = sleep_until(wake_at) => {}
            }
        }
        context.health.record(OPERATION, self.record_final_state().await);
        self.runs.join_all().await;
    }

    /// Applies one step for each job, and returns the time of the next poll.
    async fn poll_jobs(&mut self) -> sqlx::Result<Instant> {
        while let Some(result) = self.runs.try_join_next() {
            self.mark_run_ended(result);
        }
        self.record_pauses().await?;
        let records = self.shared.store.read_records().await?;
        let records: HashMap<_, _> = records.iter().map(|record| (&*record.name, record)).collect();
        let read_at = Instant::now();
        let mut delay = self.shared.context.database.select_poll_interval(POLL_INTERVAL);
        for index in 0..self.entries.len() {
            let JobEntry { job, is_registered, .. } = &self.entries[index];
            if let Some(record) = records.get(job.get_name()) {
                delay = delay.min(self.apply_next_step(index, record).await?);
                continue;
            }
            // The job is new, or an operator has deleted its row to restart it.
            let first_seen_at = (!is_registered).then_some(self.joined_at);
            let schedule = &job.get_options().schedule;
            self.shared.store.insert_job(job.get_name(), schedule, first_seen_at).await?;
            delay = Duration::ZERO;
        }
        Ok(read_at + delay)
    }

    async fn record_pauses(&mut self) -> sqlx::Result<()> {
        for JobEntry { job, is_registered, .. } in &self.entries {
            if let Some(is_paused) = job.get_commands().set_paused {
                let (store, schedule) = (&self.shared.store, &job.get_options().schedule);
                if !is_registered {
                    store.insert_job(job.get_name(), schedule, Some(self.joined_at)).await?;
                }
                store.set_paused(job.get_name(), is_paused).await?;
                job.apply_event(JobEvent::PauseRecorded(is_paused));
            }
        }
        Ok(())
    }

    async fn record_final_state(&mut self) -> sqlx::Result<()> {
        self.record_pauses().await?;
        // Each poll makes one step towards recording a request.
        while self.entries.iter().any(|entry| entry.job.get_override_request().is_some()) {
            self.poll_jobs().await?;
        }
        for entry in &self.entries {
            let is_replaced =
                entry.disabled_replica_seen_at.is_some_and(|at| at.elapsed() < MAX_DEPLOY_DURATION);
            if is_replaced {
                self.shared.store.mark_disabled(entry.job.get_name()).await?;
            }
        }
        Ok(())
    }

    /// Returns how long after `record` was read there may be more to do.
    async fn apply_next_step(
        &mut self,
        index: usize,
        record: &JobRecord,
    ) -> sqlx::Result<Duration> {
        if self.reconcile_record(index, record).await? {
            return Ok(Duration::ZERO);
        }
        let entry = &mut self.entries[index];
        entry.compare_schedules(record);
        if record.last_run_sequence > entry.run_sequence {
            let database = &self.shared.store.database;
            entry.append_history(list_runs(database, &record.name, entry.run_sequence).await?);
        }
        let has_unreadable_override = entry.override_error.is_some();
        let (job, is_running) = (Arc::clone(&entry.job), entry.is_running);
        let (planner, commands) = (Planner { job: &*job, record }, job.get_commands());
        publish_state(&*job, record);

        // A pause that has yet to be recorded already applies here. It triggers another poll.
        if self.shared.context.signals.stopping.is_cancelled() || commands.set_paused == Some(true)
        {
            return Ok(Duration::MAX);
        }
        if let Some(update) = planner.plan_manual_run().filter(|_| commands.run_now && !is_running)
        {
            if self.apply_update(index, record, update).await? {
                job.apply_event(JobEvent::ManualRunClaimed);
            }
            return Ok(Duration::ZERO);
        }
        let update = match planner.plan_step(self.shared.context.can_take_over(record.now)) {
            Step::Wait(None) => return Ok(Duration::MAX),
            Step::Wait(Some(wake_at)) => return Ok(millis_to_duration(wake_at - record.now)),
            Step::Update(update) => *update,
        };
        let ends_aborted_run = update.aborted_run.is_some();
        // A run whose lease has expired is still active here. Its end triggers another poll.
        let conflicts_with_own_run = is_running && (update.run.is_some() || ends_aborted_run);
        // An inactive replica only removes an aborted run that blocks its own manual run.
        let is_left_to_others = (commands.is_inactive || has_unreadable_override)
            && !(commands.run_now && ends_aborted_run);
        if conflicts_with_own_run || is_left_to_others {
            return Ok(Duration::MAX);
        }
        self.apply_update(index, record, update).await?;
        Ok(Duration::ZERO)
    }

    /// Updates `record` for this replica's configuration and for a step of the clock. True if it
    /// has to be read again.
    async fn reconcile_record(&mut self, index: usize, record: &JobRecord) -> sqlx::Result<bool> {
        let (entry, store) = (&mut self.entries[index], &self.shared.store);
        let planner = Planner { job: &*entry.job, record };
        if !entry.is_registered {
            if let Some(new) = planner.register_schedule(self.joined_at) {
                entry.is_registered = store.update_record(record, &new, None).await?;
                return Ok(true);
            }
            if entry.job.get_options().schedule.is_empty() && !record.schedule.is_empty() {
                store.mark_disabled(&record.name).await?;
            }
            entry.is_registered = true;
        }
        // After the registration, which ends the override of another declared schedule.
        let error = load_override(&*entry.job, record);
        let previous_error = std::mem::replace(&mut entry.override_error, error.clone());
        if let Some(error) = error.filter(|_| previous_error.is_none()) {
            let message = format!("its occurrences are left to other replicas: {error}");
            let name = record.name.clone();
            (self.shared.context.registrations.report)(FailureReport::Job { name, message });
        }
        if let Some(request) = entry.job.get_override_request() {
            let new = planner.set_override(request.trigger.as_ref());
            if let Some(new) = &new
                && !store.update_record(record, new, None).await?
            {
                return Ok(true);
            }
            let record = new.as_ref().unwrap_or(record);
            load_override(&*entry.job, record);
            publish_state(&*entry.job, record);
            entry.job.apply_event(JobEvent::OverrideRecorded(request.id));
            return Ok(true);
        }
        if entry.job.get_commands().is_inactive {
            entry.active_since = None;
            return Ok(false);
        }
        let active_since = entry.active_since.map_or(record.now, |since| since.min(record.now));
        entry.active_since = Some(active_since);
        if record.disabled_at >= Some(active_since) {
            entry.disabled_replica_seen_at = Some(Instant::now());
        }
        let Some(new) = planner.repair_clock_step().or_else(|| planner.enable(active_since)) else {
            return Ok(false);
        };
        store.update_record(record, &new, None).await.map(|_| true)
    }

    /// False if another replica was first. Only the replica that succeeds reports the update.
    async fn apply_update(
        &mut self,
        index: usize,
        old: &JobRecord,
        update: Update,
    ) -> sqlx::Result<bool> {
        let job = Arc::clone(&self.entries[index].job);
        let aborted_run = update.aborted_run.map(|planned_at| {
            (planned_at, describe_aborted_run(&*job, old, planned_at, update.run.is_some()))
        });
        let entry = match (update.event, &aborted_run) {
            (Some(JobEvent::Skipped { count, first }), _) => {
                Some(JobRun::create_skipped(first.as_millisecond(), count))
            }
            (Some(JobEvent::Missed { count, first }), _) => {
                Some(JobRun::create_missed(first.as_millisecond(), count))
            }
            (_, Some((at, message))) => {
                Some(JobRun::new(*at, old.lease_acquired_at, Some(message)))
            }
            (_, None) => None,
        };
        let is_applied = match update.run {
            Some(planned_at) => {
                self.claim_run(index, old, update.record, entry.as_ref(), planned_at).await?
            }
            None => self.shared.store.update_record(old, &update.record, entry.as_ref()).await?,
        };
        if let Some(event) = update.event.filter(|_| is_applied) {
            job.apply_event(event);
        }
        if let Some((_, message)) = aborted_run.filter(|_| is_applied) {
            let name = job.get_name().to_owned();
            (self.shared.context.registrations.report)(FailureReport::Job { name, message });
        }
        Ok(is_applied)
    }

    async fn claim_run(
        &mut self,
        index: usize,
        old: &JobRecord,
        record: JobRecord,
        history_entry: Option<&JobRun>,
        planned_at: i64,
    ) -> sqlx::Result<bool> {
        let (shared, entry) = (Arc::clone(&self.shared), &mut self.entries[index]);
        self.acquisition_count += 1;
        let holder = format!("{}/{}", shared.context.replica_id, self.acquisition_count);
        let duration =
            shared.context.settings.get_lease_duration().max(entry.job.get_options().min_hold);
        let requested_at = Instant::now();
        let Some(lease) =
            shared.store.claim_run(old, &record, history_entry, &holder, duration).await?
        else {
            return Ok(false);
        };
        entry.is_running = true;
        let (job, first_grant) = (Arc::clone(&entry.job), Grant { lease, requested_at });
        let run = ClaimedRun { shared, job, record, holder, planned_at, first_grant };
        self.runs.spawn(async move {
            run.execute().await;
            index
        });
        Ok(true)
    }

    fn mark_run_ended(&mut self, result: Result<usize, JoinError>) {
        self.entries[result.expect("the runtime catches a run's panic")].is_running = false;
    }
}

impl JobEntry {
    fn append_history(&mut self, runs: Vec<JobRun>) {
        for run in runs {
            self.run_sequence = run.sequence;
            self.job.append_history(run.into_record());
        }
    }

    fn compare_schedules(&mut self, record: &JobRecord) {
        let (local, recorded) = (&self.job.get_options().schedule, &record.schedule);
        if local != recorded && !local.is_empty() && !self.has_schedule_mismatch {
            tracing::warn!(
                job = self.job.get_name(),
                local,
                recorded,
                "a replica that started later has another schedule for this job, and both are \
                 followed; outside a deploy, check the configuration"
            );
        }
        self.has_schedule_mismatch = local != recorded;
    }
}

fn publish_state(job: &dyn ClusterJob, record: &JobRecord) {
    job.apply_event(JobEvent::Read(Planner { job, record }.compute_state()));
}

fn describe_aborted_run(
    job: &dyn ClusterJob,
    record: &JobRecord,
    planned_at: i64,
    reruns: bool,
) -> String {
    let consequence = match (reruns, job.get_options().rerun) {
        (true, _) => "it is being run again".to_owned(),
        (false, false) => "it is not run again, because the job does not have `rerun`".to_owned(),
        (false, true) if record.rerun_count >= MAX_RERUNS => {
            format!("it is not run again after {MAX_RERUNS} reruns")
        }
        (false, true) => {
            "it is not run again, because a ShedLock node has run the job since".to_owned()
        }
    };
    format!(
        "the run planned for {} was aborted: its replica ({}) died, shut down or lost the lease; \
         {consequence}",
        millis_to_timestamp(planned_at),
        record.lease_holder.as_deref().unwrap_or_default()
    )
}
