//! Decides whether a returned value is an error, and formats that error.

use std::any::type_name;
use std::error::Error;
use std::fmt::{Debug, Display, Write};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::mem::discriminant;

use crate::report::Cause;

/// A zero-sized type that classifies a `T`. The attributes choose one by autoref dispatch.
pub trait ResultClassifier<T>: Copy + Send + Sync + 'static {
    /// Whether `value` is an error.
    fn is_failure(value: &T) -> bool;

    /// The error in `value`, if it is one.
    fn get_cause(value: &T) -> Option<Cause>;
}

/// The value is never an error.
#[derive(Clone, Copy, Debug, Default)]
pub struct NotResult;

impl<T> ResultClassifier<T> for NotResult {
    fn is_failure(_: &T) -> bool {
        false
    }

    fn get_cause(_: &T) -> Option<Cause> {
        None
    }
}

/// The value's type is a parameter, which may be a `Result`.
///
/// No trait can tell without specialisation, so this compares the type's name and the value's
/// discriminant with those of a known `Err`. Neither is specified, so a test checks both.
#[derive(Clone, Copy, Debug, Default)]
pub struct AnyValue;

impl<T> ResultClassifier<T> for AnyValue {
    fn is_failure(value: &T) -> bool {
        let result_prefix = type_name::<Result<(), ()>>().trim_end_matches("(), ()>");
        let hasher = BuildHasherDefault::<DefaultHasher>::new();
        type_name::<T>().starts_with(result_prefix)
            && hasher.hash_one(discriminant(value))
                == hasher.hash_one(discriminant(&Err::<(), ()>(())))
    }

    fn get_cause(value: &T) -> Option<Cause> {
        let type_name = type_name::<T>();
        let message =
            || format!("an `Err` of type `{type_name}`, which generic code cannot format");
        Self::is_failure(value).then(|| Cause::Returned { type_name, message: message() })
    }
}

macro_rules! result_classifier {
    ($(#[$doc:meta])* $name:ident, $bound:path, $describe:expr) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default)]
        pub struct $name;

        impl<T, E: $bound> ResultClassifier<Result<T, E>> for $name {
            fn is_failure(value: &Result<T, E>) -> bool {
                value.is_err()
            }

            fn get_cause(value: &Result<T, E>) -> Option<Cause> {
                let message = value.as_ref().err().map($describe)?;
                Some(Cause::Returned { type_name: type_name::<E>(), message })
            }
        }
    };
}

result_classifier! {
    /// A `Result` whose error is shown with its chain of sources.
    ChainedError, Error, |error| format_with_sources(error)
}
result_classifier! {
    /// A `Result` whose error is `Display`. The alternate form shows `anyhow`'s whole chain.
    DisplayError, Display, |error| format!("{error:#}")
}
result_classifier! {
    /// A `Result` whose error is only `Debug`.
    DebugError, Debug, |error| format!("{error:?}")
}
result_classifier! {
    /// A `Result` whose error cannot be printed.
    OpaqueError, Sized, |_| format!("an error of type `{}`", type_name::<E>())
}

fn format_with_sources(error: &dyn Error) -> String {
    let mut message = error.to_string();
    for source in std::iter::successors(error.source(), |&source| source.source()) {
        let _ = write!(message, ": {source}");
    }
    message
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use super::*;

    #[test]
    fn recognises_only_an_err_among_values_of_any_type() {
        #[expect(dead_code, reason = "it only has to resemble the standard type")]
        enum Result<T, E> {
            Ok(T),
            Err(E),
        }
        assert!(AnyValue::is_failure(&Err::<u8, _>("text")));
        assert!(AnyValue::is_failure(&Err::<Infallible, _>(())));
        assert!(AnyValue::is_failure(&Err::<(), _>(Box::new(1))));
        assert!(!AnyValue::is_failure(&Ok::<_, Box<u8>>(())));
        assert!(!AnyValue::is_failure(&Ok::<_, ()>(Err::<(), _>(1))));
        assert!(!AnyValue::is_failure(&Some(Err::<(), _>(1))));
        assert!(!AnyValue::is_failure(&Result::<(), u8>::Err(1)));
        assert!(!AnyValue::is_failure(&1));
    }
}
