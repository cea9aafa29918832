//! Looks up settings for start-up, and collects configuration errors.
//!
//! There is no schema. A key is known if start-up queried it or a placeholder refers to it.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::{Debug, Display};
use std::sync::Arc;

use super::entry::{Entry, Layer, Owner};
use super::index::Index;
use super::unused::KnownKeys;
use super::{PLAIN_SECTIONS, Sources, spring};
use crate::names::normalize_name;
use crate::report::Severity;

pub(crate) struct Settings {
    index: Arc<Index>,
    /// The entries that can be settings, and the translations of Spring Boot's.
    entries: Vec<Entry>,
    /// The indices into `entries`, by section and normalised name.
    indices_by_subject: HashMap<(String, String), Vec<usize>>,
    known: RefCell<KnownKeys>,
    /// The value and source of each setting that was read, by its full key.
    effective: RefCell<BTreeMap<String, String>>,
    errors: RefCell<Vec<String>>,
}

impl Settings {
    pub(crate) fn load(sources: Sources) -> Result<Self, String> {
        let mut errors = Vec::new();
        let index = sources.load_index(&mut errors)?;
        let own_entries = index.entries.iter().filter(|entry| entry.is_setting()).cloned();
        let entries: Vec<_> = own_entries.chain(spring::translate_keys(&index)).collect();
        let mut indices_by_subject = HashMap::<_, Vec<_>>::new();
        for (index, entry) in entries.iter().enumerate() {
            let name = entry.split_name_and_key().0;
            let subject = (normalize_name(entry.get_section()), normalize_name(&name));
            indices_by_subject.entry(subject).or_default().push(index);
        }
        Ok(Self {
            index: Arc::new(index),
            entries,
            indices_by_subject,
            known: RefCell::default(),
            effective: RefCell::default(),
            errors: errors.into(),
        })
    }

    /// Returns the extension that `get_config` reads.
    pub(crate) fn share_index(&self) -> Arc<Index> {
        Arc::clone(&self.index)
    }

    pub(crate) fn add_error(&self, error: impl Display) {
        self.errors.borrow_mut().push(error.to_string());
    }

    pub(crate) fn add_errors(&self, errors: impl IntoIterator<Item = String>) {
        self.errors.borrow_mut().extend(errors);
    }

    /// Runs `check`, and returns the errors that it records instead of keeping them.
    pub(crate) fn capture_errors<R>(&self, check: impl FnOnce() -> R) -> (R, Vec<String>) {
        let before = self.errors.borrow().len();
        let result = check();
        (result, self.errors.borrow_mut().split_off(before))
    }

    /// Returns the names that `section` has entries for, each with the origin of its first entry.
    pub(crate) fn list_names(&self, section: &str) -> Vec<(String, String)> {
        let mut seen = BTreeSet::new();
        let entries = self.entries.iter().filter(|entry| entry.is_in_section(section));
        let names = entries.map(|entry| (entry.split_name_and_key().0, entry.origin.clone()));
        names.filter(|(name, _)| !name.is_empty() && seen.insert(normalize_name(name))).collect()
    }

    /// Returns the settings of one executor, job or calendar, or of a plain section if `name` is
    /// empty. Errors in values from code are attributed to `subject`.
    pub(crate) fn get_section<'a>(
        &'a self,
        section: &'static str,
        name: &str,
        subject: &'a dyn Display,
    ) -> Section<'a> {
        self.known.borrow_mut().add_name(section, name);
        let indices = self.indices_by_subject.get(&(section.to_owned(), normalize_name(name)));
        let entries: Vec<_> = (indices.into_iter().flatten())
            .map(|&index| &self.entries[index])
            .map(|entry| (normalize_name(&entry.split_name_and_key().1), entry))
            .collect();
        entries.iter().filter(|(key, _)| key.is_empty()).for_each(|(_, entry)| entry.mark_used());
        let path = if name.is_empty() { section.to_owned() } else { format!("{section}.{name}") };
        Section { settings: self, name: section, path, entries, subject }
    }

    /// Logs the effective settings and the warnings. Returns the recorded errors, followed by one
    /// for each Springtide key that was never queried.
    pub(crate) fn into_errors(self) -> Vec<String> {
        for (key, description) in self.effective.into_inner() {
            tracing::debug!(target: "springtide::config", "{key} = {description}");
        }
        for warning in spring::list_ignored_keys(&self.index) {
            Severity::Warning.write(&warning);
        }
        let (mut errors, known) = (self.errors.into_inner(), self.known.into_inner());
        for entry in self.index.entries.iter().filter(|entry| !entry.is_used()) {
            match known.diagnose_unused(entry) {
                Some((Severity::Error, message)) => errors.push(format!("{entry}: {message}")),
                Some((severity, message)) => severity.write(&format_args!("{entry}: {message}")),
                None => {}
            }
        }
        let mut seen = BTreeSet::new();
        errors.retain(|error| seen.insert(error.clone()));
        errors
    }
}

