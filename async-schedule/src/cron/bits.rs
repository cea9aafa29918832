/// A set of numbers below 64.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Bits(u64);

impl Bits {
    pub(super) const fn range(first: u32, last: u32) -> Self {
        Self((u64::MAX << first) & (u64::MAX >> (63 - last)))
    }

    pub(super) fn insert(&mut self, value: u32) {
        self.0 |= 1 << value;
    }

    pub(super) fn contains(self, value: u32) -> bool {
        self.0 >> value & 1 == 1
    }

    pub(super) fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub(super) fn len(self) -> u32 {
        self.0.count_ones()
    }

    /// The smallest member that is at least `from`.
    pub(super) fn next(self, from: u32) -> Option<u32> {
        let rest = self.0 >> from;
        (rest != 0).then(|| from + rest.trailing_zeros())
    }

    /// The smallest member. The set must not be empty.
    pub(super) fn first(self) -> u32 {
        self.0.trailing_zeros()
    }

    pub(super) fn iter(self) -> impl Iterator<Item = u32> {
        (0..64).filter(move |&value| self.contains(value))
    }
}

impl FromIterator<u32> for Bits {
    fn from_iter<I: IntoIterator<Item = u32>>(values: I) -> Self {
        Self(values.into_iter().fold(0, |bits, value| bits | 1 << value))
    }
}
