//! Helpers that the tests share.

#[cfg(doctest)]
mod manual;

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use springtide::jiff::Timestamp;
use springtide::{Builder, Failure, Handle, Runtime};
use tokio::sync::watch;

/// The timeout of blocking waits, which is generous enough for a loaded machine.
pub const WAIT_TIMEOUT: Duration = Duration::from_mins(1);

/// A list that blocking and async code can add to and wait on.
#[derive(Debug)]
pub struct Log<T>(Arc<(Mutex<Vec<T>>, Condvar, watch::Sender<usize>)>);

impl<T> Default for Log<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T> Clone for Log<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

#[expect(clippy::missing_panics_doc, reason = "a panic is how a test fails")]
impl<T: Clone> Log<T> {
    /// Adds `item`.
    pub fn push(&self, item: T) {
        let (items, item_added, length) = &*self.0;
        let mut items = items.lock().unwrap();
        items.push(item);
        length.send_replace(items.len());
        item_added.notify_all();
    }

    /// Returns a copy of the items.
    pub fn items(&self) -> Vec<T> {
        self.0.0.lock().unwrap().clone()
    }

    /// Waits until there are at least `count` items, and returns them.
    pub async fn wait_for_len(&self, count: usize) -> Vec<T> {
        self.0.2.subscribe().wait_for(|&length| length >= count).await.unwrap();
        self.items()
    }

    /// `wait_for_len` for blocking code.
    pub fn wait_for_len_blocking(&self, count: usize) -> Vec<T> {
        let (items, item_added, _) = &*self.0;
        let is_incomplete = |items: &mut Vec<T>| items.len() < count;
        let (items, wait) = item_added
            .wait_timeout_while(items.lock().unwrap(), WAIT_TIMEOUT, is_incomplete)
            .unwrap();
        assert!(!wait.timed_out(), "got {} of {count} items", items.len());
        items.clone()
    }
}

/// Blocks calls until the test opens it.
#[derive(Clone, Debug, Default)]
pub struct Latch {
    arrived: Log<()>,
    opened: Log<()>,
}

impl Latch {
    /// Waits for it to open.
    pub async fn wait(&self) {
        self.arrived.push(());
        self.opened.wait_for_len(1).await;
    }

    /// `wait` for blocking code.
    pub fn wait_blocking(&self) {
        self.arrived.push(());
        self.opened.wait_for_len_blocking(1);
    }

    /// Waits until `count` calls have started to wait.
    pub async fn wait_for_arrivals(&self, count: usize) {
        self.arrived.wait_for_len(count).await;
    }

    /// `wait_for_arrivals` for blocking code.
    pub fn wait_for_arrivals_blocking(&self, count: usize) {
        self.arrived.wait_for_len_blocking(count);
    }

    /// Releases every call, now and later.
    pub fn open(&self) {
        self.opened.push(());
    }
}

/// Counts its live guards, and records their maximum.
#[derive(Clone, Debug, Default)]
pub struct Gauge(Arc<(AtomicUsize, AtomicUsize)>);

/// Decrements its [`Gauge`] when dropped.
#[derive(Debug)]
pub struct GaugeGuard(Gauge);

impl Gauge {
    /// Increments the count until the returned guard is dropped.
    pub fn enter(&self) -> GaugeGuard {
        self.0.1.fetch_max(self.0.0.fetch_add(1, SeqCst) + 1, SeqCst);
        GaugeGuard(self.clone())
    }

    /// The number of live guards.
    pub fn current(&self) -> usize {
        self.0.0.load(SeqCst)
    }

    /// The maximum number of guards that were live concurrently.
    pub fn peak(&self) -> usize {
        self.0.1.load(SeqCst)
    }
}

impl Drop for GaugeGuard {
    fn drop(&mut self) {
        self.0.0.0.fetch_sub(1, SeqCst);
    }
}

/// A builder that ignores the environment, and records unobserved failures for [`get_failures`].
pub fn builder() -> Builder {
    let failures = Log::<Failure>::default();
    Runtime::builder()
        .environment([("", ""); 0])
        .state(failures.clone())
        .on_error(move |failure| failures.push(failure.clone()))
}

/// Returns the failures that a runtime from [`builder`] has reported.
///
/// # Panics
///
/// For a runtime from another builder.
pub fn get_failures(runtime: &Handle) -> Log<Failure> {
    Log::clone(&runtime.state().expect("the runtime comes from `builder`"))
}

/// Parses an RFC 3339 timestamp.
///
/// # Panics
///
/// If `text` is invalid.
pub fn parse_timestamp(text: &str) -> Timestamp {
    text.parse().unwrap()
}

/// The name of this thread.
pub fn get_thread_name() -> String {
    std::thread::current().name().unwrap_or_default().to_owned()
}
