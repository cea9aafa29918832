//! Every statement on the tables of the current format. `crate::schema` defines the tables.

pub(crate) mod acknowledge;
mod batch_counts;
pub(crate) mod batch_insert;
pub(crate) mod batches;
pub(crate) mod call_id;
pub(crate) mod call_info;
pub(crate) mod cancel;
pub(crate) mod claim;
pub(crate) mod clock_steps;
pub(crate) mod finished;
pub(crate) mod history;
pub(crate) mod insert;
pub(crate) mod inspect;
pub(crate) mod job_runs;
pub(crate) mod jobs;
mod keys;
pub(crate) mod limits;
pub(crate) mod pause;
pub(crate) mod replicas;
pub(crate) mod schedules;
pub(crate) mod search;
pub(crate) mod shedlock;
pub(crate) mod text;
pub(crate) mod waits;
