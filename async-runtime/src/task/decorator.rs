//! What follows a call from its caller: the `tracing` span, and whatever decorators capture.

use std::sync::Arc;

use tracing::Span;
use tracing::level_filters::LevelFilter;

use super::Route;
use crate::panic::catch_panic;

/// Carries context, such as a request id, from the caller into each call. Spring's
/// `TaskDecorator`.
///
/// ```
/// use std::cell::Cell;
/// use springtide::{Decorator, Runtime};
///
/// thread_local!(static TENANT: Cell<Option<u32>> = const { Cell::new(None) });
///
/// struct CarryTenant;
///
/// impl Decorator for CarryTenant {
///     type Context = Option<u32>;
///
///     fn capture(&self) -> Option<u32> {
///         TENANT.get()
///     }
///
///     fn scope(&self, tenant: &Option<u32>, call: &mut dyn FnMut()) {
///         let outer = TENANT.replace(*tenant);
///         call();
///         TENANT.set(outer);
///     }
/// }
///
/// let runtime = Runtime::builder().decorator(CarryTenant).start()?;
/// let executor = runtime.executor("default").unwrap();
/// TENANT.set(Some(7));
/// assert_eq!(executor.spawn_blocking(|| TENANT.get()).join()?, Some(7));
/// # Ok::<(), anyhow::Error>(())
/// ```
pub trait Decorator: Send + Sync + 'static {
    /// What is carried.
    type Context: Send + Sync + 'static;

    /// Runs on the caller's thread, once for each call.
    fn capture(&self) -> Self::Context;

    /// Sets the context, runs `call` once, and clears the context.
    ///
    /// It surrounds the body of a `fn`, and each poll of an `async fn`, because those share their
    /// threads. `call` never unwinds, so the code after it always runs.
    fn scope(&self, context: &Self::Context, call: &mut dyn FnMut());
}

/// A runtime's decorators, the outermost first.
#[derive(Default)]
pub(crate) struct Decorators(Vec<Arc<dyn AnyDecorator>>);

trait AnyDecorator: Send + Sync {
    fn capture(self: Arc<Self>) -> Box<dyn Captured>;
}

/// A decorator with the context that it captured.
pub(crate) trait Captured: Send {
    fn scope(&self, call: &mut dyn FnMut());
}

impl<D: Decorator> AnyDecorator for D {
    fn capture(self: Arc<Self>) -> Box<dyn Captured> {
        Box::new((Decorator::capture(&*self), self))
    }
}

impl<D: Decorator> Captured for (D::Context, Arc<D>) {
    fn scope(&self, call: &mut dyn FnMut()) {
        self.1.scope(&self.0, call);
    }
}

impl Decorators {
    pub(crate) fn push(&mut self, decorator: impl Decorator) {
        self.0.push(Arc::new(decorator));
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// The rare variant is boxed to keep a queued call small.
pub(super) enum CallerContext {
    Span(Span),
    Decorated(Box<(Span, Vec<Box<dyn Captured>>)>),
}

impl CallerContext {
    pub(super) fn none() -> Self {
        Self::Span(Span::none())
    }

    pub(super) fn capture(route: &Route) -> Self {
        if !route.carries_context {
            return Self::none();
        }
        let has_subscriber = LevelFilter::current() != LevelFilter::OFF;
        let span = if has_subscriber { Span::current() } else { Span::none() };
        let Some(decorators) = route.services.get_decorators() else { return Self::Span(span) };
        let captured = decorators.0.iter().map(|decorator| Arc::clone(decorator).capture());
        Self::Decorated(Box::new((span, captured.collect())))
    }

    pub(super) fn get_span(&self) -> &Span {
        match self {
            Self::Span(span) => span,
            Self::Decorated(context) => &context.0,
        }
    }

    /// Returns the span that it replaces.
    pub(super) fn replace_span(&mut self, new_span: Span) -> Span {
        match self {
            Self::Span(span) => std::mem::replace(span, new_span),
            Self::Decorated(context) => std::mem::replace(&mut context.0, new_span),
        }
    }

    /// Runs `step` once in the context, and returns the message of its panic or a decorator's.
    pub(super) fn run(&mut self, step: &mut dyn FnMut()) -> Result<(), String> {
        let (span, captured) = match self {
            Self::Span(span) => return catch_panic(|| span.in_scope(step)),
            Self::Decorated(context) => &**context,
        };
        let mut result = None;
        let mut run_once = || {
            result.get_or_insert_with(|| catch_panic(&mut *step));
        };
        catch_panic(|| span.in_scope(|| run_in_scopes(captured, &mut run_once)))?;
        result.unwrap_or_else(|| Err("a decorator did not run the call".into()))
    }
}

fn run_in_scopes(captured: &[Box<dyn Captured>], step: &mut dyn FnMut()) {
    match captured {
        [] => step(),
        [outer, inner @ ..] => outer.scope(&mut || run_in_scopes(inner, step)),
    }
}
