//! A runtime's executors by name.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Dispatcher;
use crate::names::{format_unknown_name, normalize_name};

/// Where a function with no executor named runs.
pub(crate) const DEFAULT_EXECUTOR: &str = "default";

/// Where a job with no executor named runs.
pub(crate) const SCHEDULING_EXECUTOR: &str = "scheduling";

#[derive(Default)]
pub(crate) struct ExecutorTable(BTreeMap<String, Arc<Dispatcher>>);

impl ExecutorTable {
    pub(crate) fn insert(&mut self, dispatcher: Arc<Dispatcher>) {
        self.0.insert(normalize_name(&dispatcher.name), dispatcher);
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Arc<Dispatcher>> {
        self.0.get(&normalize_name(name))
    }

    /// Like `get`, with an error that names the fix.
    pub(crate) fn find(&self, name: &str) -> Result<&Arc<Dispatcher>, String> {
        self.get(name).ok_or_else(|| {
            let unknown =
                format_unknown_name("executor", name, self.iter().map(|executor| &*executor.name));
            format!(
                "{unknown} To declare it, add `.executor({name:?}, Pool::new())` to the builder"
            )
        })
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Arc<Dispatcher>> {
        self.0.values()
    }
}
