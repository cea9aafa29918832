//! Which operations of a replica are failing at present, and how long to wait before a retry.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;

use crate::database::describe_error;

/// The current errors, by operation. Each is logged when it begins and when it ends.
#[derive(Default)]
pub(crate) struct Health(Mutex<BTreeMap<&'static str, String>>);

impl Health {
    /// Records the result of `operation`, and returns its value.
    pub(crate) fn record<T>(&self, operation: &'static str, result: sqlx::Result<T>) -> Option<T> {
        match &result {
            Ok(_) => self.record_success(operation),
            Err(error) => self.record_error(operation, error),
        }
        result.ok()
    }

    pub(crate) fn record_success(&self, operation: &'static str) {
        if self.0.lock().remove(operation).is_some() {
            tracing::info!("the cluster can {operation} again");
        }
    }

    pub(crate) fn record_error(&self, operation: &'static str, error: &sqlx::Error) {
        let message = describe_error(operation, error);
        if self.0.lock().insert(operation, message.clone()).is_none() {
            tracing::warn!("the cluster {message}; retrying");
        }
    }

    pub(crate) fn get_first_error(&self) -> Option<String> {
        self.0.lock().values().next().cloned()
    }
}

/// The delays between attempts to reach the database: 50 ms, doubling up to a second.
#[derive(Default)]
pub(crate) struct Backoff {
    failure_count: u32,
}

impl Backoff {
    pub(crate) async fn sleep(&mut self) {
        let max_delay = Duration::from_millis((50 << self.failure_count.min(5)).min(1000));
        self.failure_count += 1;
        tokio::time::sleep(max_delay.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
    }

    pub(crate) fn reset(&mut self) {
        self.failure_count = 0;
    }
}
