//! Where a function's calls run, and with which policy.

use std::fmt;
use std::ops::{Index, IndexMut};
use std::sync::Arc;
use std::time::Duration;

use super::{Call, FunctionIndex, Limits, RetryPolicy, Services};
use crate::report::Reason;

/// Where an annotated function is defined.
#[derive(Debug)]
pub struct Site {
    /// The function's own name.
    pub function: &'static str,
    /// Its module's path.
    pub module: &'static str,
    /// Its file.
    pub file: &'static str,
    /// Its line.
    pub line: u32,
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` at {}:{}", self.function, self.file, self.line)
    }
}

/// The two kinds of function. It indexes arrays that have one item for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// An `async fn`.
    Async,
    /// A `fn`, which occupies a thread.
    Blocking,
}

impl Kind {
    pub(crate) const ALL: [Self; 2] = [Self::Async, Self::Blocking];
}

impl<T> Index<Kind> for [T; 2] {
    type Output = T;

    fn index(&self, kind: Kind) -> &T {
        &self[kind as usize]
    }
}

impl<T> IndexMut<Kind> for [T; 2] {
    fn index_mut(&mut self, kind: Kind) -> &mut T {
        &mut self[kind as usize]
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Policy {
    /// For each attempt, from its submission.
    pub(crate) timeout: Option<Duration>,
    pub(crate) retry: RetryPolicy,
}

/// The alignment keeps the reference count, which each call changes, off the fields' cache line.
#[derive(Clone)]
#[repr(align(64))]
pub(crate) struct Route {
    pub(crate) function: Arc<str>,
    pub(crate) function_index: FunctionIndex,
    pub(crate) executor: Arc<str>,
    pub(crate) policy: Policy,
    pub(crate) limits: Option<Arc<Limits>>,
    /// Whether the caller's span and decorated context follow the call.
    pub(crate) carries_context: bool,
    /// Whether a call that shutdown aborts will run again, from a database.
    pub(crate) is_durable: bool,
    pub(crate) host: Arc<dyn Host>,
    pub(crate) services: Arc<Services>,
}

/// The right to run one call on an executor.
#[derive(Debug)]
pub(crate) struct Permit(pub(crate) usize);

pub(crate) struct AttemptStats {
    pub(crate) has_failed: bool,
    /// Its time in the queue and its run time, if it is sampled.
    pub(crate) times: Option<[Duration; 2]>,
}

/// An executor, as its calls see it.
pub(crate) trait Host: Send + Sync {
    /// Queues, runs or [rejects](Call::reject) the call.
    fn submit(&self, call: &Arc<Call>);

    /// Admits a call that waits for a limit, or rejects it and returns `false`. One that
    /// `is_replacement` is admitted whatever the capacity.
    fn park(&self, call: &Arc<Call>, _is_replacement: bool) -> bool {
        self.submit(call);
        false
    }

    /// Lets a parked call wait for a permit. Returns `false` if it has been withdrawn.
    fn unpark(&self, _call: &Arc<Call>) -> bool {
        false
    }

    /// Removes a stopped call, if it is still queued.
    fn withdraw(&self, _call: &Arc<Call>) {}

    /// Is called under the call's mutex, so it only counts.
    fn count_stop(&self, _call: &Call, _reason: &Reason) {}

    /// `stats` is `None` if the body did not run.
    fn release(&self, _permit: Permit, _stats: Option<AttemptStats>) {}

    /// Whether the call may be queued without a permit. It takes no mutex.
    fn needs_permit(&self, _call: &Call) -> bool {
        false
    }

    /// Each of `waiters` runs on this executor and waits for `call`, so one may transfer its permit.
    fn transfer_permit(&self, _call: &Arc<Call>, _waiters: &[Arc<Call>]) {}

    /// The worker that runs `call` starts or stops blocking in a wait for other work.
    fn set_worker_blocked(&self, _call: &Arc<Call>, _is_blocked: bool) {}

    /// A running call stops or starts counting against the limits, while it waits for work that
    /// has no handle.
    fn set_permit_suspended(&self, _call: &Arc<Call>, _is_suspended: bool) {}

    /// Ends the suspension of `call` once a permit is free, and then closes the channel.
    fn reacquire_permit(&self, _call: &Arc<Call>) -> Option<tokio::sync::oneshot::Receiver<()>> {
        None
    }

    /// Whether only the current thread can run `call`.
    fn needs_current_thread(&self, _call: &Call) -> bool {
        false
    }
}

impl Route {
    pub(crate) fn new(
        function: &str,
        executor: Arc<str>,
        host: Arc<dyn Host>,
        services: Arc<Services>,
    ) -> Self {
        let (function, policy) = (function.into(), Policy::default());
        Self {
            function,
            function_index: None,
            executor,
            policy,
            limits: None,
            carries_context: true,
            is_durable: false,
            host,
            services,
        }
    }

    /// A route whose calls all resolve to an error with `message`.
    pub(crate) fn unavailable(
        function: &str,
        executor: &str,
        message: &str,
        services: Arc<Services>,
    ) -> Self {
        Self::new(function, executor.into(), Arc::new(Unavailable(message.into())), services)
    }
}

struct Unavailable(Arc<str>);

impl Host for Unavailable {
    fn submit(&self, call: &Arc<Call>) {
        call.reject(Reason::NotRunning(Arc::clone(&self.0)));
    }
}
