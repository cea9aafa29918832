//! Attaches a cluster to a runtime.

use std::sync::Arc;
use std::time::Duration;

use super::backend::{Connected, DurableFunction, FailureReport, JobSchedule, Registrations};
use super::function::{DurableEntry, RoutedFunction};
use super::handle::ClusterHandle;
use super::job::SharedJob;
use super::propagator::Propagators;
use super::suspension::Suspensions;
use crate::context::{Extension, Handle};
use crate::report::{Cause, Failure};
use crate::sync::Mutex;
use crate::task::{BoxFuture, Services};

struct ClusterExtension {
    cluster: Mutex<Option<ClusterHandle>>,
    jobs: Vec<Arc<SharedJob>>,
}

impl Extension for ClusterExtension {
    fn begin_shutdown(&self, runtime: &Handle) {
        runtime.cluster().inspect(|cluster| cluster.backend.stop_claiming());
    }

    fn close(&self, runtime: &Handle, remaining_grace: Duration) -> Option<BoxFuture<'static, ()>> {
        let (closed, runtime) =
            (runtime.cluster()?.backend.close(remaining_grace), runtime.clone());
        let jobs = self.jobs.clone();
        Some(Box::pin(async move {
            closed.await;
            for job in &jobs {
                job.report_pending_commands();
            }
            wait_for_reports(&runtime).await;
        }))
    }
}

/// Closing reports each call that was not stored through an internal task, and the next step of
/// the shutdown removes the `on_error` handler.
async fn wait_for_reports(runtime: &Handle) {
    const TIMEOUT: Duration = Duration::from_millis(500);
    const POLL_INTERVAL: Duration = Duration::from_millis(1);

    let (services, executor) = (&runtime.0.services, &runtime.0.internal_executor);
    let deadline = services.clock().compute_deadline(TIMEOUT);
    while executor.count_admitted_if_idle(0).is_none()
        && services.clock().read_monotonic() < deadline
    {
        services.timer.sleep(POLL_INTERVAL).await;
    }
}

impl Handle {
    /// The cluster, if the builder was given one.
    pub fn cluster(&self) -> Option<ClusterHandle> {
        self.get_extension::<ClusterExtension>()?.cluster.lock().clone()
    }
}

/// Makes this process a replica.
pub(crate) fn join_cluster(
    runtime: &Handle,
    database: &dyn Connected,
    jobs: &[Arc<SharedJob>],
    propagators: Propagators,
) {
    let context = &runtime.0;
    let functions = inventory::iter::<DurableEntry>.into_iter().map(|&DurableEntry(durable)| {
        let route = &context.routes[durable.function.get_index()];
        Arc::new(RoutedFunction::new(
            durable,
            route,
            propagators.clone(),
            context.executors.get(&route.executor).cloned(),
        ))
    });
    let functions: Vec<_> = functions.collect();
    let executor_names = functions.iter().map(|function| Arc::clone(&function.route.executor));
    let suspensions = Arc::new(Suspensions::new(executor_names.collect()));
    let report = create_reporter(Arc::clone(&context.services), functions.clone(), jobs.to_vec());

    // A call that starts at once may query the cluster, and must wait until it is set.
    let extension = Arc::new(ClusterExtension { cluster: Mutex::new(None), jobs: jobs.to_vec() });
    let mut cluster = extension.cluster.lock();
    runtime.insert_extension(Arc::clone(&extension) as _);
    let backend = database.join(Registrations {
        functions: functions.into_iter().map(|function| function as _).collect(),
        jobs: jobs.iter().map(|job| Arc::clone(job) as _).collect(),
        report,
    });
    for job in jobs {
        job.set_backend(&backend);
    }
    *cluster = Some(ClusterHandle { backend, suspensions, propagators: Arc::new(propagators) });
}

fn create_reporter(
    services: Arc<Services>,
    functions: Vec<Arc<RoutedFunction>>,
    jobs: Vec<Arc<SharedJob>>,
) -> Box<dyn Fn(FailureReport) + Send + Sync> {
    Box::new(move |report| match report {
        FailureReport::Job { name, message } => {
            if let Some(job) = jobs.iter().find(|job| job.get_name() == name) {
                job.report_failure(message);
            }
        }
        FailureReport::Function { name, message } => {
            let known =
                functions.iter().find(|function| function.get_name() == name).map(|function| {
                    let site = &function.durable.function.spec.site;
                    (Arc::clone(&function.route.executor), (site.file, site.line))
                });
            let (executor, call_site) =
                known.unwrap_or_else(|| ("unknown".into(), ("the cluster's database", 0)));
            let failure = Failure {
                function: name.into(),
                executor,
                call_site,
                cause: Cause::Cluster(message),
            };
            let reporter = Arc::clone(&services.reporter);
            let span = tracing::Span::current();
            services.spawn_internal(move || span.in_scope(|| reporter.report(&failure)));
        }
    })
}
