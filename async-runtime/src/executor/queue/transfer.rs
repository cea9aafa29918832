//! Permit transfer: a running call that waits for a queued call gives it its permit until that call
//! ends. Otherwise an executor whose permits are all held by such waiters would deadlock.

use std::collections::BTreeSet;

use super::{Entry, Position, RunQueue};
use crate::task::Kind;

#[derive(Default)]
pub(super) struct Transfer {
    /// The holder that has the permit now.
    pub(super) recipient: Option<usize>,
    /// The tickets of the calls that get it next, by kind. Some may have left the queue.
    candidates: [BTreeSet<u64>; 2],
}

impl<E: Entry> RunQueue<E> {
    /// Gives `call` the permit of one of its `waiters`, now or when one is returned.
    pub(in crate::executor) fn transfer_permit(&mut self, call: &E, waiters: &[E]) {
        let Position::Waiting { ticket } = call.get_position() else { return };
        if self.parked.contains(ticket) {
            return;
        }
        for waiter in waiters {
            let Some(index) = self.find_holder(waiter) else { continue };
            let waiting = &self.lanes[call.worker_kind()].waiting;
            let transfer = self.holders[index].transfer.get_or_insert_default();
            let candidates = &mut transfer.candidates[call.worker_kind()];
            // While one long call has the permit, the tickets of others that got their own pile up.
            if candidates.len() > 2 * waiting.len() {
                candidates.retain(|&ticket| waiting.contains(ticket));
            }
            candidates.insert(ticket);
            self.transfer_to_next(index);
        }
        self.grant_free_permits();
    }

    /// A holder has ended. Its `source` has its permit back, and its `recipient` keeps the permit.
    pub(super) fn end_transfers(&mut self, source: Option<usize>, recipient: Option<usize>) {
        if let Some(recipient) = recipient {
            self.holders[recipient].source = None;
        }
        if let Some(source) = source {
            self.set_recipient(source, None);
            self.transfer_to_next(source);
        }
    }

    /// New limits may allow a transfer between kinds that the old ones did not.
    pub(super) fn retry_transfers(&mut self) {
        let indices: Vec<_> = self.holders.iter().map(|(index, _)| index).collect();
        for index in indices {
            self.transfer_to_next(index);
        }
        self.grant_free_permits();
    }

    fn transfer_to_next(&mut self, index: usize) {
        while let Some((kind, ticket)) = self.pop_candidate(index) {
            if let Some(call) = self.remove_waiting(kind, ticket) {
                let recipient = self.grant(call, Some(index));
                return self.set_recipient(index, Some(recipient));
            }
        }
    }

    /// Where each kind has its own limit, a permit is valid only for its own kind.
    fn pop_candidate(&mut self, index: usize) -> Option<(Kind, u64)> {
        let holder = &mut self.holders[index];
        let transfer = holder.transfer.as_mut().filter(|it| it.recipient.is_none())?;
        let is_valid = |kind: &Kind| self.bounds.kind_limits.is_none() || *kind == holder.kind;
        let firsts = Kind::ALL.into_iter().filter(is_valid);
        let firsts = firsts.filter_map(|kind| Some((kind, *transfer.candidates[kind].first()?)));
        let (kind, ticket) = firsts.min_by_key(|&(_, ticket)| ticket)?;
        transfer.candidates[kind].remove(&ticket);
        Some((kind, ticket))
    }

    fn set_recipient(&mut self, index: usize, recipient: Option<usize>) {
        self.update_holder(index, |holder| {
            holder.transfer.get_or_insert_default().recipient = recipient;
        });
    }
}
