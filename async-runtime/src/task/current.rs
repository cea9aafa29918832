//! The call, and the test's runtime, that this thread belongs to.

use std::any::Any;
use std::cell::RefCell;
use std::sync::{Arc, OnceLock, Weak};

use super::Call;
use crate::sync::const_thread_local;
use crate::time::Simulation;

const_thread_local! {
    static CURRENT_CALL: RefCell<Option<Arc<Call>>> = RefCell::new(None);
}

thread_local!(static CURRENT_SCOPE: RefCell<Option<TestScope>> = const { RefCell::new(None) });

impl Call {
    /// The call whose body or callbacks this thread is running.
    pub(crate) fn current() -> Option<Arc<Self>> {
        CURRENT_CALL.try_with(|current| current.borrow().clone()).ok().flatten()
    }
}

/// Restores the previous call when it is dropped.
pub(super) struct CallGuard(Option<Arc<Call>>);

pub(super) fn enter_call(call: &Arc<Call>) -> CallGuard {
    CallGuard(replace_call(Some(Arc::clone(call))))
}

impl Drop for CallGuard {
    fn drop(&mut self) {
        replace_call(self.0.take());
    }
}

fn replace_call(call: Option<Arc<Call>>) -> Option<Arc<Call>> {
    CURRENT_CALL.try_with(|current| current.replace(call)).ok().flatten()
}

/// A test's runtime, which takes precedence over the process-wide one on the test's threads. They
/// may enter the scope before the runtime has started.
#[derive(Clone, Default)]
pub(crate) struct TestScope {
    pub(crate) runtime: Arc<OnceLock<Weak<dyn Any + Send + Sync>>>,
    /// Empty on the real clock.
    pub(crate) simulation: Arc<OnceLock<Weak<dyn Simulation>>>,
}

/// Restores the previous scope when it is dropped.
#[cfg(feature = "test-util")]
pub(crate) struct ScopeGuard(Option<TestScope>);

impl TestScope {
    /// The scope that this thread has entered, or else that of its current call.
    pub(crate) fn current() -> Option<Self> {
        if !cfg!(feature = "test-util") {
            return None;
        }
        let entered = CURRENT_SCOPE.try_with(|scope| scope.borrow().clone()).ok().flatten();
        entered.or_else(|| Call::current()?.services().test_scope.clone())
    }

    #[cfg(feature = "test-util")]
    pub(crate) fn enter(&self) -> ScopeGuard {
        ScopeGuard(CURRENT_SCOPE.replace(Some(self.clone())))
    }

    pub(crate) fn enter_permanently(&self) {
        CURRENT_SCOPE.set(Some(self.clone()));
    }
}

#[cfg(feature = "test-util")]
impl Drop for ScopeGuard {
    fn drop(&mut self) {
        CURRENT_SCOPE.set(self.0.take());
    }
}
