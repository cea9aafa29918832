//! Translates Spring Boot's own keys to Springtide's.

use std::collections::HashSet;

use springtide_schedule::parse_duration;

use super::entry::{Entry, Layer, Owner};
use super::index::Index;
use super::key::{normalize_key, split_key};
use super::values::parse_bool;

/// Any other key with one of these prefixes is reported as having no effect.
const PREFIXES: [&str; 3] = ["spring.task.execution", "spring.task.scheduling", "spring.mvc.async"];

/// Each prefix with the executor that it configures.
const EXECUTORS: [(&str, &str); 2] =
    [("spring.task.execution", "default"), ("spring.task.scheduling", "scheduling")];

/// The prefix's suffix, and the executor's key.
const EXECUTION_POOL_KEYS: &[(&str, &str)] = &[
    ("pool.core-size", "core_size"),
    ("pool.max-size", "max_size"),
    ("pool.queue-capacity", "queue_capacity"),
    ("pool.keep-alive", "keep_alive"),
];
const SCHEDULING_POOL_KEYS: &[(&str, &str)] = &[("pool.size", "max_size")];

/// Why a key has no effect, by a part of its name. The first match applies.
const REASONS: [(&str, &str); 5] = [
    ("allow-core-thread-timeout", "omit `core-size`, and every idle thread retires"),
    ("shutdown", "shutdown always accepts and waits for calls, until `shutdown.grace` expires"),
    (
        "concurrency-limit",
        "as in Spring Boot, the `pool` keys apply unless virtual threads are enabled",
    ),
    ("pool.core-size", VIRTUAL_THREADS),
    ("pool.max-size", VIRTUAL_THREADS),
];
const VIRTUAL_THREADS: &str =
    "as in Spring Boot, `simple.concurrency-limit` applies instead if virtual threads are enabled";

/// Returns an entry in `Layer::Spring` for each setting that a Spring Boot key determines.
pub(super) fn translate_keys(index: &Index) -> Vec<Entry> {
    let mut translator = Translator { index, entries: Vec::new() };
    let has_virtual_threads = translator
        .find_value("spring.threads.virtual.enabled")
        .is_some_and(|(_, value)| parse_bool(&value) == Ok(true));

    for ((prefix, name), pool_keys) in
        EXECUTORS.into_iter().zip([EXECUTION_POOL_KEYS, SCHEDULING_POOL_KEYS])
    {
        let mut translate_key = |suffix: &str, key: &str| {
            translator
                .add_setting(&format!("{prefix}.{suffix}"), &format!("executors.{name}.{key}"))
        };
        translate_key("thread-name-prefix", "thread_name_prefix");
        let mut has_pool_keys = false;
        for (suffix, key) in pool_keys.iter().filter(|_| !has_virtual_threads) {
            has_pool_keys |= translate_key(suffix, key);
        }
        if !has_pool_keys {
            translate_key("simple.concurrency-limit", "max_size");
        }
    }
    translator.add_setting("spring.mvc.async.request-timeout", "web.timeout");

    // One grace period covers both executors. An invalid value is selected, so that it is reported.
    let periods =
        EXECUTORS.map(|(prefix, _)| format!("{prefix}.shutdown.await-termination-period"));
    let longest = periods.iter().max_by_key(|key| {
        translator.find_value(key).map(|(_, value)| parse_duration(&value).map_err(drop))
    });
    if let Some(key) = longest {
        translator.add_setting(key, "shutdown.grace");
    }
    translator.entries
}

struct Translator<'a> {
    index: &'a Index,
    entries: Vec<Entry>,
}

impl<'a> Translator<'a> {
    /// As in Spring Boot, an empty value leaves the key unset. An invalid placeholder stays in the
    /// value, and is reported when the setting is read.
    fn find_value(&self, key: &str) -> Option<(&'a Entry, String)> {
        let entry = self.index.find_entry(key)?;
        let value = self.index.resolve_entry(entry).unwrap_or_else(|_| entry.value.clone());
        Some((entry, value.trim().to_owned())).filter(|(_, value)| !value.is_empty())
    }

    /// Returns whether `spring_key` is set.
    fn add_setting(&mut self, spring_key: &str, key: &str) -> bool {
        let Some((source, value)) = self.find_value(spring_key) else { return false };
        let is_negative = value.strip_prefix('-').is_some_and(|it| parse_duration(it).is_ok());
        let is_zero = parse_duration(&value).is_ok_and(|duration| duration.is_zero());
        let value = match spring_key.rsplit('.').next() {
            Some("concurrency-limit") if is_negative => return true,
            Some("queue-capacity") if is_negative => "0",
            Some("request-timeout") if is_negative || is_zero => "none",
            _ => &source.value,
        };
        let (path, origin) = (split_key(key), source.origin.clone());
        self.entries.push(Entry::new(path, value.into(), Layer::Spring, origin, Owner::Springtide));
        true
    }
}

/// Returns one warning for each unused key under `PREFIXES`, however many layers set it.
pub(super) fn list_ignored_keys(index: &Index) -> Vec<String> {
    let prefixes = PREFIXES.map(normalize_key);
    let mut reported = HashSet::new();
    let warnings = index.entries.iter().filter(|entry| !entry.is_used()).filter_map(|entry| {
        let key = normalize_key(&entry.path.concat());
        // The items of a list count as one key.
        let key = key.trim_end_matches(|c: char| c.is_ascii_digit());
        let has_prefix = prefixes.iter().any(|it| key.len() > it.len() && key.starts_with(it));
        if !has_prefix || !reported.insert(key.to_owned()) {
            return None;
        }
        let reason = REASONS.iter().find(|(part, _)| key.contains(&normalize_key(part)));
        let reason = reason.map(|(_, reason)| format!("; {reason}")).unwrap_or_default();
        Some(format!("{entry} has no effect in Springtide{reason}"))
    });
    warnings.collect()
}
