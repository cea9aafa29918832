//! What the queue tells about each function, and about the age of its running calls.

use std::num::NonZeroU32;

use super::{Entry, RunQueue};
use crate::task::FunctionIndex;

impl<E: Entry> RunQueue<E> {
    /// The function's calls that wait for a permit, and those that are parked.
    pub(in crate::executor) fn count_waiting_for(&self, function: FunctionIndex) -> (usize, usize) {
        let waiting_counts = self.lanes.iter().map(|lane| lane.waiting.count_for(function));
        (waiting_counts.sum(), self.parked_counts.get_count(function))
    }

    /// Records `tick` in each holder that has none. Starting a call reads no clock, so this is done
    /// periodically instead.
    pub(in crate::executor) fn stamp_holders(&mut self, tick: NonZeroU32) {
        for (_, holder) in &mut self.holders {
            if holder.first_tick.is_none() {
                holder.first_tick = Some(tick);
            }
        }
    }

    /// The calls that are ready or running, with the tick that each was first stamped with.
    pub(in crate::executor) fn iter_stamped_holders(
        &self,
    ) -> impl Iterator<Item = (&E, NonZeroU32)> {
        self.holders.iter().filter_map(|(_, holder)| Some((&holder.call, holder.first_tick?)))
    }
}
