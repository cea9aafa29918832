//! A `serde` deserializer over the entries under one key.
//!
//! Values are text and variables have no structure, so the target type determines both.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;

use serde::de::value::{MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{Deserializer, Error, IntoDeserializer, Visitor};

use super::ConfigError;
use super::entry::{Entry, Layer, Owner, Syntax};
use super::index::{Index, split_list};
use super::key::{format_index, join_key, normalize_key, parse_index, split_key};
use super::values::{parse_bool, parse_duration};

type Result<T> = std::result::Result<T, ConfigError>;

/// An entry, with the segments of its path that are below the current key.
#[derive(Clone, Copy)]
struct Cursor<'a> {
    entry: &'a Entry,
    rest: &'a [String],
}

impl Cursor<'_> {
    fn is_variable(&self) -> bool {
        self.entry.layer == Layer::Environment
    }

    /// Moves past `name`. In a variable it can span segments, as `max_size` does in `APP_MAX_SIZE`.
    fn strip_name(self, name: &str) -> Option<Self> {
        let max_count = self.rest.len().min(if self.is_variable() { usize::MAX } else { 1 });
        let name = normalize_key(name);
        let count = (1..=max_count).find(|&n| normalize_key(&self.rest[..n].concat()) == name)?;
        Some(self.skip_segments(count))
    }

    fn skip_segments(self, count: usize) -> Self {
        Self { rest: &self.rest[count..], ..self }
    }
}

pub(super) struct Subtree<'a> {
    index: &'a Index,
    path: Vec<String>,
    cursors: Vec<Cursor<'a>>,
    /// Replaces the entries' value, for a map's key or an item of a comma-separated list.
    literal: Option<String>,
}

impl<'a> Subtree<'a> {
    pub(super) fn find(index: &'a Index, key: &str) -> Self {
        let path = split_key(key);
        let entries = index.entries.iter().filter(|entry| entry.owner != Owner::Springtide);
        let cursors = entries.filter_map(|entry| {
            let root = Cursor { entry, rest: &entry.path };
            path.iter().try_fold(root, |cursor, name| cursor.strip_name(name))
        });
        Self { index, cursors: cursors.collect(), path, literal: None }
    }

    pub(super) fn format_location(&self) -> String {
        let entry = self.find_scalar_entry();
        entry.map_or_else(|| format!("`{}`", join_key(&self.path)), ToString::to_string)
    }

    fn create_child(&self, name: &str, cursors: Vec<Cursor<'a>>) -> Self {
        let path = self.path.iter().cloned().chain([name.to_owned()]).collect();
        Self { index: self.index, path, cursors, literal: None }
    }

    fn create_literal(&self, text: &str) -> Self {
        let cursors = self.find_scalar_entry().map(|entry| Cursor { entry, rest: &[] });
        let (path, cursors) = (self.path.clone(), cursors.into_iter().collect());
        Self { index: self.index, path, cursors, literal: Some(text.to_owned()) }
    }

