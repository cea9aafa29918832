//! The calls of one kind that wait for a permit, in the order in which they get it.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use super::Entry;
use super::fifo::Fifo;
use crate::task::{FunctionIndex, FunctionTable, compute_rank};

/// A rank and a ticket. The least gets the next permit.
pub(super) type Order = (i128, u64);

pub(super) struct Waiting<E> {
    /// Calls with priority 0 that arrived in ticket order, so that each one's rank is its ticket.
    fifo: Fifo<E>,
    /// The others, by ticket.
    ranked: BTreeMap<u64, E>,
    ranked_order: BTreeSet<Order>,
    function_counts: FunctionTable<usize>,
}

impl<E> Default for Waiting<E> {
    fn default() -> Self {
        let (fifo, ranked, ranked_order, function_counts) = Default::default();
        Self { fifo, ranked, ranked_order, function_counts }
    }
}

impl<E: Entry> Waiting<E> {
    pub(super) fn len(&self) -> usize {
        self.fifo.len() + self.ranked.len()
    }

    pub(super) fn count_for(&self, function: FunctionIndex) -> usize {
        self.function_counts.get_count(function)
    }

    pub(super) fn get_first_order(&self) -> Option<Order> {
        let first = self.fifo.first_ticket().map(|ticket| (ticket.into(), ticket));
        if self.ranked.is_empty() {
            return first;
        }
        first.into_iter().chain(self.ranked_order.first().copied()).min()
    }

    pub(super) fn get_oldest_ticket(&self) -> Option<u64> {
        self.fifo.first_ticket().into_iter().chain(self.ranked.keys().next().copied()).min()
    }

    /// `ticket` is the newest.
    pub(super) fn push(&mut self, ticket: u64, call: E) {
        if call.get_priority() == 0 {
            self.function_counts.increment(call.get_function_index());
            self.fifo.push(ticket, call);
        } else {
            self.insert(ticket, call);
        }
    }

    pub(super) fn insert(&mut self, ticket: u64, call: E) {
        self.function_counts.increment(call.get_function_index());
        self.ranked_order.insert(compute_order(ticket, &call));
        self.ranked.insert(ticket, call);
    }

    pub(super) fn contains(&self, ticket: u64) -> bool {
        self.fifo.contains(ticket) || self.ranked.contains_key(&ticket)
    }

    pub(super) fn remove(&mut self, ticket: u64) -> Option<E> {
        let call = self.fifo.remove(ticket).or_else(|| {
            let call = self.ranked.remove(&ticket)?;
            self.ranked_order.remove(&compute_order(ticket, &call));
            Some(call)
        })?;
        self.function_counts.decrement(call.get_function_index());
        Some(call)
    }

    pub(super) fn take_all(&mut self) -> impl Iterator<Item = E> + use<E> {
        self.ranked_order.clear();
        self.function_counts = FunctionTable::default();
        self.fifo.take_all().chain(mem::take(&mut self.ranked).into_values())
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &E> {
        self.fifo.iter().chain(self.ranked.values())
    }
}

fn compute_order(ticket: u64, call: &impl Entry) -> Order {
    (compute_rank(ticket.into(), call.get_priority()), ticket)
}
