//! Parses TOML, YAML and `.properties` into flat documents.
//!
//! An error names a line but never quotes it, since it may contain a secret.

mod properties;
mod surrogates;
mod tree;
mod yaml;

use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};

pub(super) use self::tree::Leaf;
use self::tree::{Node, flatten_documents};
use super::entry::Syntax;

/// In ascending precedence, for files that differ only in their extension.
pub(super) const EXTENSIONS: [(&str, Format); 4] = [
    ("toml", Format::Toml),
    ("yaml", Format::Yaml),
    ("yml", Format::Yaml),
    ("properties", Format::Properties),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    Toml,
    Yaml,
    Properties,
}

impl Format {
    pub(super) fn parse_documents(self, bytes: &[u8]) -> Result<Vec<Vec<Leaf>>, String> {
        // A byte-order mark is removed, and can select UTF-16.
        let text = match UTF_8.decode(bytes) {
            (text, _, false) => text,
            // Java's own encoding for this format is Latin-1.
            _ if self == Self::Properties && Encoding::for_bom(bytes).is_none() => {
                WINDOWS_1252.decode(bytes).0
            }
            _ => return Err("the file is not valid UTF-8; save it in that encoding".into()),
        };
        if text.contains('\0') {
            return Err("the file contains NUL characters; save it as UTF-8".into());
        }
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        match self {
            Self::Toml => flatten_documents(vec![parse_toml(&text)?]),
            Self::Yaml => flatten_documents(yaml::parse_documents(&text)?),
            Self::Properties => flatten_documents(properties::parse_documents(&text)?),
        }
    }
}

/// JSON is a subset of YAML, except for its escapes of surrogate pairs.
pub(super) fn parse_json(text: &str) -> Result<Vec<Vec<Leaf>>, String> {
    flatten_documents(yaml::parse_documents(&surrogates::decode_surrogate_pairs(text))?)
}

fn parse_toml(text: &str) -> Result<Node, String> {
    let table = text.parse::<toml::Table>().map_err(|error| {
        let offset = error.span().map_or(0, |span| span.start);
        let line_number = text.get(..offset).unwrap_or(text).split('\n').count();
        format!("invalid TOML at line {line_number}: {}", error.message())
    })?;
    Ok(convert_toml(table.into()))
}

fn convert_toml(value: toml::Value) -> Node {
    let text = match value {
        toml::Value::Table(table) => {
            let pairs = table.into_iter().map(|(key, value)| (key, convert_toml(value)));
            return Node::Table(pairs.collect());
        }
        toml::Value::Array(items) => {
            return Node::List(items.into_iter().map(convert_toml).collect());
        }
        toml::Value::String(text) => return Node::Scalar(text, Syntax::Quoted),
        toml::Value::Integer(number) => number.to_string(),
        toml::Value::Float(number) => number.to_string(),
        toml::Value::Boolean(flag) => flag.to_string(),
        toml::Value::Datetime(time) => time.to_string(),
    };
    Node::Scalar(text, Syntax::Plain)
}
