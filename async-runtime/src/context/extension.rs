//! What the web, cluster and metrics modules attach to a runtime.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use super::Handle;
use crate::task::BoxFuture;

/// A runtime has at most one of each type. The hooks run in the order of insertion.
pub(crate) trait Extension: Any + Send + Sync {
    /// Shutdown has begun. This may be called more than once.
    fn begin_shutdown(&self, _runtime: &Handle) {}

    /// The calls have drained. The future may take `remaining_grace`.
    fn close(
        &self,
        _runtime: &Handle,
        _remaining_grace: Duration,
    ) -> Option<BoxFuture<'static, ()>> {
        None
    }
}

impl Handle {
    pub(crate) fn insert_extension(&self, extension: Arc<dyn Extension>) {
        self.0.extensions.write().push(extension);
    }

    pub(crate) fn get_extension<E: Extension>(&self) -> Option<Arc<E>> {
        let extensions = self.0.extensions.read();
        let extension = extensions.iter().find(|extension| has_type::<E>(&***extension))?;
        (Arc::clone(extension) as Arc<dyn Any + Send + Sync>).downcast().ok()
    }

    /// Breaks the cycle if the extension has a user's value that holds a `Handle`.
    pub(crate) fn remove_extension<E: Extension>(&self) {
        let removed = self
            .0
            .extensions
            .write()
            .extract_if(.., |extension| has_type::<E>(&**extension))
            .next();
        drop(removed);
    }

    pub(crate) fn list_extensions(&self) -> Vec<Arc<dyn Extension>> {
        self.0.extensions.read().clone()
    }
}

fn has_type<E: Extension>(extension: &dyn Extension) -> bool {
    (extension as &dyn Any).is::<E>()
}
