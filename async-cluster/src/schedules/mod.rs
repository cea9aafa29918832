//! Stored schedules.
//!
//! A schedule is one row, whose indexed `due_at` says when a replica next has to look at it, so an
//! idle one costs nothing. The `driver` locks the rows that are due, advances them (`plan`), and
//! stores their calls in the same transaction. The application's changes go through `command`.
//! No replica's own wall clock is read.

pub(crate) mod command;
pub(crate) mod driver;
pub(crate) mod info;
mod plan;
