//! Formats the values that several views share.

use jiff::tz::TimeZone;
use serde_json::{Value, json};
use springtide::{JobStatus, Progress};

/// `max_length` is in characters.
pub(super) fn truncate(mut text: String, max_length: usize) -> String {
    if let Some((end, _)) = text.char_indices().nth(max_length) {
        text.replace_range(end.., "…");
    }
    text
}

pub(super) fn format_status(status: JobStatus) -> &'static str {
    match status {
        JobStatus::Scheduled => "scheduled",
        JobStatus::Paused => "paused",
        _ => "finished",
    }
}

/// Returns text that `parse_zone` accepts, or `None` for a system zone with no name.
pub(super) fn format_zone(zone: &TimeZone) -> Option<String> {
    let offset = || zone.to_fixed_offset().ok().map(|offset| offset.to_string());
    zone.iana_name().map(str::to_owned).or_else(offset)
}

pub(super) fn format_progress(progress: &Progress) -> Value {
    json!({ "completed": progress.completed, "total": progress.total, "message": progress.message })
}
