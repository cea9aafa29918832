//! The run queue: which calls are admitted, and when each gets a permit. It takes no lock, reads
//! no clock and runs no other code.
//!
//! A call is *waiting* until it has a permit, then *ready* until a worker pops it, then *running*
//! until its permit is released. After every operation, no waiting call could have a permit.

mod fifo;
mod inspect;
mod parked;
#[cfg(test)]
mod tests;
mod transfer;
mod waiting;

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::num::{NonZeroU32, NonZeroU64};

use slab::Slab;
use tokio::sync::oneshot;

use self::fifo::{Fifo, RETAINED_CAPACITY};
use self::transfer::Transfer;
use self::waiting::Waiting;
use super::limits::Bounds;
use crate::task::{FunctionIndex, FunctionTable, Kind, Permit};

/// Under memory pressure an executor still runs this many calls of each kind, and queues as many.
pub(super) const MIN_RESTRICTED_COUNT: usize = 64;

/// A call, as the queue sees it.
pub(super) trait Entry: Clone {
    fn id(&self) -> u64;

    fn worker_kind(&self) -> Kind;

    fn get_priority(&self) -> i64;

    fn get_function_index(&self) -> FunctionIndex;

    /// What the queue last stored. It is stale once the call has left the queue.
    fn get_position(&self) -> Position;

    fn set_position(&self, position: Position);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Position {
    Waiting { ticket: u64 },
    Holding { index: usize },
}

/// What to do with a call that does not fit.
pub(super) enum WhenFull {
    Reject,
    DisplaceOldest,
    /// Queue it beyond the capacity, and drop this sender once it is within it.
    Wait(oneshot::Sender<()>),
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Admission<E> {
    Admitted,
    /// Admitted in place of this call.
    Displaced(E),
    Full,
    Closed,
}

/// The fields that every call changes come first, in as few cache lines as possible.
#[repr(C)]
pub(super) struct RunQueue<E> {
    pub(super) admitted_count: u64,
    next_ticket: u64,
    holders: Slab<Holder<E>>,
    lanes: [Lane<E>; 2],
    /// Permits above `bounds.base`, added because the queue was full.
    grown_count: usize,
    is_closed: bool,
    bounds: Bounds,
    /// The lower limits for each kind, and the lower capacity, under memory pressure.
    restriction: Option<([usize; 2], usize)>,
    parked: Fifo<E>,
    /// Exempt calls that wait to count against the limits again. They precede the waiting calls.
    resuming: [VecDeque<(E, oneshot::Sender<()>)>; 2],
    /// The producers of the calls beyond the capacity, by ticket.
    producers: BTreeMap<u64, oneshot::Sender<()>>,
    released_producers: Vec<oneshot::Sender<()>>,
    parked_counts: FunctionTable<usize>,
}

/// The calls of one kind.
#[repr(C)]
struct Lane<E> {
    /// With `None` for a call that was withdrawn.
    ready: VecDeque<Option<(E, Permit)>>,
    /// The sequence number of the front of `ready`.
    pop_count: u64,
    holder_count: usize,
    /// The holders that count against the limits.
    active_count: usize,
    completed_count: u64,
    waiting: Waiting<E>,
}

/// A call that is ready or running.
struct Holder<E> {
    call: E,
    kind: Kind,
    /// Its sequence number in its lane's `ready`, unless it runs on its caller.
    ready_number: Option<NonZeroU64>,
    /// It runs on its caller, or waits for work that has no handle.
    is_exempt: bool,
    /// See [`RunQueue::stamp_holders`].
    first_tick: Option<NonZeroU32>,
    /// The holder whose permit this one has.
    source: Option<usize>,
    transfer: Option<Box<Transfer>>,
}

impl<E> Holder<E> {
    fn is_active(&self) -> bool {
        let has_transferred = self.transfer.as_ref().is_some_and(|it| it.recipient.is_some());
        !self.is_exempt && !has_transferred
    }
}

impl<E: Entry> RunQueue<E> {
    pub(super) fn new(bounds: Bounds) -> Self {
        Self {
            bounds,
            restriction: None,
            grown_count: 0,
            parked: Fifo::default(),
            parked_counts: FunctionTable::default(),
            next_ticket: 0,
            lanes: Kind::ALL.map(|_| Lane {
                ready: VecDeque::new(),
                pop_count: 1,
                holder_count: 0,
                active_count: 0,
                completed_count: 0,
                waiting: Waiting::default(),
            }),
            holders: Slab::new(),
            producers: BTreeMap::new(),
            resuming: Default::default(),
            released_producers: Vec::new(),
            admitted_count: 0,
            is_closed: false,
        }
    }

