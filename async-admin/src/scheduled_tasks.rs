//! `/actuator/scheduledtasks`, in the shape that Spring Boot's Actuator returns.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use jiff::Timestamp;
use serde::Serialize;
use springtide::{Cause, JobSnapshot, RunOutcome, RunRecord, TriggerInfo};

use crate::context::Context;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    cron: Vec<Task>,
    fixed_delay: Vec<Task>,
    fixed_rate: Vec<Task>,
    custom: Vec<Task>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Task {
    runnable: Runnable,
    #[serde(flatten)]
    schedule: Schedule,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_execution: Option<NextExecution>,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_execution: Option<LastExecution>,
}

#[derive(Serialize)]
struct Runnable {
    target: String,
}

#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
enum Schedule {
    Cron { expression: String },
    Periodic { initial_delay: u128, interval: u128 },
    Custom { trigger: String },
}

#[derive(Serialize)]
struct NextExecution {
    time: Timestamp,
}

#[derive(Serialize)]
struct LastExecution {
    time: Timestamp,
    status: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    exception: Option<Exception>,
}

#[derive(Serialize)]
struct Exception {
    r#type: &'static str,
    message: String,
}

pub(crate) async fn list_tasks(State(context): State<Arc<Context>>) -> Response {
    let render = |context: &Context| {
        let mut report = Report::default();
        context.runtime.scheduler().jobs().iter().for_each(|job| report.add_job(&job.summary()));
        Json(report).into_response()
    };
    context.run_blocking(render).await
}

impl Report {
    /// As in Spring, each trigger of a job is a task.
    fn add_job(&mut self, job: &JobSnapshot) {
        for trigger in &job.triggers {
            let (list, schedule) = match trigger {
                TriggerInfo::Cron { cron, .. } => {
                    (&mut self.cron, Schedule::Cron { expression: cron.to_string() })
                }
                TriggerInfo::FixedRate { period, initial_delay }
                | TriggerInfo::FixedDelay { period, initial_delay } => {
                    let is_rate = matches!(trigger, TriggerInfo::FixedRate { .. });
                    let (initial_delay, interval) = (initial_delay.as_millis(), period.as_millis());
                    let list = if is_rate { &mut self.fixed_rate } else { &mut self.fixed_delay };
                    (list, Schedule::Periodic { initial_delay, interval })
                }
                &TriggerInfo::Custom(type_name) => {
                    (&mut self.custom, Schedule::Custom { trigger: type_name.into() })
                }
                other => (&mut self.custom, Schedule::Custom { trigger: other.to_string() }),
            };
            let target = job.function.map(|(module, function)| format!("{module}::{function}"));
            list.push(Task {
                runnable: Runnable { target: target.unwrap_or_else(|| job.name.clone()) },
                schedule,
                next_execution: job.next_run.map(|time| NextExecution { time }),
                last_execution: job.last_run.as_ref().map(LastExecution::new),
            });
        }
    }
}

impl LastExecution {
    fn new(run: &RunRecord) -> Self {
        let (status, exception) = match &run.outcome {
            RunOutcome::Running => ("STARTED", None),
            RunOutcome::Failed(cause) => {
                let r#type = match cause {
                    Cause::Returned { type_name, .. } => type_name,
                    _ => "springtide::TaskError",
                };
                ("ERROR", Some(Exception { r#type, message: cause.to_string() }))
            }
            _ => ("SUCCESS", None),
        };
        Self { time: run.started.unwrap_or(run.planned), status, exception }
    }
}
