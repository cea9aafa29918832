//! A tokio runtime that Springtide starts on first use.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;
use std::{io, thread};

use tokio::runtime::{Builder, Handle, Runtime};

use super::OwnedThreads;
use crate::sync::Mutex;

/// Each call that blocks in `join` takes a thread of the blocking pool, and at tokio's default of
/// 512 none would be left to run the calls that they wait for.
const MAX_BLOCKING_THREADS: usize = 1 << 17;

pub(super) struct OwnedTokio {
    threads: Arc<OwnedThreads>,
    worker_count: AtomicUsize,
    /// A tokio runtime cannot grow, so a larger one replaces it. The earlier ones stay until `stop`,
    /// because connections that were opened on them need them. `None` after that.
    runtimes: Mutex<Option<Vec<Runtime>>>,
}

impl OwnedTokio {
    pub(super) fn new(threads: Arc<OwnedThreads>, worker_count: usize) -> Self {
        Self { threads, worker_count: worker_count.into(), runtimes: Mutex::new(Some(Vec::new())) }
    }

    pub(super) fn get_worker_count(&self) -> usize {
        self.worker_count.load(Relaxed)
    }

    pub(super) fn grow_to(&self, worker_count: usize) {
        self.worker_count.fetch_max(worker_count, Relaxed);
    }

    pub(super) fn get_handle(&self) -> io::Result<Handle> {
        let mut runtimes = self.runtimes.lock();
        let runtimes =
            runtimes.as_mut().ok_or_else(|| io::Error::other("the runtime has shut down"))?;
        let worker_count = self.get_worker_count();
        if runtimes.last().is_none_or(|last| last.metrics().num_workers() < worker_count) {
            let mut builder = Builder::new_multi_thread();
            builder
                .enable_all()
                .worker_threads(worker_count)
                .max_blocking_threads(MAX_BLOCKING_THREADS);
            self.threads.configure_tokio(&mut builder);
            // tokio panics if the system refuses a thread. Building on a new thread turns that
            // into an error.
            let built = self.threads.create_builder().spawn(move || builder.build())?.join();
            runtimes
                .push(built.map_err(|_| io::Error::other("tokio could not start its threads"))??);
        }
        Ok(runtimes[runtimes.len() - 1].handle().clone())
    }

    /// Waits until `deadline` for the threads to exit.
    pub(super) fn stop(&self, deadline: Instant) {
        let mut runtimes = self.runtimes.lock().take().unwrap_or_default();
        if runtimes.is_empty() {
            return;
        }
        // tokio does not let async code wait for a shutdown, so another thread does.
        thread::scope(|scope| {
            let _ = thread::Builder::new()
                .spawn_scoped(scope, || {
                    for runtime in runtimes.drain(..) {
                        runtime
                            .shutdown_timeout(deadline.saturating_duration_since(Instant::now()));
                    }
                })
                .map(thread::ScopedJoinHandle::join);
        });
        runtimes.into_iter().for_each(Runtime::shutdown_background);
    }
}
