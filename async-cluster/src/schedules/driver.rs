//! Stores the calls of the schedules that are due.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use springtide::cluster::backend::{Occurrence, TriggerSpec};
use tokio::time::Instant;

use super::plan::Planner;
use crate::context::Context;
use crate::health::Backoff;
use crate::store::call_id;
use crate::store::schedules::{self, ScheduleRecord, ScheduledCall};
use crate::time::{millis_to_duration, millis_to_timestamp, sleep};

/// How soon other replicas' changes are noticed. An occurrence does not wait for the next poll.
const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// While other transactions have locked every schedule that is due.
const LOCKED_POLL_INTERVAL: Duration = Duration::from_millis(50);
const MAX_BATCH_SIZE: usize = 1000;
const MAX_BATCH_BYTES: usize = 16 << 20;
/// Counting missed occurrences can take milliseconds for each schedule.
const MAX_PLANNING_TIME: Duration = Duration::from_millis(100);
/// A replica that cannot read a trigger leaves it to the others for this many milliseconds.
const UNREADABLE_RETRY_DELAY: i64 = 10_000;
const WARNING_INTERVAL: Duration = Duration::from_mins(1);

struct Driver {
    context: Arc<Context>,
    warned_at: Option<Instant>,
}

/// Runs until the replica stops claiming occurrences.
pub(crate) async fn run(context: Arc<Context>) {
    let mut driver = Driver { context: Arc::clone(&context), warned_at: None };
    let (signals, mut backoff) = (&context.signals, Backoff::default());
    while !signals.stopping.is_cancelled() {
        let result = driver.poll_schedules().await;
        let Some(delay) = context.health.record("store the calls of schedules", result) else {
            backoff.sleep().await;
            continue;
        };
        backoff.reset();
        if !delay.is_zero() {
            tokio::select! {
                () = signals.schedule_changed.notified() => {}
                () = signals.stopping.cancelled() => {}
                () = sleep(delay) => {}
            }
        }
    }
}

impl Driver {
    /// Returns the delay until the next poll.
    async fn poll_schedules(&mut self) -> sqlx::Result<Duration> {
        let max_delay = self.context.database.select_poll_interval(POLL_INTERVAL);
        Ok(match schedules::find_next_delay(&self.context.database).await? {
            Some(..=0) if self.advance_batch().await? => Duration::ZERO,
            Some(..=0) => LOCKED_POLL_INTERVAL,
            Some(millis) => millis_to_duration(millis).min(max_delay),
            None => max_delay,
        })
    }

    /// False if no due schedule could be locked.
    async fn advance_batch(&mut self) -> sqlx::Result<bool> {
        let context = Arc::clone(&self.context);
        let mut transaction = context.database.begin().await?;
        let mut session = transaction.as_session();
        let mut records = schedules::lock_due_records(&mut session, MAX_BATCH_SIZE).await?;
        let calls = self.plan_batch(&mut records);
        if !records.is_empty() {
            schedules::update_records(&mut session, &records).await?;
        }
        if calls.is_empty() {
            transaction.commit().await?;
        } else {
            schedules::insert_scheduled_calls(&mut session, &calls).await?;
            transaction.commit_and_notify(&context.replica_id).await?;
            context.signals.poll_requested.notify_one();
        }
        Ok(!records.is_empty())
    }

    /// Advances as many of `records` as the limits of a batch allow, and removes the others.
    fn plan_batch(&mut self, records: &mut Vec<ScheduleRecord>) -> Vec<ScheduledCall> {
        let (started_at, mut triggers) = (Instant::now(), HashMap::new());
        let (mut calls, mut byte_count) = (Vec::new(), 0);
        records.retain_mut(|record| {
            if byte_count >= MAX_BATCH_BYTES || started_at.elapsed() >= MAX_PLANNING_TIME {
                return false;
            }
            let trigger = triggers
                .entry(record.trigger_text.clone())
                .or_insert_with_key(|text| TriggerSpec::parse(text));
            let planned_times = match trigger {
                Ok(trigger) => self.advance_record(trigger, record),
                Err(reason) => {
                    let message = format!("schedule {:?} stores no call: {reason}", record.id);
                    self.context.report_function_failure(&record.function_name, message);
                    record.due_at = Some(record.now + UNREADABLE_RETRY_DELAY);
                    Vec::new()
                }
            };
            byte_count += record.argument_size * planned_times.len().max(1);
            calls.extend(planned_times.into_iter().map(|at| create_call(record, at)));
            true
        });
        calls
    }

    fn advance_record(&mut self, trigger: &TriggerSpec, record: &mut ScheduleRecord) -> Vec<i64> {
        let (skipped_before, missed_before) = (record.skipped_count, record.missed_count);
        let mut planner = Planner::new(trigger, record);
        let planned_times = planner.advance();
        planner.update_due_time();
        let skipped = record.skipped_count - skipped_before;
        let missed = record.missed_count - missed_before;
        if skipped + missed > 0 && self.warned_at.is_none_or(|at| at.elapsed() >= WARNING_INTERVAL)
        {
            self.warned_at = Some(Instant::now());
            tracing::warn!(
                schedule = ?record.id,
                skipped,
                missed,
                "occurrences of a stored schedule got no call; this is logged at most once a minute"
            );
        }
        planned_times
    }
}

fn create_call(record: &mut ScheduleRecord, planned_at: i64) -> ScheduledCall {
    let stored_context = record.context.as_deref().map(serde_json::from_slice);
    let mut context: BTreeMap<_, _> = stored_context.and_then(Result::ok).unwrap_or_default();
    Occurrence { schedule_id: record.id.clone(), planned: millis_to_timestamp(planned_at) }
        .insert_into(&mut context);
    ScheduledCall {
        id: record.last_call_id.insert(call_id::generate()).clone(),
        schedule_id: record.id.clone(),
        context: serde_json::to_string(&context).expect("a map of strings is valid JSON"),
    }
}
