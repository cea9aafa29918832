//! Shared values that the builder registers and jobs request by type.

use std::any::{Any, TypeId, type_name};
use std::collections::HashMap;
use std::ops::Deref;
use std::sync::Arc;

use crate::names::format_unknown_name;

/// A value registered with [`Builder::state`](crate::Builder::state), as a job's parameter.
///
/// ```standalone_crate
/// use springtide::{Runtime, State, scheduled};
///
/// struct Db(String);
///
/// #[scheduled(cron = "0 0 3 * * *")]
/// fn vacuum(db: State<Db>) {
///     println!("vacuuming {}", db.0);
/// }
///
/// let runtime = Runtime::builder().state(Db("orders".into())).start()?;
/// vacuum(State::new(Db("called directly".into())));
/// # Ok::<(), springtide::StartError>(())
/// ```
#[derive(Debug, Default)]
pub struct State<T>(Arc<T>);

impl<T> State<T> {
    /// Wraps a value, to call a job directly.
    pub fn new(value: T) -> Self {
        Self(Arc::new(value))
    }

    /// Returns the shared value. This is not a method, so that it shadows none of `T`'s.
    pub fn into_inner(state: Self) -> Arc<T> {
        state.0
    }
}

impl<T> Clone for State<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T> Deref for State<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> From<Arc<T>> for State<T> {
    fn from(shared: Arc<T>) -> Self {
        Self(shared)
    }
}

#[derive(Default)]
pub(crate) struct States(HashMap<TypeId, (&'static str, Arc<dyn Any + Send + Sync>)>);

impl States {
    /// Returns `false` if there was a value of this type already.
    pub(crate) fn insert<T: Send + Sync + 'static>(&mut self, value: Arc<T>) -> bool {
        self.0.insert(TypeId::of::<T>(), (type_name::<T>(), value)).is_none()
    }

    pub(crate) fn get<T: Send + Sync + 'static>(&self) -> Option<State<T>> {
        Arc::clone(&self.0.get(&TypeId::of::<T>())?.1).downcast().ok().map(State)
    }

    /// Like `get`, but returns an error that states the fix.
    pub(crate) fn find<T: Send + Sync + 'static>(&self) -> Result<State<T>, String> {
        self.get().ok_or_else(|| {
            let unknown = format_unknown_name("state of type", type_name::<T>(), self.0.values().map(|&(name, _)| name));
            format!("{unknown} Register a value with `.state(..)`, or an `Arc` of one with `.shared_state(..)`")
        })
    }
}
