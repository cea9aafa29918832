//! SIGTERM and Ctrl-C. No handler is installed until one of these is called.

use std::future::{pending, poll_fn};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{LazyLock, OnceLock, mpsc};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};
use std::{io, process, thread};

use tokio_util::sync::CancellationToken;

use crate::context::{Handle, race};
use crate::report::Severity;
use crate::task::block_on;

/// The exit code that a shell reports for a process ended by Ctrl-C, and by SIGTERM.
const INTERRUPTED: i32 = 130;
const TERMINATED: i32 = 143;

/// Whether the application has called [`shutdown_signal`], and so stops by itself.
static IS_AWAITED: AtomicBool = AtomicBool::new(false);

static FIRST_SIGNAL_TIME: OnceLock<Instant> = OnceLock::new();

static FIRST_SIGNAL: LazyLock<CancellationToken> = LazyLock::new(|| {
    let token = CancellationToken::new();
    if let Err(error) = spawn_listener(token.clone()) {
        Severity::Error
            .write(&format_args!("signals will end the process without a shutdown: {error}"));
    }
    token
});

/// Completes on SIGTERM or Ctrl-C, after [beginning the shutdown](Handle::begin_shutdown), or
/// when the shutdown is begun otherwise. A second signal ends the process immediately.
///
/// The handlers are installed by this call, not by the first poll. In a `#[springtide::test]`
/// none is.
///
/// ```no_run
/// # async fn serve() -> anyhow::Result<()> {
/// let runtime = springtide::Runtime::builder().start()?;
/// springtide::shutdown_signal().await; // or pass it to a server's `with_graceful_shutdown`
/// println!("{}", runtime.shutdown().await);
/// # Ok(())
/// # }
/// ```
pub fn shutdown_signal() -> impl Future<Output = ()> + Send + 'static {
    IS_AWAITED.store(true, SeqCst);
    let runtime = Handle::current();
    let is_test = runtime.as_ref().is_some_and(|runtime| runtime.0.services.test_scope.is_some());
    let signal = (!is_test).then(wait_for_first_signal);
    let shutdown_begun = runtime.map(|runtime| runtime.shutting_down());
    async move {
        race(wait_if_some(signal), wait_if_some(shutdown_begun)).await;
    }
}

/// [`shutdown_signal`] for blocking code.
///
/// ```
/// let runtime = springtide::Runtime::builder().start()?;
/// runtime.begin_shutdown(); // replaces the signal
/// springtide::shutdown_signal_blocking();
/// # Ok::<(), springtide::StartError>(())
/// ```
pub fn shutdown_signal_blocking() {
    block_on(None, shutdown_signal());
}

/// Completes on a signal. An application that has called [`shutdown_signal`] first gets the grace
/// period to stop by itself. A library may have made that call, so the period is a limit. Returns
/// whether `main` has exceeded it.
pub(super) fn wait_for_signal_and_grace() -> impl Future<Output = bool> + Send + 'static {
    let signal = wait_for_first_signal();
    async move {
        signal.await;
        let Some(runtime) = Handle::current().filter(|_| IS_AWAITED.load(SeqCst)) else {
            return false;
        };
        runtime.0.services.timer.sleep(compute_remaining_grace(&runtime)).await;
        if runtime.get_shutdown().is_draining.load(SeqCst) {
            return pending().await;
        }
        Severity::Warning.write(
            &"`main` has not returned within the grace period after the signal, and is aborted",
        );
        true
    }
}

/// `main` and the calls share one grace period from the signal, since the platform's own timeout
/// also starts there.
pub(super) fn compute_remaining_grace(runtime: &Handle) -> Duration {
    let elapsed = FIRST_SIGNAL_TIME.get().map_or(Duration::ZERO, Instant::elapsed);
    runtime.get_shutdown().grace.saturating_sub(elapsed)
}

fn wait_for_first_signal() -> impl Future<Output = ()> + Send + 'static {
    FIRST_SIGNAL.clone().cancelled_owned()
}

async fn wait_if_some(future: Option<impl Future<Output = ()>>) {
    match future {
        Some(future) => future.await,
        None => pending().await,
    }
}

/// Listens on its own thread, so that the second signal works even if all others are blocked.
fn spawn_listener(first: CancellationToken) -> io::Result<()> {
    let (sender, install_result) = mpsc::channel();
    thread::Builder::new().name("springtide-signal".into()).spawn(move || {
        let listening =
            tokio::runtime::Builder::new_current_thread().enable_all().build().and_then(|tokio| {
                tokio.block_on(async {
                    let mut poll_signal = install_handlers()?;
                    let _ = sender.send(Ok(()));
                    poll_fn(&mut poll_signal).await;
                    FIRST_SIGNAL_TIME.get_or_init(Instant::now);
                    if let Some(runtime) = Handle::current() {
                        runtime.begin_shutdown();
                    }
                    first.cancel();
                    process::exit(poll_fn(&mut poll_signal).await)
                })
            });
        let _ = sender.send(listening);
    })?;
    install_result.recv().map_err(io::Error::other)?
}

/// Returns a function that polls for the next signal, as its exit code.
fn install_handlers() -> io::Result<impl FnMut(&mut Context<'_>) -> Poll<i32>> {
    #[cfg(unix)]
    let (mut interrupt, mut terminate) = {
        use tokio::signal::unix::{SignalKind, signal};
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?)
    };
    #[cfg(windows)]
    let (mut interrupt, mut terminate) =
        (tokio::signal::windows::ctrl_c()?, tokio::signal::windows::ctrl_shutdown()?);

    Ok(move |cx: &mut Context<'_>| match interrupt.poll_recv(cx) {
        Poll::Ready(_) => Poll::Ready(INTERRUPTED),
        Poll::Pending => terminate.poll_recv(cx).map(|_| TERMINATED),
    })
}
