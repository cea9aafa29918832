//! `${key}` and `${key:default}` in attributes and configuration values.
//!
//! A placeholder can appear anywhere in a text. Its key, its default and the value that replaces it
//! can all contain further placeholders. `\${` is a literal `${`.

use crate::ParseError;
use crate::error::Quoted;

/// The maximum nesting depth of placeholders in one text. `${a:${b}}` has depth 2.
pub const MAX_DEPTH: usize = 8;

/// The maximum number of values in a chain, where each refers to the next.
pub const MAX_CHAIN_LENGTH: usize = 16;

/// These two bound the expansion of values that each refer to the next several times.
const MAX_LOOKUPS: usize = 10_000;
const MAX_SUBSTITUTED_BYTES: usize = 16 << 20;

const OPEN: &str = "${";
const ESCAPED_OPEN: &str = r"\${";

/// Whether `text` has a placeholder, well-formed or not.
///
/// ```
/// use springtide_schedule::placeholder;
///
/// assert!(placeholder::contains("0 0 ${hour} * * *"));
/// assert!(!placeholder::contains("0 0 2 * * *"));
/// ```
pub fn contains(text: &str) -> bool {
    text.contains(OPEN)
}

/// Checks the syntax of the placeholders in `text`.
///
/// ```
/// use springtide_schedule::placeholder;
///
/// assert!(placeholder::check("${sweep.delay:5s}").is_ok());
/// assert!(placeholder::check("${sweep.delay").is_err());
/// ```
///
/// # Errors
///
/// If a placeholder is not closed, has no key or is nested too deep.
pub fn check(text: &str) -> Result<(), ParseError> {
    parse_text(text).map(drop).map_err(|detail| ParseError::new("placeholder in", text, detail))
}

/// Replaces each placeholder with the value that `lookup` returns for its key, or else its default.
///
/// ```
/// use springtide_schedule::placeholder;
///
/// let lookup = |key: &str| (key == "hour").then(|| "${HOUR:3}".to_owned());
/// assert_eq!(placeholder::resolve("0 ${minute:30} ${hour} * * *", lookup)?, "0 30 3 * * *");
/// # Ok::<(), springtide_schedule::ParseError>(())
/// ```
///
/// # Errors
///
/// If [`check`] fails for the text or a value, a key has neither a value nor a default, values form
/// a cycle or a chain longer than [`MAX_CHAIN_LENGTH`], or they expand to over 10,000 placeholders
/// or 16 MiB. The message shows the chain of keys.
pub fn resolve(
    text: &str,
    lookup: impl FnMut(&str) -> Option<String>,
) -> Result<String, ParseError> {
    Resolver::run(text, lookup).map_err(|detail| ParseError::new("placeholder in", text, detail))
}

/// Like [`resolve`], for a configuration value. The error omits `value`, which may be a secret.
///
/// ```
/// let error = springtide_schedule::placeholder::resolve_value("admin:${host}", |_| None);
/// assert!(!error.unwrap_err().to_string().contains("admin"));
/// ```
///
/// # Errors
///
/// As [`resolve`].
pub fn resolve_value(
    value: &str,
    lookup: impl FnMut(&str) -> Option<String>,
) -> Result<String, ParseError> {
    Resolver::run(value, lookup).map_err(|detail| ParseError::without_text("placeholder", detail))
}

enum Segment<'a> {
    Text(&'a str),
    Placeholder { key: Vec<Segment<'a>>, default: Option<Vec<Segment<'a>>> },
}

struct Resolver<F> {
    lookup: F,
    /// The keys whose values are being resolved, outermost first. An error leaves it unchanged.
    chain: Vec<String>,
    lookup_count: usize,
    substituted_bytes: usize,
}

impl<F: FnMut(&str) -> Option<String>> Resolver<F> {
    fn run(text: &str, lookup: F) -> Result<String, String> {
        let mut resolver =
            Self { lookup, chain: Vec::new(), lookup_count: 0, substituted_bytes: 0 };
        let result = parse_text(text).and_then(|segments| resolver.resolve_segments(&segments));
        result.map_err(|detail| {
            let keys: Vec<_> = resolver.chain.iter().map(|key| Quoted(key).to_string()).collect();
            if keys.is_empty() { detail } else { format!("at {}, {detail}", keys.join(" -> ")) }
        })
    }

