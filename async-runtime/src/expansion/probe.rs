//! Selects a [`ResultClassifier`](super::ResultClassifier) for any return type, without a bound.
//!
//! Method lookup removes one `&` at a time, so `(&&&&&&probe).select_classifier()` finds the first
//! of these traits that applies. This resolves type aliases, but not type parameters.

use std::error::Error;
use std::fmt::{self, Debug, Display};
use std::marker::PhantomData;
use std::ops::Deref;

use crate::report::Cause;
use crate::scheduler::Run;
use crate::task::{
    AnyValue, ChainedError, DebugError, DisplayError, OpaqueError, ResultClassifier,
};

/// Represents the type `T`.
pub struct Probe<T>(PhantomData<fn() -> T>);

impl<T> Probe<T> {
    /// Probes the return type of a `fn` body.
    pub fn returned_by(_: &impl FnOnce() -> T) -> Self {
        Self(PhantomData)
    }

    /// Probes the return type of an `async fn` body.
    pub fn awaited_from<Fut: Future<Output = T>>(_: &impl FnOnce() -> Fut) -> Self {
        Self(PhantomData)
    }

    /// Probes the return type of a `fn` job.
    pub fn job_returned_by(_: &impl Fn(Run) -> T) -> Self {
        Self(PhantomData)
    }

    /// Probes the return type of an `async fn` job.
    pub fn job_awaited_from<Fut: Future<Output = T>>(_: &impl Fn(Run) -> Fut) -> Self {
        Self(PhantomData)
    }
}

impl<T> Debug for Probe<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Probe")
    }
}

/// A `Result` whose error points to an `Error`, as `Box<dyn Error>` does without being one.
#[derive(Clone, Copy, Debug)]
pub struct BoxedError;

impl<T, E: Deref<Target: Error>> ResultClassifier<Result<T, E>> for BoxedError {
    fn is_failure(value: &Result<T, E>) -> bool {
        value.is_err()
    }

    fn get_cause(value: &Result<T, E>) -> Option<Cause> {
        let mut cause = ChainedError::get_cause(&value.as_ref().map_err(E::deref))?;
        if let Cause::Returned { type_name, .. } = &mut cause {
            *type_name = std::any::type_name::<E>();
        }
        Some(cause)
    }
}

macro_rules! define_probe_level {
    ($name:ident selects $classifier:ident for<$($param:ident $(: $bound:path)?),*> $probe:ty) => {
        #[doc = concat!("Selects `", stringify!($classifier), "`.")]
        pub trait $name {
            /// Returns the classifier.
            fn select_classifier(&self) -> $classifier {
                $classifier
            }
        }

        impl<$($param $(: $bound)?),*> $name for $probe {}
    };
}

define_probe_level!(ViaError selects ChainedError for<T, E: Error> &&&&&Probe<Result<T, E>>);
define_probe_level!(ViaPointer selects BoxedError for<T, E: Deref<Target: Error>> &&&&Probe<Result<T, E>>);
define_probe_level!(ViaDisplay selects DisplayError for<T, E: Display> &&&Probe<Result<T, E>>);
define_probe_level!(ViaDebug selects DebugError for<T, E: Debug> &&Probe<Result<T, E>>);
define_probe_level!(ViaResult selects OpaqueError for<T, E> &Probe<Result<T, E>>);
define_probe_level!(ViaAnything selects AnyValue for<T> Probe<T>);
