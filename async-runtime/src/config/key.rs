//! The syntax of keys: `servers[0].host` and `levels[com.example]`.

use crate::names::normalize_name;

/// The maximum number of segments in a key, which bounds all recursion over keys.
pub(super) const MAX_DEPTH: usize = 64;

/// Splits at dots and brackets. An index keeps its brackets, and a bracketed name keeps its dots.
pub(super) fn split_key(key: &str) -> Vec<String> {
    let split_dots = |text: &str| -> Vec<String> {
        text.split('.').filter(|segment| !segment.is_empty()).map(str::to_owned).collect()
    };
    let mut segments = Vec::new();
    for part in key.split_inclusive(']') {
        let Some((before, inside)) = part.strip_suffix(']').and_then(|part| part.split_once('['))
        else {
            segments.extend(split_dots(part));
            continue;
        };
        segments.extend(split_dots(before));
        segments.push(inside.parse().map_or_else(|_| inside.to_owned(), format_index));
    }
    segments
}

pub(super) fn join_key(path: &[String]) -> String {
    path.join(".").replace(".[", "[")
}

pub(super) fn format_index(index: usize) -> String {
    format!("[{index}]")
}

pub(super) fn is_index(segment: &str) -> bool {
    segment.starts_with('[') && parse_index(segment).is_some()
}

/// Accepts `[0]`, and also `0`, which is how a variable's name spells it.
pub(super) fn parse_index(segment: &str) -> Option<usize> {
    segment.trim_matches(['[', ']']).parse().ok()
}

/// Returns the same text for every spelling of a key, including that of a variable.
pub(super) fn normalize_key(key: &str) -> String {
    normalize_name(key).replace(['[', ']'], "")
}
