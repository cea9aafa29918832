//! Tests with a runtime of their own and a virtual clock. Needs the feature `test-util`.
//!
//! ```standalone_crate
//! use springtide::testing::TestRuntime;
//! use std::time::Duration;
//!
//! #[springtide::scheduled(cron = "0 30 2 * * *", zone = "Europe/Berlin")]
//! fn billing() {}
//!
//! #[springtide::test(start = "2027-01-01T00:00:00Z", jobs = ["billing"])]
//! async fn bills_every_night(test: TestRuntime) {
//!     test.advance(Duration::from_secs(365 * 24 * 3600)).await;
//!     assert_eq!(test.job("billing").snapshot().runs, 365);
//! }
//! # fn main() {}
//! ```

mod failures;
pub(crate) mod harness;
mod io_wait;
mod manual_clock;
mod runtime;
mod virtual_clock;

pub use runtime::TestRuntime;
