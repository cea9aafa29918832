//! Describes a runtime before it starts.

use std::any::type_name;
use std::fmt;
use std::panic::Location;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use springtide_schedule::Calendar;

use super::startup::{self, Mode};
use super::{Runtime, StartError};
use crate::cluster::backend::Connected;
use crate::cluster::{Propagator, Propagators};
use crate::config::{ConfigError, Sources};
use crate::context::States;
use crate::executor::ExecutorSpec;
use crate::report::{ErrorHandler, Failure};
use crate::scheduler::Calendars;
use crate::task::{Decorator, Decorators};
use crate::web::WebOptions;

/// Describes a [`Runtime`]. Nothing is checked until [`start`](Self::start), which reports all
/// errors together.
///
/// ```
/// use springtide::{Pool, Runtime};
/// use std::time::Duration;
///
/// let runtime = Runtime::builder()
///     .executor("mail", Pool::new().max_size(64))
///     .state(String::from("postgres://localhost/shop"))
///     .on_error(|failure| eprintln!("alert: {failure}"))
///     .shutdown_grace(Duration::from_secs(10))
///     .start()?;
/// # Ok::<(), springtide::StartError>(())
/// ```
#[derive(Default)]
#[must_use = "a builder does nothing until `.start()`"]
pub struct Builder {
    pub(super) executors: Vec<(String, ExecutorSpec, &'static Location<'static>)>,
    pub(super) states: States,
    pub(super) calendars: Calendars,
    pub(super) decorators: Decorators,
    pub(super) propagators: Propagators,
    pub(crate) on_error: Option<ErrorHandler>,
    pub(super) sources: Sources,
    pub(super) grace: Option<Duration>,
    pub(crate) cluster: Option<Box<dyn Connected>>,
    pub(super) web: WebOptions,
    pub(super) errors: Vec<String>,
}

impl Builder {
    /// Declares an executor. `default` and `scheduling` exist without being declared, as pools
    /// with nothing set.
    #[track_caller]
    pub fn executor(mut self, name: impl Into<String>, executor: impl Into<ExecutorSpec>) -> Self {
        self.executors.push((name.into(), executor.into(), Location::caller()));
        self
    }

