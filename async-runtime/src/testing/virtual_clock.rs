//! tokio's paused clock, extended to threads and to the wall clock.
//!
//! A paused runtime jumps to its next timer whenever it has nothing to run, unless one of its
//! blocking tasks is alive. So one such task lives for as long as any thread has a [`ClockGuard`].

use std::future::poll_fn;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, OnceLock, Weak};
use std::task::{Poll, Waker};
use std::thread::{self, ThreadId};
use std::time::Duration;
use std::{io, mem};

use jiff::Timestamp;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::watch;
use tokio::time::Instant;

use super::manual_clock::ManualClock;
use crate::context::{self, Context};
use crate::report::Severity;
use crate::sync::Mutex;
use crate::time::{ClockGuard, Nanos, Now, Simulation, duration_to_nanos, to_timestamp};

/// When no call has ended for this long, a `fn` may be waiting for time to pass. From then on it
/// passes at its real speed, a step at a time.
const REAL_TIME_THRESHOLD: Duration = Duration::from_secs(3);
const STEP: Duration = Duration::from_millis(250);

pub(super) struct VirtualClock {
    tokio: Handle,
    thread: ThreadId,
    epoch: Instant,
    wall_at_epoch: AtomicI64,
    runtime: OnceLock<Weak<Context>>,
    state: Arc<Mutex<State>>,
    pub(super) manual: Option<Arc<ManualClock>>,
    settled_time: watch::Sender<Timestamp>,
}

#[derive(Default)]
struct State {
    guard_count: usize,
    /// Counts every guard acquired, to show that a thread has been working.
    acquired_count: u64,
    /// Dropping this ends the blocking task.
    inhibitor: Option<mpsc::Sender<()>>,
    is_advancing_in_real_time: bool,
    ignores_guards: bool,
    /// Woken when tokio has nothing to run and no thread is working.
    idle_waiters: Vec<Waker>,
    idle_count: u64,
}

impl VirtualClock {
    /// The clock, and the runtime that this thread must drive for it.
    pub(super) fn start(
        wall: Nanos,
        is_manual: bool,
        mut builder: Builder,
    ) -> io::Result<(Arc<Self>, Runtime)> {
        let state = Arc::new(Mutex::new(State::default()));
        let park_state = Arc::clone(&state);
        let manual = is_manual.then(Arc::<ManualClock>::default);
        if let Some(manual) = manual.clone() {
            builder.on_thread_unpark(move || manual.handle_unpark());
        }
        let runtime = builder
            .start_paused(true)
            .on_thread_park(move || park_state.lock().record_idle())
            .build()?;
        let epoch = runtime.block_on(async {
            if let Some(manual) = &manual {
                manual.stop();
            }
            Instant::now()
        });
        let (tokio, thread) = (runtime.handle().clone(), thread::current().id());
        Ok((
            Arc::new(Self {
                tokio,
                thread,
                epoch,
                wall_at_epoch: AtomicI64::new(wall),
                runtime: OnceLock::new(),
                state,
                manual,
                settled_time: watch::Sender::new(to_timestamp(wall)),
            }),
            runtime,
        ))
    }

    /// Counts the calls of `runtime` as progress.
    pub(super) fn set_runtime(&self, runtime: &context::Handle) {
        self.runtime.get_or_init(|| Arc::downgrade(&runtime.0));
    }

    pub(super) fn step_wall_clock(&self, by: Nanos) {
        let result = self.wall_at_epoch.try_update(SeqCst, SeqCst, |wall| wall.checked_add(by));
        result.expect("the wall clock must stay within the years 1677 to 2262");
    }

    /// Sets the wall clock back to where it started.
    pub(super) fn rewind_wall_clock(&self) {
        self.step_wall_clock(-self.now().monotonic);
    }

    /// Notifies the subscribers, if the wall clock has moved since the last notification.
    pub(super) fn publish_time(&self) {
        let now = to_timestamp(self.now().wall);
        self.settled_time.send_if_modified(|time| mem::replace(time, now) != now);
    }

    /// Waits, without letting time pass, until nothing more can happen at this instant.
    pub(super) async fn settle(&self) {
        // A thread can wake a task and finish just as tokio finds nothing to run, so it takes two
        // idle periods with no thread working in between.
        let mut acquired_count = self.wait_until_idle().await;
        loop {
            let previous_count = mem::replace(&mut acquired_count, self.wait_until_idle().await);
            if acquired_count == previous_count {
                return;
            }
        }
    }

