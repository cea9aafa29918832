//! The entry points that `#[springtide::main]` calls.

use std::fmt::Display;
use std::process::{self, ExitCode, Termination};
use std::thread;

use super::signal::{compute_remaining_grace, wait_for_signal_and_grace};
use super::{Builder, ShutdownReport};
use crate::context::{Handle, race};
use crate::task::block_on;

/// Starts tokio and the runtime, runs `body`, and shuts down.
pub fn main_async<T: Termination>(
    builder: impl Future<Output = Builder>,
    body: impl Future<Output = T>,
) -> ExitCode {
    let tokio = match tokio::runtime::Builder::new_multi_thread().enable_all().build() {
        Ok(tokio) => tokio,
        Err(error) => return report_error(&error),
    };
    let (code, remaining_grace) = tokio.block_on(async {
        let builder = builder.await;
        let signal = wait_for_signal_and_grace();
        let runtime = match builder.start() {
            Ok(runtime) => runtime,
            Err(error) => return (report_error(&error), std::time::Duration::ZERO),
        };
        let mut is_overdue = false;
        let output = race(body, async { is_overdue = signal.await }).await;
        let grace = compute_remaining_grace(&runtime);
        let report = runtime.shut_down(Some(grace)).await;
        let abort_code = ExitCode::from(u8::from(is_overdue));
        (
            select_exit_code(output.map_or(abort_code, Termination::report), &report),
            grace.saturating_sub(report.elapsed()),
        )
    });
    // Dropping it would wait for a stuck blocking task indefinitely.
    tokio.shutdown_timeout(remaining_grace);
    code
}

/// Starts the runtime, runs `body`, and shuts down.
pub fn main_blocking<T: Termination>(builder: Builder, body: impl FnOnce() -> T) -> ExitCode {
    let signal = wait_for_signal_and_grace();
    let runtime = match builder.start() {
        Ok(runtime) => runtime,
        Err(error) => return report_error(&error),
    };
    // A blocking body cannot be dropped, so another thread exits the process.
    let handle = runtime.handle();
    let watcher = thread::Builder::new().name("springtide-exit".into()).spawn(move || {
        let is_overdue = block_on(None, signal);
        let has_lost_work = shut_down_blocking(&handle).has_lost_work();
        process::exit((is_overdue || has_lost_work).into())
    });
    if let Err(error) = watcher {
        return report_error(&error);
    }
    let output = body();
    let report = shut_down_blocking(&runtime);
    select_exit_code(output.report(), &report)
}

fn shut_down_blocking(runtime: &Handle) -> ShutdownReport {
    block_on(None, runtime.shut_down(Some(compute_remaining_grace(runtime))))
}

/// A process that has lost in-memory work has failed, whatever its `main` returned.
fn select_exit_code(main_code: ExitCode, report: &ShutdownReport) -> ExitCode {
    if main_code == ExitCode::SUCCESS && report.has_lost_work() {
        ExitCode::FAILURE
    } else {
        main_code
    }
}

fn report_error(error: &dyn Display) -> ExitCode {
    eprintln!("{error}");
    ExitCode::FAILURE
}
