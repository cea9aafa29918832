//! The arguments of an attribute: `#[attribute("positional", key = "value", flag)]`.

pub(crate) mod check;
mod parse;
mod spelling;

use proc_macro2::Span;
use quote::ToTokens;
use syn::{Expr, LitStr, Path};

use crate::errors::Errors;

/// The options that an attribute accepts, besides `crate = path`, which all accept.
pub(crate) struct Grammar {
    pub(crate) attribute: &'static str,
    /// The option that a string without a key sets.
    pub(crate) positional: Option<&'static str>,
    pub(crate) options: &'static [(&'static str, ValueKind)],
}

/// The kind of value that an option takes.
#[derive(Clone, Copy)]
pub(crate) enum ValueKind {
    /// A string or an integer, or a `${placeholder}` that is checked at start-up instead.
    Configurable(check::Check),
    /// A string or an integer that configuration cannot supply.
    Fixed(check::Check),
    /// `key`, `key = true` or `key = false`.
    Flag,
    /// `["a", "b"]`, or one string.
    List,
    Expression,
    Path,
}

enum Value {
    Text(LitStr),
    Flag(bool),
    List(Vec<LitStr>),
    Expression(Box<Expr>),
    Path(Path),
    /// An invalid value that was reported. The option counts as present, to avoid follow-up errors.
    Invalid,
}

struct Entry {
    name: &'static str,
    key: Span,
    /// Whether `name` is only a correction of the key that was written.
    is_misspelt: bool,
    value: Value,
}

/// The parsed options. Each is valid in isolation.
#[derive(Default)]
pub(crate) struct Options {
    entries: Vec<Entry>,
    /// Whether a key failed to parse, so that any option may have been intended.
    has_invalid_key: bool,
}

impl Options {
    fn find_entry(&self, name: &str) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.name == name)
    }

    fn get_value(&self, name: &str) -> Option<&Value> {
        self.find_entry(name).map(|entry| &entry.value)
    }

    /// The options in the order written, each with the span of its key.
    pub(crate) fn iter_keys(&self) -> impl Iterator<Item = (&'static str, Span)> {
        self.entries.iter().map(|entry| (entry.name, entry.key))
    }

    /// Returns the span of the option's key, unless it is absent or set to `false`.
    pub(crate) fn get_key_span(&self, name: &str) -> Option<Span> {
        let entry = self.find_entry(name)?;
        (!matches!(entry.value, Value::Flag(false))).then_some(entry.key)
    }

    /// Whether the option is definitely absent: it is not set, and every key was parsed.
    pub(crate) fn is_absent(&self, name: &str) -> bool {
        !self.has_invalid_key && self.get_key_span(name).is_none()
    }

    pub(crate) fn get_text(&self, name: &str) -> Option<&LitStr> {
        match self.get_value(name)? {
            Value::Text(text) => Some(text),
            _ => None,
        }
    }

    pub(crate) fn is_enabled(&self, name: &str) -> bool {
        matches!(self.get_value(name), Some(Value::Flag(true)))
    }

    pub(crate) fn get_list(&self, name: &str) -> &[LitStr] {
        match self.get_value(name) {
            Some(Value::List(items)) => items,
            _ => &[],
        }
    }

    pub(crate) fn get_expression(&self, name: &str) -> Option<&Expr> {
        match self.get_value(name)? {
            Value::Expression(expression) => Some(expression),
            _ => None,
        }
    }

    pub(crate) fn get_path(&self, name: &str) -> Option<&Path> {
        match self.get_value(name)? {
            Value::Path(path) => Some(path),
            _ => None,
        }
    }

    /// Reports `option` if it is set without `required`. `example` shows how to set `required`.
    pub(crate) fn check_requires(
        &self,
        option: &str,
        required: &str,
        example: &str,
        errors: &mut Errors,
    ) {
        if let Some(key) = self.get_key_span(option)
            && self.is_absent(required)
        {
            errors.add_at_span(
                key,
                format!("`{option}` has no effect without `{required}`; add `{example}` or remove `{option}`"),
            );
        }
    }

    /// Reports each of `options` that is set without any of `required`.
    pub(crate) fn check_requires_any(
        &self,
        options: &[&str],
        required: &[&str],
        example: &str,
        errors: &mut Errors,
    ) {
        if required.iter().all(|name| self.is_absent(name)) {
            let (last, others) = required.split_last().expect("an option is required");
            let required = format!("{}` or `{last}", others.join("`, `"));
            for option in options {
                self.check_requires(option, &required, example, errors);
            }
        }
    }

    /// Reports the retry options that are set without a retry.
    pub(crate) fn check_retry_options(&self, errors: &mut Errors) {
        let options = ["backoff", "max_backoff", "multiplier", "retry_if"];
        self.check_requires_any(&options, &["retry", "retry_for"], "retry = 3", errors);
    }

    /// Moves every option except those in `keep` to `shared`, which collects the options of stacked
    /// attributes. They may repeat an option, but only with the same value.
    pub(crate) fn move_shared_options(
        &mut self,
        keep: &[&str],
        shared: &mut Self,
        errors: &mut Errors,
    ) {
        shared.has_invalid_key |= self.has_invalid_key;
        for entry in self.entries.extract_if(.., |entry| !keep.contains(&entry.name)) {
            let is_consistent = match (shared.get_value(entry.name), &entry.value) {
                (None, _) => {
                    shared.entries.push(entry);
                    continue;
                }
                (Some(Value::Text(first)), Value::Text(second)) => first.value() == second.value(),
                (Some(Value::Flag(first)), Value::Flag(second)) => first == second,
                (Some(Value::Expression(first)), Value::Expression(second)) => {
                    first.to_token_stream().to_string() == second.to_token_stream().to_string()
                }
                _ => true,
            };
            if !is_consistent {
                errors.add_at_span(
                    entry.key,
                    format!(
                        "stacked attributes define one job, and an earlier one sets a different `{}`; keep one of the two",
                        entry.name
                    ),
                );
            }
        }
    }
}
