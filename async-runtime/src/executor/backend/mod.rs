//! Where each kind of executor runs each kind of call.

mod hand_off;
mod owned_threads;
mod owned_tokio;
mod task_worker;
mod thread_worker;
mod tokio_selector;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};
use std::time::Instant;

use tokio::runtime::{Handle, RuntimeFlavor};
use tokio_util::task::AbortOnDropHandle;

pub use self::hand_off::{Task, TaskExecutor};
pub(super) use self::hand_off::{hand_off_ready_calls, is_handing_off};
use self::owned_threads::OwnedThreads;
use self::owned_tokio::OwnedTokio;
pub(super) use self::task_worker::assign;
pub(super) use self::thread_worker::spawn_thread;
use self::tokio_selector::TokioSelector;
use super::{Dispatcher, ExecutorSpec, Flavor, SCHEDULING_EXECUTOR};
use crate::names::normalize_name;
use crate::sync::Mutex;
use crate::task::{Kind, Services};

pub(super) static CPU_COUNT: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));

/// What the executors of one runtime share.
#[derive(Clone)]
pub(crate) struct Environment {
    pub(crate) services: Arc<Services>,
    /// The tokio runtime around `start()`.
    application: Option<Handle>,
    /// For `async fn` calls that cannot run on the application's runtime. It starts on first use.
    shared_tokio: Arc<OwnedTokio>,
    has_application_ended: Arc<AtomicBool>,
    /// The task that sets that flag.
    end_detector: Option<Arc<AbortOnDropHandle<()>>>,
}

impl Environment {
    pub(crate) fn new(services: Arc<Services>) -> Self {
        let threads = OwnedThreads::with_one_name("springtide-worker", services.test_scope.clone());
        let shared_tokio = Arc::new(OwnedTokio::new(threads, *CPU_COUNT));
        let (application, has_application_ended) = (Handle::try_current().ok(), Arc::default());
        let end_detector =
            application.as_ref().map(|it| detect_end(it, Arc::clone(&has_application_ended)));
        Self { services, application, shared_tokio, has_application_ended, end_detector }
    }

    pub(crate) fn stop_threads(&self, deadline: Instant) {
        self.end_detector.as_ref().inspect(|task| task.abort());
        self.shared_tokio.stop(deadline);
    }

    /// A current-thread runtime makes no progress while its thread joins a call or drops the
    /// `Runtime`, so no call depends on one. A test's virtual clock needs just that, however.
    fn select_default_tokio(&self) -> TokioSelector {
        let is_multi_thread = |it: &Handle| it.runtime_flavor() == RuntimeFlavor::MultiThread;
        let external = match self.services.clock().simulation() {
            Some(simulation) => Some(simulation.tokio().clone()),
            None => self.application.clone().filter(is_multi_thread),
        };
        TokioSelector::new(
            external,
            Arc::clone(&self.has_application_ended),
            Arc::clone(&self.shared_tokio),
        )
    }
}

/// tokio drops every task when it shuts down, and has no other way to tell.
fn detect_end(tokio: &Handle, has_ended: Arc<AtomicBool>) -> Arc<AbortOnDropHandle<()>> {
    struct SetOnDrop(Arc<AtomicBool>);
    impl Drop for SetOnDrop {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }

    let flag = SetOnDrop(has_ended);
    let task = async move {
        let _flag = flag;
        std::future::pending::<()>().await;
    };
    Arc::new(AbortOnDropHandle::new(tokio.spawn(task)))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Backend {
    /// Threads that each run one call after another.
    Threads,
    /// tokio tasks that each run one call after another.
    Tasks,
    /// A [`TaskExecutor`] that receives each call separately.
    HandOff,
}

pub(super) struct Backends {
    by_kind: [Backend; 2],
    pub(super) threads: Arc<OwnedThreads>,
    /// The runtime of `async fn` calls.
    pub(super) tokio: TokioSelector,
    /// The runtime that `Handle::current()` returns in a `fn` call.
    blocking_context: Option<TokioSelector>,
    /// `None` after shutdown, which drops a custom executor.
    task_executor: Mutex<Option<Arc<dyn TaskExecutor>>>,
}

impl Backends {
    pub(super) fn new(
        name: &str,
        spec: &ExecutorSpec,
        max_size: usize,
        environment: &Environment,
    ) -> Self {
        let services = &environment.services;
        let prefix = spec.thread_name_prefix.as_ref().or(spec.default_thread_name_prefix.as_ref());
        let prefix = prefix.cloned().unwrap_or_else(|| format!("{name}-"));
        let threads = OwnedThreads::numbered(&prefix, spec.stack_size, services.test_scope.clone());
        let is_simulated = services.clock().is_simulated();
        let has_own_tokio = spec.dedicated_threads.is_some()
            || spec.thread_name_prefix.is_some()
            || spec.stack_size.is_some()
            || normalize_name(name) == SCHEDULING_EXECUTOR;

        let tokio = match &spec.flavor {
            Flavor::Pool if has_own_tokio && !is_simulated => {
                TokioSelector::dedicated(Arc::clone(&threads), spec.dedicated_threads, max_size)
            }
            Flavor::Tokio(handle) if !is_simulated => {
                TokioSelector::required(handle.clone(), Arc::clone(&environment.shared_tokio))
            }
            _ => environment.select_default_tokio(),
        };
        let task_executor = match &spec.flavor {
            Flavor::ThreadPerCall => Some(hand_off::spawn_thread_per_task(Arc::clone(&threads))),
            // tokio's blocking threads would stop a virtual clock even while they wait for it.
            Flavor::Tokio(handle) if !is_simulated => {
                Some(hand_off::spawn_blocking_on(handle.clone()))
            }
            Flavor::Custom(executor) => Some(Arc::clone(executor)),
            _ => None,
        };
        let runs_tasks = is_simulated || matches!(spec.flavor, Flavor::Pool | Flavor::Tokio(_));
        Self {
            by_kind: [
                if runs_tasks { Backend::Tasks } else { Backend::HandOff },
                if task_executor.is_some() { Backend::HandOff } else { Backend::Threads },
            ],
            threads,
            tokio,
            blocking_context: environment
                .application
                .as_ref()
                .map(|_| environment.select_default_tokio()),
            task_executor: Mutex::new(task_executor),
        }
    }

    pub(super) fn get(&self, kind: Kind) -> Backend {
        self.by_kind[kind]
    }

    fn has_blocking_context_ended(&self) -> bool {
        self.blocking_context.as_ref().is_some_and(TokioSelector::has_external_ended)
    }

    fn get_blocking_context(&self) -> Option<Handle> {
        self.blocking_context.as_ref()?.get_default_handle().ok()
    }

    pub(super) fn stop(&self, deadline: Instant) {
        let task_executor = self.task_executor.lock().take();
        drop(task_executor);
        self.threads.stop(deadline);
        self.tokio.stop_dedicated(deadline);
    }
}

impl Dispatcher {
    /// Whether an `async fn` call can be given a thread of its own, as its `worker_kind`.
    pub(crate) fn can_run_async_on_thread(&self) -> bool {
        self.backends.by_kind == [Backend::Tasks, Backend::Threads]
            && !self.services.clock().is_simulated()
    }
}
