//! The system's time zone.

use std::env;

use jiff::tz::TimeZone;
use springtide_schedule::parse_zone;

/// A machine with no zone is in UTC. A `TZ` that names no zone is an error, where the C library
/// and `TimeZone::system` would silently use UTC.
pub(super) fn find_system_zone() -> Result<TimeZone, String> {
    let system_zone = TimeZone::try_system().ok().filter(|zone| !zone.is_unknown());
    let (None, Some(value)) = (&system_zone, env::var_os("TZ")) else {
        return Ok(system_zone.unwrap_or(TimeZone::UTC));
    };
    // This also finds a zone whose file the machine lacks.
    let value = value.to_string_lossy();
    parse_zone(value.trim_start_matches(':')).map_err(|error| {
        let cause = if value.contains(['"', '\'']) {
            format!("`{value}` has quotation marks in it")
        } else {
            error.to_string()
        };
        format!("it has no `zone`, and the variable `TZ` is invalid ({cause}); correct `TZ`, or set `zone`")
    })
}
