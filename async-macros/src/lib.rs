//! The attributes of Springtide. Depend on `springtide`, which re-exports them.
//!
//! Only this file uses `proc_macro`; the rest works on `proc_macro2` tokens, so it also runs
//! outside the compiler, in tests and under a fuzzer.

mod async_task;
mod emit;
mod entry_point;
mod errors;
mod executor;
mod function;
mod jobs;
mod options;
mod owner;
mod receiver_form;
mod scheduled;
mod test_case;
#[cfg(test)]
mod tests;
mod types;

use proc_macro::TokenStream;

/// Runs every call of a function on an executor.
///
/// `fn f(..) -> T` and `async fn f(..) -> T` both become `fn f(..) -> TaskHandle<T>`. The call
/// starts immediately. Await the handle, `join()` it, or drop it to detach the call.
///
/// ```rust,standalone_crate
/// use springtide::async_task;
///
/// #[async_task(timeout = "10s", retry = 3)]
/// async fn parse(text: &str) -> Result<u32, std::num::ParseIntError> {
///     text.parse()
/// }
///
/// #[springtide::main]
/// async fn main() -> Result<(), Box<dyn std::error::Error>> {
///     assert_eq!(parse("42").await??, 42);
///     Ok(())
/// }
/// ```
///
/// | Option | Meaning | Default |
/// |---|---|---|
/// | `"pool"`, or `executor = "pool"` | The executor that runs the calls. | `default` |
/// | `name` | The function's name in errors, logs and metrics. | its name |
/// | `timeout` | The duration after which a call is cancelled. | none |
/// | `retry` | The number of retries after a failure. Each receives a clone of the arguments. | none |
/// | `retry_for` | No attempt starts later than this after the first. Alone, it allows any number. | none |
/// | `retry_if` | A function of `&E` that returns `Retry` or `bool`. | every error |
/// | `backoff`, `multiplier`, `max_backoff` | The first retry delay, its growth, and its maximum. | `100ms`, 2, `1m` |
/// | `key` | An expression over the parameters. The next three options apply to each value separately. | one key |
/// | `max_concurrency` | The most calls that run at once. | none |
/// | `rate_limit` | The most starts in any period, as in `"10/s"` or `"500/15m"`. | none |
/// | `debounce`, `max_debounce` | A call waits this long, and a newer one replaces it. | none, ten delays |
/// | `limit_group` | Functions with the same group share `max_concurrency` and `rate_limit`. | none |
/// | `priority` | An integer expression over the parameters. Higher starts first. | 0 |
/// | `web` | The function is a handler for axum or actix-web, and returns a `web::WebTask`. | off |
/// | `durable` | Calls are stored, and survive a restart. | off |
/// | `crate` | The path of `springtide`, if it is renamed. | `::springtide` |
///
/// Arguments and the result must be `Send + 'static`; those bounds are added to type parameters and
/// `impl Trait` automatically. `&str`, `&Path`, `&[T]` and similar types are copied into the task.
/// Any other borrow is a compile error, so a method takes `self`, `self: Arc<Self>` or
/// `self: &Arc<Self>`; in a [`macro@jobs`] block it can also take `&self`.
///
/// A parameter marked `#[inject]` is a `State<T>` or a `CallContext`. The runtime supplies it, and
/// callers omit it.
///
/// In a trait, write `#[async_task]` alone on the declaration, and the options on each
/// implementation.
#[proc_macro_attribute]
pub fn async_task(args: TokenStream, item: TokenStream) -> TokenStream {
    async_task::expand(&args.into(), &item.into()).into()
}

/// Runs a function on a schedule.
///
/// A job is a `fn` or `async fn` that takes any `State<T>` and `Run`, and returns `()`, a `Result` or
/// a `TaskHandle`. It can still be called directly. For a method, see [`macro@jobs`].
///
/// ```rust,standalone_crate
/// use std::sync::mpsc::{Sender, channel};
///
/// use springtide::{Run, Runtime, State, jiff::Timestamp, scheduled};
///
/// #[scheduled(cron = "0 30 2 * * *", zone = "Europe/Berlin")]
/// #[scheduled(initial_delay = "10ms")]
/// fn billing(billed: State<Sender<Timestamp>>, run: Run) {
///     billed.send(run.planned()).unwrap();
/// }
///
/// fn main() -> Result<(), Box<dyn std::error::Error>> {
///     let (billed, runs) = channel::<Timestamp>();
///     let _runtime = Runtime::builder().state(billed).start()?;
///     println!("billed up to {}", runs.recv()?);
///     Ok(())
/// }
/// ```
///
/// Each attribute defines one trigger:
///
/// | Option | Meaning | Default |
/// |---|---|---|
/// | `cron` | A cron expression. `"-"` disables it. | |
/// | `zone` | The time zone of `cron` or `calendar`. | the system's |
/// | `dialect` | `"spring"`, `"quartz"` or `"unix"`. | inferred |
/// | `fixed_rate` | The period between starts, without drift. | |
/// | `fixed_delay` | The delay between the end of a run and the next start. | |
/// | `initial_delay` | The delay before the first run. Alone, the job runs once. | none |
///
/// Stacked attributes define one job, and any of them can set its other options:
///
/// | Option | Meaning | Default |
/// |---|---|---|
/// | `name` | The unique name for configuration, metrics and the cluster. | the function's |
/// | `executor` | The executor that runs the job. | `scheduling` |
/// | `overlap` | `"skip"`, `"queue"` or `"allow"`, when the previous run is still active. | `"skip"` |
/// | `missed` | `"run_once"`, `"skip"` or `"run_all"`, after a suspend. | `"run_once"` |
/// | `timeout` and the retry options | As for [`macro@async_task`], for each run. | none |
/// | `jitter` | The maximum random delay added to a run. | none |
/// | `calendar` | The calendar of days on which to run. | none |
/// | `cluster` | Each occurrence runs on one replica. | off |
/// | `rerun` | With `cluster`: run an occurrence again if its replica died. | off |
/// | `min_hold` | With `cluster`: the minimum time for which a replica holds the job. | none |
/// | `crate` | The path of `springtide`, if it is renamed. | `::springtide` |
///
/// A duration is `"5s"`, `"1h30m"`, `"PT5S"` or a number of milliseconds. The compiler checks every
/// literal. A string other than `name` can be `"${key}"` or `"${key:default}"`, which is resolved
/// from the configuration and checked at start-up.
#[proc_macro_attribute]
pub fn scheduled(args: TokenStream, item: TokenStream) -> TokenStream {
    scheduled::expand(&args.into(), &item.into()).into()
}

