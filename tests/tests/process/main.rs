//! The process-wide runtime, configuration files, and real child processes.

#[cfg(unix)]
mod children;
mod files;
mod lifetime;
mod shutdown;
mod tokio_runtimes;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A process has one runtime, so each test holds this lock.
fn lock_runtime() -> MutexGuard<'static, ()> {
    static RUNTIME_LOCK: Mutex<()> = Mutex::new(());
    RUNTIME_LOCK.lock().unwrap_or_else(PoisonError::into_inner)
}
