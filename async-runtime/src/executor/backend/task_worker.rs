//! A tokio task that runs one `async fn` call after another, and waits when there is none.

use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use tokio::task::coop;

use super::tokio_selector::Placement;
use crate::executor::Dispatcher;
use crate::executor::tasks::{Assignment, Mailbox, Message};
use crate::executor::workers::Next;
use crate::task::Attempt;

/// A worker whose calls do not suspend yields after this long, so that other tasks and tokio's
/// drivers are polled.
const TIME_SLICE: Duration = Duration::from_micros(100);

/// Beyond this many such calls in a row, it reads the clock only after each this many.
const CLOCK_INTERVAL: u32 = 8;

struct Worker {
    dispatcher: Arc<Dispatcher>,
    placement: Placement,
    /// Created when the task is first polled.
    mailbox: Option<Arc<Mailbox>>,
    /// Whether it counts towards `starting_count`.
    is_starting: bool,
    state: State,
}

enum State {
    Assigned(Assignment),
    Running(Attempt),
    Finished,
    Idle,
    /// It has exited, or a task on another runtime has taken over.
    Ended,
}

/// Passes a call to the idle task that has `mailbox`, or else to a new one.
pub(in crate::executor) fn assign(
    dispatcher: &Dispatcher,
    mailbox: Option<Arc<Mailbox>>,
    assignment: Assignment,
) {
    let Some(mailbox) = mailbox else {
        return spawn(dispatcher.this(), State::Assigned(assignment), true);
    };
    if let Err(Message::Run(assignment)) = mailbox.send(Message::Run(assignment)) {
        spawn(dispatcher.this(), State::Assigned(assignment), false);
    }
}

fn spawn(dispatcher: Arc<Dispatcher>, state: State, is_starting: bool) {
    let placement = dispatcher.backends.tokio.select(&dispatcher.services);
    match dispatcher.backends.tokio.get_handle(placement) {
        Ok(tokio) => {
            tokio.spawn(Worker { dispatcher, placement, mailbox: None, is_starting, state });
        }
        Err(error) => {
            let State::Assigned((call, permit)) = state else {
                drop(state);
                return dispatcher.remove_task(is_starting);
            };
            let message = format!("its executor could not start a worker: {error}");
            dispatcher.fail_task(is_starting, (call, permit), &message.into());
        }
    }
}

impl Future for Worker {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let this = &mut *self;
        if mem::take(&mut this.is_starting) {
            this.dispatcher.count_task_started();
        }
        this.dispatcher.backends.tokio.record_driver();
        let (mut started_count, mut slice_start) = (0, None::<Instant>);
        loop {
            if matches!(this.state, State::Assigned(_) | State::Running(_)) && this.must_move() {
                spawn(
                    Arc::clone(&this.dispatcher),
                    mem::replace(&mut this.state, State::Ended),
                    false,
                );
            }
            if let State::Running(attempt) = &mut this.state {
                ready!(Pin::new(attempt).poll(cx));
            }
            match mem::replace(&mut this.state, State::Ended) {
                State::Assigned((call, permit)) => {
                    started_count += 1;
                    this.state =
                        Attempt::start(call, permit).map_or(State::Finished, State::Running);
                }
                State::Running(_) | State::Finished => {
                    let create = || Arc::new(Mailbox::new(cx.waker().clone()));
                    let mailbox = Arc::clone(this.mailbox.get_or_insert_with(create));
                    match this.dispatcher.poll_task(mailbox) {
                        Next::Run(call, permit) => this.state = State::Assigned((call, permit)),
                        Next::Search | Next::Idle(_) => {
                            this.state = State::Idle;
                            return Poll::Pending;
                        }
                        Next::Exit => continue,
                    }
                    let reads_clock = started_count > 0
                        && (started_count < CLOCK_INTERVAL || started_count % CLOCK_INTERVAL == 0);
                    // The next call does not inherit an exhausted budget.
                    if !coop::has_budget_remaining()
                        || (reads_clock && has_slice_ended(&mut slice_start))
                    {
                        cx.waker().wake_by_ref();
                        return Poll::Pending;
                    }
                }
                State::Idle => match this.receive(Message::Empty) {
                    Message::Run(assignment) => this.state = State::Assigned(assignment),
                    Message::Empty => {
                        this.state = State::Idle;
                        return Poll::Pending;
                    }
                    Message::Closed => {}
                },
                State::Ended => return Poll::Ready(()),
            }
        }
    }
}

fn has_slice_ended(start: &mut Option<Instant>) -> bool {
    let now = Instant::now();
    now - *start.get_or_insert(now) > TIME_SLICE
}

impl Worker {
    fn must_move(&self) -> bool {
        let selector = &self.dispatcher.backends.tokio;
        let placement = selector.select(&self.dispatcher.services);
        placement != self.placement && selector.get_handle(placement).is_ok()
    }

    fn receive(&self, replacement: Message) -> Message {
        self.mailbox.as_ref().map_or(Message::Closed, |mailbox| mailbox.replace(replacement))
    }
}

/// Unless the worker has ended, its tokio runtime has shut down. A call that has not started moves
/// to another runtime if there is one.
impl Drop for Worker {
    fn drop(&mut self) {
        let state =
            match (mem::replace(&mut self.state, State::Ended), self.receive(Message::Closed)) {
                (State::Ended, _) => return,
                (_, Message::Run(assignment)) => State::Assigned(assignment),
                (state, _) => state,
            };
        self.dispatcher.backends.tokio.mark_ended(self.placement);
        match state {
            State::Idle => {}
            State::Assigned(_) if self.must_move() => {
                spawn(Arc::clone(&self.dispatcher), state, self.is_starting);
            }
            State::Assigned(assignment) => {
                let message = "its tokio runtime has shut down".into();
                self.dispatcher.fail_task(self.is_starting, assignment, &message);
            }
            _ => {
                drop(state);
                self.dispatcher.remove_task(self.is_starting);
            }
        }
    }
}
