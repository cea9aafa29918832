//! A parked call depends on other calls with its key, so whatever waits for it waits for those too.

use std::collections::HashSet;
use std::sync::{Arc, Weak};

use super::keys::Position;
use crate::report::{Cause, Reason};
use crate::task::Call;

impl Call {
    /// This call has a new waiter. If it is parked, the calls ahead of it may use that permit.
    pub(in crate::task) fn handle_limit_waiter(self: &Arc<Self>) {
        let Some((waiter, _)) = self.limits.as_ref().and_then(|_| self.iterate_waiters().next())
        else {
            return;
        };
        let limiter = self.get_limiter();
        let reserved = limiter.and_then(|it| it.state.lock().0.record_waiter(self, waiter.id));
        if reserved.is_some() {
            self.check_concurrency_deadlock();
        }
        let active = self.get_debouncer().and_then(|it| it.state.lock().0.find_predecessor(self));
        if self
            .iterate_waiters()
            .any(|(it, _)| active.iter().any(|call| call.as_ptr() == &raw const *it))
        {
            self.resolve_deadlock(
                "the call that waits for it is the previous one with its `debounce` key",
            );
        }
        for call in reserved.into_iter().flatten().chain(active).filter_map(|it| it.upgrade()) {
            call.request_permit();
        }
    }

    /// The parked calls with this call's key that have had a waiter.
    pub(in crate::task) fn list_awaited_successors(&self) -> impl Iterator<Item = Arc<Self>> {
        let limited = self.get_limiter().map(|it| it.state.lock().0.list_awaited(self));
        let is_parked = |call: &Arc<Self>| {
            matches!(*call.get_limits().position.lock(), Position::Waiting { .. })
        };
        let debounced = self.get_debouncer().and_then(|it| it.state.lock().0.find_successor(self));
        let limited = limited.into_iter().flatten().filter_map(|call| Weak::upgrade(&call));
        limited.filter(is_parked).chain(debounced)
    }

    fn check_concurrency_deadlock(self: &Arc<Self>) {
        let limits = self.route.limits.as_ref();
        let Some(max) = limits.and_then(|it| it.policy.limits.max_concurrency) else { return };
        let has_same_limit = |waiter: &Arc<Self>| {
            waiter.get_limiter().zip(self.get_limiter()).is_some_and(|(a, b)| Arc::ptr_eq(a, b))
                && waiter.get_limits().key == self.get_limits().key
        };
        let list_holders = |call: Arc<Self>| {
            call.iterate_waiters().map(|(it, _)| it).filter(has_same_limit).map(|it| it.id)
        };
        if list_holders(Arc::clone(self)).next().is_none() {
            return;
        }
        let holder_ids: HashSet<_> =
            self.list_awaited_successors().flat_map(list_holders).collect();
        if holder_ids.len() >= max as usize {
            self.resolve_deadlock(&format!(
                "calls that wait for its key hold all of its `max_concurrency` = {max}"
            ));
        }
    }

    /// Ends a parked call that could never start, so that its waiter continues.
    fn resolve_deadlock(self: &Arc<Self>, cause: &str) {
        let message = format!(
            "{cause}. That is a deadlock: drop the handle instead of waiting for it, or use another key"
        );
        let call = Arc::clone(self);
        self.services().spawn_internal(move || {
            let reason = Reason::LimitDeadlock(message.into());
            // The waiter may discard the error, and a deadlock is always a programming error.
            call.report(Cause::Task(call.create_error(reason.clone())));
            call.reject(reason);
        });
    }
}