    fn find_scalar_entry(&self) -> Option<&'a Entry> {
        let entries = self.cursors.iter().filter(|it| it.rest.is_empty()).map(|it| it.entry);
        entries.max_by_key(|entry| entry.layer)
    }

    fn list_nested_cursors(&self) -> impl Iterator<Item = Cursor<'a>> {
        self.cursors.iter().copied().filter(|cursor| !cursor.rest.is_empty())
    }

    fn has_nested_keys(&self) -> bool {
        self.list_nested_cursors().next().is_some()
    }

    fn resolve_text(&self) -> Result<String> {
        match (&self.literal, self.find_scalar_entry()) {
            (Some(text), _) => Ok(text.clone()),
            (None, Some(entry)) => self.index.resolve_entry(entry).map_err(Error::custom),
            (None, None) if self.has_nested_keys() => {
                Err(Error::custom("expected one value, but found nested keys"))
            }
            (None, None) => Err(Error::custom("the key is not set")),
        }
    }

    fn parse_number<T: FromStr>(&self, type_name: &str) -> Result<T> {
        let parsed = self.resolve_text()?.trim().replace('_', "").parse();
        parsed.map_err(|_| Error::custom(format_args!("the value is not a valid {type_name}")))
    }

    /// As in Spring Boot, a list comes from one layer and is never merged.
    fn list_items(&self) -> Result<Vec<Self>> {
        let is_in_list =
            |it: &&Cursor<'_>| it.rest.first().is_none_or(|it| parse_index(it).is_some());
        let layer = self.cursors.iter().filter(is_in_list).map(|it| it.entry.layer).max();
        let mut items = BTreeMap::<_, Vec<_>>::new();
        for cursor in self.list_nested_cursors().filter(|it| Some(it.entry.layer) == layer) {
            if let Some(index) = parse_index(&cursor.rest[0]) {
                items.entry(index).or_default().push(cursor.skip_segments(1));
            }
        }
        if items.is_empty() && !self.cursors.is_empty() {
            return Ok(split_list(&self.resolve_text()?)
                .map(|it| self.create_literal(it))
                .collect());
        }
        let items = items.into_iter().enumerate().map(|(expected, (index, cursors))| {
            if index == expected {
                Ok(self.create_child(&format_index(index), cursors))
            } else {
                Err(Error::custom(format_args!("the list has no item at index {expected}")))
            }
        });
        items.collect()
    }

    /// Groups the nested keys by the `fields` that they match, or by their own names if there are
    /// no `fields`.
    fn create_map(
        &self,
        fields: Option<&[&str]>,
    ) -> Result<MapDeserializer<'a, impl Iterator<Item = (Self, Self)> + use<'a>, ConfigError>>
    {
        let scalar = self.find_scalar_entry().filter(|entry| entry.layer != Layer::Environment);
        if !self.has_nested_keys() && scalar.is_some_and(|entry| !entry.value.is_empty()) {
            return Err(Error::custom("expected nested keys, but found one value"));
        }
        let (variables, others): (Vec<_>, Vec<_>) =
            self.list_nested_cursors().partition(Cursor::is_variable);
        // A variable has lost the spelling of a map's key, so it adopts one from a file.
        let file_names: BTreeSet<_> = others.iter().map(|cursor| &*cursor.rest[0]).collect();
        let file_names: Vec<_> = file_names.into_iter().collect();
        let mut children = BTreeMap::<_, Vec<_>>::new();
        for cursor in others.into_iter().chain(variables) {
            let names = fields.unwrap_or(if cursor.is_variable() { &file_names } else { &[] });
            let matches = names.iter().filter_map(|&name| Some((name, cursor.strip_name(name)?)));
            let (name, child) = match matches.min_by_key(|(_, child)| child.rest.len()) {
                Some(longest_match) => longest_match,
                // An unrelated variable must not fail `deny_unknown_fields`.
                None if cursor.is_variable() && fields.is_some() => continue,
                None => (cursor.rest[0].trim_matches(['[', ']']), cursor.skip_segments(1)),
            };
            children.entry(name).or_default().push(child);
        }
        let pairs = children.into_iter().map(|(name, cursors)| {
            let child = self.create_child(name, cursors);
            (child.create_literal(name), child)
        });
        Ok(MapDeserializer::new(pairs.collect::<Vec<_>>().into_iter()))
    }

    /// Runs `visit`, and adds this key's location to its error.
    fn visit_located<T>(self, visit: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        visit(&self).map_err(|error| error.with_location(self.format_location()))
    }
}

impl<'a> IntoDeserializer<'a, ConfigError> for Subtree<'a> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

macro_rules! deserialize_numbers {
    ($($method:ident $visit:ident $number:ty,)*) => {$(
        fn $method<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
            self.visit_located(|it| visitor.$visit(it.parse_number(stringify!($number))?))
        }
    )*};
}

macro_rules! forward_methods {
    ($($method:ident($($parameter:ty),*) => $target:ident,)*) => {$(
        fn $method<V: Visitor<'a>>(self, $(_: $parameter,)* visitor: V) -> Result<V::Value> {
            self.$target(visitor)
        }
    )*};
}

