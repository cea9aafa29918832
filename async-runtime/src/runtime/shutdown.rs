//! The order in which a runtime stops.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::{Duration, Instant};

use tokio::sync::{OnceCell, oneshot};

use super::{CutOff, ShutdownReport};
use crate::context::{Context, Extension, GlobalRuntime, Handle};
use crate::executor::Dispatcher;
use crate::report::{Reason, Severity};
use crate::sync::Mutex;
use crate::task::Call;
use crate::time::{ClockGuard, Nanos, nanos_to_duration};

/// After the grace period, stopped calls get this long to exit, and then threads as long.
const ABORT_TIMEOUT: Duration = Duration::from_millis(50);

/// After a clean drain, threads exit immediately, unless a call has left blocking work on tokio.
const THREAD_EXIT_TIMEOUT: Duration = Duration::from_secs(1);

/// Shutdown polls, so that no call has to check whether something waits for it.
const MIN_POLL_INTERVAL: Duration = Duration::from_micros(250);
const MAX_POLL_INTERVAL: Duration = Duration::from_millis(16);

pub(super) struct Shutdown {
    pub(super) grace: Duration,
    /// Whether it has gone beyond its first step.
    pub(super) is_draining: AtomicBool,
    /// The calls that requested it or wait for those, by id. It neither waits for nor stops them.
    requesters: Mutex<BTreeMap<u64, Arc<Call>>>,
    report: OnceCell<ShutdownReport>,
}

impl Extension for Shutdown {}

impl Handle {
    pub(super) fn get_shutdown(&self) -> Arc<Shutdown> {
        self.get_extension().expect("start-up inserts it")
    }

    /// Shuts down once, however often it is called. `grace` replaces the configured period.
    pub(crate) async fn shut_down(&self, grace: Option<Duration>) -> ShutdownReport {
        let shutdown = self.get_shutdown();
        shutdown.add_current_call(self);
        let run = || shutdown.run(self, grace.unwrap_or(shutdown.grace));
        shutdown.report.get_or_init(run).await.clone()
    }
}

impl Shutdown {
    pub(super) fn new(grace: Duration) -> Self {
        Self {
            grace,
            is_draining: false.into(),
            requesters: Mutex::default(),
            report: OnceCell::new(),
        }
    }

    pub(super) fn is_complete(&self) -> bool {
        self.report.initialized()
    }

    /// Returns whether this thread is running a call of `runtime`.
    pub(super) fn add_current_call(&self, runtime: &Handle) -> bool {
        let call = Call::current().filter(|call| Arc::ptr_eq(call.services(), &runtime.0.services));
        call.filter(|_| !self.is_complete()).inspect(|call| self.add_requester(call)).is_some()
    }

    /// Its permit goes to a queued call, which it would otherwise block until the end.
    fn add_requester(&self, call: &Arc<Call>) {
        if self.requesters.lock().insert(call.id, Arc::clone(call)).is_none() {
            call.route.host.set_permit_suspended(call, true);
        }
    }

    /// Adds the calls that have started to wait for a requester, and returns the running ones.
    fn update_requesters(&self) -> Vec<Arc<Call>> {
        let list_requesters = || self.requesters.lock().values().cloned().collect::<Vec<_>>();
        for (waiter, _) in list_requesters().iter().flat_map(|call| call.iterate_waiters()) {
            self.add_requester(&waiter);
        }
        list_requesters().into_iter().filter(|call| !call.is_complete()).collect()
    }

    async fn run(&self, runtime: &Handle, grace: Duration) -> ShutdownReport {
        let (context, clock) = (&*runtime.0, runtime.0.services.clock());
        let (start, deadline) = (clock.read_monotonic(), clock.compute_deadline(grace));
        runtime.begin_shutdown();
        self.is_draining.store(true, SeqCst);

        self.wait_until_idle(context, deadline, || ()).await;
        context.executors.iter().for_each(|executor| executor.close());
        // A call can be admitted between that check and `close`.
        let is_drained = self.wait_until_idle(context, deadline, || ()).await;
        let mut aborted_calls =
            if is_drained { Vec::new() } else { self.abort_calls(context).await };

        for extension in runtime.list_extensions() {
            if let Some(closed) =
                extension.close(runtime, nanos_to_duration(deadline - clock.read_monotonic()))
            {
                closed.await;
            }
        }
        for [function, executor] in context.services.take_unstored_calls() {
            aborted_calls.push(CutOff { function, executor, was_running: false, is_lost: true });
        }
        GlobalRuntime::lock().clear(runtime);
        let report = ShutdownReport {
            aborted_calls,
            elapsed: nanos_to_duration(clock.read_monotonic() - start),
        };
        self.release_off_thread(
            runtime,
            if report.is_clean() { THREAD_EXIT_TIMEOUT } else { ABORT_TIMEOUT },
        )
        .await;
        if report.is_clean() {
            tracing::info!(target: "springtide", "{report}");
        } else if context.services.test_scope.is_none() {
            Severity::Warning.write(&report);
        }
        report
    }

