//! The state machine of a call. Its methods only decide; the caller acts after unlocking.
//!
//! ```text
//!              start, or stop               exit
//!   Queued ----------------------> Running ------> Exited
//!     ^                             |   ^
//!     | requeue            back_off |   | stop
//!     |                             v   |
//!     +--------------------------- BackingOff
//!
//!              exit, or abandon                 publish
//!   Pending --------------------> Delivering ------------> Resolved
//!                                     ^                        |
//!                                     +----- add_callback -----+
//! ```
//!
//! Invariants:
//!
//! - The [`Work`] has one owner. The thread that moves the call to `Running` takes it, and must
//!   call `back_off` or `exit`. That is a worker, or a thread that stops a call which is not running.
//! - The result has one owner. The thread that moves the call to `Delivering` takes it, and must
//!   pass it to `publish` until that returns no more callbacks.
//! - The call leaves `Pending` before `Exited` only through `abandon`, with the error of a stop.
//! - `is_stopped` implies that `error` is set, that it is the result, and that no attempt follows.

use std::mem;
use std::sync::{Arc, Weak};
use std::task::Waker;

use tracing::Span;

use super::call_context::ProgressSender;
use super::retry::RetryState;
use super::{Call, Observer, Outcome, Work};
use crate::report::TaskError;
use crate::time::TimerKey;

pub(super) type Callback = Box<dyn FnOnce(&mut Outcome) + Send>;

pub(super) struct State {
    phase: Phase,
    resolution: Resolution,
    pub(super) consumer: Consumer,
    /// The number of the current or last attempt, from 1.
    pub(super) attempt: u32,
    is_stopped: bool,
    /// Whether a stop drops the body. Otherwise the body is only signalled.
    pub(super) is_abortable: bool,
    /// The timeout, the retry delay, or the deadline of an abort.
    pub(super) timer_key: Option<TimerKey>,
    pub(super) links: Option<Box<Links>>,
}

