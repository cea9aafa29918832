//! What a call requests of its executor: admission, and the release or transfer of its permit.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::backend::{self, Backend, Task};
use super::dispatcher::{Dispatcher, State};
use super::memory::MemoryGuard;
use super::queue::{Admission, Entry, Position, RunQueue, WhenFull};
use super::{ExecutorKind, OnFull, room};
use crate::report::{Reason, Rejection};
use crate::sync::MutexGuard;
use crate::task::{AttemptStats, Call, FunctionIndex, Host, Kind, Permit};

impl Dispatcher {
    /// Passes `call` to the queue through `admit`, and returns whether it was admitted.
    fn admit(
        &self,
        call: &Arc<Call>,
        can_run_on_caller: bool,
        admit: impl FnOnce(&mut RunQueue<Arc<Call>>, WhenFull) -> Admission<Arc<Call>>,
    ) -> bool {
        let when_full = match room::register_call(call) {
            Some(producer) => WhenFull::Wait(producer),
            None if self.on_full == OnFull::DiscardOldest => WhenFull::DisplaceOldest,
            None => WhenFull::Reject,
        };
        let mut state = self.state.lock();
        if state.has_priorities {
            state.queue.advance_tickets(self.services.clock().read_monotonic().unsigned_abs());
        }
        let admission = admit(&mut state.queue, when_full);
        let is_admitted = matches!(admission, Admission::Admitted | Admission::Displaced(_));
        let checks_memory = MemoryGuard::is_check_needed(&state);
        match admission {
            Admission::Admitted => self.dispatch(state),
            Admission::Displaced(oldest) => {
                self.dispatch(state);
                self.reject(oldest, Reason::Rejected(Rejection::Displaced));
            }
            Admission::Full => self.handle_full(state, call, can_run_on_caller),
            Admission::Closed => {
                drop(state);
                self.reject(Arc::clone(call), Reason::Shutdown);
            }
        }
        if checks_memory {
            self.check_memory(call);
        }
        is_admitted
    }

    fn run_on_caller(&self, call: &Arc<Call>) {
        let mut state = self.state.lock();
        let Some(permit) = state.queue.admit_exempt(call) else {
            drop(state);
            return self.reject(Arc::clone(call), Reason::Shutdown);
        };
        state.task_count += 1;
        drop(state);
        Task::new(self.this(), Arc::clone(call), permit).run_on_caller();
    }

    #[cold]
    fn handle_full(&self, state: MutexGuard<'_, State>, call: &Arc<Call>, can_run_on_caller: bool) {
        let (active_count, capacity) = (state.queue.count_holders(), state.queue.get_capacity());
        let is_restricted = state.queue.is_restricted();
        drop(state);
        let rejection = match self.on_full {
            OnFull::CallerRuns if can_run_on_caller => return self.run_on_caller(call),
            _ if is_restricted => self.memory_guard.describe_rejection(active_count, capacity),
            OnFull::Reject | OnFull::CallerRuns => Rejection::Full { active_count, capacity },
            OnFull::Discard | OnFull::DiscardOldest => Rejection::Discarded,
        };
        self.reject(Arc::clone(call), Reason::Rejected(rejection));
    }
}

impl Host for Dispatcher {
    fn submit(&self, call: &Arc<Call>) {
        if self.kind == ExecutorKind::Inline {
            return self.run_on_caller(call);
        }
        self.admit(call, call.kind == Kind::Blocking, |queue, when_full| {
            queue.admit(call, when_full)
        });
    }

    fn park(&self, call: &Arc<Call>, is_replacement: bool) -> bool {
        self.admit(call, false, |queue, when_full| {
            queue.park(call, (!is_replacement).then_some(when_full))
        })
    }

    fn unpark(&self, call: &Arc<Call>) -> bool {
        let mut state = self.state.lock();
        let was_parked = state.queue.unpark(call);
        if self.backends.get(call.worker_kind) == Backend::HandOff {
            // A custom executor may run the call at once, but this is the timer or another call.
            drop(state);
            let this = self.this();
            self.services.spawn_internal(move || this.update(|_| ()));
        } else {
            self.dispatch(state);
        }
        was_parked
    }

    fn withdraw(&self, call: &Arc<Call>) {
        self.update(|state| state.queue.withdraw(call));
    }

    fn count_stop(&self, call: &Call, reason: &Reason) {
        self.stop_counters.lock().get_mut(call.route.function_index).count(reason);
    }

    fn release(&self, permit: Permit, attempt: Option<AttemptStats>) {
        let mut state = self.state.lock();
        let call = state.queue.release(permit);
        if let Some(attempt) = attempt {
            state.queue.count_completed(call.worker_kind);
            state.counters.get_mut(call.route.function_index).count(&attempt);
        }
        if backend::is_handing_off(&call) {
            self.dispatch_except(state, Some(call.worker_kind));
        } else {
            self.dispatch(state);
        }
    }

    fn needs_permit(&self, call: &Call) -> bool {
        matches!(load_position(call), Position::Waiting { .. })
    }

    fn transfer_permit(&self, call: &Arc<Call>, waiters: &[Arc<Call>]) {
        self.update(|state| state.queue.transfer_permit(call, waiters));
    }

    fn set_worker_blocked(&self, call: &Arc<Call>, is_blocked: bool) {
        self.update(|state| {
            let count = match call.worker_kind {
                Kind::Async => &mut state.tasks.blocked_count,
                Kind::Blocking => &mut state.threads.blocked_count,
            };
            *count = if is_blocked { *count + 1 } else { *count - 1 };
            // What a callback waits for may need another internal task, such as its timeout.
            if self.is_internal {
                state.queue.set_exempt(call, is_blocked);
            }
        });
    }

    fn set_permit_suspended(&self, call: &Arc<Call>, is_suspended: bool) {
        self.update(|state| state.queue.set_exempt(call, is_suspended));
    }

    fn reacquire_permit(&self, call: &Arc<Call>) -> Option<tokio::sync::oneshot::Receiver<()>> {
        Some(self.update(|state| state.queue.reacquire_permit(call)))
    }

    fn needs_current_thread(&self, call: &Call) -> bool {
        self.backends.get(call.worker_kind) == Backend::Tasks
            && self.backends.tokio.needs_current_thread()
    }
}

impl Entry for Arc<Call> {
    fn id(&self) -> u64 {
        self.id
    }

    fn worker_kind(&self) -> Kind {
        self.worker_kind
    }

    fn get_priority(&self) -> i64 {
        Call::get_priority(self)
    }

    fn get_function_index(&self) -> FunctionIndex {
        self.route.function_index
    }

    fn get_position(&self) -> Position {
        load_position(self)
    }

    fn set_position(&self, position: Position) {
        let encoded = match position {
            Position::Waiting { ticket } => 2 * ticket + 1,
            Position::Holding { index } => 2 * index as u64,
        };
        self.queue_position.store(encoded, Release);
    }
}

fn load_position(call: &Call) -> Position {
    let encoded = call.queue_position.load(Acquire);
    match usize::try_from(encoded / 2) {
        Ok(index) if encoded.is_multiple_of(2) => Position::Holding { index },
        _ => Position::Waiting { ticket: encoded / 2 },
    }
}
