//! A thread that runs one call after another, and parks when there is none.

use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{hint, io};

use tokio::runtime::Handle;

use crate::executor::Dispatcher;
use crate::executor::tasks::Assignment;
use crate::executor::threads::WorkerId;
use crate::executor::workers::Next;
use crate::report::{Reason, Rejection};
use crate::task::{Attempt, Call, Host, Kind, Permit, block_on};
use crate::time::{ClockGuard, Parker};

/// One thread spins this long before it idles, since waking it would take longer. Without that, a
/// burst of empty calls on two threads takes 4.1 µs a call instead of 0.44 µs.
const SEARCH_DELAY: Duration = Duration::from_micros(3);

pub(in crate::executor) fn spawn_thread(
    dispatcher: Arc<Dispatcher>,
    id: WorkerId,
) -> io::Result<()> {
    let (threads, guard) =
        (Arc::clone(&dispatcher.backends.threads), dispatcher.services.clock().acquire_guard());
    threads.spawn(move || {
        ClockGuard::scope(guard, || {
            // Entering a runtime for each call would contend for its reference count.
            let first_call = run_worker(&dispatcher, id, None);
            if first_call.is_some() {
                run_worker(&dispatcher, id, first_call);
            }
        });
    })
}

/// Returns its next call if its tokio runtime ends, which happens at most once.
fn run_worker(
    dispatcher: &Dispatcher,
    id: WorkerId,
    first_call: Option<Assignment>,
) -> Option<Assignment> {
    let has_ended = dispatcher.backends.has_blocking_context_ended();
    let tokio = dispatcher.backends.get_blocking_context();
    let _context = tokio.as_ref().map(Handle::enter);
    if let Some((call, permit)) = first_call {
        run_on_thread(dispatcher, call, permit, false);
    }
    let (parker, mut has_timed_out) = (Parker::new(), false);
    loop {
        has_timed_out = match dispatcher.poll_thread(id, parker.waker(), has_timed_out) {
            Next::Run(call, permit) => {
                if has_ended != dispatcher.backends.has_blocking_context_ended() {
                    return Some((call, permit));
                }
                run_on_thread(dispatcher, call, permit, false);
                false
            }
            Next::Search => {
                let start = Instant::now();
                while start.elapsed() < SEARCH_DELAY {
                    hint::spin_loop();
                }
                false
            }
            Next::Idle(timeout) => !parker.park(timeout),
            Next::Exit => return None,
        };
    }
}

/// Runs a call of either kind to its end. `may_be_in_runtime` is whether tokio might be polling
/// something on this thread, in which case its `block_on` would panic.
pub(super) fn run_on_thread(
    dispatcher: &Dispatcher,
    call: Arc<Call>,
    permit: Permit,
    may_be_in_runtime: bool,
) {
    if call.kind == Kind::Blocking {
        return Attempt::start(call, permit).map_or((), Attempt::run_blocking);
    }
    let Some((tokio, attempt)) = start_async(dispatcher, call, permit) else { return };
    if may_be_in_runtime {
        let _context = tokio.enter();
        block_on(None, attempt);
    } else {
        tokio.block_on(attempt);
    }
}

/// Starts an `async fn` call that no tokio task polls, and returns the runtime for its I/O.
pub(super) fn start_async(
    dispatcher: &Dispatcher,
    call: Arc<Call>,
    permit: Permit,
) -> Option<(Handle, Attempt)> {
    match dispatcher.backends.tokio.get_default_handle() {
        Ok(tokio) => Some((tokio, Attempt::start(call, permit)?)),
        Err(error) => {
            dispatcher.release(permit, None);
            let message = format!("its executor could not start a tokio runtime: {error}");
            dispatcher.reject(call, Reason::Rejected(Rejection::Unavailable(message.into())));
            None
        }
    }
}
