//! What the options that are expressions, and `#[inject]`, expand to.

use std::any::type_name;
use std::fmt::Display;
use std::ptr;
use std::sync::Arc;

use crate::context::{Handle, JobParam, ParameterBinder, State};
use crate::task::{Call, CallContext, CallOptions, MAX_PRIORITY, Retry};

/// A value of the `key` option.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a `key`, because it is not `Display`",
    label = "calls are grouped by this value's text",
    note = "use one of its fields, implement `Display`, or join several values with `format!`"
)]
pub trait Key {
    /// Stores the key's text in `options`.
    fn write_to(&self, options: &mut CallOptions);
}

#[diagnostic::do_not_recommend]
impl<T: Display + ?Sized> Key for T {
    fn write_to(&self, options: &mut CallOptions) {
        options.set_key(&self);
    }
}

/// Sets a call's key.
pub fn set_key<T: Key + ?Sized>(options: &mut CallOptions, key: &T) {
    key.write_to(options);
}

/// A value of the `priority` option.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a `priority`, because it is not an integer",
    label = "calls with a higher value start first",
    note = "convert it with `as i32`, `i32::from` or a `match`"
)]
pub trait Priority {
    /// The value, or the nearest that fits.
    fn to_saturated(&self) -> i128;
}

macro_rules! impl_priority {
    ($($integer:ty)*) => {$(
        #[diagnostic::do_not_recommend]
        impl Priority for $integer {
            fn to_saturated(&self) -> i128 {
                TryInto::<i128>::try_into(*self).unwrap_or(i128::MAX)
            }
        }
    )*};
}

impl_priority!(i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize);

#[diagnostic::do_not_recommend]
impl<T: Priority> Priority for &T {
    fn to_saturated(&self) -> i128 {
        T::to_saturated(self)
    }
}

/// Sets a call's priority.
pub fn set_priority<T: Priority>(options: &mut CallOptions, priority: &T) {
    let clamped = priority.to_saturated().clamp((-MAX_PRIORITY).into(), MAX_PRIORITY.into());
    options.priority = clamped.try_into().unwrap_or_default();
}

/// What a `retry_if` function returns.
#[diagnostic::on_unimplemented(
    message = "a `retry_if` function cannot return `{Self}`",
    label = "this decides whether an error is retried",
    note = "return `bool` or `springtide::Retry`"
)]
pub trait RetryDecision {
    /// The decision.
    fn into_retry(self) -> Retry;
}

#[diagnostic::do_not_recommend]
impl RetryDecision for Retry {
    fn into_retry(self) -> Retry {
        self
    }
}

#[diagnostic::do_not_recommend]
impl RetryDecision for bool {
    fn into_retry(self) -> Retry {
        if self { Retry::Backoff } else { Retry::Never }
    }
}

/// Passes an error in `output` to the `retry_if` function, and its decision to the current call.
pub fn apply_retry_if<T, E, D: RetryDecision>(
    output: &Result<T, E>,
    retry_if: impl FnOnce(&E) -> D,
) {
    if let (Err(error), Some(call)) = (output, Call::current()) {
        call.set_retry_decision(retry_if(error).into_retry());
    }
}

/// The type of an `#[inject]` parameter.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be injected",
    label = "`#[inject]` takes only `springtide::State<T>` and `CallContext`",
    note = "write `State<{Self}>`, and give the value to the builder with `.state(..)`"
)]
pub trait Injected: Sized {
    /// Records at start-up what is missing.
    fn check(_binder: &mut ParameterBinder<'_>) {}

    /// Creates the parameter, inside the call.
    fn create() -> Self;
}

#[diagnostic::do_not_recommend]
impl<T: Send + Sync + 'static> Injected for State<T> {
    fn check(binder: &mut ParameterBinder<'_>) {
        <Self as JobParam>::bind(binder);
    }

    fn create() -> Self {
        let state = Handle::current().and_then(|runtime| runtime.state());
        state.expect("start-up has checked the state, and no call starts after shutdown")
    }
}

#[diagnostic::do_not_recommend]
impl Injected for CallContext {
    fn create() -> Self {
        Self::new(&Call::current().expect("a body runs inside its call"))
    }
}

/// The functions of an [`Injected`] type. It has no bounds, so a wrong `P` is one error.
#[derive(Debug)]
pub struct Injector<P> {
    /// See [`Injected::check`].
    pub check: fn(&mut ParameterBinder<'_>),
    /// See [`Injected::create`].
    pub create: fn() -> P,
}

/// For a `const`.
pub const fn create_injector<P: Injected>() -> Injector<P> {
    Injector { check: P::check, create: P::create }
}

/// Rejects a call of a `&self` method on any value but the one that was passed to `.state(..)`.
pub fn check_receiver<T: Send + Sync + 'static>(options: &mut CallOptions, receiver: &T) {
    // Without a runtime or the state, the function's route has the error.
    let state = Handle::current().and_then(|runtime| runtime.state::<T>());
    if state.is_some_and(|state| !ptr::eq(Arc::as_ptr(&State::into_inner(state)), receiver)) {
        options.error = Some(format!(
            "it takes `&self`, but was called on a `{}` other than the one given to `.state(..)`; call it on `runtime.state()` or a `State` parameter, or take `self: &Arc<Self>`",
            type_name::<T>()
        ));
    }
}
