//! A parsed document, and its conversion to keys and values.

use std::collections::{BTreeMap, HashMap};

use crate::config::entry::Syntax;
use crate::config::key::{MAX_DEPTH, format_index, is_index, parse_index, split_key};

/// Bounds a file's size in memory after its aliases and nested keys are expanded.
const MAX_EXPANDED_BYTES: usize = 64 << 20;

#[derive(Clone)]
pub(super) enum Node {
    Scalar(String, Syntax),
    List(Vec<Node>),
    Table(Vec<(String, Node)>),
}

impl Node {
    /// Returns the approximate size in memory, and the number of levels.
    pub(super) fn measure_size(&self) -> (usize, usize) {
        let add_child = |(bytes, depth): (usize, usize), (key, child): (&str, &Self)| {
            let (child_bytes, child_depth) = child.measure_size();
            (bytes + key.len() + child_bytes, depth.max(child_depth + 1))
        };
        let empty = (size_of::<(String, Self)>(), 0);
        match self {
            Self::Scalar(text, _) => (empty.0 + text.len(), 0),
            Self::List(items) => items.iter().map(|item| ("", item)).fold(empty, add_child),
            Self::Table(pairs) => {
                pairs.iter().map(|(key, value)| (key.as_str(), value)).fold(empty, add_child)
            }
        }
    }
}

pub(in crate::config) struct Leaf {
    /// Never empty.
    pub(in crate::config) path: Vec<String>,
    pub(in crate::config) value: String,
    pub(in crate::config) syntax: Syntax,
}

/// Enforces `MAX_EXPANDED_BYTES` and `MAX_DEPTH`.
#[derive(Default)]
pub(super) struct SizeLimiter {
    total_bytes: usize,
}

impl SizeLimiter {
    pub(super) fn add_value(&mut self, bytes: usize, depth: usize) -> Result<(), String> {
        self.total_bytes += bytes;
        if depth > MAX_DEPTH {
            Err(format!("keys are nested more than {MAX_DEPTH} levels deep"))
        } else if self.total_bytes > MAX_EXPANDED_BYTES {
            Err(format!("its keys and aliases expand to over {} MiB", MAX_EXPANDED_BYTES >> 20))
        } else {
            Ok(())
        }
    }
}

pub(super) fn flatten_documents(roots: Vec<Node>) -> Result<Vec<Vec<Leaf>>, String> {
    let mut limiter = SizeLimiter::default();
    let flatten_document = |root| {
        if !matches!(root, Node::Table(_) | Node::Scalar(_, Syntax::Null)) {
            return Err("a document must consist of keys and values, as in `key: value`".into());
        }
        let mut leaves = Vec::new();
        flatten_node(root, &mut Vec::new(), &mut leaves, &mut limiter)?;
        leaves.extend(join_lists(&leaves));
        Ok(leaves)
    };
    roots.into_iter().map(flatten_document).collect()
}

/// `a.b: 1` is equivalent to `b` nested in `a`.
fn flatten_node(
    node: Node,
    path: &mut Vec<String>,
    leaves: &mut Vec<Leaf>,
    limiter: &mut SizeLimiter,
) -> Result<(), String> {
    let path_bytes = path.iter().map(|segment| size_of::<String>() + segment.len()).sum();
    limiter.add_value(path_bytes, path.len())?;
    let (value, syntax) = match node {
        Node::Scalar(text, syntax) => (text, syntax),
        Node::List(items) if items.is_empty() => (String::new(), Syntax::List),
        Node::Table(pairs) if pairs.is_empty() => (String::new(), Syntax::Null),
        Node::List(items) => {
            let pairs = items.into_iter().enumerate().map(|(i, item)| (format_index(i), item));
            return flatten_node(Node::Table(pairs.collect()), path, leaves, limiter);
        }
        Node::Table(pairs) => {
            let depth = path.len();
            for (key, child) in pairs {
                path.extend(split_key(&key));
                flatten_node(child, path, leaves, limiter)?;
                path.truncate(depth);
            }
            return Ok(());
        }
    };
    if !path.is_empty() {
        leaves.push(Leaf { path: path.clone(), value, syntax });
    }
    Ok(())
}

/// Returns one leaf for each list of scalars, so that `[a, b]` is equivalent to `a,b`.
fn join_lists(leaves: &[Leaf]) -> Vec<Leaf> {
    let mut lists = HashMap::<_, BTreeMap<_, _>>::new();
    for Leaf { path, value, .. } in leaves {
        // A top-level key such as `[0]` belongs to no list.
        if let [parent @ .., last] = &path[..]
            && !parent.is_empty()
            && is_index(last)
        {
            lists.entry(parent).or_default().insert(parse_index(last), value.as_str());
        }
    }
    let joined = lists.into_iter().map(|(path, items)| {
        let value = items.into_values().collect::<Vec<_>>().join(",");
        Leaf { path: path.to_vec(), value, syntax: Syntax::List }
    });
    let mut joined: Vec<_> = joined.collect();
    joined.sort_by(|left, right| left.path.cmp(&right.path));
    joined
}
