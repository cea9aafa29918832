//! Ends a single-result request: runs its fallback, interceptors and completion callbacks.

use super::error::{RequestError, is_hidden_from_client};
use super::exchange::CompletionCallback;
use super::timeout::DurationSetting;
use super::{Exchange, Outcome};
use crate::report::{Cause, Reason};

pub(super) struct Callbacks<T, E> {
    pub(super) timeout: DurationSetting,
    pub(super) on_timeout: Option<Box<dyn FnOnce() -> T + Send>>,
    pub(super) on_error: Option<Box<dyn FnOnce(E) -> T + Send>>,
    on_completion: Vec<CompletionCallback>,
}

impl<T, E> Default for Callbacks<T, E> {
    fn default() -> Self {
        Self {
            timeout: DurationSetting::Unset,
            on_timeout: None,
            on_error: None,
            on_completion: Vec::new(),
        }
    }
}

impl<T, E: RequestError> Callbacks<T, E> {
    pub(super) fn add_completion(&mut self, callback: CompletionCallback) {
        // Most requests have at most one callback; spare capacity would enlarge every parked
        // request.
        self.on_completion.reserve_exact(1);
        self.on_completion.push(callback);
    }

    /// Ends the request with `result`, and returns the value for the response.
    pub(super) fn finish_request(self, exchange: &Exchange, result: Result<T, E>) -> Result<T, E> {
        match result {
            Ok(value) => {
                exchange.complete(self.on_completion, Outcome::Success);
                Ok(value)
            }
            Err(error) => {
                let cause = error.to_cause();
                self.fail(exchange, error, &cause, Outcome::from_cause(&cause))
            }
        }
    }

    /// Ends a request whose client has disconnected.
    pub(super) fn disconnect(self, exchange: &Exchange) {
        let error = exchange.create_error(Reason::Cancelled);
        let cause = error.to_cause();
        let unsent = self.fail(exchange, error.into(), &cause, Outcome::Disconnect);
        exchange.run_callback(|| drop(unsent));
    }

    fn fail(self, exchange: &Exchange, error: E, cause: &Cause, outcome: Outcome) -> Result<T, E> {
        let result = match (outcome, self.on_timeout, self.on_error) {
            (Outcome::Timeout, Some(fallback), _) => {
                exchange.catch_and_report_panic(fallback).map_err(E::from)
            }
            (Outcome::Timeout, None, _) | (_, _, None) => Err(error),
            (_, _, Some(fallback)) => {
                exchange.catch_and_report_panic(|| fallback(error)).map_err(E::from)
            }
        };
        if result.is_err() && matches!(cause, Cause::Task(error) if is_hidden_from_client(error)) {
            exchange.report(cause.clone());
        }
        exchange.notify_interceptors(cause);
        exchange.complete(self.on_completion, outcome);
        result
    }
}
