//! A runtime's only timer, for every timeout, retry delay and trigger.
//!
//! A thread drives it, or under a simulated clock a task. It never fires early and never drops an
//! entry that something waits for: after `close`, its thread runs for as long as it has entries.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::collections::btree_map::OccupiedEntry;
use std::future::poll_fn;
use std::num::NonZeroU64;
use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::task::{Poll, Waker};
use std::time::Duration;
use std::{io, iter, mem, thread};

use springtide_schedule::rules::MAX_IGNORED_STEP;

use super::{Clock, Nanos, Now, Parker, Timeline, nanos_to_duration};
use crate::panic::catch_panic;
use crate::sync::Mutex;

/// Parking ignores a suspend and a step of the wall clock, so while the timer has entries the driver
/// wakes this often to detect them.
const CLOCK_CHECK_INTERVAL: Duration = Duration::from_secs(5);

/// The maximum number of entries of each timeline that the driver removes per acquisition of the mutex.
const BATCH_SIZE: usize = 256;

thread_local!(static IS_ON_TIMER: Cell<bool> = const { Cell::new(false) });

/// Whether this thread is inside [`TimerTarget::fire`].
pub(crate) fn is_on_timer() -> bool {
    IS_ON_TIMER.get()
}

pub(crate) trait TimerTarget: Send + Sync {
    /// Runs on the driver, so it must be brief and run no user code.
    fn fire(self: Arc<Self>, key: TimerKey, now: Now);

    /// Whether closing the timer drops the entry, because nothing waits for it.
    fn is_dropped_at_close(&self) -> bool {
        false
    }
}

/// Identifies an entry. Keys order by deadline, then by insertion.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct TimerKey {
    pub(crate) deadline: Nanos,
    sequence: NonZeroU64,
}

pub(crate) struct Timer {
    pub(crate) clock: Clock,
    state: Mutex<State>,
    step_listener: OnceLock<Box<dyn Fn(Nanos) + Send + Sync>>,
}

#[derive(Default)]
struct State {
    /// By timeline.
    entries: [BTreeMap<TimerKey, Arc<dyn TimerTarget>>; 2],
    insert_count: u64,
    /// Present while the driver sleeps.
    driver: Option<Waker>,
    /// The earliest deadline on each timeline when the driver went to sleep.
    next_deadlines: [Option<Nanos>; 2],
    /// The wall time minus the monotonic time at the driver's previous iteration.
    wall_offset: Option<Nanos>,
    /// `None` once the thread has decided to exit.
    thread: Option<thread::JoinHandle<()>>,
    is_closed: bool,
}

enum Next {
    /// Until woken, or at most this long.
    Sleep(Option<Duration>),
    Exit,
}

impl Timer {
    pub(crate) fn new(clock: Clock) -> Arc<Self> {
        Arc::new(Self { clock, state: Mutex::default(), step_listener: OnceLock::new() })
    }

    /// Has `listener` called, on the driver, with the size of each backward step of the wall
    /// clock that exceeds [`MAX_IGNORED_STEP`].
    pub(crate) fn set_step_listener(&self, listener: impl Fn(Nanos) + Send + Sync + 'static) {
        self.step_listener.get_or_init(|| Box::new(listener));
    }

    pub(crate) fn start(self: &Arc<Self>) -> io::Result<()> {
        self.spawn_driver(&mut self.state.lock())
    }

    pub(crate) fn is_running(&self) -> bool {
        !self.state.lock().is_closed
    }

    pub(crate) fn insert(
        self: &Arc<Self>,
        timeline: Timeline,
        deadline: Nanos,
        target: Arc<dyn TimerTarget>,
    ) -> TimerKey {
        let mut state = self.state.lock();
        let key =
            TimerKey { deadline, sequence: NonZeroU64::MIN.saturating_add(state.insert_count) };
        state.insert_count += 1;
        if state.is_closed && target.is_dropped_at_close() {
            drop(state);
            return key;
        }
        state.entries[timeline as usize].insert(key, target);
        if state.is_closed && state.thread.is_none() && !self.clock.is_simulated() {
            // If this fails, the next insertion tries again.
            let _ = self.spawn_driver(&mut state);
        }
        let is_earliest =
            state.next_deadlines[timeline as usize].is_none_or(|next| deadline < next);
        if let Some(driver) = state.driver.take_if(|_| is_earliest) {
            drop(state);
            driver.wake();
        }
        key
    }

    pub(crate) fn insert_after(
        self: &Arc<Self>,
        delay: Duration,
        target: Arc<dyn TimerTarget>,
    ) -> TimerKey {
        self.insert(Timeline::Monotonic, self.clock.compute_deadline(delay), target)
    }

    /// Does nothing if the entry has fired.
    pub(crate) fn remove(&self, key: TimerKey) {
        let mut state = self.state.lock();
        let target = state.entries.iter_mut().find_map(|entries| entries.remove(&key));
        let is_closed = state.is_closed;
        drop(state);
        drop(target);
        if is_closed {
            self.wake_driver();
        }
    }

