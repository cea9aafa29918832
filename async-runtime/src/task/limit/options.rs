//! What the attribute's expressions give one call.

use std::fmt::{self, Display, Write};
use std::sync::Arc;

use super::{CallLimits, Limits};
use crate::sync::Mutex;

const MAX_KEY_SIZE: usize = 512;

/// Priorities are clamped to this magnitude, so that a rank in milliseconds fits an `i64`.
pub(crate) const MAX_PRIORITY: i64 = 1_000_000_000_000;

/// The wait that counts as one level of priority, in nanoseconds.
const PRIORITY_LEVEL: i128 = 3_600_000_000_000;

/// Calls start in ascending order of this. `queued_at` is in nanoseconds.
pub(crate) fn compute_rank(queued_at: i128, priority: i64) -> i128 {
    queued_at - i128::from(priority) * PRIORITY_LEVEL
}

/// The values of `key` and `priority` for one call.
#[derive(Debug, Default)]
pub struct CallOptions {
    pub(crate) key: Arc<str>,
    pub(crate) priority: i64,
    /// Why the call is refused.
    pub(crate) error: Option<String>,
}

impl CallOptions {
    pub(crate) fn set_key(&mut self, key: &dyn Display) {
        let mut buffer = KeyBuffer { bytes: [0; MAX_KEY_SIZE], size: 0 };
        let result = write!(buffer, "{key}");
        match buffer.bytes.get(..buffer.size).map(str::from_utf8) {
            Some(Ok(key)) if result.is_ok() => self.key = key.into(),
            Some(_) => self.error = Some("the `Display` of its `key` returned an error".into()),
            None => {
                self.error = Some(format!(
                    "its `key` has {} bytes, and the limit is {MAX_KEY_SIZE}; use an id or a hash",
                    buffer.size
                ));
            }
        }
    }

    pub(crate) fn get_priority(&self, limits: &Limits) -> i64 {
        limits.policy.priority.unwrap_or(self.priority)
    }

    pub(in crate::task) fn into_call_limits(self, limits: &Limits) -> CallLimits {
        let priority = self.get_priority(limits);
        CallLimits { key: self.key, priority, position: Mutex::default() }
    }
}

/// Counts every byte, and keeps them while they fit.
struct KeyBuffer {
    bytes: [u8; MAX_KEY_SIZE],
    size: usize,
}

impl Write for KeyBuffer {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if let Some(bytes) = self.bytes.get_mut(self.size..self.size + text.len()) {
            bytes.copy_from_slice(text.as_bytes());
        }
        self.size += text.len();
        Ok(())
    }
}
