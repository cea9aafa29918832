//! Diagnoses the entries that start-up never read.

use std::collections::{BTreeSet, HashMap};

use springtide_schedule::nearest;

use super::entry::{Entry, Layer, Owner};
use super::{NAMED_SECTIONS, list_sections};
use crate::names::{format_unknown_name, normalize_name};
use crate::report::Severity;

/// The names and keys that start-up queried, by section.
#[derive(Default)]
pub(super) struct KnownKeys(HashMap<&'static str, KnownSection>);

#[derive(Default)]
struct KnownSection {
    names: BTreeSet<String>,
    keys: BTreeSet<&'static str>,
}

impl KnownSection {
    fn has_name(&self, name: &str) -> bool {
        self.names.iter().any(|known| normalize_name(known) == normalize_name(name))
    }

    fn has_key(&self, key: &str) -> bool {
        self.keys.iter().any(|known| normalize_name(known) == normalize_name(key))
    }
}

impl KnownKeys {
    pub(super) fn add_name(&mut self, section: &'static str, name: &str) {
        self.0.entry(section).or_default().names.insert(name.to_owned());
    }

    pub(super) fn add_key(&mut self, section: &'static str, key: &'static str) {
        self.0.entry(section).or_default().keys.insert(key);
    }

    /// Returns `None` for a key of the application's own.
    pub(super) fn diagnose_unused(&self, entry: &Entry) -> Option<(Severity, String)> {
        let severity = match entry.owner {
            Owner::Application => return self.diagnose_misplaced(entry),
            _ if !entry.is_setting() => return None,
            Owner::Springtide => Severity::Error,
            Owner::Shared { is_strict } if self.resembles_setting(entry) => {
                if is_strict {
                    Severity::Error
                } else {
                    Severity::Warning
                }
            }
            // In a file of Springtide's sections only, any unknown key is suspect.
            Owner::Shared { is_strict: true } if self.find_section(entry).is_some() => {
                Severity::Warning
            }
            Owner::Shared { .. } => return None,
        };
        Some((severity, self.explain_unknown(entry)))
    }

    fn find_section(&self, entry: &Entry) -> Option<&KnownSection> {
        self.0.get(&*normalize_name(entry.get_section()))
    }

    /// Reports a key of the application's that is exactly a setting, but for its missing prefix.
    fn diagnose_misplaced(&self, entry: &Entry) -> Option<(Severity, String)> {
        let (known, (name, key)) = (self.find_section(entry)?, entry.split_name_and_key());
        // Applications often have `web`, `jobs` and `shutdown` keys of their own.
        let severity =
            if entry.is_in_section("executors") { Severity::Error } else { Severity::Warning };
        let message = "Springtide ignores this outside the `springtide` section; if it is a setting for Springtide, move it there";
        (matches!(entry.layer, Layer::File(_)) && known.has_name(&name) && known.has_key(&key))
            .then(|| (severity, message.to_owned()))
    }

    /// Whether just one of the entry's section, name and key is misspelt.
    fn resembles_setting(&self, entry: &Entry) -> bool {
        if let Some(known) = self.find_section(entry) {
            let (name, key) = entry.split_name_and_key();
            let is_similar_key = nearest(&key, known.keys.iter().copied()).is_some();
            let is_similar_name = nearest(&name, known.names.iter().map(String::as_str)).is_some();
            return (known.has_name(&name) && is_similar_key)
                || (is_similar_name && known.has_key(&key));
        }
        let [.., name, key] = &entry.path[..] else { return false };
        self.0.iter().any(|(&section, known)| {
            let is_similar_section = nearest(entry.get_section(), [section]).is_some();
            known.has_key(key)
                && if NAMED_SECTIONS.contains(&section) {
                    is_similar_section && known.has_name(name)
                } else {
                    is_similar_section
                }
        })
    }

    fn explain_unknown(&self, entry: &Entry) -> String {
        let Some(section) = list_sections().find(|section| entry.is_in_section(section)) else {
            let sections = list_sections().chain(["springtide"]);
            let unknown = format_unknown_name("section", entry.get_section(), sections);
            return format!(
                "{unknown} A key of your own is known here once a `${{placeholder}}` refers to it"
            );
        };
        let empty = KnownSection::default();
        let (known, (name, key)) =
            (self.0.get(section).unwrap_or(&empty), entry.split_name_and_key());
        let kind = section.trim_end_matches('s');
        if name.is_empty() && NAMED_SECTIONS.contains(&section) {
            format!("this needs the {kind}'s name and then a key, as in `{section}.<name>.<key>`")
        } else if name.is_empty() || known.has_name(&name) {
            format_unknown_name("key", &key, known.keys.iter().copied())
        } else {
            format_unknown_name(kind, &name, known.names.iter().map(String::as_str))
        }
    }
}
