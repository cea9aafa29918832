//! Jobs: when they are due, and what happens then.
//!
//! A job is a state machine, [`state`], whose only method is `apply_event(Event) -> Actions`. The
//! [`entry`] around it has the mutex and performs the actions. A [`run`] is an ordinary call. The
//! timer only applies events and submits calls: bodies, custom triggers and reports run elsewhere.

mod body;
mod config;
mod entry;
mod error;
mod handle;
mod job;
mod options;
mod registry;
mod run;
mod schedule;
mod snapshot;
mod state;
mod stats;
pub mod trigger;
mod zone;

pub use self::body::{JobBody, JobOutput, JobResult};
pub use self::error::ScheduleError;
pub use self::handle::Scheduler;
pub use self::job::Job;
pub use self::options::JobOptions;
pub use self::run::Run;
pub use self::snapshot::{
    JobSnapshot, JobStatus, RunOutcome, RunRecord, TriggerInfo, create_run_record,
};
pub use self::stats::HISTORY_LENGTH;

pub(crate) use self::body::{RunFailure, RunProgress};
pub(crate) use self::config::{Coordinator, JobConfig};
pub(crate) use self::entry::JobEntry;
pub(crate) use self::registry::{Calendars, JobRegistry};
pub(crate) use self::schedule::{Schedule, Start};
pub(crate) use self::state::Event;
