//! The entry point that `#[springtide::test]` calls.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::TestRuntime;
use super::failures::FailureLog;
use super::virtual_clock::VirtualClock;
use crate::runtime::Builder;
use crate::runtime::startup::{Mode, start};
use crate::task::TestScope;
use crate::time::{Simulation, to_nanos};

/// The default initial time of a test's clock, a Saturday. It is fixed, so tests are reproducible.
const DEFAULT_START: &str = "2000-01-01T00:00:00Z";

/// The options of a `#[springtide::test]`.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "each field is the option of its name")]
pub struct TestSpec {
    pub start: Option<&'static str>,
    pub jobs: &'static [&'static str],
    pub clock: ClockKind,
}

/// The values of the option `clock`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each is the value of its name")]
pub enum ClockKind {
    Virtual,
    Manual,
    Real,
}

/// Runs `body` with a runtime of its own.
///
/// # Panics
///
/// If the runtime cannot start, or an unobserved failure is left at the end.
pub fn test<T>(
    spec: TestSpec,
    builder: impl Future<Output = Builder>,
    body: impl AsyncFnOnce(TestRuntime) -> T,
) -> T {
    let scope = TestScope::default();
    let _entered = scope.enter();
    let (clock, tokio) = start_tokio(spec, scope.clone()).expect("the test's tokio runtime starts");
    let simulation = clock.clone().map(|clock| clock as Arc<dyn Simulation>);
    if let Some(simulation) = &simulation {
        scope.simulation.get_or_init(|| Arc::downgrade(simulation));
    }
    let failures = FailureLog::default();
    let mode = Mode {
        test_jobs: Some(spec.jobs),
        test_scope: Some(scope),
        simulation,
        failure_recorder: Some(failures.create_recorder()),
    };
    let builder = tokio.block_on(builder);
    let has_own_handler = builder.on_error.is_some();
    let has_real_cluster = builder.cluster.as_ref().is_some_and(|it| !it.follows_test_clock());
    let handle = tokio.block_on(async {
        // An async builder may have slept.
        if let Some(clock) = &clock {
            clock.rewind_wall_clock();
        }
        start(builder, mode)
    });
    let handle = handle.unwrap_or_else(|error| panic!("{error}"));
    if let Some(clock) = &clock {
        clock.set_runtime(&handle);
    }

    let test = TestRuntime {
        handle: handle.clone(),
        clock: clock.clone(),
        failures: failures.clone(),
        has_real_cluster,
    };
    let outcome = catch_unwind(AssertUnwindSafe(|| tokio.block_on(body(test))));
    let failure_message = failures.format_remaining().filter(|_| !has_own_handler);
    // Calls that are unfinished when the test ends are not failures.
    handle.0.services.reporter.replace_handler(Some(Arc::new(|_| ())));
    if let Some(manual) = clock.as_ref().and_then(|clock| clock.manual.as_ref()) {
        manual.release();
    }
    tokio.block_on(async {
        handle.shut_down(Some(Duration::ZERO)).await;
        handle.0.drop_states();
        handle.remove_extension::<crate::web::Defaults>();
    });
    tokio.shutdown_background();
    match (outcome, failure_message) {
        (Ok(output), None) => output,
        (Ok(_), Some(message)) => panic!("{message}"),
        // They may be the cause of the panic.
        (Err(panic), message) => {
            message.inspect(|message| eprintln!("{message}"));
            resume_unwind(panic)
        }
    }
}

fn start_tokio(
    spec: TestSpec,
    scope: TestScope,
) -> std::io::Result<(Option<Arc<VirtualClock>>, tokio::runtime::Runtime)> {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    builder.enable_all().on_thread_start(move || scope.enter_permanently());
    if spec.clock == ClockKind::Real {
        return Ok((None, builder.build()?));
    }
    let start: Timestamp =
        spec.start.unwrap_or(DEFAULT_START).parse().map_err(std::io::Error::other)?;
    VirtualClock::start(to_nanos(start), spec.clock == ClockKind::Manual, builder)
        .map(|(clock, tokio)| (Some(clock), tokio))
}
