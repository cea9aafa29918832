//! The name that separates one cluster's objects from everything else in a database.

use std::sync::Arc;

use springtide::cluster::ClusterError;

use super::error::create_setup_error;

const DEFAULT_NAME: &str = "springtide";
const MAX_NAME_LENGTH: usize = 40;

/// A schema on PostgreSQL, a table name prefix on SQLite. It is safe to interpolate into SQL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Namespace {
    name: Arc<str>,
    /// False if the application named no namespace.
    pub(crate) is_explicit: bool,
    /// Whether `{now}` reads a test's clock from a table.
    pub(crate) has_clock_table: bool,
}

impl Default for Namespace {
    fn default() -> Self {
        Self { name: DEFAULT_NAME.into(), is_explicit: false, has_clock_table: false }
    }
}

impl Namespace {
    /// Upper case is refused because SQLite would treat `Shop` and `shop` as one namespace.
    pub(crate) fn parse(name: &str) -> Result<Self, ClusterError> {
        let is_valid = name.len() <= MAX_NAME_LENGTH
            && name.starts_with(|first: char| first.is_ascii_lowercase())
            && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
            && !["pg_", "sqlite"].iter().any(|reserved| name.starts_with(reserved));
        if !is_valid {
            return Err(create_setup_error(format_args!(
                "`namespace` must have 1 to {MAX_NAME_LENGTH} characters from a-z, 0-9 and `_`, \
                 start with a letter, and not start with `pg_` or `sqlite`"
            )));
        }
        Ok(Self { name: name.into(), is_explicit: true, has_clock_table: false })
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.name
    }

    pub(crate) fn is_default(&self) -> bool {
        *self.name == *DEFAULT_NAME
    }

    /// The PostgreSQL channel on which new calls are announced.
    pub(crate) fn format_channel(&self) -> String {
        format!("springtide_{}", self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn accepts_only_plain_identifiers() {
        for name in ["shop", "user", "a1_b", &"n".repeat(40)] {
            assert_eq!(Namespace::parse(name).unwrap().as_str(), name);
        }
        for name in ["", "Shop", "1a", "a-b", "a\"b", "ü", "pg_x", "sqlite", &"n".repeat(41)] {
            assert!(Namespace::parse(name).is_err(), "{name}");
        }
    }
}
