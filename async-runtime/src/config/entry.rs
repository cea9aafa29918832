//! A configuration key with its value and its source.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::NAMED_SECTIONS;
use super::key::is_index;
use crate::names::normalize_name;

/// The source of an entry. Later variants take precedence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Layer {
    /// The translation of a Spring Boot key from any source.
    Spring,
    Code,
    /// The index of a document among those of all files.
    File(usize),
    Environment,
    /// The variable `SPRING_APPLICATION_JSON`.
    Json,
}

/// Determines whether a key can be a setting, and how it is reported if it is not one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Owner {
    /// An unknown key is an error.
    Springtide,
    /// An unknown key is the application's, unless it resembles a setting. Then it is an error if
    /// `is_strict`, and otherwise a warning.
    Shared { is_strict: bool },
    /// The key is never a setting.
    Application,
}

/// How a value was written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Syntax {
    Plain,
    Quoted,
    /// A null or an empty table. The text is empty.
    Null,
    /// A list of scalars, joined with commas. Each item also has an entry of its own.
    List,
}

#[derive(Clone)]
pub(super) struct Entry {
    /// The key's segments, without a leading `springtide`.
    pub(super) path: Vec<String>,
    /// The text before placeholders are resolved.
    pub(super) value: String,
    pub(super) syntax: Syntax,
    pub(super) layer: Layer,
    /// The file and the key, or the variable's name, for error messages.
    pub(super) origin: String,
    pub(super) owner: Owner,
    /// Shared between clones.
    is_used: Arc<AtomicBool>,
}

impl Entry {
    pub(super) fn new(
        path: Vec<String>,
        value: String,
        layer: Layer,
        origin: String,
        owner: Owner,
    ) -> Self {
        Self { path, value, syntax: Syntax::Plain, layer, origin, owner, is_used: Arc::default() }
    }

    pub(super) fn with_layer(self, layer: Layer) -> Self {
        Self { layer, ..self }
    }

    pub(super) fn with_syntax(self, syntax: Syntax) -> Self {
        Self { syntax, ..self }
    }

    pub(super) fn mark_used(&self) {
        self.is_used.store(true, Relaxed);
    }

    pub(super) fn is_used(&self) -> bool {
        self.is_used.load(Relaxed)
    }

    pub(super) fn get_section(&self) -> &str {
        self.path.first().map_or("", String::as_str)
    }

    pub(super) fn is_in_section(&self, section: &str) -> bool {
        normalize_name(self.get_section()) == section
    }

    fn is_in_named_section(&self) -> bool {
        NAMED_SECTIONS.iter().any(|section| self.is_in_section(section))
    }

    /// Whether start-up may read this entry as a setting. A list is read through its joined entry.
    pub(super) fn is_setting(&self) -> bool {
        let is_empty_section = self.syntax == Syntax::Null && self.path.len() < 2;
        let is_list_item = self.path.last().is_some_and(|segment| is_index(segment));
        self.owner != Owner::Application && !is_empty_section && !is_list_item
    }

    /// Returns the name of the executor, job or calendar, and the key. A name may contain dots.
    pub(super) fn split_name_and_key(&self) -> (String, String) {
        let rest = self.path.get(1..).unwrap_or_default();
        if !self.is_in_named_section() {
            return (String::new(), rest.join("."));
        }
        match rest {
            // An empty table still names an executor.
            [name] if self.syntax == Syntax::Null => (name.clone(), String::new()),
            // Spring Boot nests its sizes one level deeper, as in `pool.max-size`.
            [name @ .., pool, key]
                if !name.is_empty()
                    && self.is_in_section("executors")
                    && normalize_name(pool) == "pool" =>
            {
                (name.join("."), key.clone())
            }
            [name @ .., key] => (name.join("."), key.clone()),
            [] => Default::default(),
        }
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.origin)
    }
}
