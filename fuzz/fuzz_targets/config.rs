//! Loading any configuration never panics, every format preserves a value, and a profile expression
//! agrees with a second evaluator.
#![no_main]

// Including the modules avoids an instrumented build of tokio and the rest of the runtime.
#[allow(dead_code, unused_imports)]
#[path = "../../async-runtime/src/config/mod.rs"]
mod config;
#[path = "../../async-runtime/src/names.rs"]
mod names;

/// Replaces the runtime's module, for `Handle::get_config`, which this target does not call.
mod context {
    pub trait Extension {}
    pub struct Handle;

    impl Handle {
        pub fn get_extension<E>(&self) -> Option<std::sync::Arc<E>> {
            None
        }
    }
}

/// Replaces the runtime's module, to discard the warnings.
mod report {
    pub enum Severity {
        Warning,
        Error,
    }

    impl Severity {
        pub fn write(self, _: &dyn std::fmt::Display) {}
    }
}

use std::collections::BTreeMap;
use std::{env, fs, process};

use config::{Settings, Sources, values};
use serde_json::Value;

const EXTENSIONS: [&str; 3] = ["yml", "properties", "toml"];
const ACTIVE_PROFILES: [&str; 2] = ["a", "prod"];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&selector, bytes)) = input.split_first() else { return };
    let extension = EXTENSIONS[usize::from(selector) % EXTENSIONS.len()];
    match (selector / 3 % 4, str::from_utf8(bytes)) {
        (0, Ok(text)) => check_round_trip(extension, text),
        (1, Ok(text)) => check_profile_expression(text),
        (2, Ok(text)) => read_settings(&create_variables(text)),
        _ => with_file(extension, bytes, read_settings),
    }
});

fn with_file<R>(extension: &str, bytes: &[u8], read: impl FnOnce(&Sources) -> R) -> R {
    let path = env::temp_dir().join(format!("application-fuzz{}.{extension}", process::id()));
    fs::write(&path, bytes).unwrap();
    let result = read(&Sources { files: vec![path.clone()], ..create_variables("") });
    fs::remove_file(path).unwrap();
    result
}

/// Reads each line of `text` as `NAME=value`.
fn create_variables(text: &str) -> Sources {
    let pairs = text.lines().filter_map(|line| line.split_once('='));
    let variables = pairs.map(|(name, value)| (name.into(), value.into())).collect();
    Sources { environment: Some(variables), ..Sources::default() }
}

fn read_settings(sources: &Sources) {
    let _ = sources.get_config::<Value>("");
    let _ = sources.get_config::<BTreeMap<String, Option<Vec<u8>>>>("a");
    if let Ok(settings) = Settings::load(sources.clone()) {
        for (name, _) in settings.list_names("executors") {
            let section = settings.get_section("executors", &name, &name);
            section.get(&["max_size"], None, values::parse_count::<usize>);
        }
        settings.get_section("web", "", &"web").get(&["timeout"], None, values::parse_duration);
        settings.into_errors();
    }
}

fn check_round_trip(extension: &str, value: &str) {
    // The YAML loader reserves this noncharacter.
    if value.contains('\u{fdd0}') {
        return;
    }
    let escaped = value.replace("${", r"\${");
    let escape_character = |character: char| match character {
        '!'..='~' if !matches!(character, '"' | '\\') => character.to_string(),
        // Java escapes UTF-16 code units.
        _ if extension == "properties" => {
            character.encode_utf16(&mut [0; 2]).iter().map(|it| format!(r"\u{it:04x}")).collect()
        }
        ' ' => character.to_string(),
        _ => format!(r"\U{:08x}", u32::from(character)),
    };
    let escaped: String = escaped.chars().map(escape_character).collect();
    let document = match extension {
        "yml" => format!("app:\n  key: \"{escaped}\""),
        "toml" => format!("[app]\nkey = \"{escaped}\""),
        _ => format!("app.key={escaped}"),
    };
    let actual = with_file(extension, document.as_bytes(), |it| it.get_config::<String>("app.key"));
    assert_eq!(actual.as_deref(), Ok(value));
}

fn check_profile_expression(expression: &str) {
    // These are lists, placeholders, or possibly beyond the limit on nesting.
    if expression.contains([',', '$']) || expression.matches(['(', '!']).count() > 64 {
        return;
    }
    let document = b"spring.config.activate.on-profile=${expression}\nis-active=true";
    let actual = with_file("properties", document, |sources| {
        let mut sources = sources.clone();
        sources.profiles = Some(ACTIVE_PROFILES.map(String::from).into());
        sources.properties.push(("expression".into(), expression.into()));
        sources.get_config::<Option<bool>>("is-active")
    });
    assert_eq!(actual.ok().map(|flag| flag.is_some()), evaluate_by_rewriting(expression));
}

/// Replaces each name with `1` or `0`, and then each innermost group with its value.
fn evaluate_by_rewriting(expression: &str) -> Option<bool> {
    let is_separator = |it: char| it.is_whitespace() || "()!&|".contains(it);
    let mut symbols = String::new();
    for part in expression.split_inclusive(is_separator) {
        let name = part.trim_end_matches(is_separator);
        if !name.is_empty() {
            symbols.push(if ACTIVE_PROFILES.contains(&name) { '1' } else { '0' });
        }
        symbols.push_str(part[name.len()..].trim());
    }
    if symbols.is_empty() {
        return Some(true);
    }
    while let Some(end) = symbols.find(')') {
        let start = symbols[..end].rfind('(')?;
        let value = evaluate_group(&symbols[start + 1..end])?;
        symbols.replace_range(start..=end, if value { "1" } else { "0" });
    }
    evaluate_group(&symbols)
}

fn evaluate_group(symbols: &str) -> Option<bool> {
    let is_conjunction = symbols.contains('&');
    let operands = symbols.split(if is_conjunction { '&' } else { '|' }).map(|operand| {
        match &*operand.replace("!!", "") {
            "1" | "!0" if !operand.ends_with('!') => Some(true),
            "0" | "!1" if !operand.ends_with('!') => Some(false),
            _ => None,
        }
    });
    let operands: Vec<_> = operands.collect::<Option<_>>()?;
    Some(if is_conjunction { !operands.contains(&false) } else { operands.contains(&true) })
}
