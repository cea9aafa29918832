//! Jobs that run once per cluster.
//!
//! A job's state, including its lease, is one row. Every replica reads it, computes the same
//! next step from it (`plan`), and tries to apply that step (`driver`). The row has a version, so
//! one replica succeeds. No replica's own wall clock is read.

mod driver;
mod initial;
mod plan;
mod run;

pub(crate) use self::driver::Driver;
pub(crate) use self::initial::InitialJobs;
