//! The functions that an `#[async_task]` function calls to submit its body.

use std::panic::Location;

use crate::context::{Function, find_route};
use crate::task::{
    Async, Blocking, CallOptions, Cloned, ResultClassifier, TaskHandle, spawn_with_options,
};

/// Calls a `fn`.
#[track_caller]
pub fn call_blocking<T: Send + 'static>(
    function: &'static Function,
    options: Option<CallOptions>,
    body: impl FnOnce() -> T + Send + 'static,
    classifier: impl ResultClassifier<T>,
) -> TaskHandle<T> {
    spawn_with_options(
        find_route(function),
        Location::caller(),
        options,
        Blocking(body),
        classifier,
    )
}

/// Calls an `async fn`.
#[track_caller]
pub fn call_async<Fut: Future<Output: Send + 'static> + Send + 'static>(
    function: &'static Function,
    options: Option<CallOptions>,
    body: impl FnOnce() -> Fut + Send + 'static,
    classifier: impl ResultClassifier<Fut::Output>,
) -> TaskHandle<Fut::Output> {
    spawn_with_options(find_route(function), Location::caller(), options, Async(body), classifier)
}

/// Calls a `fn` that has `retry`.
#[track_caller]
pub fn retry_blocking<T: Send + 'static>(
    function: &'static Function,
    options: Option<CallOptions>,
    body: impl FnOnce() -> T + Clone + Send + 'static,
    classifier: impl ResultClassifier<T>,
) -> TaskHandle<T> {
    spawn_with_options(
        find_route(function),
        Location::caller(),
        options,
        Cloned(Blocking(body)),
        classifier,
    )
}

/// Calls an `async fn` that has `retry`.
#[track_caller]
pub fn retry_async<Fut: Future<Output: Send + 'static> + Send + 'static>(
    function: &'static Function,
    options: Option<CallOptions>,
    body: impl FnOnce() -> Fut + Clone + Send + 'static,
    classifier: impl ResultClassifier<Fut::Output>,
) -> TaskHandle<Fut::Output> {
    spawn_with_options(
        find_route(function),
        Location::caller(),
        options,
        Cloned(Async(body)),
        classifier,
    )
}
