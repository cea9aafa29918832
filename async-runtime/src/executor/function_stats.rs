//! An executor's statistics for each annotated function.

use super::Dispatcher;
use super::counters::Totals;
use crate::task::{FunctionIndex, FunctionTable};

/// The fields of the same names in `FunctionSnapshot`.
#[derive(Default)]
pub(crate) struct FunctionStats {
    pub(crate) active: usize,
    pub(crate) queued: usize,
    /// The calls that wait for a limit or for `debounce`.
    pub(crate) parked: usize,
    pub(crate) totals: Totals,
}

impl Dispatcher {
    /// The result is in the order of `functions`.
    pub(crate) fn get_function_stats(&self, functions: &[FunctionIndex]) -> Vec<FunctionStats> {
        let state = self.state.lock();
        // Counting here spares every call a write to a shared cache line.
        let mut active_counts = FunctionTable::default();
        for call in state.queue.iter_holders() {
            active_counts.increment(call.route.function_index);
        }
        let stop_counters = self.stop_counters.lock();
        let read_stats = |&function: &FunctionIndex| {
            let (queued, parked) = state.queue.count_waiting_for(function);
            let totals = Totals::sum(state.counters.get(function), stop_counters.get(function));
            FunctionStats { active: active_counts.get_count(function), queued, parked, totals }
        };
        functions.iter().map(read_stats).collect()
    }
}