    /// Makes the driver read the clocks again.
    pub(crate) fn wake_driver(&self) {
        let driver = self.state.lock().driver.take();
        if let Some(driver) = driver {
            driver.wake();
        }
    }

    /// Drops the entries that nothing waits for. If no other remains, it returns the exiting thread.
    pub(crate) fn close(&self) -> Option<thread::JoinHandle<()>> {
        let mut state = self.state.lock();
        state.is_closed = true;
        let dropped: Vec<_> = (state.entries.iter_mut())
            .flat_map(|entries| entries.extract_if(.., |_, target| target.is_dropped_at_close()))
            .collect();
        let is_empty = state.is_empty();
        let thread = state.thread.take_if(|_| is_empty);
        drop(state);
        drop(dropped);
        self.wake_driver();
        thread
    }

    fn spawn_driver(self: &Arc<Self>, state: &mut State) -> io::Result<()> {
        let timer = Arc::clone(self);
        if let Some(simulation) = self.clock.simulation() {
            simulation.tokio().spawn(async move { timer.drive_in_task().await });
        } else {
            let builder = thread::Builder::new().name("springtide-timer".into());
            state.thread = Some(builder.spawn(move || timer.drive_on_thread())?);
        }
        Ok(())
    }

    fn drive_on_thread(&self) {
        let parker = Parker::new();
        while let Next::Sleep(timeout) = self.fire_due(parker.waker()) {
            parker.park(timeout);
        }
    }

    async fn drive_in_task(&self) {
        let mut sleep = pin!(None);
        poll_fn(|cx| {
            while let Next::Sleep(timeout) = self.fire_due(cx.waker()) {
                sleep.set(timeout.map(tokio::time::sleep));
                if sleep.as_mut().as_pin_mut().is_none_or(|sleep| sleep.poll(cx).is_pending()) {
                    return Poll::Pending;
                }
            }
            Poll::Ready(())
        })
        .await;
    }

    /// Fires every entry that is due, then registers `driver` to be woken for an earlier one.
    fn fire_due(&self, driver: &Waker) -> Next {
        let mut due = Vec::new();
        loop {
            let mut state = self.state.lock();
            if !self.clock.is_simulated() && state.should_thread_exit() {
                return Next::Exit;
            }
            let now = self.clock.now();
            let offset = self.clock.get_wall_offset(now);
            let backward_step =
                state.wall_offset.replace(offset).map_or(0, |last| last.saturating_sub(offset));
            for (timeline, entries) in iter::zip(Timeline::ALL, &mut state.entries) {
                let is_due = |key: &TimerKey| key.deadline <= now.get(timeline);
                let pop = || {
                    entries
                        .first_entry()
                        .filter(|it| is_due(it.key()))
                        .map(OccupiedEntry::remove_entry)
                };
                due.extend(iter::from_fn(pop).take(BATCH_SIZE));
            }
            let listener = self.step_listener.get().filter(|_| backward_step > MAX_IGNORED_STEP);
            if due.is_empty() && listener.is_none() {
                state.driver = Some(driver.clone());
                return Next::Sleep(self.compute_timeout(&mut state, now));
            }
            drop(state);

            // A panic, which the panic hook has printed, must not stop the other entries.
            IS_ON_TIMER.set(true);
            let _ = catch_panic(|| listener.map(|listener| listener(backward_step)));
            for (key, target) in due.drain(..) {
                let _ = catch_panic(|| target.fire(key, now));
            }
            IS_ON_TIMER.set(false);
        }
    }

    fn compute_timeout(&self, state: &mut State, now: Now) -> Option<Duration> {
        state.next_deadlines =
            state.entries.each_ref().map(|entries| entries.keys().next().map(|key| key.deadline));
        let timeouts = Timeline::ALL.map(|timeline| {
            let deadline = state.next_deadlines[timeline as usize]?;
            Some(nanos_to_duration(deadline.saturating_sub(now.get(timeline))))
        });
        let timeout = timeouts.into_iter().flatten().min()?;
        // A simulated clock wakes the driver at each step, and a year would have six million checks.
        Some(if self.clock.is_simulated() { timeout } else { timeout.min(CLOCK_CHECK_INTERVAL) })
    }
}

impl State {
    fn is_empty(&self) -> bool {
        self.entries.iter().all(BTreeMap::is_empty)
    }

    /// A thread that `close` has returned exits even if an insertion has since started another.
    fn should_thread_exit(&mut self) -> bool {
        if !self.is_closed {
            return false;
        }
        let is_driver = |it: &thread::JoinHandle<()>| it.thread().id() == thread::current().id();
        if self.thread.as_ref().is_some_and(is_driver) && self.is_empty() {
            drop(mem::take(&mut self.thread));
        }
        !self.thread.as_ref().is_some_and(is_driver)
    }
}
