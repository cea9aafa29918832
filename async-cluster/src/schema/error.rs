//! Why the tables could not be prepared.

use sqlx::migrate::MigrateError;

pub(super) enum SetupError {
    Database(sqlx::Error),
    /// The database works, but cannot be used for this reason.
    Unsupported(String),
    /// A format-1 replica may be alive.
    RecentHeartbeat {
        replica_id: String,
        last_seen_at: i64,
    },
}

impl From<sqlx::Error> for SetupError {
    fn from(error: sqlx::Error) -> Self {
        Self::Database(error)
    }
}

impl From<MigrateError> for SetupError {
    fn from(error: MigrateError) -> Self {
        Self::Database(match error {
            MigrateError::Execute(error) | MigrateError::ExecuteMigration(error, _) => error,
            other => other.into(),
        })
    }
}
