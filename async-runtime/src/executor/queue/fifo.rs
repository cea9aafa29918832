//! A FIFO queue whose entries can also be removed by ticket.

use std::collections::VecDeque;
use std::mem;

/// The capacity that an empty collection keeps, in entries.
pub(super) const RETAINED_CAPACITY: usize = 4096;

/// Tickets increase from front to back. A removal leaves a gap, except at either end.
pub(super) struct Fifo<E> {
    entries: VecDeque<(u64, Option<E>)>,
    len: usize,
}

impl<E> Default for Fifo<E> {
    fn default() -> Self {
        Self { entries: VecDeque::new(), len: 0 }
    }
}

impl<E> Fifo<E> {
    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn first_ticket(&self) -> Option<u64> {
        self.entries.front().map(|&(ticket, _)| ticket)
    }

    pub(super) fn push(&mut self, ticket: u64, entry: E) {
        self.entries.push_back((ticket, Some(entry)));
        self.len += 1;
    }

    pub(super) fn contains(&self, ticket: u64) -> bool {
        self.find_index(ticket).is_some_and(|index| self.entries[index].1.is_some())
    }

    pub(super) fn remove(&mut self, ticket: u64) -> Option<E> {
        let index = self.find_index(ticket)?;
        let entry = self.entries[index].1.take()?;
        self.len -= 1;
        while self.entries.pop_front_if(|(_, entry)| entry.is_none()).is_some() {}
        while self.entries.pop_back_if(|(_, entry)| entry.is_none()).is_some() {}
        // Behind a call that never starts, nothing else would free the gaps.
        if self.entries.len() > 2 * self.len + RETAINED_CAPACITY {
            self.entries.retain(|(_, entry)| entry.is_some());
        }
        if self.len == 0 {
            self.entries.shrink_to(RETAINED_CAPACITY);
        }
        Some(entry)
    }

    pub(super) fn take_all(&mut self) -> impl Iterator<Item = E> + use<E> {
        mem::take(self).entries.into_iter().filter_map(|(_, entry)| entry)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &E> {
        self.entries.iter().filter_map(|(_, entry)| entry.as_ref())
    }

    fn find_index(&self, ticket: u64) -> Option<usize> {
        if self.first_ticket()? == ticket {
            return Some(0);
        }
        self.entries.binary_search_by_key(&ticket, |&(ticket, _)| ticket).ok()
    }
}
