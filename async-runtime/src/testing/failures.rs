//! The unobserved failures of a test's runtime.

use std::mem;
use std::sync::Arc;

use crate::report::{Cause, ErrorHandler, Failure};
use crate::sync::Mutex;

/// A test that fails lists this many.
const MAX_LISTED_COUNT: usize = 20;

#[derive(Clone, Default)]
pub(super) struct FailureLog(Arc<Mutex<Vec<Failure>>>);

impl FailureLog {
    pub(super) fn create_recorder(&self) -> ErrorHandler {
        let log = self.clone();
        Arc::new(move |failure| {
            // Long calls also stall an executor, and a shutdown has its own report.
            let is_recorded = match failure.cause() {
                Cause::Stalled(_) => false,
                Cause::Task(error) => !error.is_shutdown(),
                _ => true,
            };
            if is_recorded {
                log.0.lock().push(failure.clone());
            }
        })
    }

    pub(super) fn take(&self) -> Vec<Failure> {
        mem::take(&mut self.0.lock())
    }

    /// Returns `None` if no failure is left.
    pub(super) fn format_remaining(&self) -> Option<String> {
        let failures = self.take();
        let lines: Vec<_> = failures
            .iter()
            .take(MAX_LISTED_COUNT)
            .map(|failure| format!("- {failure}\n"))
            .collect();
        (!failures.is_empty()).then(|| {
            format!(
                "{} unobserved failure(s) in this test:\n{}If they are expected, assert on `test.take_failures()`, or give the builder an `on_error` handler",
                failures.len(),
                lines.concat()
            )
        })
    }
}
