//! What the attributes register through `inventory`. Option values stay text until start-up,
//! because any of them can be a placeholder.

use std::fmt;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::{State, States};
use crate::executor::ExecutorSpec;
use crate::scheduler::{JobBody, Run};
use crate::task::{Kind, Site};

/// The options that functions and jobs share.
#[derive(Debug)]
#[expect(missing_docs, reason = "each field is the option of its name")]
pub struct PolicySpec {
    pub timeout: Option<&'static str>,
    pub retry: Option<&'static str>,
    pub backoff: Option<&'static str>,
    pub max_backoff: Option<&'static str>,
    pub multiplier: Option<&'static str>,
    pub retry_for: Option<&'static str>,
}

/// The options that limit a function's calls.
#[derive(Debug)]
#[expect(missing_docs, reason = "each field is the option of its name")]
pub struct LimitSpec {
    pub max_concurrency: Option<&'static str>,
    pub rate_limit: Option<&'static str>,
    pub limit_group: Option<&'static str>,
    pub debounce: Option<&'static str>,
    pub max_debounce: Option<&'static str>,
    pub has_priority: bool,
}

impl LimitSpec {
    /// For a function with none of them.
    pub const NONE: Self = Self {
        max_concurrency: None,
        rate_limit: None,
        limit_group: None,
        debounce: None,
        max_debounce: None,
        has_priority: false,
    };
}

/// An `#[async_task]`.
#[derive(Debug)]
#[expect(missing_docs, reason = "each field is the option of its name")]
pub struct FunctionSpec {
    pub site: Site,
    pub name: &'static str,
    pub executor: Option<&'static str>,
    pub kind: Kind,
    pub policy: PolicySpec,
    pub limits: &'static LimitSpec,
    /// Records the state that its injected parameters or its `&self` lack.
    pub check_injected: Option<fn(&mut ParameterBinder<'_>)>,
    pub web: bool,
    pub durable: bool,
}

/// The static through which a function's calls find their route.
#[derive(Debug)]
pub struct Function {
    pub(crate) spec: FunctionSpec,
    /// Its index in a runtime's routes, which is the same in every runtime of the process.
    index: AtomicUsize,
}

impl Function {
    /// For a `static`.
    pub const fn new(spec: FunctionSpec) -> Self {
        Self { spec, index: AtomicUsize::new(usize::MAX) }
    }

    /// Every registered function, in the order of the indices that this assigns.
    pub(crate) fn list_all() -> Vec<&'static Self> {
        let mut functions: Vec<_> = Self::iter_all().collect();
        functions.sort_by_key(|function| (function.spec.site.file, function.spec.site.line));
        for (index, function) in functions.iter().enumerate() {
            function.index.store(index, Relaxed);
        }
        functions
    }

    pub(crate) fn iter_all() -> impl Iterator<Item = &'static Self> {
        inventory::iter::<FunctionEntry>.into_iter().map(|entry| entry.0)
    }

    pub(crate) fn get_index(&self) -> usize {
        self.index.load(Relaxed)
    }
}

/// Registers a [`Function`].
#[derive(Debug)]
pub struct FunctionEntry(pub &'static Function);

/// The trigger of one `#[scheduled]`.
#[derive(Clone, Copy, Debug, Default)]
#[expect(missing_docs, reason = "each field is the option of its name")]
pub struct TriggerSpec {
    pub cron: Option<&'static str>,
    pub zone: Option<&'static str>,
    pub dialect: Option<&'static str>,
    pub fixed_rate: Option<&'static str>,
    pub fixed_delay: Option<&'static str>,
    pub initial_delay: Option<&'static str>,
}

/// All the `#[scheduled]` attributes of one function.
#[derive(Debug)]
#[expect(missing_docs, reason = "each field is the option of its name")]
pub struct JobSpec {
    pub site: Site,
    pub name: &'static str,
    pub kind: Kind,
    pub triggers: &'static [TriggerSpec],
    pub policy: PolicySpec,
    pub executor: Option<&'static str>,
    pub overlap: Option<&'static str>,
    pub missed: Option<&'static str>,
    pub jitter: Option<&'static str>,
    pub calendar: Option<&'static str>,
    pub cluster: bool,
    pub rerun: bool,
    pub min_hold: Option<&'static str>,
    /// Binds the function's parameters, or `None` if state is missing.
    pub bind: fn(&mut ParameterBinder<'_>) -> Option<JobBody>,
}

/// A `#[springtide::executor]`.
#[derive(Debug)]
pub struct ExecutorEntry {
    /// The source location.
    pub site: Site,
    /// The executor's name.
    pub name: &'static str,
    /// The annotated function.
    pub build: fn() -> ExecutorSpec,
}

inventory::collect!(FunctionEntry);
inventory::collect!(JobSpec);
inventory::collect!(ExecutorEntry);

/// Finds a job's parameters at start-up, and records those that are missing.
pub struct ParameterBinder<'a> {
    pub(crate) states: &'a States,
    pub(crate) missing: Vec<String>,
}

impl fmt::Debug for ParameterBinder<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ParameterBinder").field("missing", &self.missing).finish_non_exhaustive()
    }
}

/// A type that the scheduler can pass to a job.
#[diagnostic::on_unimplemented(
    message = "the scheduler has no `{Self}` to pass to this job",
    label = "a job takes only `State<T>` and `Run`",
    note = "write `State<{Self}>`, and register the value with `.state(..)`"
)]
pub trait JobParam: Sized {
    /// The value that is retained between runs.
    type Source: Send + Sync + 'static;

    /// Resolves the source at start-up.
    fn bind(binder: &mut ParameterBinder<'_>) -> Option<Self::Source>;

    /// Creates the parameter.
    fn get(source: &Self::Source, run: &Run) -> Self;
}

impl<T: Send + Sync + 'static> JobParam for State<T> {
    type Source = Self;

    fn bind(binder: &mut ParameterBinder<'_>) -> Option<Self> {
        binder.states.find().map_err(|error| binder.missing.push(error)).ok()
    }

    fn get(source: &Self, _: &Run) -> Self {
        source.clone()
    }
}

impl JobParam for Run {
    type Source = ();

    fn bind(_: &mut ParameterBinder<'_>) -> Option<()> {
        Some(())
    }

    fn get((): &(), run: &Run) -> Self {
        run.clone()
    }
}
