//! Checks everything that can be checked before the first call, and starts the runtime.

mod cluster;
mod error;
mod executors;
mod functions;
mod jobs;
mod policies;
mod web;

use std::mem;
use std::sync::Arc;
use std::time::Duration;

pub use self::error::StartError;
use super::Builder;
use super::shutdown::Shutdown;
use crate::config::{Settings, values};
use crate::context::{Context, Extension, GlobalRuntime, Handle};
use crate::executor::{Dispatcher, Environment};
use crate::report::ErrorHandler;
use crate::scheduler::{JobConfig, JobOptions, JobRegistry, Scheduler};
use crate::task::{Policy, Services, TestScope};
use crate::time::{Clock, Simulation};

/// Within the 30 s that Kubernetes allows.
const DEFAULT_GRACE: Duration = Duration::from_secs(25);

/// How a test's runtime differs from the process's own.
#[derive(Default)]
pub(crate) struct Mode {
    /// The jobs that a test selects. With this set the runtime is not the process-wide one, and an
    /// error in a function's options appears only when it is called.
    pub(crate) test_jobs: Option<&'static [&'static str]>,
    pub(crate) test_scope: Option<TestScope>,
    pub(crate) simulation: Option<Arc<dyn Simulation>>,
    pub(crate) failure_recorder: Option<ErrorHandler>,
}

pub(crate) fn start(mut builder: Builder, mode: Mode) -> Result<Handle, StartError> {
    let settings =
        Settings::load(mem::take(&mut builder.sources)).map_err(|error| StartError(vec![error]))?;
    settings.add_errors(builder.errors);
    let (is_test, has_cluster) = (mode.test_jobs.is_some(), builder.cluster.is_some());
    if let (Some(cluster), Some(simulation)) = (&builder.cluster, &mode.simulation)
        && !(cluster.follows_test_clock() || simulation.is_manual())
    {
        settings.add_error(
            "the cluster's database follows the real time, and this test has a virtual clock; use `Cluster::create_in_memory().await` (feature `test-util` of `springtide-cluster`), or give the test `clock = \"real\"` or `clock = \"manual\"`",
        );
    }
    let services = Services::new(
        Clock::new(mode.simulation),
        mode.test_scope,
        builder.decorators,
        builder.on_error,
    );
    if let Some(recorder) = mode.failure_recorder {
        services.reporter.recorder.get_or_init(|| recorder);
    }
    let environment = Environment::new(Arc::clone(&services));

    let (executors, added) =
        executors::build_all(builder.executors, &settings, &environment, is_test);
    let executors = Arc::new(executors);
    let calendars = jobs::configure_calendars(builder.calendars, &settings);
    let registry = JobRegistry::new(Arc::clone(&services), Arc::clone(&executors), calendars);
    let web = web::configure(builder.web, &settings, &executors);
    let routes = functions::RouteBuilder {
        settings: &settings,
        executors: &executors,
        web_executor: web.executor(),
        services: &services,
        states: &builder.states,
        is_test,
        has_cluster,
    }
    .create_routes();
    if has_cluster {
        cluster::check_unique_names(&settings);
    }
    let jobs = jobs::prepare_all(
        &settings,
        &registry,
        &builder.states,
        mode.test_jobs,
        builder.cluster.as_deref(),
    );
    let used_executors = routes
        .iter()
        .map(|route| &*route.executor)
        .chain(jobs.iter().map(jobs::PreparedJob::executor));
    executors::check_added(&added, used_executors.chain([web.executor()]), &executors, &settings);

    let section = settings.get_section("shutdown", "", &"shutdown");
    let grace = section.get(&["grace", "await_termination_period"], None, values::parse_duration);
    section.record_code_value("grace", builder.grace);
    let shutdown = Shutdown::new(grace.or(builder.grace).unwrap_or(DEFAULT_GRACE));
    let extensions: Vec<Arc<dyn Extension>> =
        vec![settings.share_index(), Arc::new(web), Arc::new(shutdown)];
    let job_config =
        JobConfig::new(&registry, &JobOptions::new(), None).expect("`scheduling` always exists");
    let runtime = Handle(Arc::new(Context {
        internal_executor: Dispatcher::new_internal(&environment),
        services,
        environment,
        executors,
        jobs: registry,
        scheduler: Scheduler(job_config),
        routes,
        states: builder.states.into(),
        extensions: extensions.into(),
        shutdown_token: tokio_util::sync::CancellationToken::new(),
    }));

    install(&runtime, settings.into_errors())?;
    jobs::start_all(jobs, &runtime.0.scheduler, |cluster_jobs| {
        if let Some(database) = builder.cluster {
            crate::cluster::join_cluster(&runtime, &*database, cluster_jobs, builder.propagators);
        }
    });
    #[cfg(feature = "metrics")]
    crate::metrics::start_publishing(&runtime);
    Ok(runtime)
}

/// Starts the timer and makes `runtime` the current one, unless there are `errors`.
fn install(runtime: &Handle, mut errors: Vec<String>) -> Result<(), StartError> {
    let Context { services, internal_executor, .. } = &*runtime.0;
    let mut global = services.test_scope.is_none().then(GlobalRuntime::lock);
    if global.as_ref().is_some_and(GlobalRuntime::is_set) {
        errors.push(
            "another runtime is running in this process; shut it down first, access it with `Handle::current()`, or in tests use `#[springtide::test]`".into(),
        );
    }
    if errors.is_empty()
        && let Err(error) = services.timer.start()
    {
        errors.push(format!("the timer's thread could not start: {error}"));
    }
    if !errors.is_empty() {
        return Err(StartError(errors));
    }
    services.set_internal_route(internal_executor.create_route("internal task", Policy::default()));
    if let Some(global) = &mut global {
        global.set(runtime);
    }
    if let Some(scope) = &services.test_scope {
        scope.runtime.get_or_init(|| Arc::downgrade(&runtime.0) as _);
    }
    Ok(())
}
