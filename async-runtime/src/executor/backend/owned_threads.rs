//! The threads that an executor starts: their names, their number, and their exit.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle, ThreadId};
use std::time::{Duration, Instant};

use crate::sync::Mutex;
use crate::task::TestScope;

pub(in crate::executor) struct OwnedThreads {
    prefix: String,
    /// The last number in a name, or `None` if names have none.
    last_number: Option<AtomicUsize>,
    stack_size: Option<usize>,
    test_scope: Option<TestScope>,
    count: AtomicUsize,
    /// `None` after `stop`.
    handles: Mutex<Option<HashMap<ThreadId, JoinHandle<()>>>>,
}

impl OwnedThreads {
    pub(super) fn numbered(
        prefix: &str,
        stack_size: Option<usize>,
        test_scope: Option<TestScope>,
    ) -> Arc<Self> {
        Self::new(prefix, Some(AtomicUsize::new(0)), stack_size, test_scope)
    }

    pub(super) fn with_one_name(name: &str, test_scope: Option<TestScope>) -> Arc<Self> {
        Self::new(name, None, None, test_scope)
    }

    fn new(
        prefix: &str,
        last_number: Option<AtomicUsize>,
        stack_size: Option<usize>,
        test_scope: Option<TestScope>,
    ) -> Arc<Self> {
        // A thread's name cannot contain a NUL.
        let (prefix, count) = (prefix.replace('\0', ""), AtomicUsize::new(0));
        let handles = Mutex::new(Some(HashMap::new()));
        Arc::new(Self { prefix, last_number, stack_size, test_scope, count, handles })
    }

    pub(in crate::executor) fn count(&self) -> usize {
        self.count.load(Relaxed)
    }

    pub(super) fn create_builder(&self) -> thread::Builder {
        self.stack_size.into_iter().fold(thread::Builder::new(), thread::Builder::stack_size)
    }

    pub(super) fn spawn(self: &Arc<Self>, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
        #[cfg(all(test, loom))]
        if cfg!(loom) {
            crate::sync::spawn_model_thread(work);
            return Ok(());
        }
        // A failed spawn drops its closure, but `work` must not be dropped under the mutex.
        let work = Arc::new(Mutex::new(Some(work)));
        let (threads, shared_work) = (Arc::clone(self), Arc::clone(&work));
        let mut handles = self.handles.lock();
        let thread = self.create_builder().name(self.generate_name()).spawn(move || {
            threads.register_thread();
            let work = shared_work.lock().take();
            work.expect("only this thread takes it")();
            threads.count.fetch_sub(1, Relaxed);
            if let Some(handles) = &mut *threads.handles.lock() {
                handles.remove(&thread::current().id());
            }
        })?;
        if let Some(handles) = &mut *handles {
            handles.insert(thread.thread().id(), thread);
        }
        Ok(())
    }

    /// Makes the threads of a tokio runtime count as these.
    pub(super) fn configure_tokio(self: &Arc<Self>, builder: &mut tokio::runtime::Builder) {
        let [for_name, for_start, for_stop] = [(); 3].map(|()| Arc::clone(self));
        builder
            .thread_name_fn(move || for_name.generate_name())
            .on_thread_start(move || for_start.register_thread())
            .on_thread_stop(move || _ = for_stop.count.fetch_sub(1, Relaxed));
        if let Some(bytes) = self.stack_size {
            builder.thread_stack_size(bytes);
        }
    }

    /// Joins the threads that exit before `deadline`.
    pub(super) fn stop(&self, deadline: Instant) {
        let handles = self.handles.lock().take().unwrap_or_default();
        for thread in handles.into_values() {
            while !thread.is_finished() && Instant::now() < deadline {
                thread::sleep(Duration::from_micros(100));
            }
            if thread.is_finished() {
                let _ = thread.join();
            }
        }
    }

    fn generate_name(&self) -> String {
        match &self.last_number {
            Some(number) => format!("{}{}", self.prefix, number.fetch_add(1, Relaxed) + 1),
            None => self.prefix.clone(),
        }
    }

    fn register_thread(&self) {
        self.count.fetch_add(1, Relaxed);
        if let Some(scope) = &self.test_scope {
            scope.enter_permanently();
        }
    }
}