    fn resolve_segments(&mut self, segments: &[Segment<'_>]) -> Result<String, String> {
        let values = segments.iter().map(|segment| match segment {
            Segment::Text(text) => Ok((*text).to_owned()),
            Segment::Placeholder { key, default } => {
                let key = self.resolve_segments(key)?;
                self.resolve_key(key.trim(), default.as_deref())
            }
        });
        values.collect()
    }

    fn resolve_key(
        &mut self,
        key: &str,
        default: Option<&[Segment<'_>]>,
    ) -> Result<String, String> {
        let value = (self.lookup)(key);
        self.lookup_count += 1;
        self.substituted_bytes += value.as_ref().map_or(0, String::len);
        if self.lookup_count > MAX_LOOKUPS || self.substituted_bytes > MAX_SUBSTITUTED_BYTES {
            return Err(format!(
                "the values expand to over {MAX_LOOKUPS} placeholders or {} MiB; use fewer references",
                MAX_SUBSTITUTED_BYTES >> 20
            ));
        }
        let Some(value) = value else {
            let default = default.ok_or_else(|| self.describe_unset_key(key))?;
            return self.resolve_segments(default);
        };
        let is_cycle = self.chain.iter().any(|outer_key| outer_key == key);
        self.chain.push(key.to_owned());
        if is_cycle {
            return Err("the values form a cycle; give one of them a literal value".into());
        }
        if self.chain.len() > MAX_CHAIN_LENGTH {
            return Err(format!(
                "the chain has more than {MAX_CHAIN_LENGTH} values; refer to the last one directly"
            ));
        }
        let resolved = self.resolve_segments(&parse_text(&value)?)?;
        self.chain.pop();
        Ok(resolved)
    }

    fn describe_unset_key(&mut self, key: &str) -> String {
        if !self.chain.is_empty() {
            self.chain.push(key.to_owned());
        }
        format!(
            "the key {} is not set; set it in the configuration, or add a default: {}",
            Quoted(key),
            Quoted(&format!("${{{key}:default}}")),
        )
    }
}

fn parse_text(mut text: &str) -> Result<Vec<Segment<'_>>, String> {
    parse_segments(&mut text, 0, &[])
}

/// Parses to the end of the text, or up to one of `terminators` that is outside all braces.
fn parse_segments<'a>(
    rest: &mut &'a str,
    depth: usize,
    terminators: &[char],
) -> Result<Vec<Segment<'a>>, String> {
    let (mut segments, mut brace_depth) = (Vec::new(), 0_usize);
    while !rest.is_empty() && (brace_depth > 0 || !rest.starts_with(terminators)) {
        if let Some(inside) = rest.strip_prefix(OPEN) {
            *rest = inside;
            segments.push(parse_placeholder(rest, depth + 1)?);
            continue;
        }
        let (text, after) = if let Some(after) = rest.strip_prefix(ESCAPED_OPEN) {
            (OPEN, after)
        } else {
            // A syntax character is a segment of its own.
            let length = rest.find(['$', '\\', '{', '}', ':']).unwrap_or(rest.len());
            rest.split_at(length.max(1))
        };
        match text {
            "{" | OPEN => brace_depth += 1,
            "}" => brace_depth = brace_depth.saturating_sub(1),
            _ => {}
        }
        segments.push(Segment::Text(text));
        *rest = after;
    }
    Ok(segments)
}

/// Parses from just after `${` to just after its `}`.
fn parse_placeholder<'a>(rest: &mut &'a str, depth: usize) -> Result<Segment<'a>, String> {
    if depth > MAX_DEPTH {
        return Err(format!("placeholders nest more than {MAX_DEPTH} deep; use fewer defaults"));
    }
    let key = parse_segments(rest, depth, &[':', '}'])?;
    let mut default = None;
    if let Some(after_colon) = rest.strip_prefix(':') {
        *rest = after_colon;
        default = Some(parse_segments(rest, depth, &['}'])?);
    }
    *rest = rest.strip_prefix('}').ok_or("a `${` is not closed; add `}`")?;
    if key.iter().all(|segment| matches!(segment, Segment::Text(text) if text.trim().is_empty())) {
        return Err("the key is missing; write `${key}` or `${key:default}`".into());
    }
    Ok(Segment::Placeholder { key, default })
}
