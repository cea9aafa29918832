//! Java's `.properties` format, with Spring Boot's `#---` between documents.

use std::collections::BTreeMap;
use std::mem;

use java_properties::{LineContent, PropertiesIter};

use super::surrogates::decode_surrogate_pairs;
use super::tree::Node;
use crate::config::entry::Syntax;

pub(super) fn parse_documents(text: &str) -> Result<Vec<Node>, String> {
    // Without the final newline, the parser drops a last line that ends in a backslash.
    let text = decode_surrogate_pairs(text) + "\n";
    let lines: Vec<_> = text.lines().collect();
    let (mut documents, mut pairs) = (Vec::new(), BTreeMap::new());
    for result in PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8) {
        match result.map(|line| (line.line_number(), line.consume_content())) {
            // A repeated key replaces the earlier one, as in Java.
            Ok((_, LineContent::KVPair(key, value))) => {
                pairs.insert(key, Node::Scalar(value, Syntax::Plain));
            }
            Ok((line_number, _)) if is_separator(&lines, line_number - 1) => {
                documents.push(mem::take(&mut pairs));
            }
            Ok(_) => {}
            Err(error) => {
                // Unlike Java, the parser decodes escapes in comments, such as `# C:\users`.
                let line = error.line_number().and_then(|number| lines.get(number - 1));
                if !line.is_some_and(|line| line.trim_start().starts_with(['#', '!'])) {
                    return Err(format!("{error}; write a backslash as `\\\\`"));
                }
            }
        }
    }
    documents.push(pairs);
    Ok(documents.into_iter().map(|pairs| Node::Table(pairs.into_iter().collect())).collect())
}

/// As in Spring Boot, a `#---` next to another comment is part of that comment.
fn is_separator(lines: &[&str], index: usize) -> bool {
    let Some(prefix @ ("#" | "!")) = lines[index].trim_end().strip_suffix("---") else {
        return false;
    };
    let adjacent = [index.wrapping_sub(1), index + 1].map(|index| lines.get(index));
    !adjacent.into_iter().flatten().any(|line| line.trim_start().starts_with(prefix))
}
