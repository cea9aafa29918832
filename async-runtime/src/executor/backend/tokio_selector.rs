//! Which tokio runtime an executor's `async fn` calls run on at present.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, ThreadId};
use std::time::Instant;

use tokio::runtime::{Handle, RuntimeFlavor};

use super::{CPU_COUNT, OwnedThreads, OwnedTokio};
use crate::sync::Mutex;
use crate::task::Services;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Placement {
    External,
    /// The owned runtime that has this many workers.
    Owned(usize),
}

pub(in crate::executor) struct TokioSelector {
    external: Option<External>,
    owned: Arc<OwnedTokio>,
    sizing: Sizing,
}

/// A runtime of the application's.
struct External {
    handle: Handle,
    /// Whether calls are rejected once it has ended. Otherwise they move to the owned runtime.
    is_required: bool,
    has_ended: Arc<AtomicBool>,
    /// For a current-thread runtime, the thread that was last seen to drive it.
    driver: Option<Mutex<Option<ThreadId>>>,
}

#[derive(PartialEq, Eq)]
enum Sizing {
    Shared,
    Fixed,
    FollowsMaxSize,
}

impl TokioSelector {
    pub(super) fn new(
        external: Option<Handle>,
        has_ended: Arc<AtomicBool>,
        shared: Arc<OwnedTokio>,
    ) -> Self {
        let external = external.map(|handle| External::new(handle, false, has_ended));
        Self { external, owned: shared, sizing: Sizing::Shared }
    }

    pub(super) fn required(handle: Handle, shared: Arc<OwnedTokio>) -> Self {
        let external = Some(External::new(handle, true, Arc::default()));
        Self { external, owned: shared, sizing: Sizing::Shared }
    }

    pub(super) fn dedicated(
        threads: Arc<OwnedThreads>,
        count: Option<usize>,
        max_size: usize,
    ) -> Self {
        let owned = Arc::new(OwnedTokio::new(threads, count.unwrap_or(max_size.min(*CPU_COUNT))));
        let sizing = if count.is_some() { Sizing::Fixed } else { Sizing::FollowsMaxSize };
        Self { external: None, owned, sizing }
    }

    /// Calls leave a multi-thread runtime while so many of its threads block in `join` that it
    /// could run out of them.
    pub(super) fn select(&self, services: &Services) -> Placement {
        self.select_if(|external| external.driver.is_some() || !services.is_tokio_saturated())
    }

    pub(super) fn get_handle(&self, placement: Placement) -> io::Result<Handle> {
        match self.external.as_ref().filter(|_| placement == Placement::External) {
            Some(external) if external.has_ended.load(Relaxed) => {
                Err(io::Error::other("its tokio runtime has shut down"))
            }
            Some(external) => Ok(external.handle.clone()),
            None => self.owned.get_handle(),
        }
    }

    /// For code that is polled on its own thread, and needs only tokio's drivers.
    pub(super) fn get_default_handle(&self) -> io::Result<Handle> {
        self.get_handle(self.select_if(|_| true))
    }

    /// A worker was dropped, which tokio does only when its runtime shuts down.
    pub(super) fn mark_ended(&self, placement: Placement) {
        if let Some(external) = self.external.as_ref().filter(|_| placement == Placement::External)
        {
            external.has_ended.store(true, Relaxed);
        }
    }

    pub(super) fn has_external_ended(&self) -> bool {
        self.external.as_ref().is_some_and(|external| external.has_ended.load(Relaxed))
    }

    /// A worker is being polled on this thread.
    pub(super) fn record_driver(&self) {
        if let Some(driver) = self.external.as_ref().and_then(|external| external.driver.as_ref()) {
            *driver.lock() = Some(thread::current().id());
        }
    }

    pub(in crate::executor) fn needs_current_thread(&self) -> bool {
        self.external.as_ref().is_some_and(|External { handle, driver, .. }| {
            driver.as_ref().is_some_and(|driver| *driver.lock() == Some(thread::current().id()))
                && is_current(handle)
        })
    }

    pub(in crate::executor) fn resize(&self, max_size: usize) {
        if self.sizing == Sizing::FollowsMaxSize {
            self.owned.grow_to(max_size.min(*CPU_COUNT));
        }
    }

    pub(super) fn stop_dedicated(&self, deadline: Instant) {
        if self.sizing != Sizing::Shared {
            self.owned.stop(deadline);
        }
    }

    fn select_if(&self, is_usable: impl FnOnce(&External) -> bool) -> Placement {
        let selects_external = self.external.as_ref().is_some_and(|external| {
            if external.has_ended.load(Relaxed) {
                external.is_required
            } else {
                is_usable(external)
            }
        });
        if selects_external {
            Placement::External
        } else {
            Placement::Owned(self.owned.get_worker_count())
        }
    }
}

impl External {
    fn new(handle: Handle, is_required: bool, has_ended: Arc<AtomicBool>) -> Self {
        let driver = (handle.runtime_flavor() == RuntimeFlavor::CurrentThread)
            .then(|| Mutex::new(is_current(&handle).then(|| thread::current().id())));
        Self { handle, is_required, has_ended, driver }
    }
}

fn is_current(handle: &Handle) -> bool {
    Handle::try_current().is_ok_and(|current| current.id() == handle.id())
}
