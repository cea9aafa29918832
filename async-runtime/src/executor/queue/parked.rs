//! Parked calls wait for a limit of their function. They count towards the capacity, but get no
//! permit until they are unparked.

use super::{Admission, Entry, Position, RunQueue, WhenFull};
use crate::task::Kind;

impl<E: Entry> RunQueue<E> {
    /// With `when_full` as `None`, the call is admitted whatever the capacity.
    pub(in crate::executor) fn park(
        &mut self,
        call: &E,
        when_full: Option<WhenFull>,
    ) -> Admission<E> {
        if self.is_closed {
            return Admission::Closed;
        }
        let ticket = self.next_ticket;
        let when_full = when_full.filter(|_| self.count_waiting() >= self.get_capacity());
        let admission = when_full.map_or(Admission::Admitted, |it| self.make_room(ticket, it));
        if !matches!(admission, Admission::Full) {
            call.set_position(Position::Waiting { ticket });
            self.parked.push(ticket, call.clone());
            self.parked_counts.increment(call.get_function_index());
            self.admitted_count += 1;
            self.next_ticket += 1;
        }
        admission
    }

    /// Lets the call wait for a permit, with its ticket. Returns `false` if it is not parked.
    pub(in crate::executor) fn unpark(&mut self, call: &E) -> bool {
        let Position::Waiting { ticket } = call.get_position() else { return false };
        let Some(call) = self.remove_parked(ticket) else { return false };
        let kind = call.worker_kind();
        if self.has_free_permit(kind) {
            self.released_producers.extend(self.producers.remove(&ticket));
            self.grant(call, None);
        } else {
            self.lanes[kind].waiting.insert(ticket, call);
        }
        self.grant_free_permits();
        true
    }

    pub(super) fn drain_parked(&mut self, kind: Kind) -> Vec<E> {
        let calls: Vec<_> =
            self.parked.iter().filter(|it| it.worker_kind() == kind).cloned().collect();
        for call in &calls {
            if let Position::Waiting { ticket } = call.get_position() {
                self.remove_parked(ticket);
            }
        }
        calls
    }

    pub(in crate::executor) fn count_parked(&self) -> usize {
        self.parked.len()
    }

    /// Makes the next ticket at least `now`, so that the difference of two tickets is a wait in
    /// nanoseconds. Only an executor whose functions have priorities needs that.
    pub(in crate::executor) fn advance_tickets(&mut self, now: u64) {
        self.next_ticket = self.next_ticket.max(now);
    }

    /// Applies `when_full` for the call with `ticket`, which does not fit.
    pub(super) fn make_room(&mut self, ticket: u64, when_full: WhenFull) -> Admission<E> {
        match when_full {
            WhenFull::Wait(producer) => {
                self.producers.insert(ticket, producer);
                Admission::Admitted
            }
            WhenFull::Reject => Admission::Full,
            WhenFull::DisplaceOldest => {
                self.pop_oldest().map_or(Admission::Full, Admission::Displaced)
            }
        }
    }

    pub(super) fn remove_parked(&mut self, ticket: u64) -> Option<E> {
        let call = self.parked.remove(ticket)?;
        self.parked_counts.decrement(call.get_function_index());
        Some(call)
    }

    fn pop_oldest(&mut self) -> Option<E> {
        let tickets = self.lanes.iter().filter_map(|lane| lane.waiting.get_oldest_ticket());
        let ticket = tickets.chain(self.parked.first_ticket()).min()?;
        let waiting = Kind::ALL.into_iter().find_map(|kind| self.remove_waiting(kind, ticket));
        waiting.or_else(|| self.remove_parked(ticket))
    }
}
