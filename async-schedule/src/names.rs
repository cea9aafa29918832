//! Lenient parsing of names and numbers, and spelling suggestions.

use std::str::FromStr;

use crate::ParseError;

pub(crate) const WEEKDAYS: [&str; 7] =
    ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

pub(crate) const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];

/// Returns the candidate with the smallest case-insensitive edit distance from `word`.
///
/// Returns `None` if that distance exceeds a third of the word's length. A tie selects the first
/// candidate.
///
/// ```
/// use springtide_schedule::nearest;
///
/// assert_eq!(nearest("Mial", ["reports", "mail"]), Some("mail"));
/// assert_eq!(nearest("billing", ["reports", "mail"]), None);
/// ```
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    let length = word.chars().count();
    let max_distance = (length + 1) / 3;
    candidates
        .into_iter()
        .filter(|candidate| candidate.chars().count().abs_diff(length) <= max_distance)
        .map(|candidate| (strsim::osa_distance(&word, &candidate.to_lowercase()), candidate))
        .filter(|&(distance, _)| distance <= max_distance)
        .min_by_key(|&(distance, _)| distance)
        .map(|(_, candidate)| candidate)
}

/// Returns the index of the name that starts with `word`, which must have at least three letters.
pub(crate) fn find_name_index(word: &str, names: &[&str]) -> Option<u32> {
    let matches = |name: &str| {
        let start = name.get(..word.len());
        word.len() >= 3 && start.is_some_and(|start| start.eq_ignore_ascii_case(word))
    };
    (0..).zip(names).find_map(|(index, name)| matches(name).then_some(index))
}

pub(crate) fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Parses ASCII digits. Unlike `str::parse`, it rejects a sign.
pub(crate) fn parse_digits<T: FromStr>(text: &str) -> Option<T> {
    text.parse().ok().filter(|_| is_digits(text))
}

/// Parses one of `choices` by name, ignoring case and word separators.
pub(crate) fn parse_choice<T: Copy + ToString>(
    subject: &str,
    text: &str,
    choices: &[T],
) -> Result<T, ParseError> {
    let normalize = |text: &str| {
        text.replace(|c: char| c == '_' || c == '-' || c.is_whitespace(), "").to_ascii_lowercase()
    };
    let normalized = normalize(text);
    let found = choices.iter().find(|choice| normalize(&choice.to_string()) == normalized);
    found.copied().ok_or_else(|| {
        let names = choices.iter().map(|choice| format!("`{}`", choice.to_string()));
        ParseError::new(subject, text, format_args!("write {}", join_with_conjunction(names, "or")))
    })
}

/// Joins items as an English list: "a, b and c".
pub(crate) fn join_with_conjunction(
    items: impl IntoIterator<Item = String>,
    conjunction: &str,
) -> String {
    let mut items: Vec<String> = items.into_iter().collect();
    let last = items.pop().unwrap_or_default();
    if items.is_empty() { last } else { format!("{} {conjunction} {last}", items.join(", ")) }
}
