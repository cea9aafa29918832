//! The state that all requests to one router share.

use std::panic::resume_unwind;
use std::sync::Arc;
use std::thread;

use jiff::Timestamp;
use springtide::Handle;

use crate::access::{Access, ArgumentPolicy};
use crate::cluster_cache::{ClusterCache, ClusterSnapshot};
use crate::history::{History, SAMPLE_INTERVAL};
use crate::job_index::{JobIndex, JobIndexCache};
use crate::problems::Thresholds;

pub(crate) struct Context {
    pub(crate) runtime: Handle,
    pub(crate) thresholds: Thresholds,
    pub(crate) arguments: ArgumentPolicy,
    pub(crate) access: Arc<Access>,
    pub(crate) started_at: Timestamp,
    pub(crate) job_index: JobIndexCache,
    pub(crate) history: History,
    pub(crate) cluster_cache: ClusterCache,
}

impl Context {
    /// Also starts the sampling thread, so that the charts have data when the page is opened. It
    /// ends with the router or the runtime.
    pub(crate) fn start(
        runtime: Handle,
        thresholds: Thresholds,
        arguments: ArgumentPolicy,
        access: Access,
    ) -> Arc<Self> {
        let context = Arc::new(Self {
            started_at: runtime.now(),
            runtime,
            thresholds,
            arguments,
            access: Arc::new(access),
            job_index: JobIndexCache::default(),
            history: History::default(),
            cluster_cache: ClusterCache::default(),
        });
        context.record_samples();

        let weak = Arc::downgrade(&context);
        let run_sampler = move || {
            loop {
                thread::sleep(SAMPLE_INTERVAL);
                match weak.upgrade() {
                    Some(context) if !context.runtime.is_shutting_down() => {
                        context.record_samples();
                    }
                    _ => return,
                }
            }
        };
        // Requests record samples too, so without the thread the charts only begin later.
        let _ = thread::Builder::new().name("springtide-sampler".into()).spawn(run_sampler);
        context
    }

    fn record_samples(&self) {
        self.history.sample_executors(&self.runtime);
        self.history.sample_functions(&self.runtime);
    }

    pub(crate) async fn get_job_index(&self) -> Arc<JobIndex> {
        self.job_index.get_index(&self.runtime, self.thresholds).await
    }

    /// `None` if the runtime has no cluster.
    pub(crate) async fn read_cluster(&self) -> Option<ClusterSnapshot> {
        let recent_since = self.runtime.now().checked_sub(self.thresholds.dead_call_window);
        let recent_since = recent_since.unwrap_or(Timestamp::UNIX_EPOCH);
        Some(self.cluster_cache.get_snapshot(&self.runtime.cluster()?, recent_since).await)
    }

    /// Runs work that grows with the number of jobs or calls, off the application's async threads.
    pub(crate) async fn run_blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> T {
        let context = Arc::clone(self);
        let result = tokio::task::spawn_blocking(move || work(&context)).await;
        result.unwrap_or_else(|error| resume_unwind(error.into_panic()))
    }
}