    pub(super) fn admit(&mut self, call: &E, when_full: WhenFull) -> Admission<E> {
        let (kind, ticket) = (call.worker_kind(), self.next_ticket);
        let mut admission = Admission::Admitted;
        if self.is_closed {
            return Admission::Closed;
        }
        let is_full = self.count_waiting() >= self.get_capacity();
        if self.has_free_permit(kind) {
            self.grant(call.clone(), None);
        } else if is_full
            && self.bounds.base < self.bounds.max
            && self.count_active() < self.bounds.max
        {
            // As in Java, the new permit goes to the new call, not to the oldest.
            self.grown_count = self.count_active() + 1 - self.bounds.base;
            self.grant(call.clone(), None);
        } else {
            if is_full {
                admission = self.make_room(ticket, when_full);
                if matches!(admission, Admission::Full) {
                    return admission;
                }
            }
            call.set_position(Position::Waiting { ticket });
            self.lanes[kind].waiting.push(ticket, call.clone());
        }
        self.admitted_count += 1;
        self.next_ticket += 1;
        admission
    }

    /// Registers a call that runs on its caller's thread, outside the limits.
    pub(super) fn admit_exempt(&mut self, call: &E) -> Option<Permit> {
        if self.is_closed {
            return None;
        }
        self.admitted_count += 1;
        let index = self.insert_holder(call.clone(), None, None);
        self.update_holder(index, |holder| holder.is_exempt = true);
        Some(Permit(index))
    }

    /// Returns the oldest ready call of `kind`.
    pub(super) fn pop(&mut self, kind: Kind) -> Option<(E, Permit)> {
        let lane = &mut self.lanes[kind];
        loop {
            let entry = lane.ready.pop_front()?;
            lane.pop_count += 1;
            if entry.is_some() {
                return entry;
            }
        }
    }

    /// Returns the call that held `permit`.
    #[expect(clippy::needless_pass_by_value, reason = "a permit is released once")]
    pub(super) fn release(&mut self, permit: Permit) -> E {
        let holder = self.holders.remove(permit.0);
        self.lanes[holder.kind].holder_count -= 1;
        self.lanes[holder.kind].active_count -= usize::from(holder.is_active());
        self.end_transfers(holder.source, holder.transfer.and_then(|transfer| transfer.recipient));
        if self.holders.is_empty() && self.holders.capacity() > RETAINED_CAPACITY {
            self.holders = Slab::new();
            self.lanes.iter_mut().for_each(|lane| lane.ready = VecDeque::new());
        }
        self.grant_free_permits();
        holder.call
    }

    /// Removes a call that is waiting or ready.
    pub(super) fn withdraw(&mut self, call: &E) {
        match call.get_position() {
            Position::Waiting { ticket } => {
                drop(
                    self.remove_waiting(call.worker_kind(), ticket)
                        .or_else(|| self.remove_parked(ticket)),
                );
            }
            Position::Holding { .. } => {
                if let Some((_, permit)) = self.remove_ready(call) {
                    self.release(permit);
                }
            }
        }
        self.grant_free_permits();
    }

    /// Removes every call of `kind` that is parked, waiting or ready.
    pub(super) fn drain(&mut self, kind: Kind) -> Vec<E> {
        let mut calls: Vec<_> = self.lanes[kind].waiting.take_all().collect();
        calls.extend(self.drain_parked(kind));
        while let Some((call, permit)) = self.pop(kind) {
            self.release(permit);
            calls.push(call);
        }
        self.grant_free_permits();
        calls
    }

    pub(super) fn set_exempt(&mut self, call: &E, is_exempt: bool) {
        if let Some(index) = self.find_holder(call) {
            self.update_holder(index, |holder| holder.is_exempt = is_exempt);
            self.grant_free_permits();
        }
    }