pub(crate) struct Section<'a> {
    settings: &'a Settings,
    name: &'static str,
    /// The prefix of its keys in the log, such as `executors.mail`.
    path: String,
    /// Each entry with its normalised key.
    entries: Vec<(String, &'a Entry)>,
    subject: &'a dyn Display,
}

impl Section<'_> {
    /// Returns the value of the key named by any of `aliases`, or else `code_value`, with
    /// placeholders resolved. For an invalid value, it records an error and returns `None`.
    pub(crate) fn get<T>(
        &self,
        aliases: &[&'static str],
        code_value: Option<&str>,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Option<T> {
        let (key, index) = (aliases[0], &self.settings.index);
        let parse_resolved = |text: String, origin: &str, template: &str| {
            let text = text.trim();
            if text.starts_with("#{") {
                return Err(format!(
                    "`{text}` is a SpEL expression, which is not evaluated; write the value, or `${{key}}` to read it from the configuration"
                ));
            }
            let source = index.trace_origins(origin, template);
            parse(text).inspect(|_| self.record_value(key, format!("{text:?}, from {source}")))
        };
        if let Some(entry) = self.find_entry(aliases) {
            match index
                .resolve_entry(entry)
                .and_then(|text| parse_resolved(text, &entry.origin, &entry.value))
            {
                Ok(value) => return Some(value),
                Err(_) if self.may_be_application_key(entry) => Severity::Warning.write(
                    &format_args!("{entry}: the value is invalid for Springtide, and is ignored"),
                ),
                Err(error) => {
                    self.settings.add_error(format_args!("{entry}: {error}"));
                    return None;
                }
            }
        }
        let template = code_value?;
        let parsed = index
            .resolve_text(template)
            .and_then(|text| parse_resolved(text, "the code", template));
        parsed.map_err(|error| self.add_error(format_args!("`{key}`: {error}"))).ok()
    }

    /// Adds a value from the builder to the log, unless the configuration has set `key`.
    pub(crate) fn record_code_value(&self, key: &'static str, value: Option<impl Debug>) {
        if let Some(value) = value.filter(|_| !self.has_recorded_value(key)) {
            self.record_value(key, format!("{value:?}, from the code"));
        }
    }

    /// Replaces the logged value of `key`.
    pub(crate) fn record_value(&self, key: &str, description: String) {
        self.settings.effective.borrow_mut().insert(format!("{}.{key}", self.path), description);
    }

    fn has_recorded_value(&self, key: &str) -> bool {
        self.settings.effective.borrow().contains_key(&format!("{}.{key}", self.path))
    }

    /// The highest-precedence layer that sets this key.
    pub(crate) fn get_layer(&self, aliases: &[&'static str]) -> Option<Layer> {
        self.find_entry(aliases).map(|entry| entry.layer)
    }

    /// Records an error for the subject, with the origins of its settings.
    pub(crate) fn add_error(&self, error: impl Display) {
        let origins: Vec<_> = self.entries.iter().map(|(_, entry)| entry.origin.as_str()).collect();
        let origins = if origins.is_empty() {
            String::new()
        } else {
            format!(" (configured by {})", origins.join(", "))
        };
        self.settings.add_error(format_args!("{}: {error}{origins}", self.subject));
    }

    /// Whether `entry` is a key such as a top-level `web.timeout`, among the application's keys.
    fn may_be_application_key(&self, entry: &Entry) -> bool {
        entry.owner == Owner::Shared { is_strict: false } && PLAIN_SECTIONS.contains(&self.name)
    }

    fn find_entry(&self, aliases: &[&'static str]) -> Option<&Entry> {
        self.settings.known.borrow_mut().add_key(self.name, aliases[0]);
        let is_alias = |key: &str| aliases.iter().any(|alias| normalize_name(alias) == key);
        let matches = self.entries.iter().filter(|(key, _)| is_alias(key));
        let matches: Vec<_> =
            matches.map(|&(_, entry)| entry).inspect(|entry| entry.mark_used()).collect();
        let selected = matches.iter().copied().max_by_key(|entry| entry.layer)?;
        if let Some(conflicting) = matches
            .iter()
            .find(|entry| entry.layer == selected.layer && entry.value != selected.value)
        {
            self.settings.add_error(format_args!(
                "{selected}: this and {conflicting} are one setting with two values; remove one"
            ));
        }
        Some(selected)
    }
}
