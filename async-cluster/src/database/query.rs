//! A statement with its parameters, written once for both databases where their SQL allows it.
//!
//! | Placeholder | Expands to |
//! |---|---|
//! | `{now}` | The database's clock, in milliseconds since 1970 |
//! | `{greatest}` | The function that returns its largest argument |
//! | `{input}` | A relation named `input`, made of the query's columns |
//! | `{in_input}` | A test for membership in the first of those columns |
//! | `{namespace}` | The namespace's name |
//! | `{{}` | `{` |
//! | Any other `{name}` | The namespace's table of that name |

use std::fmt::Write;

use super::namespace::Namespace;

/// A kind of database. See [`render_schema`](crate::render_schema).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Dialect {
    /// SQLite.
    Sqlite,
    /// PostgreSQL.
    Postgres,
}

#[derive(Clone, Copy)]
pub(crate) enum Parameter<'a> {
    Boolean(bool),
    Integer(Option<i64>),
    Text(Option<&'a str>),
    /// See [`Query::add_utf8_column`].
    Utf8(Option<&'a str>),
}

macro_rules! impl_from {
    ($($source:ty => |$value:ident| $parameter:expr,)*) => {$(
        impl<'a> From<$source> for Parameter<'a> {
            fn from($value: $source) -> Self {
                $parameter
            }
        }
    )*};
}

impl_from! {
    bool => |value| Self::Boolean(value),
    i64 => |value| Self::Integer(Some(value)),
    usize => |value| Self::Integer(Some(i64::try_from(value).unwrap_or(i64::MAX))),
    Option<i64> => |value| Self::Integer(value),
    &'a str => |value| Self::Text(Some(value)),
    Option<&'a str> => |value| Self::Text(value),
}

/// One column of `{input}`.
pub(super) type Column<'a> = (&'static str, Values<'a>);

pub(super) enum Values<'a> {
    Integer(Vec<Option<i64>>),
    Text(Vec<Option<&'a str>>),
    Utf8(Vec<Option<&'a str>>),
}

impl<'a> Values<'a> {
    fn len(&self) -> usize {
        match self {
            Self::Integer(values) => values.len(),
            Self::Text(values) | Self::Utf8(values) => values.len(),
        }
    }

    fn get_first(&self) -> Parameter<'a> {
        match self {
            Self::Integer(values) => Parameter::Integer(values[0]),
            Self::Text(values) => Parameter::Text(values[0]),
            Self::Utf8(values) => Parameter::Utf8(values[0]),
        }
    }
}

pub(crate) struct Query<'a> {
    template: &'a str,
    parameters: Vec<Parameter<'a>>,
    columns: Vec<Column<'a>>,
}

impl<'a> Query<'a> {
    pub(crate) fn new(template: &'a str) -> Self {
        Self { template, parameters: Vec::new(), columns: Vec::new() }
    }

    /// Binds the next of `$1`, `$2`, ...
    pub(crate) fn bind(mut self, parameter: impl Into<Parameter<'a>>) -> Self {
        self.parameters.push(parameter.into());
        self
    }

    pub(crate) fn add_integer_column(
        mut self,
        name: &'static str,
        values: impl Iterator<Item = impl Into<Option<i64>>>,
    ) -> Self {
        self.columns.push((name, Values::Integer(values.map(Into::into).collect())));
        self
    }

    pub(crate) fn add_text_column(
        mut self,
        name: &'static str,
        values: impl Iterator<Item = impl Into<Option<&'a str>>>,
    ) -> Self {
        self.columns.push((name, Values::Text(values.map(Into::into).collect())));
        self
    }

    /// For text from the application. PostgreSQL stores it as `bytea`, so that the server's
    /// encoding cannot reject it. It is read back as `Vec<u8>` from both databases.
    pub(crate) fn add_utf8_column(
        mut self,
        name: &'static str,
        values: impl Iterator<Item = impl Into<Option<&'a str>>>,
    ) -> Self {
        self.columns.push((name, Values::Utf8(values.map(Into::into).collect())));
        self
    }

    /// One row is bound as scalars, which are faster to parse and plan.
    fn has_single_row(&self) -> bool {
        self.columns.first().is_some_and(|(_, values)| values.len() == 1)
    }

