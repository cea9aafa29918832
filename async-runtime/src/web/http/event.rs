//! A server-sent event and its wire format.

use std::fmt;
use std::time::Duration;

/// A server-sent event. Strings convert into one, and `Display` writes its wire format.
///
/// Text cannot inject another field or event. Each line of the data or the comment is sent as a
/// separate line of that field, and the client receives every kind of line break as `\n`. In the id
/// and the name, line breaks and NUL are replaced by U+FFFD.
///
/// ```
/// use springtide::web::Event;
///
/// let event = Event::new("one\n\nevent: two").name("note").id("7");
/// assert_eq!(event.to_string(), "event: note\nid: 7\ndata: one\ndata: \ndata: event: two\n\n");
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use = "an event does nothing until it is sent"]
pub struct Event {
    data: Option<String>,
    name: Option<String>,
    id: Option<String>,
    retry: Option<Duration>,
    comment: Option<String>,
}

impl Event {
    /// Creates an event with `data`. [`default`](Self::default) creates one without data: a client
    /// applies its id and retry delay, but dispatches it to no listener.
    pub fn new(data: impl Into<String>) -> Self {
        Self { data: Some(data.into()), ..Self::default() }
    }

    /// Sets the event type that the client listens for. The default is `message`.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Sets the id that the client sends as `Last-Event-ID` when it reconnects.
    pub fn id(self, id: impl Into<String>) -> Self {
        Self { id: Some(id.into()), ..self }
    }

    /// Sets the client's reconnection delay, truncated to milliseconds.
    pub fn retry(self, delay: Duration) -> Self {
        Self { retry: Some(delay), ..self }
    }

    /// Sets a comment, which clients ignore.
    pub fn comment(self, comment: impl Into<String>) -> Self {
        Self { comment: Some(comment.into()), ..self }
    }
}

impl From<String> for Event {
    fn from(data: String) -> Self {
        Self::new(data)
    }
}

impl From<&str> for Event {
    fn from(data: &str) -> Self {
        Self::new(data)
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A client strips one space after the colon, so this space preserves leading whitespace.
        for line in self.comment.iter().flat_map(|comment| split_lines(comment)) {
            writeln!(f, ": {line}")?;
        }
        for (field, value) in [("event", &self.name), ("id", &self.id)] {
            if let Some(value) = value {
                writeln!(f, "{field}: {}", value.replace(['\r', '\n', '\0'], "\u{FFFD}"))?;
            }
        }
        if let Some(retry) = self.retry {
            writeln!(f, "retry: {}", retry.as_millis())?;
        }
        for line in self.data.iter().flat_map(|data| split_lines(data)) {
            writeln!(f, "data: {line}")?;
        }
        writeln!(f)
    }
}

/// Unlike `str::lines`, this breaks at a lone `\r` too, and keeps an empty last line.
fn split_lines(text: &str) -> impl Iterator<Item = &str> {
    text.split("\r\n").flat_map(|part| part.split(['\r', '\n']))
}
