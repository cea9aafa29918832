//! Suggests the intended option for an unknown one.

use springtide_schedule::nearest;

use super::{Grammar, ValueKind};

/// Names from Spring, Spring Retry and `ShedLock`, in the form that [`normalize_name`] returns.
const SYNONYMS: &[(&str, &str)] = &[
    ("scheduler", "executor"),
    ("pool", "executor"),
    ("timezone", "zone"),
    ("tz", "zone"),
    ("retries", "retry"),
    ("maxretries", "retry"),
    ("maxdelay", "max_backoff"),
    ("concurrency", "max_concurrency"),
    ("concurrencylimit", "max_concurrency"),
    ("rate", "rate_limit"),
    ("group", "limit_group"),
    ("predicate", "retry_if"),
    ("lockatleastfor", "min_hold"),
];

/// Options of those libraries that have no direct counterpart, each with the related option and a
/// suggestion.
const ADVICE: &[(&str, &str, &str)] = &[
    ("timeunit", "fixed_rate", r#"put the unit in the duration, as in `fixed_rate = "5s"`"#),
    (
        "maxattempts",
        "retry",
        "`retry` counts the attempts after the first, so three attempts in total is `retry = 2`",
    ),
    (
        "lockatmostfor",
        "cluster",
        "with `cluster` the lease is renewed while the job runs, and `timeout` limits a run",
    ),
];

pub(super) struct Correction {
    pub(super) intended: Option<&'static str>,
    pub(super) message: String,
}

/// Returns a correction for the unknown option `written`. `is_bare` means that it has no value.
pub(super) fn suggest_correction(written: &str, is_bare: bool, grammar: &Grammar) -> Correction {
    let normalized = normalize_name(written);
    let names = grammar.all_options().map(|(name, _)| name);
    let find_known = |candidate: &str| {
        names.clone().find(|name| normalize_name(name) == normalize_name(candidate))
    };
    let unknown = |intended, suggestion: &str| Correction {
        intended,
        message: format!("unknown option `{written}`; {suggestion}"),
    };
    let attribute = grammar.attribute;

    let synonym = SYNONYMS.iter().find(|(synonym, _)| *synonym == normalized);
    // Spring has a `..String` variant of each numeric option, for placeholders.
    let normalized_match = find_known(normalized.strip_suffix("string").unwrap_or(&normalized));
    if let Some(name) = normalized_match.or_else(|| find_known(synonym?.1)) {
        return unknown(Some(name), &format!("write `{name}`"));
    }
    if let Some((.., advice)) = ADVICE
        .iter()
        .find(|(name, related, _)| *name == normalized && find_known(related).is_some())
    {
        return unknown(None, advice);
    }
    if normalized == "value" && grammar.positional.is_some() {
        let suggestion = format!("pass the name without a key: `#[{attribute}(\"name\")]`");
        return unknown(grammar.positional, &suggestion);
    }
    let takes_value = |name| !matches!(grammar.find_option(name), Some((_, ValueKind::Flag)));
    match nearest(written, names.clone()).and_then(find_known) {
        Some(name) if !(is_bare && takes_value(name)) => {
            unknown(Some(name), &format!("did you mean `{name}`?"))
        }
        _ if is_bare && grammar.positional.is_some() && !written.contains(char::is_lowercase) => {
            let message = format!(
                "an executor's name is a literal, so it cannot be the constant `{written}`; write the constant's value here, or a placeholder such as `\"${{app.executor}}\"`"
            );
            Correction { intended: None, message }
        }
        _ if is_bare && grammar.positional.is_some() => unknown(
            None,
            &format!("an executor's name needs quotes: `#[{attribute}(\"{written}\")]`"),
        ),
        _ => unknown(None, &format!("`#[{attribute}]` takes {}", format_option_names(grammar))),
    }
}

/// Returns the message for a token that is not an option key.
pub(super) fn format_expected_option(grammar: &Grammar) -> String {
    let example = grammar.options.first().map_or("crate", |(name, _)| name);
    format!(
        "expected an option, such as `{example} = ..`; `#[{}]` takes {}",
        grammar.attribute,
        format_option_names(grammar)
    )
}

fn format_option_names(grammar: &Grammar) -> String {
    let names: Vec<_> = grammar.all_options().map(|(name, _)| format!("`{name}`")).collect();
    names.join(", ")
}

/// Maps `fixedDelay`, `FIXED_DELAY` and `fixed_delay` to the same string.
fn normalize_name(name: &str) -> String {
    name.replace('_', "").to_lowercase()
}
