//! State common to all request forms: the id, the runtime's defaults, and failure reporting.

use std::fmt;
use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::{Defaults, Interceptor, Outcome};
use crate::context::{Handle, NO_RUNTIME, create_unavailable_route};
use crate::panic::catch_panic;
use crate::report::{Cause, Failure, Reason, Severity, TaskError};
use crate::task::{Policy, Route};

pub(super) type CompletionCallback = Box<dyn FnOnce() + Send>;

/// The type of an asynchronous request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Form {
    /// A handler under `#[async_task(web)]`.
    Callable,
    /// A [`WebTask`](super::WebTask).
    WebTask,
    /// A [`DeferredResult`](super::DeferredResult).
    DeferredResult,
    /// An `AsyncContext`.
    AsyncContext,
    /// An `SseEmitter`.
    SseEmitter,
}

impl Form {
    fn as_str(self) -> &'static str {
        match self {
            Self::Callable => "Callable",
            Self::WebTask => "WebTask",
            Self::DeferredResult => "DeferredResult",
            Self::AsyncContext => "AsyncContext",
            Self::SseEmitter => "SseEmitter",
        }
    }
}

/// The description of one asynchronous request that an [`Interceptor`] receives.
#[derive(Clone)]
pub struct Exchange {
    id: u64,
    form: Form,
    runtime: Option<Handle>,
    defaults: Arc<Defaults>,
    call_site: &'static Location<'static>,
    /// The route of the request's work, if it has any.
    pub(super) route: Option<Arc<Route>>,
}

impl Exchange {
    #[track_caller]
    pub(super) fn new(form: Form, route: Option<Arc<Route>>) -> Self {
        static LAST_ID: AtomicU64 = AtomicU64::new(0);

        let id = LAST_ID.fetch_add(1, Relaxed) + 1;
        let runtime = Handle::current();
        let defaults =
            runtime.as_ref().and_then(Handle::get_extension).unwrap_or_else(Defaults::get_built_in);
        Self { id, form, runtime, defaults, call_site: Location::caller(), route }
    }

    /// The request's id, which is unique in the process.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// The request's form.
    pub fn form(&self) -> Form {
        self.form
    }

    /// The name of the annotated function that does the request's work, or else of its form.
    pub fn name(&self) -> &str {
        self.route.as_ref().map_or(self.form.as_str(), |route| &route.function)
    }

    /// The name of the executor that runs the request's work, if it has any.
    pub fn executor(&self) -> Option<&str> {
        self.route.as_ref().map(|route| &*route.executor)
    }

    pub(super) fn get_call_site(&self) -> &'static Location<'static> {
        self.call_site
    }

    pub(super) fn get_defaults(&self) -> &Defaults {
        &self.defaults
    }

    pub(super) fn get_interceptors(&self) -> &[Arc<dyn Interceptor>] {
        &self.get_defaults().interceptors
    }

    /// Returns the route to `executor`, or to the default executor. If the lookup fails, calls on
    /// the returned route fail with the lookup's error.
    pub(super) fn resolve_route(&self, executor: Option<&str>) -> Arc<Route> {
        let (name, executor) =
            (self.form.as_str(), executor.unwrap_or(self.get_defaults().executor()));
        let runtime = self.runtime.as_ref().ok_or_else(|| NO_RUNTIME.to_owned());
        match runtime.and_then(|runtime| runtime.0.executors.find(executor)) {
            Ok(dispatcher) => Arc::new(dispatcher.create_route(name, Policy::default())),
            Err(message) => create_unavailable_route(name, executor, &message),
        }
    }

    pub(super) fn create_error(&self, reason: Reason) -> TaskError {
        TaskError::new(self.name().into(), self.executor().unwrap_or_default().into(), reason)
    }

    /// Passes `cause` to the runtime's `on_error` handler, unless it was already reported.
    pub(super) fn report(&self, cause: Cause) {
        let (function, executor) = match &cause {
            Cause::Task(error) if !error.claim_report() => return,
            Cause::Task(error) => (error.function().into(), error.executor().into()),
            Cause::Returned { .. } | Cause::Cluster(_) | Cause::Stalled(_) => {
                (self.name().into(), self.executor().unwrap_or_default().into())
            }
        };
        let call_site = (self.call_site.file(), self.call_site.line());
        let failure = Failure { function, executor, call_site, cause };
        let runtime_services = self.runtime.as_ref().map(|runtime| &runtime.0.services);
        match runtime_services.or(self.route.as_ref().map(|route| &route.services)) {
            Some(services) => services.reporter.report(&failure),
            None => Severity::Error.write(&failure),
        }
    }

    /// Runs user code. A panic is reported and returned as the error.
    pub(super) fn catch_and_report_panic<R>(
        &self,
        work: impl FnOnce() -> R,
    ) -> Result<R, TaskError> {
        catch_panic(work).map_err(|message| {
            let error = self.create_error(Reason::Panic(message));
            self.report(Cause::Task(error.clone()));
            error
        })
    }

    pub(super) fn run_callback(&self, work: impl FnOnce()) {
        let _ = self.catch_and_report_panic(work);
    }

    /// Calls each interceptor's `on_timeout` or `on_error` hook.
    pub(super) fn notify_interceptors(&self, cause: &Cause) {
        for interceptor in self.get_interceptors() {
            self.run_callback(|| match Outcome::from_cause(cause) {
                Outcome::Timeout => interceptor.on_timeout(self),
                _ => interceptor.on_error(self, cause),
            });
        }
    }

    pub(super) fn complete(&self, callbacks: Vec<CompletionCallback>, outcome: Outcome) {
        for callback in callbacks {
            self.run_callback(callback);
        }
        for interceptor in self.get_interceptors().iter().rev() {
            self.run_callback(|| interceptor.on_completion(self, outcome));
        }
    }
}

impl fmt::Debug for Exchange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Exchange")
            .field("id", &self.id)
            .field("form", &self.form)
            .field("name", &self.name())
            .finish_non_exhaustive()
    }
}
