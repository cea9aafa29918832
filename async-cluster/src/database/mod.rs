//! SQLite and PostgreSQL behind one interface, with a timeout on every operation.

mod error;
mod namespace;
mod pool;
mod query;
mod session;
mod simulation;
#[cfg(feature = "test-util")]
mod test_pool;
mod transaction;
mod url;
mod write_lock;

pub(crate) use self::error::{
    ErrorClass, classify_error, create_setup_error, describe_error, wrap_error, wrap_write_error,
};
pub(crate) use self::namespace::Namespace;
pub(crate) use self::pool::Pool;
pub use self::query::Dialect;
pub(crate) use self::query::{Parameter, Query};
pub(crate) use self::session::{Connection, Row, Session};
pub(crate) use self::simulation::Simulation;
#[cfg(feature = "test-util")]
pub(crate) use self::test_pool::create_in_memory_database;
pub(crate) use self::transaction::{Database, QUERY_TIMEOUT, Transaction};
pub(crate) use self::url::parse_url;
