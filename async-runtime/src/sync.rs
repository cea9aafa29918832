//! The mutex and the thread primitives, which are `loom`'s under `cfg(loom)`.
//!
//! User code never runs while a mutex is held, so poisoning is ignored.

#[cfg(not(all(test, loom)))]
use std::sync as base;
use std::sync::PoisonError;
#[cfg(not(all(test, loom)))]
pub(crate) use std::thread::{self, park_timeout};

#[cfg(all(test, loom))]
use loom::sync as base;

pub(crate) use self::base::MutexGuard;
#[cfg(all(test, loom))]
pub(crate) use self::model::{park_timeout, spawn_model_thread, thread};

#[derive(Debug, Default)]
pub(crate) struct Mutex<T: ?Sized>(base::Mutex<T>);

impl<T> Mutex<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(base::Mutex::new(value))
    }
}

impl<T: ?Sized> Mutex<T> {
    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// `thread_local!` with a constant initialiser, for the state that the models reach.
macro_rules! const_thread_local {
    ($(#[$doc:meta])* static $name:ident: $type:ty = $value:expr;) => {
        #[cfg(not(all(test, loom)))]
        std::thread_local!($(#[$doc])* static $name: $type = const { $value });
        #[cfg(all(test, loom))]
        loom::thread_local!(static $name: $type = $value);
    };
}
pub(crate) use const_thread_local;

#[cfg(all(test, loom))]
mod model {
    pub(crate) use loom::thread;

    /// `loom`'s default stack is too small for a debug build.
    pub(crate) fn spawn_model_thread<T: Send + 'static>(
        work: impl FnOnce() -> T + Send + 'static,
    ) -> thread::JoinHandle<T> {
        thread::Builder::new().stack_size(1 << 15).spawn(work).unwrap()
    }

    /// No timeout expires in a model, so a lost wake-up shows as a deadlock.
    pub(crate) fn park_timeout(_: std::time::Duration) {
        thread::park();
    }
}
