//! The settings that the first replica records, so that all replicas agree on them.

use std::env;

use jiff::Timestamp;
use jiff::fmt::temporal::{DateTimeParser, DateTimePrinter};
use jiff::tz::TimeZone;
use springtide_schedule::parse_zone;
use sqlx::FromRow;

use super::error::SetupError;
use crate::database::{Dialect, Query, Session};

/// What a replica needs from `{settings}`.
#[derive(Clone)]
pub(crate) struct RecordedSettings {
    /// `None` if no replica so far has had a system zone that can be named.
    pub(crate) time_zone: Option<TimeZone>,
    /// Qualified and quoted.
    pub(crate) shedlock_table: Option<String>,
}

#[derive(Clone, FromRow, PartialEq)]
struct SettingsRow {
    default_schema: Option<String>,
    time_zone: Option<String>,
    shedlock_table: Option<String>,
}

/// Records what is missing, and checks this replica against the rest.
pub(super) async fn synchronize_settings(
    session: &mut Session<'_>,
) -> Result<RecordedSettings, SetupError> {
    const READ: &str = "SELECT default_schema, time_zone, shedlock_table FROM {settings}";
    const WRITE: &str =
        "UPDATE {settings} SET default_schema = $1, time_zone = $2, shedlock_table = $3";

    let stored: SettingsRow = session.fetch_one(Query::new(READ)).await?;
    let mut row = stored.clone();
    row.time_zone = row.time_zone.or_else(format_system_zone);
    if session.get_dialect() == Dialect::Postgres {
        row.shedlock_table = find_shedlock_table(session, row.shedlock_table.as_deref()).await?;
        if !session.namespace.is_explicit {
            let current = read_default_schema(session).await?;
            let recorded = row.default_schema.get_or_insert_with(|| current.clone());
            if *recorded != current {
                return Err(create_schema_mismatch_error(&current, recorded));
            }
        }
    }
    if row != stored {
        let query = Query::new(WRITE)
            .bind(row.default_schema.as_deref())
            .bind(row.time_zone.as_deref())
            .bind(row.shedlock_table.as_deref());
        session.execute(query).await?;
    }
    let time_zone = row
        .time_zone
        .map(|name| parse_zone(&name).or_else(|_| DateTimeParser::new().parse_time_zone(name)));
    let time_zone = time_zone.transpose().map_err(|error| {
        SetupError::Unsupported(format!("the cluster's recorded `time_zone` is unusable: {error}"))
    })?;
    Ok(RecordedSettings { time_zone, shedlock_table: row.shedlock_table })
}

/// Skips the namespace, which enters the `search_path` of a role with its name when it is created.
pub(super) async fn read_default_schema(session: &mut Session<'_>) -> sqlx::Result<String> {
    const READ: &str =
        "SELECT coalesce((array_remove(current_schemas(false)::text[], '{namespace}'))[1], '')";
    Ok(session.fetch_one::<(String,)>(Query::new(READ)).await?.0)
}

pub(super) fn create_schema_mismatch_error(current: &str, recorded: &str) -> SetupError {
    SetupError::Unsupported(format!(
        "this replica's default schema is `{current}`, and the database's cluster was created \
         from `{recorded}`. If this is another application or environment, give it its own \
         cluster with `?namespace=<name>`. If it is a replica of the same one, join that cluster \
         with `?namespace=springtide`. With a pool, use `Cluster::from_pool_in_namespace`"
    ))
}

/// The recorded table while it exists, or else the one on this replica's `search_path`.
async fn find_shedlock_table(
    session: &mut Session<'_>,
    recorded: Option<&str>,
) -> sqlx::Result<Option<String>> {
    const FIND: &str = "SELECT format('%s.%I', relnamespace::regnamespace, relname) FROM pg_class
         WHERE oid = coalesce(to_regclass($1), to_regclass('shedlock'))";
    let mut tables: Vec<(String,)> = session.fetch_all(Query::new(FIND).bind(recorded)).await?;
    Ok(tables.pop().map(|(table,)| table))
}

/// A copied `/etc/localtime` has no name, and can be recorded only if its offset never changes.
fn format_system_zone() -> Option<String> {
    let zone = match (TimeZone::try_system().ok().filter(|zone| !zone.is_unknown()), env::var("TZ"))
    {
        (Some(zone), _) => zone,
        (None, Ok(name)) => parse_zone(name.trim_start_matches(':')).ok()?,
        (None, Err(_)) => TimeZone::UTC,
    };
    let now = Timestamp::now();
    let print = |zone: &TimeZone| DateTimePrinter::new().time_zone_to_string(zone).ok();
    let is_fixed = zone.following(now).next().is_none();
    print(&zone).or_else(|| print(&TimeZone::fixed(zone.to_offset(now))).filter(|_| is_fixed))
}