    /// Passes `value` to jobs that take a [`State<T>`](crate::State), and to its own methods that
    /// are jobs. There is one value of each type.
    #[track_caller]
    pub fn state<T: Send + Sync + 'static>(self, value: T) -> Self {
        self.shared_state(Arc::new(value))
    }

    /// Like [`state`](Self::state), for a value that the application shares already.
    #[track_caller]
    pub fn shared_state<T: Send + Sync + 'static>(mut self, value: Arc<T>) -> Self {
        if !self.states.insert(value) {
            let (location, name) = (Location::caller(), type_name::<T>());
            self.errors.push(format!(
                "{location}: a second state of type `{name}`; wrap one of them in a type of its own"
            ));
        }
        self
    }

    /// Declares a calendar, for jobs to name in their `calendar` option.
    #[track_caller]
    pub fn calendar(mut self, name: impl Into<String>, calendar: Calendar) -> Self {
        let (name, location) = (name.into(), Location::caller());
        if self.calendars.insert(name.clone(), calendar).is_some() {
            self.errors.push(format!("{location}: a second calendar named `{name}`; rename one"));
        }
        self
    }

    /// Adds a decorator to every call. The first added is the outermost.
    pub fn decorator(mut self, decorator: impl Decorator) -> Self {
        self.decorators.push(decorator);
        self
    }

    /// Adds a [`Propagator`], which carries context into durable calls. The first is the outermost.
    pub fn propagator(mut self, propagator: impl Propagator) -> Self {
        self.propagators.0.push(Arc::new(propagator));
        self
    }

    /// Receives every `Err`, panic, timeout and rejection that is not observed, every failed run of a
    /// job, and every stalled executor. Spring's `AsyncUncaughtExceptionHandler` and `ErrorHandler`.
    ///
    /// It runs on the thread that finds the failure. Unless set, failures are written through
    /// `tracing`, or to standard error where there is no subscriber, at a limited rate.
    pub fn on_error(mut self, handler: impl Fn(&Failure) + Send + Sync + 'static) -> Self {
        self.on_error = Some(Arc::new(handler));
        self
    }

    /// Reads this TOML, YAML or `.properties` file, which must exist, instead of `springtide.toml`.
    /// It may be a Spring Boot application's own. With repeated calls, the later file wins.
    ///
    /// For each active profile, `<name>-<profile>.*` in the same directory overrides the file.
    ///
    /// ```
    /// let path = std::env::temp_dir().join(format!("application-{}.yml", std::process::id()));
    /// std::fs::write(&path, "spring.task.execution.pool.max-size: 6")?;
    ///
    /// let runtime = springtide::Runtime::builder().config_file(&path).start()?;
    /// assert_eq!(runtime.executor("default").unwrap().limits().max_size, Some(6));
    /// # std::fs::remove_file(path)?;
    /// # Ok::<(), anyhow::Error>(())
    /// ```
    pub fn config_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.sources.files.push(path.into());
        self
    }

    /// Activates these profiles instead of a file's `spring.profiles.active`. A later profile wins,
    /// and repeated calls add to the list. The variable `SPRINGTIDE_PROFILES_ACTIVE` or
    /// `SPRING_PROFILES_ACTIVE` replaces it.
    ///
    /// ```
    /// let runtime = springtide::Runtime::builder().activate_profiles(["prod", "eu"]).start()?;
    /// # Ok::<(), springtide::StartError>(())
    /// ```
    pub fn activate_profiles(
        mut self,
        profiles: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        self.sources.profiles.get_or_insert_default().extend(profiles.into_iter().map(Into::into));
        self
    }

    /// Sets a key as the configuration file would, such as `jobs.billing.cron` or one that a
    /// `${placeholder}` refers to. Files and the environment override it.
    pub fn property(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.sources.properties.push((key.into(), value.into()));
        self
    }

    /// Reads these variables instead of the process's environment.
    pub fn environment(
        mut self,
        variables: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        self.sources.environment =
            Some(variables.into_iter().map(|(name, value)| (name.into(), value.into())).collect());
        self
    }

    /// How long shutdown waits for calls before it stops them: 25 s unless set.
    pub fn shutdown_grace(mut self, grace: Duration) -> Self {
        self.grace = Some(grace);
        self
    }

    /// Sets the defaults of asynchronous web requests. A second call overrides the values that its
    /// `options` set, and appends its interceptors.
    pub fn web(mut self, options: WebOptions) -> Self {
        self.web = options.merge_onto(self.web);
        self
    }

    /// The database for `cluster` jobs and `durable` calls: a `springtide_cluster::Cluster`, whose
    /// documentation has examples. With it, the process becomes a replica when the runtime starts.
    pub fn cluster(mut self, cluster: impl Connected) -> Self {
        self.cluster = Some(Box::new(cluster));
        self
    }

    /// As [`Handle::get_config`](crate::Handle::get_config), for what the builder itself needs, such
    /// as a database's URL. It reads the files, profiles and properties that have been set so far.
    ///
    /// ```
    /// let builder = springtide::Runtime::builder().property("shop.port", "8080");
    /// assert_eq!(builder.get_config::<u16>("shop.port")?, 8080);
    /// # Ok::<(), springtide::ConfigError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If a file is missing or invalid, or the section does not have the shape of `T`.
    pub fn get_config<T: DeserializeOwned>(&self, key: &str) -> Result<T, ConfigError> {
        self.sources.get_config(key)
    }

    /// Checks every annotated function and the configuration, and starts the jobs. It needs no
    /// tokio runtime around it.
    ///
    /// # Errors
    ///
    /// With every error that was found, or if another runtime is running.
    pub fn start(self) -> Result<Runtime, StartError> {
        startup::start(self, Mode::default()).map(Runtime)
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").field("executors", &self.executors).finish_non_exhaustive()
    }
}
