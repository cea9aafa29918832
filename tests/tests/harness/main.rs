//! What `#[springtide::test]` does for its tests.

mod clocks;
mod failures;
