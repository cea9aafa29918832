//! Requests that change a stored schedule.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use springtide_schedule::{Missed, Overlap};

use super::backend::{BoxFuture, DueTime, NewCall};
use super::call::DurableCall;
use super::error::{ClusterError, ClusterErrorKind};
use super::handle::ClusterHandle;
use super::trigger_spec::TriggerSpec;
use crate::scheduler::Schedule;
use crate::scheduler::trigger::BuiltInTrigger;
use crate::task::block_on;

const MAX_ID_SIZE: usize = 512;

/// What to do with one stored schedule.
#[derive(Debug)]
#[expect(missing_docs, reason = "the names are sufficient")]
pub enum ScheduleCommand {
    Upsert(Box<ScheduleDefinition>),
    Pause,
    Resume,
    RunNow,
    Delete,
}

/// The arguments of [`ClusterHandle::upsert_schedule`].
#[derive(Debug)]
#[expect(missing_docs, reason = "the names are sufficient")]
pub struct ScheduleDefinition {
    pub trigger: TriggerSpec,
    pub call: NewCall,
    pub missed: Missed,
    pub overlap: Overlap,
    pub jitter: Duration,
}

/// A schedule's id, with the command for it.
type Request = Result<(ClusterHandle, String, ScheduleCommand), ClusterError>;

impl ClusterHandle {
    /// Stores a schedule, or replaces the one that has this id. Each occurrence of `trigger` then
    /// stores `call` once in the cluster. `call` is stored in no other way, even after an error.
    ///
    /// Only a different trigger moves the next occurrence, so it is safe to repeat this at every
    /// start. A paused schedule stays paused. The result is true if the schedule is new.
    ///
    /// ```standalone_crate
    /// use springtide::cluster::ClusterHandle;
    /// use springtide::{CallContext, Missed, async_task, trigger::CronTrigger};
    ///
    /// #[async_task(durable)]
    /// async fn run_report(tenant_id: u64, #[inject] context: CallContext) {
    ///     println!("report of {tenant_id} for {:?}", context.planned);
    /// }
    ///
    /// async fn save_settings(cluster: &ClusterHandle, cron: &str) -> anyhow::Result<()> {
    ///     let trigger = CronTrigger::parse(cron)?;
    ///     cluster.upsert_schedule("report/7", trigger, run_report(7)).missed(Missed::Skip).await?;
    ///     Ok(())
    /// }
    /// ```
    ///
    /// It fails, and stores nothing, unless `id` has 1 to 512 bytes and no NUL; if the trigger
    /// cannot work; and if `call` cannot be encoded, or has a `delay`, `at` or `unique`.
    pub fn upsert_schedule<T>(
        &self,
        id: impl AsRef<str>,
        trigger: impl BuiltInTrigger,
        call: DurableCall<T>,
    ) -> ScheduleUpsert {
        let (call, id) = (call.into_parts(), id.as_ref());
        let request = call.and_then(|(_, call)| {
            let definition = self.create_definition(id, &trigger.into_schedule(), call);
            let definition = definition.map_err(|reason| {
                let id = &id[..id.floor_char_boundary(MAX_ID_SIZE)];
                let message = format!("could not store the schedule {id:?}: {reason}");
                ClusterError::new(ClusterErrorKind::InvalidInput, message)
            })?;
            Ok((self.clone(), id.to_owned(), ScheduleCommand::Upsert(definition.into())))
        });
        ScheduleUpsert(ScheduleChange(State::Unsent(request)))
    }

    /// Stores no more calls for the schedule's occurrences until it is resumed.
    /// [`ScheduleChange`] has an example.
    pub fn pause_schedule(&self, id: impl AsRef<str>) -> ScheduleChange {
        self.create_change(id.as_ref(), ScheduleCommand::Pause)
    }

    /// Continues after a pause. A cron or fixed-rate schedule waits for its next occurrence; any
    /// other that became due in the meantime runs at once.
    pub fn resume_schedule(&self, id: impl AsRef<str>) -> ScheduleChange {
        self.create_change(id.as_ref(), ScheduleCommand::Resume)
    }

    /// Stores an extra call, even if the schedule is paused or finished. If its previous call has
    /// not finished and it does not allow overlap, one extra call follows that one.
    pub fn run_schedule_now(&self, id: impl AsRef<str>) -> ScheduleChange {
        self.create_change(id.as_ref(), ScheduleCommand::RunNow)
    }

    /// Deletes the schedule. The calls that it has already stored still run.
    pub fn delete_schedule(&self, id: impl AsRef<str>) -> ScheduleChange {
        self.create_change(id.as_ref(), ScheduleCommand::Delete)
    }

    fn create_change(&self, id: &str, command: ScheduleCommand) -> ScheduleChange {
        // No schedule has an empty id.
        let id = if is_valid_id(id) { id } else { "" };
        ScheduleChange(State::Unsent(Ok((self.clone(), id.to_owned(), command))))
    }

