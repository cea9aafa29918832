//! Which call waits for which, so that a permit can follow a chain of handles.
//!
//! A call that polls another's handle becomes its waiter. If a call in such a chain is queued, any
//! of its waiters on the same executor may transfer a permit to it. Links can be made in any order:
//! each is stored before the calls above and below it are read, so one thread sees the whole chain.

use std::collections::HashSet;
use std::iter;
use std::sync::{Arc, Weak};

use super::Call;
use super::state::State;

impl State {
    /// Returns whether `waiter` is new, so that [`Call::add_awaited`] must follow.
    pub(super) fn set_waiter(&mut self, waiter: &Arc<Call>, is_join: bool) -> bool {
        let stored = &mut self.links.get_or_insert_default().waiter;
        match stored {
            Some((current, was_join)) if current.as_ptr() == Arc::as_ptr(waiter) => {
                *was_join |= is_join;
                false
            }
            _ => {
                *stored = Some((Arc::downgrade(waiter), is_join));
                true
            }
        }
    }
}

impl Call {
    /// Records that this call waits for `call`, as polling a handle does.
    pub(crate) fn wait_for(self: &Arc<Self>, call: &Arc<Self>) {
        let is_new = call.state.lock().set_waiter(self, false);
        if is_new {
            self.add_awaited(call);
        }
    }

    /// Completes the link to `call`, and requests a permit for each queued call below it.
    pub(super) fn add_awaited(&self, call: &Arc<Self>) {
        let mut state = self.state.lock();
        let awaited = &mut state.links.get_or_insert_default().awaited;
        if awaited.len() == awaited.capacity() {
            awaited.retain(|call| call.strong_count() > 0);
            awaited.reserve(awaited.len());
        }
        awaited.push(Arc::downgrade(call));
        drop(state);

        call.handle_limit_waiter();
        call.request_permit();
        let (mut pending, mut visited) = (call.list_awaited(), HashSet::new());
        while let Some(call) = pending.pop() {
            if visited.insert(call.id) {
                call.handle_limit_waiter();
                call.request_permit();
                pending.extend(call.list_awaited());
            }
        }
    }

    /// If this call is queued, offers it to its waiters on the same executor, or else to those of a
    /// call that a limit holds behind it.
    pub(super) fn request_permit(self: &Arc<Self>) {
        if !self.route.host.needs_permit(self) {
            return;
        }
        let mut waiters = self.list_permit_sources(self);
        if waiters.is_empty() && self.limits.is_some() {
            let mut others = self.list_awaited_successors().map(|it| self.list_permit_sources(&it));
            waiters = others.find(|waiters| !waiters.is_empty()).unwrap_or_default();
        }
        if !waiters.is_empty() {
            self.route.host.transfer_permit(self, &waiters);
        }
    }

    /// The waiters of `awaited` on this call's executor. The search ends at one with the same kind
    /// of worker, whose permit is valid under any limits.
    fn list_permit_sources(&self, awaited: &Self) -> Vec<Arc<Self>> {
        let mut waiters = Vec::new();
        for (waiter, _) in awaited.iterate_waiters() {
            if Arc::ptr_eq(&waiter.route.executor, &self.route.executor) {
                let is_last = waiter.worker_kind == self.worker_kind;
                waiters.push(waiter);
                if is_last {
                    break;
                }
            }
        }
        waiters
    }

    /// Whether this call blocks in `join`, directly or through others, until `call` finishes.
    pub(super) fn is_joining(&self, call: &Self) -> bool {
        let mut joiners = call.iterate_waiters().take_while(|&(_, is_join)| is_join);
        self.id == call.id
            || (self.has_awaited() && joiners.any(|(joiner, _)| joiner.id == self.id))
    }

    /// The chain of waiters, nearest first, each with whether it blocks in `join`. It ends at a cycle.
    pub(crate) fn iterate_waiters(&self) -> impl Iterator<Item = (Arc<Self>, bool)> + use<> {
        let mut visited = HashSet::new();
        iter::successors(self.get_waiter(), |(waiter, _)| waiter.get_waiter())
            .take_while(move |(waiter, _)| visited.insert(waiter.id))
    }

    fn get_waiter(&self) -> Option<(Arc<Self>, bool)> {
        let state = self.state.lock();
        let (waiter, is_join) =
            state.links.as_ref()?.waiter.as_ref().filter(|_| !state.is_resolved())?;
        Some((waiter.upgrade()?, *is_join))
    }

    fn has_awaited(&self) -> bool {
        self.state.lock().links.as_ref().is_some_and(|links| !links.awaited.is_empty())
    }

    fn list_awaited(&self) -> Vec<Arc<Self>> {
        let state = self.state.lock();
        state.links.iter().flat_map(|links| &links.awaited).filter_map(Weak::upgrade).collect()
    }
}