    /// Ends the exemption of `call` once a permit is free, and then closes the channel.
    pub(super) fn reacquire_permit(&mut self, call: &E) -> oneshot::Receiver<()> {
        let (sender, receiver) = oneshot::channel();
        self.resuming[call.worker_kind()].push_back((call.clone(), sender));
        self.grant_free_permits();
        receiver
    }

    pub(super) fn resize(&mut self, bounds: Bounds) {
        self.grown_count = self.grown_count.min(bounds.max - bounds.base);
        (self.bounds, self.restriction) = (bounds, None);
        self.grant_free_permits();
        self.retry_transfers();
    }

    /// Keeps the number of calls from growing, or lifts that restriction.
    pub(super) fn set_restricted(&mut self, is_restricted: bool) {
        let freeze = |count: usize| count.max(MIN_RESTRICTED_COUNT);
        self.restriction = is_restricted.then(|| {
            (
                self.lanes.each_ref().map(|lane| freeze(lane.active_count)),
                freeze(self.count_waiting()),
            )
        });
        self.grant_free_permits();
    }

    /// Dropping a sender wakes its producer, so the caller does that after unlocking.
    pub(super) fn take_released_producers(&mut self) -> Vec<oneshot::Sender<()>> {
        mem::take(&mut self.released_producers)
    }

    pub(super) fn has_released_producers(&self) -> bool {
        !self.released_producers.is_empty()
    }

    pub(super) fn close(&mut self) {
        self.is_closed = true;
    }

    pub(super) fn count_completed(&mut self, kind: Kind) {
        self.lanes[kind].completed_count += 1;
    }

    pub(super) fn get_completed_counts(&self) -> [u64; 2] {
        self.lanes.each_ref().map(|lane| lane.completed_count)
    }

    pub(super) fn is_closed(&self) -> bool {
        self.is_closed
    }

    pub(super) fn is_restricted(&self) -> bool {
        self.restriction.is_some()
    }

    pub(super) fn bounds(&self) -> &Bounds {
        &self.bounds
    }

    pub(super) fn get_capacity(&self) -> usize {
        self.restriction.map_or(usize::MAX, |(_, capacity)| capacity).min(self.bounds.capacity)
    }

    /// This includes the parked calls.
    pub(super) fn count_waiting(&self) -> usize {
        self.lanes[0].waiting.len() + self.lanes[1].waiting.len() + self.parked.len()
    }

    pub(super) fn has_waiting(&self, kind: Kind) -> bool {
        self.lanes[kind].waiting.len() > 0
    }

    /// The waiting calls that are within the capacity.
    pub(super) fn count_queued(&self) -> usize {
        self.count_waiting().saturating_sub(self.producers.len())
    }

    /// This includes withdrawn calls that no pop has removed yet.
    pub(super) fn count_ready(&self, kind: Kind) -> usize {
        self.lanes[kind].ready.len()
    }

    /// The calls that are ready or running.
    pub(super) fn count_holders(&self) -> usize {
        self.lanes[0].holder_count + self.lanes[1].holder_count
    }

    /// The maximum number of workers of `kind` that the permits can occupy.
    pub(super) fn get_worker_limit(&self, kind: Kind) -> usize {
        let limit = self.get_limit().min(self.get_kind_limit(kind));
        let inactive_count = self.lanes[kind].holder_count - self.lanes[kind].active_count;
        limit.max(self.lanes[kind].active_count).saturating_add(inactive_count)
    }

    pub(super) fn iter_waiting(&self) -> impl Iterator<Item = &E> {
        self.lanes.iter().flat_map(|lane| lane.waiting.iter()).chain(self.parked.iter())
    }

    /// The calls that are ready or running.
    pub(super) fn iter_holders(&self) -> impl Iterator<Item = &E> {
        self.holders.iter().map(|(_, holder)| &holder.call)
    }

    fn count_active(&self) -> usize {
        self.lanes[0].active_count + self.lanes[1].active_count
    }

    fn get_limit(&self) -> usize {
        self.bounds.base + self.grown_count
    }

