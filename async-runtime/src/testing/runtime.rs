//! A test's interface to its runtime and clock.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::failures::FailureLog;
use super::io_wait::{wait_for_calls, wait_for_cluster};
use super::virtual_clock::VirtualClock;
use crate::context::{Handle, race};
use crate::names::format_unknown_name;
use crate::report::Failure;
use crate::runtime::ShutdownReport;
use crate::scheduler::Job;
use crate::task::TestScope;
use crate::time::Nanos;

/// The runtime of one `#[springtide::test]`. It derefs to a [`Handle`]; the [module](super) has
/// an example.
///
/// The virtual clock is stopped while anything runs, and jumps to the next timer when everything
/// is waiting. So `tokio::time::sleep`, timeouts and retry delays take no real time either. A
/// manual clock moves only in the methods that move time, and in [`shutdown`](Self::shutdown).
#[derive(Clone)]
pub struct TestRuntime {
    pub(super) handle: Handle,
    pub(super) clock: Option<Arc<VirtualClock>>,
    pub(super) failures: FailureLog,
    /// Whether its cluster follows the real time.
    pub(super) has_real_cluster: bool,
}

impl TestRuntime {
    /// Advances time by `duration`, running everything that becomes due up to and including its
    /// end.
    ///
    /// # Panics
    ///
    /// This and the other methods that move time panic in a test on the real clock.
    pub async fn advance(&self, duration: Duration) {
        self.expect_clock();
        self.settle().await;
        self.run_with_clock(tokio::time::sleep(duration)).await;
        self.settle().await;
    }

    /// Advances time until the wall clock reaches `instant`, unless it already has.
    pub async fn advance_to(&self, instant: Timestamp) {
        self.advance(instant.duration_since(self.now()).try_into().unwrap_or_default()).await;
    }

    /// Runs everything that can run without time passing.
    ///
    /// On the manual and the real clock it also waits for calls that do real I/O. A call counts as
    /// waiting for time once it has made no progress for 250 ms, or on the real clock for 1 s.
    pub async fn settle(&self) {
        let clock = self.clock.as_deref();
        clock.inspect(|clock| clock.publish_time());
        match clock {
            Some(clock) if clock.manual.is_none() => clock.settle().await,
            _ => wait_for_calls(self, clock).await,
        }
        if self.has_real_cluster {
            wait_for_cluster(self, clock).await;
        }
    }

    /// Removes and returns the errors, panics, timeouts and rejections that nothing has observed:
    /// those of jobs, of dead durable calls, and of calls whose handles were dropped.
    ///
    /// Any that are left at the end fail the test, unless the builder has an `on_error` handler.
    ///
    /// ```standalone_crate
    /// use springtide::testing::TestRuntime;
    ///
    /// #[springtide::async_task]
    /// fn send(to: &str) -> Result<(), String> {
    ///     Err(format!("`{to}` has no mailbox"))
    /// }
    ///
    /// #[springtide::test]
    /// async fn reports_unknown_recipient(test: TestRuntime) {
    ///     send("a@example.com");
    ///     test.settle().await;
    ///     assert_eq!(test.take_failures()[0].function(), "send");
    /// }
    /// # fn main() {}
    /// ```
    pub fn take_failures(&self) -> Vec<Failure> {
        self.failures.take()
    }

    /// Moves both clocks on by `duration` in one jump, as if the process had been frozen.
    pub async fn suspend(&self, duration: Duration) {
        self.expect_clock();
        self.settle().await;
        tokio::time::advance(duration).await;
        self.handle.0.services.timer.wake_driver();
        self.settle().await;
    }

    /// Steps the wall clock forward or back and leaves the monotonic clock, as setting the
    /// system's time does.
    ///
    /// # Panics
    ///
    /// If `by` is over 292 years, or the result is outside the clock's range of 1677 to 2262.
    pub async fn step_wall_clock(&self, by: SignedDuration) {
        self.settle().await;
        let step = Nanos::try_from(by.as_nanos()).expect("`by` must be at most 292 years");
        self.expect_clock().step_wall_clock(step);
        self.handle.0.services.timer.wake_driver();
        self.settle().await;
    }

    /// The job with this name.
    ///
    /// # Panics
    ///
    /// If the test has neither selected nor scheduled it.
    #[track_caller]
    pub fn job(&self, name: &str) -> Job {
        let Some(job) = self.scheduler().job(name) else {
            let jobs = self.scheduler().jobs();
            panic!(
                "{} Select it with `jobs = [{name:?}]`",
                format_unknown_name("job", name, jobs.iter().map(Job::name))
            );
        };
        job
    }

    /// Runs `work` with this as the current runtime. A thread that the test starts itself needs
    /// this to call annotated functions.
    pub fn enter<R>(&self, work: impl FnOnce() -> R) -> R {
        let _entered = self.handle.0.services.test_scope.as_ref().map(TestScope::enter);
        work()
    }

    /// Shuts the runtime down with its grace period. If a test does not call this, its remaining
    /// calls are aborted when it ends.
    pub async fn shutdown(&self) -> ShutdownReport {
        self.run_with_clock(self.handle.shut_down(None)).await
    }

    /// Lets time pass until `future` is ready. A manual clock waits for I/O after each jump.
    async fn run_with_clock<T>(&self, future: impl Future<Output = T>) -> T {
        let clock = self.clock.as_deref();
        let Some(manual) = clock.and_then(|clock| clock.manual.as_ref()) else {
            return future.await;
        };
        let run_clock = async {
            loop {
                wait_for_calls(self, clock).await;
                manual.step().await;
            }
        };
        race(future, run_clock).await.expect("`run_clock` never returns")
    }

    fn expect_clock(&self) -> &VirtualClock {
        self.clock
            .as_deref()
            .expect("a test with `clock = \"real\"` cannot move time; use `clock = \"manual\"`")
    }
}

impl Deref for TestRuntime {
    type Target = Handle;

    fn deref(&self) -> &Handle {
        &self.handle
    }
}

impl fmt::Debug for TestRuntime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TestRuntime").field("now", &self.now()).finish_non_exhaustive()
    }
}
