use jiff::tz::{self, Offset, TimeZone, TimeZoneDatabase, TimeZoneName};

use crate::foreign::explain_spel;
use crate::{ParseError, names, nearest};

/// The entries of `java.time.ZoneId.SHORT_IDS` that are not IANA names.
const JAVA_ABBREVIATIONS: [(&str, &str); 25] = [
    ("ACT", "Australia/Darwin"),
    ("AET", "Australia/Sydney"),
    ("AGT", "America/Argentina/Buenos_Aires"),
    ("ART", "Africa/Cairo"),
    ("AST", "America/Anchorage"),
    ("BET", "America/Sao_Paulo"),
    ("BST", "Asia/Dhaka"),
    ("CAT", "Africa/Harare"),
    ("CNT", "America/St_Johns"),
    ("CST", "America/Chicago"),
    ("CTT", "Asia/Shanghai"),
    ("EAT", "Africa/Addis_Ababa"),
    ("ECT", "Europe/Paris"),
    ("IET", "America/Indiana/Indianapolis"),
    ("IST", "Asia/Kolkata"),
    ("JST", "Asia/Tokyo"),
    ("MIT", "Pacific/Apia"),
    ("NET", "Asia/Yerevan"),
    ("NST", "Pacific/Auckland"),
    ("PLT", "Asia/Karachi"),
    ("PNT", "America/Phoenix"),
    ("PRT", "America/Puerto_Rico"),
    ("PST", "America/Los_Angeles"),
    ("SST", "Pacific/Guadalcanal"),
    ("VST", "Asia/Ho_Chi_Minh"),
];

/// Parses a time zone: an IANA name in any letter case, `"UTC"`, or an offset from UTC such as
/// `"+02:00"` or `"GMT+8"`.
///
/// Rules come from the system's time zone database, so they follow its updates. A zone that is
/// missing there, as in a minimal container, comes from a database that is bundled in the program.
///
/// ```
/// use springtide_schedule::parse_zone;
///
/// assert_eq!(parse_zone("europe/berlin")?.iana_name(), Some("Europe/Berlin"));
/// assert_eq!(parse_zone("GMT+8")?, jiff::tz::TimeZone::fixed(jiff::tz::offset(8)));
/// # Ok::<(), springtide_schedule::ParseError>(())
/// ```
///
/// # Errors
///
/// If no zone has the name, in which case the error corrects a misspelling, or if an offset is
/// malformed or exceeds 18 hours.
pub fn parse_zone(text: &str) -> Result<TimeZone, ParseError> {
    let error = |detail: &str| ParseError::new("time zone", text, detail);
    let words: Vec<&str> = text.split_whitespace().collect();

    let compact = words.concat().to_ascii_uppercase();
    if matches!(&*compact, "Z" | "UT" | "UTC" | "GMT") {
        return Ok(TimeZone::UTC);
    }
    let unprefixed = ["UTC", "GMT", "UT"].iter().find_map(|prefix| compact.strip_prefix(prefix));
    if let Some((sign @ ("+" | "-"), magnitude)) =
        unprefixed.unwrap_or(&compact).split_at_checked(1)
    {
        return parse_offset(sign, magnitude).map(TimeZone::fixed).ok_or_else(|| {
            error("write an offset of at most 18 hours, such as `+02:00`, `-0530` or `GMT+8`")
        });
    }

    let name = words.join("_");
    find_zone(&name, tz::db()).ok_or_else(|| error(&explain_unknown_zone(&name)))
}

fn parse_offset(sign: &str, magnitude: &str) -> Option<Offset> {
    let (hours, minutes) = match magnitude.split_once(':') {
        Some(parts) => parts,
        None if magnitude.len() > 2 => magnitude.split_at_checked(magnitude.len() - 2)?,
        None => (magnitude, "00"),
    };
    let hours: u8 = names::parse_digits(hours)?;
    let minutes: u8 =
        names::parse_digits(minutes).filter(|&count| count < 60 && minutes.len() == 2)?;
    let seconds = i32::from(hours) * 3600 + i32::from(minutes) * 60;
    if seconds > 18 * 3600 {
        return None;
    }
    Offset::from_seconds(if sign == "-" { -seconds } else { seconds }).ok()
}

/// `jiff` uses its bundled database only if the system has none, but a system's can be incomplete:
/// Debian ships legacy names such as `US/Eastern` in a separate package.
fn find_zone(name: &str, system_database: &TimeZoneDatabase) -> Option<TimeZone> {
    let zone = system_database.get(name).or_else(|_| TimeZoneDatabase::bundled().get(name));
    zone.ok().filter(|zone| !zone.is_unknown())
}

fn explain_unknown_zone(name: &str) -> String {
    let java_zone = JAVA_ABBREVIATIONS.iter().find(|(short, _)| short.eq_ignore_ascii_case(name));
    if let Some(detail) = explain_spel(name) {
        detail.into()
    } else if let Some((_, zone)) = java_zone {
        format!(
            "an abbreviation can mean several zones; write an IANA name: Java reads this one as \
             `{zone}`"
        )
    } else if let Some(zone) = suggest_zone(name) {
        format!("no zone has this name; did you mean `{zone}`?")
    } else {
        "no zone has this name; write an IANA name such as `America/New_York`, or `UTC`, or an \
         offset such as `+02:00`"
            .into()
    }
}

/// Corrects only what is certainly a misspelling, since a similar name can have another offset:
/// `Asia/Mumbai` is two letters from `Asia/Dubai`, and `Etc/GMT+15` one from `Etc/GMT+1`.
fn suggest_zone(name: &str) -> Option<String> {
    const MIN_CORRECTED_LENGTH: usize = 5;

    let split_name = |name: &str| {
        let name = name.to_lowercase();
        let region = name.split_once('/').map(|(region, _)| region.to_owned());
        (region, name.rsplit('/').next().unwrap_or_default().to_owned())
    };
    let (region, city) = split_name(name);
    let is_correctable = region.is_some()
        && city.len() >= MIN_CORRECTED_LENGTH
        && !city.contains(|character: char| character.is_ascii_digit());
    let database = TimeZoneDatabase::bundled();
    let bundled: Vec<TimeZoneName<'_>> = database.available().collect();
    let candidates = bundled.iter().map(TimeZoneName::as_str).filter_map(|zone| {
        let (zone_region, zone_city) = split_name(zone);
        let zone_region = zone_region.filter(|_| zone_city.len().abs_diff(city.len()) <= 1)?;
        let is_same_region =
            region.as_ref().is_none_or(|region| nearest(region, [&*zone_region]).is_some());
        let distance = strsim::osa_distance(&city, &zone_city);
        // `Etc/GMT+8` has the opposite sign to an offset.
        (is_same_region && distance <= usize::from(is_correctable) && !zone_city.starts_with("gmt"))
            .then_some((distance, zone))
    });
    candidates.min().map(|(_, zone)| zone.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn resolves_named_zone_without_system_database() {
        let berlin = find_zone("europe/berlin", &TimeZoneDatabase::none()).unwrap();
        let summer = "2040-07-01T00:00:00Z".parse().unwrap();
        assert_eq!(berlin.to_offset(summer), tz::offset(2));
    }
}
