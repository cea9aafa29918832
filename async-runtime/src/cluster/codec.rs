//! A durable call's arguments and result as JSON.

use std::fmt;
use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::backend::Arguments;
use super::null_check::count_ambiguous_nulls;

/// What a durable function can take and return: any type with serde's `Serialize` and `Deserialize`.
///
/// ```
/// fn can_be_stored<T: springtide::cluster::Storable>() {}
///
/// can_be_stored::<Vec<(String, u64)>>();
/// ```
#[diagnostic::on_unimplemented(
    message = "a durable call is kept in a database, and `{Self}` cannot be",
    label = "this needs `serde::Serialize` and `serde::Deserialize`",
    note = "derive both, or pass what identifies the value, and reach shared state through `springtide::Handle::current()`"
)]
pub trait Storable: Serialize + DeserializeOwned + Send + 'static {}

#[diagnostic::do_not_recommend]
impl<T: Serialize + DeserializeOwned + Send + 'static> Storable for T {}

/// Encodes `value` only if it reads back, as NaN, `Some(None)` and very deep nesting do not.
pub(super) fn encode<T: Storable>(value: &T) -> Result<String, String> {
    let json =
        serde_json::to_string(value).map_err(|error| format!("has no JSON form: {error}"))?;
    let decoded: T =
        decode(&json).map_err(|error| format!("could not be read back from JSON: {error}"))?;
    // The counts are compared because a custom `Deserialize` may restore such a value.
    if json.contains("null")
        && count_ambiguous_nulls(value).ok() != count_ambiguous_nulls(&decoded).ok()
    {
        return Err("could not be read back from JSON: NaN, infinity, `Some(None)` and `Some(())` are written as `null`, and would arrive as another value".to_owned());
    }
    Ok(json)
}

pub(super) fn decode<T: DeserializeOwned>(json: &str) -> Result<T, String> {
    serde_json::from_str(json).map_err(|error| error.to_string())
}

/// One parameter. The bound is on `named` alone, so that a type that lacks it gives one error.
pub struct Parameter<T> {
    name: &'static str,
    encode: fn(&T) -> Result<String, String>,
    decode: fn(&str) -> Result<T, String>,
}

impl<T> Parameter<T> {
    /// The parameter that is stored under `name`.
    pub fn named(name: &'static str) -> Self
    where
        T: Storable,
    {
        Self { name, encode, decode }
    }

    /// Adds `value` to `arguments`.
    ///
    /// # Errors
    ///
    /// If it would not read back from JSON.
    pub fn put(&self, arguments: &mut Arguments, value: &T) -> Result<(), String> {
        let json =
            (self.encode)(value).map_err(|reason| format!("argument `{}` {reason}", self.name))?;
        arguments.insert(self.name.to_owned(), json);
        Ok(())
    }

    /// Removes the value from `arguments`. One that is missing is `null`.
    ///
    /// # Errors
    ///
    /// If it is not a `T`.
    pub fn take(&self, arguments: &mut Arguments) -> Result<T, String> {
        let name = self.name;
        match arguments.remove(name) {
            Some(json) => {
                (self.decode)(&json).map_err(|error| format!("argument `{name}`: {error}"))
            }
            None => (self.decode)("null").map_err(|_| format!("argument `{name}` is missing")),
        }
    }
}

impl<T> fmt::Debug for Parameter<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Parameter").field(&self.name).finish()
    }
}

/// What is stored of a function's return type: a `Result`'s `Ok` value, or all of any other.
pub trait Returned<const IS_RESULT: bool> {
    /// The stored type.
    type Value;

    /// `None` for an `Err`.
    fn value(&self) -> Option<&Self::Value>;
}

impl<T> Returned<false> for T {
    type Value = T;

    fn value(&self) -> Option<&T> {
        Some(self)
    }
}

impl<T, E> Returned<true> for Result<T, E> {
    type Value = T;

    fn value(&self) -> Option<&T> {
        self.as_ref().ok()
    }
}

/// `Shape::<T>::IS_RESULT` sees through aliases: an inherent constant hides a trait's.
#[derive(Debug)]
pub struct Shape<T>(PhantomData<T>);

impl<T, E> Shape<Result<T, E>> {
    /// `T` is a `Result`.
    pub const IS_RESULT: bool = true;
}

/// The fallback for [`Shape`].
pub trait AnyShape {
    /// `T` is not a `Result`.
    const IS_RESULT: bool = false;
}

impl<T> AnyShape for Shape<T> {}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn refuses_values_that_would_read_back_as_others() {
        let results = [
            encode(&Some(f64::NAN)),
            encode(&Some(f32::NEG_INFINITY)),
            encode(&Some(None::<u8>)),
            encode(&Some(())),
            encode(&Some(serde_json::Value::Null)),
            encode(&vec![(1, Ok::<_, ()>(BTreeMap::from([(2, Some(Box::new(None::<u8>)))])))]),
        ];
        for result in results {
            assert!(result.unwrap_err().contains("would arrive as another value"));
        }
    }

    #[test]
    fn accepts_nulls_that_read_back() {
        let value =
            (None::<Option<f64>>, Some(Some(1.5)), Some(vec![None::<u8>]), Some("null".to_owned()));
        assert_eq!(encode(&value).unwrap(), r#"[null,1.5,[null],"null"]"#);
        assert_eq!(encode(&Some(Ok::<(), u128>(()))).unwrap(), r#"{"Ok":null}"#);
    }
}
