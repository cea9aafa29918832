//! Builds documents from the YAML parser's events.
//!
//! Scalars keep their text. The parser's own loader would read `zone: +0530` as the number 530.

use std::collections::{HashMap, HashSet};
use std::str::Chars;

use yaml_rust2::parser::{Event, Parser};
use yaml_rust2::scanner::{ScanError, TScalarStyle};

use super::tree::{Node, SizeLimiter};
use crate::config::entry::Syntax;
use crate::config::key::MAX_DEPTH;

/// Bounds the total size of the texts that are parsed again after correcting a line's indentation.
const MAX_REPARSED_BYTES: usize = 16 << 20;

pub(super) fn parse_documents(text: &str) -> Result<Vec<Node>, String> {
    let mut lines: Vec<_> = text.split_inclusive('\n').map(mask_maven_token).collect();
    let (mut next_index, mut parsed_bytes) = (0, 0);
    loop {
        let text = lines.concat();
        let mut loader = Loader {
            parser: Parser::new_from_str(&text),
            anchors: HashMap::new(),
            limiter: SizeLimiter::default(),
        };
        let error = match loader.read_documents() {
            Ok(documents) => return Ok(documents),
            Err(error) => error,
        };
        let error_index = error.marker().line().saturating_sub(1);
        // Spring Boot's parser accepts any indentation inside brackets and quotes, where it has no
        // meaning. A `]` directly below its key is common.
        let index = match error.info() {
            "invalid indentation" | "invalid indentation in flow construct" => Some(error_index),
            // This error is at the opening quote.
            "invalid indentation in quoted scalar" => Some(next_index.max(error_index + 1)),
            _ => None,
        };
        parsed_bytes += text.len();
        let Some(index) = index.filter(|index| {
            (next_index..lines.len()).contains(index) && parsed_bytes <= MAX_REPARSED_BYTES
        }) else {
            return Err(format_error(&error, lines.get(error_index).map_or("", String::as_str)));
        };
        lines[index].insert_str(0, &" ".repeat(4 * MAX_DEPTH));
        next_index = index + 1;
    }
}

fn format_error(error: &ScanError, line: &str) -> String {
    let value = line.split_once(": ").map_or("", |(_, value)| value.trim());
    let hint = if value.starts_with(['*', '@', '-', '%']) {
        "; quote a value that starts with `*`, `@`, `-` or `%`"
    } else {
        ""
    };
    format!("invalid YAML at line {}: {}{hint}", error.marker().line(), error.info())
}

/// A Unicode noncharacter that replaces a Maven token's first `@` during parsing.
const MASK: &str = "\u{fdd0}";

/// `version: @project.version@` is invalid YAML until Maven filters it, but is common in a source
/// tree. Masking it, unlike quoting it, is reversible inside a multi-line scalar.
fn mask_maven_token(line: &str) -> String {
    match line.split_once('@') {
        Some((before, after)) if before.ends_with(' ') && after.contains('@') => {
            format!("{before}{MASK}{after}")
        }
        _ => line.to_owned(),
    }
}

struct Loader<'a> {
    parser: Parser<Chars<'a>>,
    anchors: HashMap<usize, Node>,
    limiter: SizeLimiter,
}

impl Loader<'_> {
    fn read_documents(&mut self) -> Result<Vec<Node>, ScanError> {
        let mut documents = Vec::new();
        loop {
            match self.parser.next_token()?.0 {
                Event::DocumentStart => documents.extend(self.read_node(0)?),
                Event::StreamEnd => return Ok(documents),
                _ => {}
            }
        }
    }

    /// Returns `None` at the end of the enclosing collection.
    fn read_node(&mut self, depth: usize) -> Result<Option<Node>, ScanError> {
        let (event, marker) = self.parser.next_token()?;
        let create_error = |message: String| ScanError::new_string(marker, message);
        self.limiter.add_value(0, depth).map_err(create_error)?;
        let (node, anchor) = match event {
            Event::Scalar(text, style, anchor, _) => (create_scalar(&text, style), anchor),
            Event::SequenceStart(anchor, _) => {
                let mut items = Vec::new();
                while let Some(item) = self.read_node(depth + 1)? {
                    items.push(item);
                }
                (Node::List(items), anchor)
            }
            Event::MappingStart(anchor, _) => (self.read_table(depth + 1)?, anchor),
            Event::Alias(anchor) => {
                let node = self.anchors.get(&anchor);
                let node = node.ok_or_else(|| create_error("an alias contains itself".into()))?;
                return copy_node(node, depth, &mut self.limiter).map(Some).map_err(create_error);
            }
            _ => return Ok(None),
        };
        if anchor != 0 {
            let copy = copy_node(&node, depth, &mut self.limiter).map_err(create_error)?;
            self.anchors.insert(anchor, copy);
        }
        Ok(Some(node))
    }

    /// Also applies `<<: *defaults`, for the keys that the table does not set.
    fn read_table(&mut self, depth: usize) -> Result<Node, ScanError> {
        let (mut pairs, mut defaults, mut keys) = (Vec::new(), Vec::new(), HashSet::new());
        loop {
            let marker = self.parser.peek()?.1;
            let key = match self.read_node(depth)? {
                None => break,
                Some(Node::Scalar(key, _)) => key,
                Some(_) => {
                    return Err(ScanError::new(marker, "a key is not text; quote `{{..}}` values"));
                }
            };
            match self.read_node(depth)? {
                Some(Node::List(tables)) if key == "<<" => defaults.extend(tables),
                Some(table) if key == "<<" => defaults.push(table),
                Some(value) if keys.insert(key.clone()) => pairs.push((key, value)),
                _ => {
                    let message = format!("the key `{key}` appears twice; remove one");
                    return Err(ScanError::new_string(marker, message));
                }
            }
        }
        for table in defaults {
            if let Node::Table(inherited) = table {
                pairs.extend(inherited.into_iter().filter(|(key, _)| keys.insert(key.clone())));
            }
        }
        Ok(Node::Table(pairs))
    }
}

fn copy_node(node: &Node, depth: usize, limiter: &mut SizeLimiter) -> Result<Node, String> {
    let (bytes, level_count) = node.measure_size();
    limiter.add_value(bytes, depth + level_count).map(|()| node.clone())
}

fn create_scalar(text: &str, style: TScalarStyle) -> Node {
    let text = text.replace(MASK, "@");
    match &*text {
        _ if style != TScalarStyle::Plain => Node::Scalar(text, Syntax::Quoted),
        "" | "~" | "null" | "Null" | "NULL" => Node::Scalar(String::new(), Syntax::Null),
        _ => Node::Scalar(text, Syntax::Plain),
    }
}
