//! Reads variables, and the properties from code, into entries.

use std::env;

use super::entry::{Entry, Layer, Owner};
use super::key::{MAX_DEPTH, normalize_key, split_key};
use super::{file, format, list_sections};

const PREFIX: &str = "SPRINGTIDE_";
const JSON_VARIABLE: &str = "SPRING_APPLICATION_JSON";

pub(super) fn read_process_environment() -> Vec<(String, String)> {
    env::vars_os()
        .map(|(name, value)| (name.to_string_lossy().into(), value.to_string_lossy().into()))
        .collect()
}

pub(super) fn parse_property(key: &str, value: String) -> Entry {
    let path = split_key(key.strip_prefix("springtide.").unwrap_or(key));
    let origin = format!("the property `{key}`");
    let mut entry = Entry::new(path, value, Layer::Code, origin, Owner::Application);
    if list_sections().any(|section| entry.is_in_section(section)) {
        entry.owner = Owner::Springtide;
    }
    entry
}

/// Any variable can supply a placeholder, but only those that start with `PREFIX` are settings.
pub(super) fn parse_variable(name: &str, value: String) -> Result<Vec<Entry>, String> {
    let origin = format!("the variable `{name}`");
    if normalize_key(name) == normalize_key(JSON_VARIABLE) {
        let documents = format::parse_json(&value).map_err(|error| format!("{origin}: {error}"))?;
        let entries = file::create_entries(&origin, file::Role::SpringBoot, documents);
        let entries = entries.into_iter().flatten();
        return Ok(entries.map(|entry| entry.with_layer(Layer::Json)).collect());
    }
    let upper = name.to_ascii_uppercase();
    let rest = upper.strip_prefix(PREFIX).unwrap_or_default();
    // Kubernetes sets variables like these for a service named `springtide-web`.
    let is_injected = rest.contains("_PORT") || rest.contains("_SERVICE_");
    if !is_injected
        && list_sections()
            .any(|section| rest.to_ascii_lowercase().starts_with(&format!("{section}_")))
    {
        return Err(format!(
            "{origin}: names and keys can contain `_`, so the parts are separated by two, as in `SPRINGTIDE__EXECUTORS__MAIL__MAX_SIZE`"
        ));
    }
    let (segments, owner): (Vec<_>, _) = match rest.strip_prefix('_') {
        Some(path) => (path.split("__").collect(), Owner::Springtide),
        None => (name.splitn(MAX_DEPTH, ['_', '.']).collect(), Owner::Application),
    };
    let path = segments.into_iter().filter(|it| !it.is_empty()).map(str::to_lowercase).collect();
    Ok(vec![Entry::new(path, value, Layer::Environment, origin, owner)])
}