impl<'a> Deserializer<'a> for Subtree<'a> {
    type Error = ConfigError;

    deserialize_numbers! {
        deserialize_i8 visit_i8 i8, deserialize_i16 visit_i16 i16, deserialize_i32 visit_i32 i32,
        deserialize_i64 visit_i64 i64, deserialize_i128 visit_i128 i128,
        deserialize_u8 visit_u8 u8, deserialize_u16 visit_u16 u16, deserialize_u32 visit_u32 u32,
        deserialize_u64 visit_u64 u64, deserialize_u128 visit_u128 u128,
        deserialize_f32 visit_f32 f32, deserialize_f64 visit_f64 f64,
    }

    forward_methods! {
        deserialize_char() => deserialize_string,
        deserialize_str() => deserialize_string,
        deserialize_bytes() => deserialize_string,
        deserialize_byte_buf() => deserialize_string,
        deserialize_identifier() => deserialize_string,
        deserialize_tuple(usize) => deserialize_seq,
        deserialize_tuple_struct(&'static str, usize) => deserialize_seq,
        deserialize_unit_struct(&'static str) => deserialize_unit,
        deserialize_ignored_any() => deserialize_unit,
    }

    /// An unquoted value is a boolean or an integer only if that preserves its text, so `007` stays
    /// text. One with a decimal point is a float.
    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        fn parse_exactly<T: FromStr + ToString>(text: &str) -> Option<T> {
            text.parse().ok().filter(|parsed: &T| parsed.to_string() == text)
        }

        let syntax = self.find_scalar_entry().map(|entry| entry.syntax);
        let has_items = self.list_nested_cursors().any(|it| it.rest[0] == format_index(0));
        if has_items || (syntax == Some(Syntax::List) && self.literal.is_none()) {
            return self.deserialize_seq(visitor);
        }
        if self.literal.is_none() && (self.has_nested_keys() || syntax.is_none()) {
            return self.deserialize_map(visitor);
        }
        self.visit_located(|it| {
            let text = it.resolve_text()?;
            let is_decimal = text.contains('.') && !text.starts_with(['+', '.']);
            match (parse_exactly(&text), parse_exactly(&text), text.parse()) {
                _ if it.literal.is_some() || syntax == Some(Syntax::Quoted) => {
                    visitor.visit_string(text)
                }
                _ if syntax == Some(Syntax::Null) => visitor.visit_unit(),
                (Some(flag), ..) => visitor.visit_bool(flag),
                (_, Some(integer), _) => visitor.visit_i64(integer),
                (.., Ok(float)) if is_decimal => visitor.visit_f64(float),
                _ => visitor.visit_string(text),
            }
        })
    }

    fn deserialize_bool<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        self.visit_located(|it| match parse_bool(&it.resolve_text()?) {
            Ok(flag) => visitor.visit_bool(flag),
            Err(_) => Err(Error::custom("the value is not `true` or `false`")),
        })
    }

    fn deserialize_string<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        self.visit_located(|it| visitor.visit_string(it.resolve_text()?))
    }

    fn deserialize_unit<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_unit()
    }

    /// An empty value, such as that of `${PORT:}`, is `None`.
    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        let is_list = self.find_scalar_entry().is_some_and(|entry| entry.syntax == Syntax::List);
        let is_empty = !self.has_nested_keys()
            && !is_list
            && self.resolve_text().map_or(self.cursors.is_empty(), |text| text.is_empty());
        if is_empty { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        self.visit_located(|it| {
            SeqDeserializer::new(it.list_items()?.into_iter()).deserialize_any(visitor)
        })
    }

    fn deserialize_map<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        self.visit_located(|it| visitor.visit_map(it.create_map(None)?))
    }

    fn deserialize_struct<V: Visitor<'a>>(
        self,
        name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        let is_duration = name == "Duration" && fields == ["secs", "nanos"];
        self.visit_located(|it| {
            if !is_duration || (it.has_nested_keys() && it.find_scalar_entry().is_none()) {
                return visitor.visit_map(it.create_map(Some(fields))?);
            }
            let duration = parse_duration(&it.resolve_text()?)
                .map_err(|_| Error::custom("the value is not a duration such as `5s`"))?;
            let parts = [duration.as_secs(), duration.subsec_nanos().into()];
            visitor.visit_seq(SeqDeserializer::new(parts.into_iter()))
        })
    }

    fn deserialize_enum<V: Visitor<'a>>(
        self,
        _: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        self.visit_located(|it| {
            if it.has_nested_keys() && it.find_scalar_entry().is_none() {
                return visitor
                    .visit_enum(MapAccessDeserializer::new(it.create_map(Some(variants))?));
            }
            let text = it.resolve_text()?;
            let exact = variants.iter().find(|&&variant| variant == text);
            let variant =
                exact.or(variants.iter().find(|it| normalize_key(it) == normalize_key(&text)));
            visitor.visit_enum(variant.map_or(&*text, |variant| variant).into_deserializer())
        })
    }
}