    fn get_kind_limit(&self, kind: Kind) -> usize {
        match (self.bounds.kind_limits, self.restriction) {
            (Some(limits), Some((restricted, _))) => limits[kind].min(restricted[kind]),
            (Some(limits), None) => limits[kind],
            (None, _) => usize::MAX,
        }
    }

    fn has_free_permit(&self, kind: Kind) -> bool {
        self.count_active() < self.get_limit()
            && self.lanes[kind].active_count < self.get_kind_limit(kind)
    }

    /// Restores the module's invariant, and releases the producers whose calls now fit.
    fn grant_free_permits(&mut self) {
        let resuming_count = self.resuming[0].len() + self.resuming[1].len();
        if self.grown_count > 0 {
            let demand =
                self.count_active() + self.count_waiting() + resuming_count - self.parked.len();
            self.grown_count = self.grown_count.min(demand.saturating_sub(self.bounds.base));
        }
        if resuming_count > 0 {
            self.resume_exempt_calls();
        }
        while let Some(call) = self.pop_waiting() {
            self.grant(call, None);
        }
        while self.producers.len() > self.count_waiting().saturating_sub(self.get_capacity()) {
            self.released_producers.extend(self.producers.pop_first().map(|(_, sender)| sender));
        }
    }

    fn resume_exempt_calls(&mut self) {
        for kind in Kind::ALL {
            while self.has_free_permit(kind)
                && let Some((call, sender)) = self.resuming[kind].pop_front()
            {
                if let Some(index) = self.find_holder(&call).filter(|_| !sender.is_closed()) {
                    self.update_holder(index, |holder| holder.is_exempt = false);
                }
                self.released_producers.push(sender);
            }
        }
    }

    /// Removes the first waiting call whose kind has a free permit.
    fn pop_waiting(&mut self) -> Option<E> {
        let firsts =
            Kind::ALL.map(|kind| Some((self.lanes[kind].waiting.get_first_order()?, kind)));
        let firsts = firsts.into_iter().flatten().filter(|&(_, kind)| self.has_free_permit(kind));
        let ((_, ticket), kind) = firsts.min_by_key(|&(order, _)| order)?;
        self.remove_waiting(kind, ticket)
    }

    fn remove_waiting(&mut self, kind: Kind, ticket: u64) -> Option<E> {
        if let Some(producer) = self.producers.remove(&ticket) {
            self.released_producers.push(producer);
        }
        self.lanes[kind].waiting.remove(ticket)
    }

    fn remove_ready(&mut self, call: &E) -> Option<(E, Permit)> {
        let number = self.holders[self.find_holder(call)?].ready_number?;
        let lane = &mut self.lanes[call.worker_kind()];
        let index = usize::try_from(number.get().checked_sub(lane.pop_count)?).ok()?;
        lane.ready[index].take()
    }

    fn grant(&mut self, call: E, source: Option<usize>) -> usize {
        let kind = call.worker_kind();
        let number = self.lanes[kind].pop_count + self.lanes[kind].ready.len() as u64;
        let index = self.insert_holder(call.clone(), NonZeroU64::new(number), source);
        self.lanes[kind].ready.push_back(Some((call, Permit(index))));
        index
    }

    fn insert_holder(
        &mut self,
        call: E,
        ready_number: Option<NonZeroU64>,
        source: Option<usize>,
    ) -> usize {
        let kind = call.worker_kind();
        call.set_position(Position::Holding { index: self.holders.vacant_key() });
        self.lanes[kind].holder_count += 1;
        self.lanes[kind].active_count += 1;
        self.holders.insert(Holder {
            call,
            kind,
            ready_number,
            is_exempt: false,
            source,
            transfer: None,
            first_tick: None,
        })
    }

    fn update_holder<R>(&mut self, index: usize, update: impl FnOnce(&mut Holder<E>) -> R) -> R {
        let holder = &mut self.holders[index];
        self.lanes[holder.kind].active_count -= usize::from(holder.is_active());
        let result = update(holder);
        self.lanes[holder.kind].active_count += usize::from(holder.is_active());
        result
    }

    fn find_holder(&self, call: &E) -> Option<usize> {
        let Position::Holding { index } = call.get_position() else { return None };
        (self.holders.get(index)?.call.id() == call.id()).then_some(index)
    }
}
