//! Captures what the current thread logs.

use std::io::{self, Write};
use std::sync::{Arc, Mutex};

use tracing::Dispatch;
use tracing::subscriber::DefaultGuard;

pub(crate) struct CapturedLog {
    buffer: Buffer,
    _guard: DefaultGuard,
    /// With only one subscriber alive, `tracing` lets another test's thread disable a call site.
    _second_subscriber: Dispatch,
}

#[derive(Clone, Default)]
struct Buffer(Arc<Mutex<Vec<u8>>>);

impl CapturedLog {
    pub(crate) fn start() -> Self {
        let buffer = Buffer::default();
        let writer = buffer.clone();
        let builder = tracing_subscriber::fmt().with_ansi(false).without_time();
        Self {
            buffer,
            _second_subscriber: Dispatch::new(tracing_subscriber::registry()),
            _guard: tracing::subscriber::set_default(
                builder.with_writer(move || writer.clone()).finish(),
            ),
        }
    }

    pub(crate) fn read_text(&self) -> String {
        String::from_utf8(self.buffer.0.lock().unwrap().clone()).unwrap()
    }
}

impl Write for Buffer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
