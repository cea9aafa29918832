//! A value for each annotated function, and one for all other calls.

/// Identifies an annotated function within a process. It is `None` for a closure, a job or a web
/// callable.
pub(crate) type FunctionIndex = Option<u32>;

/// It grows on demand.
#[derive(Clone, Default)]
pub(crate) struct FunctionTable<T>(Vec<T>);

impl<T: Default> FunctionTable<T> {
    pub(crate) fn get(&self, function: FunctionIndex) -> Option<&T> {
        self.0.get(compute_offset(function))
    }

    #[inline]
    pub(crate) fn get_mut(&mut self, function: FunctionIndex) -> &mut T {
        let offset = compute_offset(function);
        if offset >= self.0.len() {
            self.0.resize_with(offset + 1, T::default);
        }
        &mut self.0[offset]
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter()
    }
}

impl FunctionTable<usize> {
    pub(crate) fn increment(&mut self, function: FunctionIndex) {
        *self.get_mut(function) += 1;
    }

    pub(crate) fn decrement(&mut self, function: FunctionIndex) {
        *self.get_mut(function) -= 1;
    }

    pub(crate) fn get_count(&self, function: FunctionIndex) -> usize {
        self.get(function).copied().unwrap_or(0)
    }
}

fn compute_offset(function: FunctionIndex) -> usize {
    function.map_or(0, |index| index as usize + 1)
}
