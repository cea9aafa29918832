//! Log output, and its rate limiter.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use tracing::subscriber::NoSubscriber;

use crate::panic::catch_panic;

/// Each subject gets [`MAX_LINES`] per window. One more line gives the number of the others.
pub(super) const WINDOW: Duration = Duration::from_secs(10);
const MAX_LINES: u64 = 10;

/// Further subjects in a window share one count.
const MAX_SUBJECTS: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Severity {
    Warning,
    Error,
}

impl Severity {
    /// Writes through `tracing`, or to standard error if there is no subscriber.
    pub(crate) fn write(self, message: &dyn Display) {
        // Names and errors are user text, which must not start a line of its own.
        let message = message.to_string().replace('\n', "\\n").replace('\r', "\\r");
        // `eprintln!`, which the test harness captures, panics if standard error is closed.
        let _ = catch_panic(|| {
            match (tracing::dispatcher::get_default(tracing::Dispatch::is::<NoSubscriber>), self) {
                (true, Self::Warning) => eprintln!("springtide warning: {message}"),
                (true, Self::Error) => eprintln!("springtide error: {message}"),
                (false, Self::Warning) => tracing::warn!(target: "springtide", "{message}"),
                (false, Self::Error) => tracing::error!(target: "springtide", "{message}"),
            }
        });
    }
}

/// The lines of one window, by severity and subject.
#[derive(Default)]
pub(super) struct LineCounts(HashMap<(Severity, Option<Arc<str>>), u64>);

impl LineCounts {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Counts a line, and compares its number with the first that is suppressed.
    pub(super) fn count_line(&mut self, severity: Severity, subject: &Arc<str>) -> Ordering {
        let mut key = (severity, Some(Arc::clone(subject)));
        if self.0.len() >= MAX_SUBJECTS && !self.0.contains_key(&key) {
            key.1 = None;
        }
        let count = self.0.entry(key).or_default();
        *count += 1;
        (*count).cmp(&(MAX_LINES + 1))
    }

    pub(super) fn has_suppressed_lines(&self) -> bool {
        self.0.values().any(|&count| count > MAX_LINES)
    }

    pub(super) fn write_summary(self) {
        for ((severity, subject), count) in self.0.into_iter().filter(|it| it.1 > MAX_LINES) {
            let subject = subject.map_or("other functions".into(), |name| format!("`{name}`"));
            let noun = if severity == Severity::Error { "failures" } else { "warnings" };
            let suppressed = count - MAX_LINES;
            severity.write(&format_args!("{suppressed} more {noun} of {subject} were not shown"));
        }
    }
}
