//! Classifies sqlx's errors, and converts them to [`ClusterError`].

use std::fmt::Display;
use std::sync::Arc;

use springtide::cluster::{ClusterError, ClusterErrorKind};

use super::query::Dialect;

/// What a failed statement implies for a retry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ErrorClass {
    /// The database rejects a value in the statement, and will again.
    InvalidData,
    /// Another PostgreSQL transaction holds a lock that the statement needs.
    LockTimeout,
    /// Another connection holds SQLite's write lock.
    Busy,
    /// Anything else, including every connection failure.
    Unavailable,
}

impl ErrorClass {
    /// Whether any other statement would have failed too.
    pub(crate) fn is_outage(self) -> bool {
        matches!(self, Self::Busy | Self::Unavailable)
    }
}

pub(crate) fn classify_error(error: &sqlx::Error) -> ErrorClass {
    const SQLITE_BUSY: u32 = 5;
    const SQLITE_TOOBIG: u32 = 18;
    const SQLITE_MISMATCH: u32 = 20;

    let Some(code) = error.as_database_error().and_then(sqlx::error::DatabaseError::code) else {
        return ErrorClass::Unavailable;
    };
    // A SQLSTATE has five characters. SQLite's extended codes are shorter decimal numbers.
    if code.len() == 5 {
        return match (&code[..2], &*code) {
            ("22" | "23" | "54" | "P0", _) => ErrorClass::InvalidData,
            (_, "55P03" | "40P01") => ErrorClass::LockTimeout,
            _ => ErrorClass::Unavailable,
        };
    }
    match code.parse::<u32>().map(|extended| extended & 0xff) {
        Ok(SQLITE_BUSY) => ErrorClass::Busy,
        Ok(SQLITE_TOOBIG..=SQLITE_MISMATCH) => ErrorClass::InvalidData,
        _ => ErrorClass::Unavailable,
    }
}

/// Parts of error messages that do not name their cause, and the cause.
const HINTS: &[(&str, &str)] = &[
    ("pool timed out", "the database is down, or every connection is in use"),
    (
        "unsupported startup parameter",
        "if the server is PgBouncer, add the parameter to its `ignore_startup_parameters`, \
         or remove it from the connection options",
    ),
    ("statement pooling mode", "set PgBouncer's `pool_mode` to `transaction` or `session`"),
];

/// The text of `error`, which never contains connection options.
pub(crate) fn describe_error(operation: &str, error: &sqlx::Error) -> String {
    let text = error.to_string();
    match HINTS.iter().find(|(symptom, _)| text.contains(symptom)) {
        Some((_, hint)) => format!("could not {operation}: {text} ({hint})"),
        None => format!("could not {operation}: {text}"),
    }
}

pub(crate) fn wrap_error(operation: &str, error: sqlx::Error) -> ClusterError {
    ClusterError::new(ClusterErrorKind::Database, describe_error(operation, &error))
        .with_source(Arc::new(error))
}

/// For a write that the application awaits, possibly while its own transaction holds SQLite's
/// write lock. `message` describes `error`.
pub(crate) fn wrap_write_error(
    dialect: Dialect,
    mut message: String,
    error: Arc<sqlx::Error>,
) -> ClusterError {
    let is_timeout = matches!(*error, sqlx::Error::Io(_) | sqlx::Error::PoolTimedOut);
    if dialect == Dialect::Sqlite && (is_timeout || classify_error(&error) == ErrorClass::Busy) {
        message += ". SQLite has one writer at a time: inside a write transaction, use \
                    `store_in(&mut transaction)` instead of awaiting a call, a batch or a schedule \
                    change, and make any other change after the commit";
    }
    ClusterError::new(ClusterErrorKind::Database, message).with_source(error)
}

pub(crate) fn create_setup_error(reason: impl Display) -> ClusterError {
    ClusterError::new(ClusterErrorKind::Setup, format!("could not connect the cluster: {reason}"))
}