    /// Calls make calls on other executors, so all are idle only if two passes find them so and no
    /// call was admitted in between.
    fn is_idle(&self, context: &Context) -> bool {
        let requesters = self.update_requesters();
        let count_admitted = |executor: &Arc<Dispatcher>| {
            let is_on_executor =
                |call: &&Arc<Call>| Arc::ptr_eq(&call.route.executor, &executor.name);
            executor.count_admitted_if_idle(requesters.iter().filter(is_on_executor).count())
        };
        let run_pass = || {
            let admitted_count =
                context.iterate_dispatchers().map(count_admitted).sum::<Option<u64>>();
            admitted_count.filter(|_| !context.services.has_calls_backing_off())
        };
        run_pass().is_some_and(|admitted_count| run_pass() == Some(admitted_count))
    }

    async fn wait_until_idle(
        &self,
        context: &Context,
        deadline: Nanos,
        mut before_check: impl FnMut(),
    ) -> bool {
        let mut interval = MIN_POLL_INTERVAL;
        loop {
            before_check();
            let remaining = nanos_to_duration(deadline - context.services.clock().read_monotonic());
            let is_idle = self.is_idle(context);
            if is_idle || remaining.is_zero() {
                return is_idle;
            }
            context.services.timer.sleep(interval.min(remaining)).await;
            interval = MAX_POLL_INTERVAL.min(interval * 2);
        }
    }

    /// The queued calls come first, so that stopping the others starts none of them.
    fn list_calls(&self, context: &Context) -> Vec<Arc<Call>> {
        let mut calls: Vec<_> = context.executors.iter().flat_map(|it| it.list_calls()).collect();
        calls.extend(context.services.list_backing_off());
        let requesters = self.requesters.lock();
        calls.retain(|call| !requesters.contains_key(&call.id));
        calls
    }

    async fn abort_calls(&self, context: &Context) -> Vec<CutOff> {
        let (mut aborted_calls, mut is_first_pass) = (Vec::new(), true);
        // A call can be between two of the lists during a pass, so there are several.
        let stop_calls = || {
            for call in self.list_calls(context) {
                let (function, was_running) = (call.get_name(), call.is_running());
                let is_stopped_now = call.stop(Reason::Shutdown);
                // The others were cancelled or timed out earlier, and have ignored that.
                if is_stopped_now || (was_running && is_first_pass) {
                    let executor = Arc::clone(&call.route.executor);
                    let is_lost = is_stopped_now && !call.route.is_durable;
                    aborted_calls.push(CutOff { function, executor, was_running, is_lost });
                }
            }
            is_first_pass = false;
        };
        let clock = context.services.clock();
        clock.simulation().inspect(|simulation| simulation.ignore_guards());
        self.wait_until_idle(context, clock.compute_deadline(ABORT_TIMEOUT), stop_calls).await;
        self.list_calls(context).iter().for_each(Call::abandon);
        aborted_calls
    }

    /// Joining threads blocks, so a thread of its own does it. That thread first waits for the
    /// requesters, which may be running on those threads, and shutdown then does not wait for it.
    async fn release_off_thread(&self, runtime: &Handle, timeout: Duration) {
        let requesters = self.update_requesters();
        self.requesters.lock().clear();
        let (is_awaited, context) = (requesters.is_empty(), Arc::clone(&runtime.0));
        let clock_guard = context.services.clock().acquire_guard().filter(|_| is_awaited);
        let (tokio, (sender, released)) =
            (tokio::runtime::Handle::try_current(), oneshot::channel::<()>());
        let spawned = thread::Builder::new().name("springtide-shutdown".into()).spawn(move || {
            while !requesters.iter().all(|call| call.is_complete()) {
                thread::sleep(MAX_POLL_INTERVAL);
            }
            let _context = tokio.as_ref().map(tokio::runtime::Handle::enter);
            ClockGuard::scope(clock_guard, move || {
                release_resources(&context, timeout);
                drop((context, sender));
            });
        });
        match spawned {
            Ok(_) if is_awaited => drop(released.await),
            Ok(_) => {}
            Err(_) => release_resources(&runtime.0, timeout),
        }
    }
}

/// Drops the user's values, any of which may hold a `Handle`, and stops the threads.
fn release_resources(context: &Context, timeout: Duration) {
    let deadline = Instant::now() + timeout;
    context.jobs.cancel_all();
    // A test inspects its state after the shutdown.
    if context.services.test_scope.is_none() {
        context.drop_states();
    }
    let timer_thread = context.services.close();
    context.internal_executor.close();
    context.iterate_dispatchers().for_each(|executor| executor.stop_threads(deadline));
    context.environment.stop_threads(deadline);
    // A custom executor may be running a job on that thread.
    while timer_thread.as_ref().is_some_and(|it| !it.is_finished()) && Instant::now() < deadline {
        thread::sleep(MIN_POLL_INTERVAL);
    }
}
