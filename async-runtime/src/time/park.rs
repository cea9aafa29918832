//! Blocks a thread until it is woken.
//!
//! Under a simulated clock a working thread has a [`ClockGuard`]. It drops the guard while it is
//! parked, and its waker acquires the next one for it, so that no time passes in between.

use std::cell::RefCell;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use super::{ClockGuard, Simulation};
use crate::sync::{Mutex, park_timeout, thread};

thread_local!(static CLOCK_GUARD: RefCell<Option<ClockGuard>> = const { RefCell::new(None) });

impl ClockGuard {
    /// Runs `work` with `guard` held whenever this thread is not parked.
    pub(crate) fn scope<R>(guard: Option<Self>, work: impl FnOnce() -> R) -> R {
        if guard.is_none() || CLOCK_GUARD.with_borrow(Option::is_some) {
            drop(guard);
            return work();
        }
        CLOCK_GUARD.set(guard);
        let result = work();
        CLOCK_GUARD.take();
        result
    }
}

/// Parks the thread that created it. Its `Waker` unparks that thread.
pub(crate) struct Parker {
    signal: Arc<Signal>,
    waker: Waker,
}

struct Signal {
    thread: thread::Thread,
    is_woken: AtomicBool,
    simulation: Option<(Arc<dyn Simulation>, NextGuard)>,
}

/// The guard that a waker has acquired for the thread.
type NextGuard = Mutex<Option<ClockGuard>>;

impl Parker {
    pub(crate) fn new() -> Self {
        let simulation = CLOCK_GUARD.try_with(|guard| {
            guard.borrow().as_ref().map(|guard| (Arc::clone(&guard.simulation), Mutex::new(None)))
        });
        let signal = Arc::new(Signal {
            thread: thread::current(),
            is_woken: AtomicBool::new(false),
            simulation: simulation.ok().flatten(),
        });
        Self { waker: Arc::clone(&signal).into(), signal }
    }

    pub(crate) fn waker(&self) -> &Waker {
        &self.waker
    }

    /// Returns whether the thread was woken within `timeout`, which is real time.
    pub(crate) fn park(&self, timeout: Option<Duration>) -> bool {
        let Some((simulation, next_guard)) = &self.signal.simulation else {
            return self.wait(timeout);
        };
        if !self.signal.is_woken.load(Acquire) {
            CLOCK_GUARD.take();
        }
        let is_woken = self.wait(timeout);
        let guard = next_guard.lock().take();
        CLOCK_GUARD.set(guard.or_else(|| Some(Arc::clone(simulation).acquire_guard())));
        is_woken
    }

    fn wait(&self, timeout: Option<Duration>) -> bool {
        let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        while !self.signal.is_woken.swap(false, Acquire) {
            match deadline.map(|deadline| deadline.checked_duration_since(Instant::now())) {
                None => thread::park(),
                Some(Some(remaining)) => park_timeout(remaining),
                Some(None) => return false,
            }
        }
        true
    }
}

/// A later wake-up must not acquire a guard that no thread would drop.
impl Drop for Parker {
    fn drop(&mut self) {
        if let Some((_, next_guard)) = &self.signal.simulation {
            let mut next_guard = next_guard.lock();
            self.signal.is_woken.store(true, Release);
            *next_guard = None;
        }
    }
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        let mut simulation = self.simulation.as_ref().map(|(it, guard)| (it, guard.lock()));
        if let Some((simulation, next_guard)) = &mut simulation
            && !self.is_woken.load(Acquire)
        {
            **next_guard = Some(Arc::clone(simulation).acquire_guard());
        }
        self.is_woken.store(true, Release);
        drop(simulation);
        self.thread.unpark();
    }
}

/// Polls `future` on this thread, with or without a tokio runtime around it.
pub(crate) fn park_until_ready<F: Future>(future: F) -> F::Output {
    let parker = Parker::new();
    // tokio resets a task's budget only when the task yields, which a parked thread cannot do.
    let mut future = pin!(tokio::task::coop::unconstrained(future));
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(parker.waker()))
        {
            return output;
        }
        parker.park(None);
    }
}
