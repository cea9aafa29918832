//! Carries context through the database, from a durable call's caller to each of its attempts.

use std::collections::BTreeMap;
use std::sync::Arc;

use tracing::Span;

/// For the keys and values of one call together.
const MAX_SIZE: usize = 8 * 1024;

/// Stores text, such as a request id, with each durable call, and restores it around each attempt.
/// It is to a durable call what a [`Decorator`](crate::Decorator) is to any other.
///
/// ```
/// use std::cell::RefCell;
/// use std::collections::BTreeMap;
/// use springtide::cluster::Propagator;
///
/// thread_local!(static TENANT: RefCell<Option<String>> = const { RefCell::new(None) });
///
/// struct TenantPropagator;
///
/// impl Propagator for TenantPropagator {
///     fn capture(&self, values: &mut BTreeMap<String, String>) {
///         values.extend(TENANT.with_borrow(|tenant| Some(("tenant".into(), tenant.clone()?))));
///     }
///
///     fn scope(&self, values: &BTreeMap<String, String>, call: &mut dyn FnMut()) {
///         let outer = TENANT.replace(values.get("tenant").cloned());
///         call();
///         TENANT.set(outer);
///     }
/// }
///
/// let builder = springtide::Runtime::builder().propagator(TenantPropagator);
/// ```
pub trait Propagator: Send + Sync + 'static {
    /// Adds to the call's values, on the caller's thread. All propagators share the map, and a call
    /// whose keys and values exceed 8 KiB is refused.
    fn capture(&self, values: &mut BTreeMap<String, String>);

    /// Sets the context, runs `call` once, and clears the context. It surrounds the body of a `fn`,
    /// and each poll of an `async fn`. Another build may have stored `values`, so any may be absent.
    fn scope(&self, _values: &BTreeMap<String, String>, call: &mut dyn FnMut()) {
        call();
    }

    /// Runs once for each attempt, before its span is first entered.
    fn prepare_span(&self, _values: &BTreeMap<String, String>, _span: &Span) {}
}

/// A runtime's propagators, the outermost first.
#[derive(Clone)]
pub(crate) struct Propagators(pub(crate) Vec<Arc<dyn Propagator>>);

impl Default for Propagators {
    fn default() -> Self {
        Self(vec![
            #[cfg(feature = "opentelemetry")]
            Arc::new(super::trace_link::TraceLink),
        ])
    }
}

impl Propagators {
    pub(super) fn capture_values(&self) -> Result<BTreeMap<String, String>, String> {
        let mut values = BTreeMap::new();
        self.0.iter().for_each(|propagator| propagator.capture(&mut values));
        let size: usize = values.iter().map(|(key, value)| key.len() + value.len()).sum();
        if size > MAX_SIZE {
            return Err(format!(
                "its propagators captured {size} bytes, and the limit is {MAX_SIZE}"
            ));
        }
        Ok(values)
    }
}

impl crate::task::Captured for (Arc<dyn Propagator>, Arc<BTreeMap<String, String>>) {
    fn scope(&self, call: &mut dyn FnMut()) {
        self.0.scope(&self.1, call);
    }
}
