//! Finds the runtime, and a function's route in it, from any thread.

use std::sync::{Arc, LazyLock};

use arc_swap::ArcSwapOption;
use parking_lot::{Mutex, MutexGuard};

use super::{Context, Function, Handle};
use crate::executor::DEFAULT_EXECUTOR;
use crate::task::{Decorators, Route, Services, TestScope};
use crate::time::Clock;

pub(crate) const NO_RUNTIME: &str = "no runtime is running. Put `#[springtide::main]` on `main`, or call \
    `Runtime::builder().start()` and keep the `Runtime` in a variable; in a test, use `#[springtide::test]`";

/// Every call reads this, and a lock would have all their threads write to one cache line.
static GLOBAL: ArcSwapOption<Context> = ArcSwapOption::const_empty();

/// Exclusive access to the process-wide runtime.
pub(crate) struct GlobalRuntime {
    _writer: MutexGuard<'static, ()>,
}

#[expect(clippy::unused_self, reason = "`self` proves that the mutex is held")]
impl GlobalRuntime {
    pub(crate) fn lock() -> Self {
        static WRITER: Mutex<()> = Mutex::new(());
        Self { _writer: WRITER.lock() }
    }

    pub(crate) fn is_set(&self) -> bool {
        GLOBAL.load().is_some()
    }

    pub(crate) fn set(&mut self, runtime: &Handle) {
        GLOBAL.store(Some(Arc::clone(&runtime.0)));
    }

    /// Does nothing if `runtime` is a test's.
    pub(crate) fn clear(self, runtime: &Handle) {
        GLOBAL.compare_and_swap(&runtime.0, None);
    }
}

pub(super) fn with_current<R>(read: impl FnOnce(&Arc<Context>) -> R) -> Option<R> {
    match TestScope::current() {
        Some(scope) => Some(read(&scope.runtime.get()?.upgrade()?.downcast().ok()?)),
        None => GLOBAL.load().as_ref().map(read),
    }
}

pub(crate) fn find_route(function: &Function) -> Arc<Route> {
    let message = match with_current(|runtime| runtime.routes.get(function.get_index()).cloned()) {
        Some(Some(route)) => return route,
        Some(None) => "its library was loaded after the runtime had started",
        None => NO_RUNTIME,
    };
    let spec = &function.spec;
    create_unavailable_route(spec.name, spec.executor.unwrap_or(DEFAULT_EXECUTOR), message)
}

/// A route that belongs to no runtime, and whose calls resolve to an error with `message`.
pub(crate) fn create_unavailable_route(
    function: &str,
    executor: &str,
    message: &str,
) -> Arc<Route> {
    static SERVICES: LazyLock<Arc<Services>> = LazyLock::new(|| {
        let services = Services::new(Clock::new(None), None, Decorators::default(), None);
        services.close();
        services
    });
    Arc::new(Route::unavailable(function, executor, message, Arc::clone(&SERVICES)))
}
