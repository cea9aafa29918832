//! Finds the effective entry of a key, and resolves placeholders.

use std::collections::HashMap;

use springtide_schedule::placeholder;

use super::entry::{Entry, Layer, Owner};
use super::key::{join_key, normalize_key};

/// The entries of all active layers.
pub(crate) struct Index {
    pub(super) entries: Vec<Entry>,
    indices_by_key: HashMap<String, Vec<usize>>,
}

impl Index {
    pub(super) fn new(entries: Vec<Entry>) -> Self {
        let mut indices_by_key = HashMap::<_, Vec<_>>::new();
        for (index, entry) in entries.iter().enumerate() {
            let key = normalize_key(&entry.path.concat());
            if entry.owner != Owner::Application {
                indices_by_key.entry(format!("springtide{key}")).or_default().push(index);
            }
            indices_by_key.entry(key).or_default().push(index);
        }
        Self { entries, indices_by_key }
    }

    /// Returns the effective entry, and marks all entries of `key` as used. `billing.cron` also
    /// matches `springtide.billing.cron`, `BILLING_CRON` and `SPRINGTIDE__BILLING__CRON`.
    pub(super) fn find_entry(&self, key: &str) -> Option<&Entry> {
        let indices = self.indices_by_key.get(&normalize_key(key))?;
        let matches = indices.iter().map(|&index| &self.entries[index]);
        matches
            .filter(|entry| !is_variable_reference(key, entry))
            .inspect(|entry| entry.mark_used())
            .max_by_key(|entry| (entry.layer, entry.owner == Owner::Springtide))
    }

    pub(super) fn resolve_text(&self, text: &str) -> Result<String, String> {
        placeholder::resolve(text, |key| self.find_value(key)).map_err(|error| error.to_string())
    }

    /// An error does not name the entry's origin, and never contains its value.
    pub(super) fn resolve_entry(&self, entry: &Entry) -> Result<String, String> {
        placeholder::resolve_value(&entry.value, |key| self.find_value(key))
            .map_err(|error| error.to_string())
    }

    /// Returns the items of a comma-separated value. An error names the entry's origin.
    pub(super) fn resolve_list(&self, entry: &Entry) -> Result<Vec<String>, String> {
        let text = self.resolve_entry(entry).map_err(|error| format!("{entry}: {error}"))?;
        Ok(split_list(&text).map(str::to_owned).collect())
    }

    /// Returns `origin`, followed by the origins of the values that `text` refers to.
    pub(super) fn trace_origins(&self, origin: &str, text: &str) -> String {
        let mut origins = vec![origin];
        // An error is reported where the value is resolved.
        let _ = placeholder::resolve(text, |key| {
            let entry = self.find_entry(key)?;
            origins.push(&entry.origin);
            Some(entry.value.clone())
        });
        origins.join(" -> ")
    }

    fn find_value(&self, key: &str) -> Option<String> {
        self.find_entry(key).map(|entry| entry.value.clone())
    }
}

pub(super) fn split_list(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(str::trim).filter(|item| !item.is_empty())
}

/// In `archive.cron: ${ARCHIVE_CRON:@daily}` the placeholder means the variable. Relaxed matching
/// would also find `entry` itself, and report a cycle.
fn is_variable_reference(key: &str, entry: &Entry) -> bool {
    let is_variable_name = !key.contains(|c: char| c == '.' || c.is_lowercase());
    let is_self_reference =
        || [':', '}'].iter().any(|end| entry.value.contains(&format!("${{{key}{end}")));
    entry.layer != Layer::Environment
        && placeholder::contains(&entry.value)
        && join_key(&entry.path) != key.strip_prefix("springtide.").unwrap_or(key)
        && (is_variable_name || is_self_reference())
}
