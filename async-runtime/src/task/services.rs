//! What the calls of one runtime share.

use std::collections::BTreeMap;
use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::thread::JoinHandle;

use super::{
    Blocking, Call, Decorators, FunctionIndex, FunctionTable, NotResult, Route, TestScope, spawn,
};
use crate::panic::catch_panic;
use crate::report::{ErrorHandler, Reporter};
use crate::sync::Mutex;
use crate::time::{Clock, Timer, is_on_timer};

pub(crate) struct Services {
    pub(crate) timer: Arc<Timer>,
    pub(crate) reporter: Arc<Reporter>,
    pub(crate) test_scope: Option<TestScope>,
    /// Threads of a tokio runtime that are blocked in a wait for one of these calls.
    pub(super) blocked_tokio_thread_count: AtomicUsize,
    /// `None` if there are none, so that a call then takes no mutex.
    decorators: Option<Mutex<Option<Arc<Decorators>>>>,
    /// The calls that are on no executor because they wait for a retry.
    backing_off: Mutex<BackingOff>,
    internal_route: Mutex<Option<Arc<Route>>>,
    /// The function and executor of each unawaited durable call that shutdown could not store.
    unstored_calls: Mutex<Vec<[Arc<str>; 2]>>,
}

#[derive(Default)]
struct BackingOff {
    /// By id.
    calls: BTreeMap<u64, Arc<Call>>,
    counts: FunctionTable<usize>,
}

impl Services {
    pub(crate) fn new(
        clock: Clock,
        test_scope: Option<TestScope>,
        decorators: Decorators,
        handler: Option<ErrorHandler>,
    ) -> Arc<Self> {
        let timer = Timer::new(clock);
        Arc::new(Self {
            reporter: Reporter::new(Arc::clone(&timer), handler),
            timer,
            test_scope,
            blocked_tokio_thread_count: AtomicUsize::new(0),
            decorators: (!decorators.is_empty()).then(|| Mutex::new(Some(Arc::new(decorators)))),
            backing_off: Mutex::default(),
            internal_route: Mutex::new(None),
            unstored_calls: Mutex::default(),
        })
    }

    pub(crate) fn clock(&self) -> &Clock {
        &self.timer.clock
    }

    pub(super) fn get_decorators(&self) -> Option<Arc<Decorators>> {
        self.decorators.as_ref()?.lock().clone()
    }

    pub(crate) fn set_internal_route(&self, route: Route) {
        *self.internal_route.lock() = Some(Arc::new(Route { carries_context: false, ..route }));
    }

    /// Runs `task` on the internal executor, which keeps user code off the timer and the cluster's
    /// threads. If that executor cannot take it, it runs here, so it is never lost.
    pub(crate) fn spawn_internal(&self, task: impl FnOnce() + Send + 'static) {
        self.spawn_boxed(Box::new(task));
    }

    /// Runs `task` here, unless this is the timer.
    pub(crate) fn run_off_timer(&self, task: impl FnOnce() + Send + 'static) {
        if is_on_timer() { self.spawn_internal(task) } else { task() }
    }

    fn spawn_boxed(&self, task: Box<dyn FnOnce() + Send>) {
        struct RunOnDrop(Option<Box<dyn FnOnce() + Send>>);
        impl Drop for RunOnDrop {
            fn drop(&mut self) {
                let _ = self.0.take().map(catch_panic);
            }
        }

        let (task, route) = (RunOnDrop(Some(task)), self.internal_route.lock().clone());
        if let Some(route) = route {
            spawn(route, Location::caller(), Blocking(move || drop(task)), NotResult).ignore();
        }
    }

    pub(super) fn insert_backing_off(&self, call: &Arc<Call>) {
        let mut backing_off = self.backing_off.lock();
        if backing_off.calls.insert(call.id, Arc::clone(call)).is_none() {
            backing_off.counts.increment(call.route.function_index);
        }
    }

    pub(super) fn remove_backing_off(&self, call: &Call) {
        let mut backing_off = self.backing_off.lock();
        if backing_off.calls.remove(&call.id).is_some() {
            backing_off.counts.decrement(call.route.function_index);
        }
    }

    pub(crate) fn count_backing_off(&self, function: FunctionIndex) -> usize {
        self.backing_off.lock().counts.get_count(function)
    }

    pub(crate) fn has_calls_backing_off(&self) -> bool {
        !self.backing_off.lock().calls.is_empty()
    }

    pub(crate) fn list_backing_off(&self) -> Vec<Arc<Call>> {
        self.backing_off.lock().calls.values().cloned().collect()
    }

    pub(crate) fn record_unstored_call(&self, function_and_executor: [&Arc<str>; 2]) {
        self.unstored_calls.lock().push(function_and_executor.map(Arc::clone));
    }

    pub(crate) fn take_unstored_calls(&self) -> Vec<[Arc<str>; 2]> {
        std::mem::take(&mut self.unstored_calls.lock())
    }

    /// Drops every value of the user's and every reference cycle. Returns the timer's thread if
    /// that is exiting.
    pub(crate) fn close(&self) -> Option<JoinHandle<()>> {
        let timer_thread = self.timer.close();
        let decorators = self.decorators.as_ref().and_then(|decorators| decorators.lock().take());
        let internal_route = self.internal_route.lock().take();
        drop((decorators, internal_route));
        self.reporter.replace_handler(None);
        self.reporter.flush_log();
        timer_thread
    }
}