    pub(super) fn list_scalars(&self) -> impl Iterator<Item = Parameter<'a>> {
        let columns = self.columns.iter().filter(|_| self.has_single_row());
        self.parameters.iter().copied().chain(columns.map(|(_, values)| values.get_first()))
    }

    /// They are bound after the scalars.
    pub(super) fn get_arrays(&self) -> &[Column<'a>] {
        if self.has_single_row() { &[] } else { &self.columns }
    }

    pub(crate) fn render(&self, dialect: Dialect, namespace: &Namespace) -> String {
        let mut sql = String::with_capacity(self.template.len() * 2);
        let mut rest = self.template;
        while let Some((literal, tail)) = rest.split_once('{') {
            let (placeholder, tail) = tail.split_once('}').expect("placeholders are closed");
            sql.push_str(literal);
            self.expand(&mut sql, placeholder, dialect, namespace)
                .expect("writing to a `String` cannot fail");
            rest = tail;
        }
        sql + rest
    }

    fn expand(
        &self,
        sql: &mut String,
        placeholder: &str,
        dialect: Dialect,
        namespace: &Namespace,
    ) -> std::fmt::Result {
        let (has_clock_table, namespace) = (namespace.has_clock_table, namespace.as_str());
        let first = self.parameters.len() + 1;
        let join_columns = |format: &dyn Fn(usize, &str) -> String| {
            let columns = self.columns.iter().enumerate();
            columns.map(|(index, (name, _))| format(index, name)).collect::<Vec<_>>().join(", ")
        };
        match (placeholder, dialect) {
            ("{", _) => sql.write_str("{"),
            ("namespace", _) => sql.write_str(namespace),
            ("now", _) if has_clock_table => write!(sql, "(SELECT millis FROM {namespace}_clock)"),
            ("now", Dialect::Sqlite) => {
                sql.write_str("CAST(round(unixepoch('subsec') * 1000) AS INTEGER)")
            }
            ("now", Dialect::Postgres) => {
                sql.write_str("floor(date_part('epoch', statement_timestamp()) * 1000)::bigint")
            }
            ("greatest", Dialect::Sqlite) => sql.write_str("max"),
            ("greatest", Dialect::Postgres) => sql.write_str("greatest"),
            ("input", _) if self.has_single_row() => {
                let columns = join_columns(&|index, name| format!("${} AS {name}", first + index));
                write!(sql, "(SELECT {columns}) AS input")
            }
            ("in_input", _) if self.has_single_row() => write!(sql, "= ${first}"),
            // SQLite has no arrays, so it receives one JSON array of rows. `OFFSET` keeps the inner
            // query from being flattened, which would render and parse a row again for each column.
            ("input", Dialect::Sqlite) => {
                let columns = join_columns(&|index, name| format!("value ->> {index} AS {name}"));
                let rows = format!("SELECT jsonb(value) AS value FROM json_each(${first})");
                write!(sql, "(SELECT {columns} FROM ({rows} LIMIT -1 OFFSET 0)) AS input")
            }
            ("input", Dialect::Postgres) => {
                let arrays = join_columns(&|index, _| format!("${}", first + index));
                let names = join_columns(&|_, name| name.to_owned());
                write!(sql, "unnest({arrays}) AS input ({names})")
            }
            ("in_input", Dialect::Sqlite) => {
                write!(sql, "IN (SELECT value ->> 0 FROM json_each(${first}))")
            }
            ("in_input", Dialect::Postgres) => write!(sql, "= ANY(${first})"),
            (table, Dialect::Sqlite) => write!(sql, "{namespace}_{table}"),
            // With the prefix, no table hides one of the application's on a `search_path`.
            (table, Dialect::Postgres) => write!(sql, "\"{namespace}\".springtide_{table}"),
        }
    }

    /// The parameter that `{input}` reads on SQLite.
    #[cfg(feature = "sqlite")]
    pub(super) fn encode_rows(&self) -> Option<String> {
        #[derive(serde::Serialize)]
        #[serde(untagged)]
        enum Cell<'a> {
            Integer(Option<i64>),
            Text(Option<&'a str>),
        }

        let row_count = self.get_arrays().first()?.1.len();
        let get_row = |index: usize| {
            let cells = self.columns.iter().map(|(_, values)| match values {
                Values::Integer(values) => Cell::Integer(values[index]),
                Values::Text(values) | Values::Utf8(values) => Cell::Text(values[index]),
            });
            cells.collect::<Vec<_>>()
        };
        let rows: Vec<_> = (0..row_count).map(get_row).collect();
        Some(serde_json::to_string(&rows).expect("integers and strings are valid JSON"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_input_columns_after_parameters() {
        let query = Query::new("SELECT $1 FROM {input}, {calls}")
            .bind(true)
            .add_text_column("id", ["a", "b"].into_iter())
            .add_integer_column("count", [1, 2].into_iter());
        let namespace = Namespace::parse("shop").unwrap();
        assert_eq!(
            query.render(Dialect::Postgres, &namespace),
            r#"SELECT $1 FROM unnest($2, $3) AS input (id, count), "shop".springtide_calls"#
        );
        assert_eq!(
            query.render(Dialect::Sqlite, &namespace),
            "SELECT $1 FROM (SELECT value ->> 0 AS id, value ->> 1 AS count FROM \
             (SELECT jsonb(value) AS value FROM json_each($2) LIMIT -1 OFFSET 0)) AS input, shop_calls"
        );
    }
}