    /// Returns the number of guards acquired so far.
    async fn wait_until_idle(&self) -> u64 {
        let before = self.state.lock().idle_count;
        poll_fn(|cx| {
            let mut state = self.state.lock();
            if state.idle_count > before {
                return Poll::Ready(state.acquired_count);
            }
            state.idle_waiters.push(cx.waker().clone());
            Poll::Pending
        })
        .await
    }
}

impl State {
    fn record_idle(&mut self) {
        if self.guard_count == 0 || self.is_advancing_in_real_time || self.ignores_guards {
            self.idle_count += 1;
            self.idle_waiters.drain(..).for_each(Waker::wake);
        }
    }
}

impl Simulation for VirtualClock {
    fn now(&self) -> Now {
        let _context = self.tokio.enter();
        let monotonic = duration_to_nanos(self.epoch.elapsed());
        Now { monotonic, wall: self.wall_at_epoch.load(SeqCst).saturating_add(monotonic) }
    }

    fn acquire_guard(self: Arc<Self>) -> ClockGuard {
        let mut state = self.state.lock();
        state.guard_count += 1;
        state.acquired_count += 1;
        if state.inhibitor.is_none() && !state.ignores_guards {
            let (inhibitor, released) = mpsc::channel();
            state.inhibitor = Some(inhibitor);
            let clock = Arc::downgrade(&self);
            self.tokio.spawn_blocking(move || inhibit_advance(&released, &clock));
        }
        drop(state);
        ClockGuard {
            _release_on_drop: Box::new(ReleaseOnDrop(Arc::clone(&self))),
            simulation: self,
        }
    }

    fn ignore_guards(&self) {
        let mut state = self.state.lock();
        (state.ignores_guards, state.inhibitor) = (true, None);
    }

    fn tokio(&self) -> &Handle {
        &self.tokio
    }

    fn thread_id(&self) -> ThreadId {
        self.thread
    }

    fn is_manual(&self) -> bool {
        self.manual.is_some()
    }

    fn subscribe(&self) -> watch::Receiver<Timestamp> {
        self.settled_time.subscribe()
    }
}

pub(super) fn count_completed_calls(runtime: &context::Handle) -> u64 {
    runtime.executors().iter().map(|executor| executor.stats().completed).sum()
}

/// Blocks, which stops tokio's clock, until the last guard is released.
fn inhibit_advance(released: &mpsc::Receiver<()>, clock: &Weak<VirtualClock>) {
    let (mut last_progress_count, mut stalled_for) = (None, Duration::ZERO);
    while released.recv_timeout(STEP) == Err(RecvTimeoutError::Timeout) {
        let Some(clock) = clock.upgrade() else { return };
        let acquired_count = clock.state.lock().acquired_count;
        let runtime = clock.runtime.get().and_then(Weak::upgrade).map(context::Handle);
        let progress_count = runtime.map_or(0, |it| count_completed_calls(&it)) + acquired_count;
        let has_progressed = last_progress_count.replace(progress_count) != Some(progress_count);
        stalled_for = if has_progressed && stalled_for < REAL_TIME_THRESHOLD {
            STEP
        } else {
            stalled_for + STEP
        };
        if stalled_for >= REAL_TIME_THRESHOLD
            && clock.manual.as_ref().is_some_and(|it| it.is_stopped())
        {
            // Only `settle` stops waiting for the `fn`.
            let mut state = clock.state.lock();
            state.is_advancing_in_real_time = true;
            state.record_idle();
            continue;
        }
        if stalled_for == REAL_TIME_THRESHOLD {
            clock.state.lock().is_advancing_in_real_time = true;
            Severity::Warning.write(
                &"a `fn` is taking long, so the test's clock moves at its real speed until it ends",
            );
        }
        if stalled_for >= REAL_TIME_THRESHOLD {
            clock.tokio.spawn(tokio::time::advance(STEP));
        }
    }
}

struct ReleaseOnDrop(Arc<VirtualClock>);

impl Drop for ReleaseOnDrop {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.guard_count -= 1;
        if state.guard_count == 0 {
            // Waking a waiter first keeps tokio from jumping ahead when the blocking task ends.
            state.idle_waiters.drain(..).for_each(Waker::wake);
            (state.inhibitor, state.is_advancing_in_real_time) = (None, false);
        }
    }
}