enum Phase {
    Queued(Box<Work>),
    /// With the waker that tells the body of a stop.
    Running(Option<Waker>),
    BackingOff(Box<Work>),
    /// With the work that holds the value, until that is read.
    Exited(Option<Box<Work>>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Resolution {
    Pending,
    Delivering,
    Resolved,
}

/// Where the result goes. A failure that `is_observed` is not reported.
pub(super) enum Consumer {
    Handle { waker: Option<Waker>, is_observed: bool },
    Detached { is_observed: bool },
    Observer(Arc<dyn Observer>, u32),
}

/// What most calls do not have.
#[derive(Default)]
pub(super) struct Links {
    /// Why the attempt was stopped. Once resolved, the result if that is an error.
    error: Option<TaskError>,
    pub(super) callbacks: Vec<Callback>,
    /// The call that waits for this one, and whether it blocks in `join`.
    pub(super) waiter: Option<(Weak<Call>, bool)>,
    /// The calls that this one has waited for.
    pub(super) awaited: Vec<Weak<Call>>,
    pub(super) retry: RetryState,
    pub(super) progress: Option<ProgressSender>,
    /// The span in which a failure is reported.
    pub(super) span: Option<Box<Span>>,
}

pub(super) enum StopAction {
    /// The call was not running, and the caller now ends the attempt.
    Withdraw(Box<Work>),
    /// The body is running. Wake it, and if the call was abandoned, deliver the error.
    Interrupt { runner: Option<Waker>, delivery: Option<Delivery> },
}

#[must_use]
pub(super) enum Delivery {
    /// Run these, then publish the result again.
    RunCallbacks(Vec<Callback>, Outcome),
    Wake(Option<Waker>),
    /// Drop the result, after reporting a failure unless it `is_observed`.
    Discard {
        outcome: Outcome,
        is_observed: bool,
    },
    NotifyAbandon(Arc<dyn Observer>, TaskError),
    NotifyExit {
        observer: Arc<dyn Observer>,
        tag: u32,
        outcome: Outcome,
        was_abandoned: bool,
    },
}

impl State {
    pub(super) fn new(work: Box<Work>, consumer: Consumer, is_abortable: bool) -> Self {
        Self {
            phase: Phase::Queued(work),
            resolution: Resolution::Pending,
            consumer,
            attempt: 1,
            is_stopped: false,
            is_abortable,
            timer_key: None,
            links: None,
        }
    }

    pub(super) fn is_queued(&self) -> bool {
        matches!(self.phase, Phase::Queued(_))
    }

    pub(super) fn get_queued_size(&self) -> usize {
        if let Phase::Queued(work) = &self.phase { size_of_val(&**work) } else { 0 }
    }

    pub(super) fn is_running(&self) -> bool {
        matches!(self.phase, Phase::Running(_))
    }

    pub(super) fn is_backing_off(&self) -> bool {
        matches!(self.phase, Phase::BackingOff(_))
    }

    pub(super) fn has_exited(&self) -> bool {
        matches!(self.phase, Phase::Exited(_))
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.is_stopped
    }

    pub(super) fn get_error(&self) -> Option<TaskError> {
        self.links.as_ref()?.error.clone()
    }

    pub(super) fn is_resolved(&self) -> bool {
        self.resolution == Resolution::Resolved
    }

    /// Returns `None` if the call was stopped after its worker took it from the queue.
    pub(super) fn start(&mut self) -> Option<Box<Work>> {
        self.is_queued().then(|| self.take_work()).flatten()
    }

    /// Has `waker` woken by a stop. Returns `false` if the attempt has been stopped already.
    pub(super) fn set_runner(&mut self, waker: &Waker) -> bool {
        if let Phase::Running(runner) = &mut self.phase {
            update_waker(runner, waker);
        }
        self.get_error().is_none()
    }

    /// Stops the attempt, and if `is_final` the whole call. Returns `None` if that comes too late.
    pub(super) fn stop(&mut self, error: TaskError, is_final: bool) -> Option<StopAction> {
        if self.is_stopped || self.has_exited() {
            return None;
        }
        self.is_stopped = is_final;
        let has_ignored_a_stop = self.links.get_or_insert_default().error.replace(error).is_some();
        let Phase::Running(runner) = &mut self.phase else {
            return self.take_work().map(StopAction::Withdraw);
        };
        let runner = runner.take();
        let runs_on = !self.is_abortable || has_ignored_a_stop;
        Some(StopAction::Interrupt { runner, delivery: runs_on.then(|| self.abandon()).flatten() })
    }

    /// Resolves a stopped call whose body has not exited.
    pub(super) fn abandon(&mut self) -> Option<Delivery> {
        let is_due = self.is_stopped && self.resolution == Resolution::Pending;
        let error = self.get_error().filter(|_| is_due)?;
        if let Consumer::Observer(observer, _) = &self.consumer {
            self.resolution = Resolution::Resolved;
            return Some(Delivery::NotifyAbandon(Arc::clone(observer), error));
        }
        Some(self.publish(Err(error)))
    }

    /// Keeps `work` for another attempt, or returns it if the call has been stopped.
    pub(super) fn back_off(&mut self, work: Box<Work>) -> Result<(), Box<Work>> {
        if self.is_stopped {
            return Err(work);
        }
        self.phase = Phase::BackingOff(work);
        if let Some(links) = &mut self.links {
            links.error = None;
        }
        Ok(())
    }

    /// Begins the next attempt of a call that is backing off, and returns its work.
    pub(super) fn requeue(&mut self) -> Option<&mut Work> {
        self.phase = Phase::Queued(self.take_work()?);
        self.attempt += 1;
        if let Phase::Queued(work) = &mut self.phase { Some(work) } else { None }
    }

    /// Ends the last attempt. If a stop has decided the result, `outcome` is returned, to be dropped.
    pub(super) fn exit(&mut self, outcome: Outcome) -> (Delivery, Option<Outcome>) {
        self.phase = Phase::Exited(None);
        let (outcome, superseded) = match self.get_error().filter(|_| self.is_stopped) {
            Some(error) => (Err(error), Some(outcome)),
            None => (outcome, None),
        };
        let was_abandoned = self.resolution != Resolution::Pending;
        let delivery = match &mut self.consumer {
            Consumer::Observer(..) => {
                let detached = Consumer::Detached { is_observed: true };
                let Consumer::Observer(observer, tag) = mem::replace(&mut self.consumer, detached)
                else {
                    unreachable!("it was just matched")
                };
                self.resolution = Resolution::Resolved;
                Delivery::NotifyExit { observer, tag, outcome, was_abandoned }
            }
            // The handle may be waiting for the exit.
            Consumer::Handle { waker, .. } if was_abandoned => Delivery::Wake(waker.take()),
            Consumer::Detached { .. } if was_abandoned => Delivery::Wake(None),
            _ => self.publish(outcome),
        };
        (delivery, superseded)
    }

    /// Makes the result readable, once no callback is left to see it.
    pub(super) fn publish(&mut self, outcome: Outcome) -> Delivery {
        if let Some(links) = self.links.as_mut().filter(|links| !links.callbacks.is_empty()) {
            self.resolution = Resolution::Delivering;
            return Delivery::RunCallbacks(mem::take(&mut links.callbacks), outcome);
        }
        self.resolution = Resolution::Resolved;
        match &mut self.consumer {
            Consumer::Handle { waker, .. } => {
                match outcome {
                    Ok(work) => self.phase = Phase::Exited(Some(work)),
                    Err(error) => self.links.get_or_insert_default().error = Some(error),
                }
                Delivery::Wake(waker.take())
            }
            &mut Consumer::Detached { is_observed } => Delivery::Discard { outcome, is_observed },
            Consumer::Observer(..) => unreachable!("a call with an observer has no handle"),
        }
    }

    /// For the handle, which reads the result once.
    pub(super) fn take_outcome(&mut self) -> Option<Outcome> {
        match &mut self.phase {
            _ if self.resolution != Resolution::Resolved => None,
            Phase::Exited(work @ Some(_)) => work.take().map(Ok),
            _ => self.get_error().map(Err),
        }
    }

    /// Has `new_waker` woken when the call resolves or exits.
    pub(super) fn set_handle_waker(&mut self, new_waker: &Waker) {
        if let Consumer::Handle { waker, .. } = &mut self.consumer {
            update_waker(waker, new_waker);
        }
    }

    pub(super) fn add_callback(&mut self, callback: Callback) -> Option<Delivery> {
        if let Consumer::Handle { is_observed, .. } = &mut self.consumer {
            *is_observed = true;
        }
        self.links.get_or_insert_default().callbacks.push(callback);
        self.take_outcome().map(|outcome| self.publish(outcome))
    }

    /// The handle was dropped before it read the result. Also returns its waker, to be dropped.
    pub(super) fn detach(&mut self, is_ignored: bool) -> (Option<Delivery>, Option<Waker>) {
        let Consumer::Handle { waker, is_observed } = &mut self.consumer else {
            return (None, None);
        };
        let (waker, is_observed) = (waker.take(), *is_observed || is_ignored);
        self.consumer = Consumer::Detached { is_observed };
        if let Some(links) = &mut self.links {
            links.waiter = None;
        }
        (self.take_outcome().map(|outcome| Delivery::Discard { outcome, is_observed }), waker)
    }

    fn take_work(&mut self) -> Option<Box<Work>> {
        match mem::replace(&mut self.phase, Phase::Running(None)) {
            Phase::Queued(work) | Phase::BackingOff(work) => Some(work),
            other => {
                self.phase = other;
                None
            }
        }
    }
}

fn update_waker(stored: &mut Option<Waker>, waker: &Waker) {
    match stored {
        Some(stored) => stored.clone_from(waker),
        None => *stored = Some(waker.clone()),
    }
}
