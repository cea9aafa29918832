//! Name comparison, and the error message for an unknown name.

use springtide_schedule::nearest;

/// The maximum number of names that an error lists.
const MAX_LISTED_NAMES: usize = 12;

/// Normalises a name or key for comparison. Case and separators are removed, because an environment
/// variable preserves neither.
pub(crate) fn normalize_name(name: &str) -> String {
    let significant = name.chars().filter(|&c| !matches!(c, '-' | '_' | '.') && !c.is_whitespace());
    significant.flat_map(char::to_lowercase).collect()
}

/// Formats "there is no executor `mial`; did you mean `mail`?", or lists the `known` names.
pub(crate) fn format_unknown_name<'a>(
    kind: &str,
    name: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> String {
    let mut known: Vec<_> = known.into_iter().collect();
    known.sort_unstable();
    known.dedup();
    let suggestion = match nearest(name, known.iter().copied()) {
        Some(nearest) => format!("; did you mean `{nearest}`?"),
        None if known.is_empty() || known.len() > MAX_LISTED_NAMES => ".".to_owned(),
        None => format!(", only `{}`.", known.join("`, `")),
    };
    format!("there is no {kind} `{name}`{suggestion}")
}
