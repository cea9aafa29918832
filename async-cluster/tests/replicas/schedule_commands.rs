//! The commands for stored schedules and job overrides, and how a replica executes them.

use std::time::Duration;

use anyhow::Context;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use springtide::cluster::{ClusterHandle, ScheduleChange, ScheduleFilter, ScheduleInfo};
use springtide::trigger::{CronTrigger, FixedDelay, FixedRate};
use springtide::{CallContext, Job, async_task};

use crate::protocol::{Event, Phase, emit_event};
use crate::work::wait_at_barrier;

#[derive(Debug, Deserialize, Serialize)]
pub(crate) enum ScheduleCommand {
    Upsert(NewSchedule),
    Pause(String),
    Resume(String),
    RunNow(String),
    Delete(String),
    InTransaction(Box<Self>),
    List,
    ReadJob(String),
    /// Without a trigger, resets the job's schedule.
    Reschedule(String, Option<TestTrigger>),
}

/// Periods are milliseconds.
#[derive(Debug, Deserialize, Serialize)]
pub(crate) enum TestTrigger {
    Cron(String),
    Rate(i64),
    Delay(i64),
}

#[derive(Debug, Deserialize, Serialize)]
pub(crate) struct NewSchedule {
    pub id: String,
    pub trigger: TestTrigger,
    pub missed: String,
    pub overlap: String,
    pub barrier: Option<String>,
}

#[derive(Debug, Deserialize, PartialEq, Serialize)]
pub(crate) struct ScheduleView {
    pub id: String,
    pub trigger: String,
    pub status: String,
    pub created_at: i64,
    pub next_run: Option<i64>,
    pub last_planned: Option<i64>,
    pub call_count: usize,
    pub skipped_count: u64,
    pub missed_count: u64,
}

#[derive(Debug, Deserialize, Serialize)]
pub(crate) struct JobView {
    pub trigger: String,
    pub is_rescheduled: bool,
    pub next_run: Option<i64>,
    /// Planned times and outcomes.
    pub history: Vec<(i64, String)>,
}

impl NewSchedule {
    pub(crate) fn new(id: &str, trigger: TestTrigger) -> Self {
        let (missed, overlap) = ("run_once".into(), "skip".into());
        Self { id: id.into(), trigger, missed, overlap, barrier: None }
    }

    pub(crate) fn with_policies(self, missed: &str, overlap: &str) -> Self {
        Self { missed: missed.into(), overlap: overlap.into(), ..self }
    }
}

/// Emits its planned time under its schedule's id, and logs its own id.
#[async_task(durable)]
async fn record_occurrence(barrier: Option<String>, #[inject] context: CallContext) {
    let (id, tag) = (context.schedule_id.unwrap(), context.planned.unwrap().as_millisecond());
    emit_event(Event::Log(format!("occurrence {id} {tag} {}", context.call_id)));
    emit_event(Event::Work { name: id.clone(), tag, phase: Phase::Started });
    if let Some(barrier) = barrier {
        wait_at_barrier(&barrier).await;
    }
    emit_event(Event::Work { name: id, tag, phase: Phase::Finished });
}

macro_rules! with_trigger {
    ($trigger:expr, $name:ident => $body:expr) => {
        match $trigger {
            TestTrigger::Cron(text) => {
                let $name = CronTrigger::parse(&text)?;
                $body
            }
            TestTrigger::Rate(millis) => {
                let $name = FixedRate::new(Duration::from_millis(millis.try_into()?));
                $body
            }
            TestTrigger::Delay(millis) => {
                let $name = FixedDelay::new(Duration::from_millis(millis.try_into()?));
                $body
            }
        }
    };
}

pub(crate) fn create_change(
    cluster: &ClusterHandle,
    command: ScheduleCommand,
) -> anyhow::Result<ScheduleChange> {
    Ok(match command {
        ScheduleCommand::Upsert(NewSchedule { id, trigger, missed, overlap, barrier }) => {
            with_trigger!(trigger, it => cluster.upsert_schedule(id, it, record_occurrence(barrier)))
                .missed(missed.parse()?)
                .overlap(overlap.parse()?)
                .into_change()
        }
        ScheduleCommand::Pause(id) => cluster.pause_schedule(id),
        ScheduleCommand::Resume(id) => cluster.resume_schedule(id),
        ScheduleCommand::RunNow(id) => cluster.run_schedule_now(id),
        ScheduleCommand::Delete(id) => cluster.delete_schedule(id),
        other => anyhow::bail!("{other:?} changes no schedule"),
    })
}

pub(crate) async fn execute_command(
    cluster: &ClusterHandle,
    find_job: impl Fn(&str) -> anyhow::Result<Job>,
    command: ScheduleCommand,
) -> anyhow::Result<Value> {
    Ok(match command {
        ScheduleCommand::List => {
            let schedules = cluster.list_schedules(ScheduleFilter::default()).await?;
            json!(schedules.into_iter().map(describe_schedule).collect::<Vec<_>>())
        }
        ScheduleCommand::ReadJob(name) => json!(describe_job(&find_job(&name)?)?),
        ScheduleCommand::Reschedule(name, None) => json!(find_job(&name)?.reset_schedule()?),
        ScheduleCommand::Reschedule(name, Some(trigger)) => {
            json!(with_trigger!(trigger, it => find_job(&name)?.reschedule(it)?))
        }
        change => json!(create_change(cluster, change)?.await?),
    })
}

fn describe_schedule(schedule: ScheduleInfo) -> ScheduleView {
    ScheduleView {
        id: schedule.id,
        trigger: schedule.trigger.to_string(),
        status: format!("{:?}", schedule.status),
        created_at: schedule.created_at.as_millisecond(),
        next_run: schedule.next_run.map(Timestamp::as_millisecond),
        last_planned: schedule.last_planned.map(Timestamp::as_millisecond),
        call_count: schedule.call_count.try_into().unwrap(),
        skipped_count: schedule.skipped_count,
        missed_count: schedule.missed_count,
    }
}

fn describe_job(job: &Job) -> anyhow::Result<JobView> {
    let snapshot = job.snapshot();
    let history = snapshot.history.iter();
    Ok(JobView {
        trigger: snapshot.triggers.first().context("it has no trigger")?.to_string(),
        is_rescheduled: snapshot.is_rescheduled,
        next_run: snapshot.next_run.map(Timestamp::as_millisecond),
        history: history
            .map(|it| (it.planned.as_millisecond(), format!("{:?}", it.outcome)))
            .collect(),
    })
}