    fn create_definition(
        &self,
        id: &str,
        schedule: &Schedule,
        call: NewCall,
    ) -> Result<ScheduleDefinition, String> {
        if !is_valid_id(id) {
            let size = id.len();
            return Err(format!(
                "an id must have 1 to {MAX_ID_SIZE} bytes and no NUL, and this one has {size} bytes"
            ));
        }
        if call.key.is_some() || !matches!(call.due_time, DueTime::After(Duration::ZERO)) {
            return Err("its call has a `delay`, `at` or `unique`; remove that, because the \
                 trigger decides when and how often the call is stored"
                .to_owned());
        }
        if schedule.uses_calendar() {
            return Err("`C` needs a calendar, and a stored schedule has none".to_owned());
        }
        schedule.check_recurrence()?;
        Ok(ScheduleDefinition {
            trigger: TriggerSpec::new(schedule, self.backend.get_time_zone())?,
            call,
            missed: Missed::default(),
            overlap: Overlap::default(),
            jitter: Duration::ZERO,
        })
    }
}

fn is_valid_id(id: &str) -> bool {
    (1..=MAX_ID_SIZE).contains(&id.len()) && !id.contains('\0')
}

/// A change to a stored schedule. Await it, [`join`](Self::join) it, or store it in a transaction
/// with `store_in`. The result is false if no schedule has the id.
///
/// ```
/// async fn suspend_tenant(cluster: &springtide::cluster::ClusterHandle) -> anyhow::Result<()> {
///     anyhow::ensure!(cluster.pause_schedule("report/7").await?, "no such schedule");
///     cluster.run_schedule_now("report/7").await?;
///     cluster.delete_schedule("digest/7").await?;
///     Ok(())
/// }
/// ```
#[must_use = "nothing changes unless this is awaited, joined or stored in a transaction"]
pub struct ScheduleChange(State);

enum State {
    Unsent(Request),
    Sent(BoxFuture<'static, Result<bool, ClusterError>>),
}

impl ScheduleChange {
    /// Blocks this thread until the change is stored. In async code, await it instead.
    ///
    /// # Errors
    ///
    /// If the database does not respond, or the runtime has shut down.
    pub fn join(self) -> Result<bool, ClusterError> {
        block_on(None, self)
    }

    /// For a back end that applies the change by other means.
    #[doc(hidden)]
    pub fn into_parts(self) -> Request {
        let State::Unsent(request) = self.0 else {
            let message = "the change has been awaited, which stored it on its own";
            return Err(ClusterError::new(ClusterErrorKind::Unstorable, message));
        };
        request
    }
}

impl Future for ScheduleChange {
    type Output = Result<bool, ClusterError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let placeholder = State::Sent(Box::pin(std::future::pending()));
        let mut response = match std::mem::replace(&mut self.0, placeholder) {
            State::Unsent(request) => Box::pin(async {
                let (cluster, id, command) = request?;
                cluster.backend.change_schedule(id, command).await
            }),
            State::Sent(response) => response,
        };
        let result = response.as_mut().poll(cx);
        self.0 = State::Sent(response);
        result
    }
}

impl fmt::Debug for ScheduleChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ScheduleChange").finish_non_exhaustive()
    }
}

/// A schedule that is about to be stored. Await it, [`join`](Self::join) it, or store it in a
/// transaction with `store_in`. [`ClusterHandle::upsert_schedule`] has an example.
#[derive(Debug)]
#[must_use = "nothing is stored unless this is awaited, joined or stored in a transaction"]
pub struct ScheduleUpsert(ScheduleChange);

impl ScheduleUpsert {
    /// What happens to the occurrences that were due while no replica ran: `RunOnce` unless set.
    pub fn missed(self, missed: Missed) -> Self {
        self.update_definition(|definition| definition.missed = missed)
    }

    /// What happens to an occurrence while the previous call waits, runs or is being retried:
    /// `Skip` unless set.
    pub fn overlap(self, overlap: Overlap) -> Self {
        self.update_definition(|definition| definition.overlap = overlap)
    }

    /// Delays each call by a random time below this. Its planned time stays.
    pub fn jitter(self, jitter: Duration) -> Self {
        self.update_definition(|definition| definition.jitter = jitter)
    }

    /// Blocks this thread until the schedule is stored. In async code, await it instead.
    ///
    /// # Errors
    ///
    /// As [`ClusterHandle::upsert_schedule`] and [`ScheduleChange::join`].
    pub fn join(self) -> Result<bool, ClusterError> {
        self.0.join()
    }

    #[doc(hidden)]
    pub fn into_change(self) -> ScheduleChange {
        self.0
    }

    fn update_definition(mut self, update: impl FnOnce(&mut ScheduleDefinition)) -> Self {
        if let State::Unsent(Ok((_, _, ScheduleCommand::Upsert(definition)))) = &mut self.0.0 {
            update(definition);
        }
        self
    }
}

impl Future for ScheduleUpsert {
    type Output = Result<bool, ClusterError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut self.0).poll(cx)
    }
}