/// Enables [`macro@scheduled`] on the functions of an `impl` block.
///
/// A [`macro@scheduled`] method takes `&self`, `self: Arc<Self>` or `self: &Arc<Self>`, and runs on
/// the value passed to `.state(..)`. The block may implement a trait, but cannot be generic.
///
/// ```rust,standalone_crate
/// use std::sync::mpsc::{Sender, channel};
///
/// use springtide::{Runtime, scheduled};
///
/// struct Cache {
///     refreshed: Sender<()>,
/// }
///
/// #[springtide::jobs]
/// impl Cache {
///     #[scheduled(fixed_delay = "5m")]
///     fn refresh(&self) {
///         self.refreshed.send(()).unwrap();
///     }
/// }
///
/// fn main() -> Result<(), Box<dyn std::error::Error>> {
///     let (refreshed, runs) = channel();
///     let _runtime = Runtime::builder().state(Cache { refreshed }).start()?;
///     Ok(runs.recv()?)
/// }
/// ```
#[proc_macro_attribute]
pub fn jobs(args: TokenStream, item: TokenStream) -> TokenStream {
    jobs::expand(&args.into(), &item.into()).into()
}

/// Declares an executor from any crate of the program.
///
/// The function has no parameters and returns a `Pool` or another kind of executor. It is called at
/// start-up. The executor's name defaults to the function's.
///
/// ```rust,standalone_crate
/// use springtide::{Pool, async_task};
///
/// #[springtide::executor("mail")]
/// fn mail_pool() -> Pool {
///     Pool::new().max_size(8)
/// }
///
/// #[async_task("mail")]
/// fn get_thread_name() -> Option<String> {
///     std::thread::current().name().map(str::to_owned)
/// }
///
/// #[springtide::main]
/// fn main() {
///     assert!(get_thread_name().join().unwrap().unwrap().starts_with("mail-"));
/// }
/// ```
#[proc_macro_attribute]
pub fn executor(args: TokenStream, item: TokenStream) -> TokenStream {
    executor::expand(&args.into(), &item.into()).into()
}

/// Starts the runtime, runs `main`, and shuts down.
///
/// It applies to a `fn main` or an `async fn main`, instead of `#[tokio::main]`. The option
/// `runtime` is an expression that evaluates to the `Builder`; in an `async fn` it may use
/// `.await`.
///
/// ```rust,standalone_crate
/// use springtide::{Pool, Runtime, async_task};
///
/// #[async_task("reports")]
/// fn render(pages: usize) -> Vec<u8> {
///     vec![0; pages]
/// }
///
/// #[springtide::main(runtime = Runtime::builder().executor("reports", Pool::new().max_size(2)))]
/// async fn main() -> Result<(), springtide::TaskError> {
///     assert_eq!(render(12).await?.len(), 12);
///     Ok(())
/// }
/// ```
#[proc_macro_attribute]
pub fn main(args: TokenStream, item: TokenStream) -> TokenStream {
    entry_point::expand(&args.into(), &item.into()).into()
}

/// Runs a test with its own runtime and a virtual clock.
///
/// The test is an `async fn` that takes nothing or a `TestRuntime`. `#[should_panic]`, `#[ignore]`
/// and return types work as usual. It needs the feature `test-util` of `springtide`.
///
/// ```rust,standalone_crate,test_harness
/// use std::sync::atomic::{AtomicU32, Ordering};
/// use std::time::Duration;
///
/// use springtide::{scheduled, testing::TestRuntime};
///
/// static RUNS: AtomicU32 = AtomicU32::new(0);
///
/// #[scheduled(cron = "0 0 2 * * *", zone = "UTC")]
/// async fn billing() {
///     RUNS.fetch_add(1, Ordering::Relaxed);
/// }
///
/// #[springtide::test(start = "2027-01-01T00:00:00Z", jobs = ["billing"])]
/// async fn bills_every_night(test: TestRuntime) {
///     test.advance(Duration::from_hours(7 * 24)).await;
///     assert_eq!(RUNS.load(Ordering::Relaxed), 7);
/// }
/// ```
///
/// | Option | Meaning | Default |
/// |---|---|---|
/// | `jobs` | The names of the jobs to run. | none |
/// | `clock` | `"virtual"`; `"manual"`, which moves only when the test advances it; or `"real"`. | `"virtual"` |
/// | `start` | The initial time of a virtual or manual clock. | `"2000-01-01T00:00:00Z"` |
/// | `runtime` | An expression that evaluates to the `Builder`. It may use `.await`. | `Runtime::builder()` |
/// | `crate` | The path of `springtide`, if it is renamed. | `::springtide` |
#[proc_macro_attribute]
pub fn test(args: TokenStream, item: TokenStream) -> TokenStream {
    test_case::expand(&args.into(), &item.into()).into()
}
