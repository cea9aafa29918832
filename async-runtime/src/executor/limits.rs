//! An executor's limits as users set them, and as the run queue enforces them.

use std::time::Duration;

use crate::task::Kind;

const DEFAULT_QUEUE_CAPACITY: usize = 1_000_000;
const DEFAULT_KEEP_ALIVE: Duration = Duration::from_mins(1);

/// The limits of an executor. Each is optional; [`Pool`](crate::Pool) says how they combine.
///
/// ```
/// use springtide::{Limits, Pool, Runtime};
///
/// let runtime = Runtime::builder().executor("mail", Pool::new().max_size(4)).start()?;
/// let mail = runtime.executor("mail").unwrap();
/// mail.resize(Limits { max_size: Some(16), ..Limits::default() })?;
/// assert_eq!(mail.limits().max_size, Some(16));
/// # Ok::<(), anyhow::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Limits {
    /// Threads that never retire; and concurrent calls, unless `max_size` is set without `queue_capacity`.
    pub core_size: Option<usize>,
    /// The maximum number of concurrent calls.
    pub max_size: Option<usize>,
    /// Calls that may wait: 1,000,000 unless set. With 0, a call starts immediately or not at all.
    pub queue_capacity: Option<usize>,
    /// How long a thread above `core_size` stays idle before it retires: 60 s unless set.
    pub keep_alive: Option<Duration>,
}

/// What an executor enforces for some [`Limits`], with the defaults applied.
///
/// ```
/// # let runtime = springtide::Runtime::builder().start()?;
/// let (core_size, max_size, queue_capacity) = (Some(4), Some(16), Some(100));
/// let limits = springtide::Limits { core_size, max_size, queue_capacity, keep_alive: None };
///
/// let effective = runtime.executor("default").unwrap().preview_limits(limits)?;
/// assert_eq!((effective.max_active_until_full, effective.max_active), (Some(4), Some(16)));
/// # Ok::<(), anyhow::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct EffectiveLimits {
    /// The most calls at once, or `None` if there is no limit.
    pub max_active: Option<usize>,
    /// The same while the queue has room.
    pub max_active_until_full: Option<usize>,
    /// For a pool with no size, the most `async fn` calls at once.
    pub max_async: Option<usize>,
    /// For a pool with no size, the most `fn` calls at once.
    pub max_blocking: Option<usize>,
    /// The most calls that may wait.
    pub queue_capacity: usize,
    /// How long a thread above `core_size` stays idle before it exits.
    pub keep_alive: Duration,
}

impl EffectiveLimits {
    pub(super) fn from_bounds(bounds: Bounds) -> Self {
        let to_option = |limit: usize| (limit != usize::MAX).then_some(limit);
        let kind_total = bounds.kind_limits.map(|[first, second]| first.saturating_add(second));
        let get_kind_limit = |kind: Kind| to_option(bounds.kind_limits?[kind]);
        Self {
            max_active: to_option(kind_total.unwrap_or(bounds.max)),
            max_active_until_full: to_option(kind_total.unwrap_or(bounds.base)),
            max_async: get_kind_limit(Kind::Async),
            max_blocking: get_kind_limit(Kind::Blocking),
            queue_capacity: bounds.capacity,
            keep_alive: bounds.keep_alive,
        }
    }
}

/// What happens to a call when no permit is free and the queue is full. Its handle resolves
/// under each policy. See also [`wait_for_room`](crate::wait_for_room).
///
/// ```
/// use springtide::{OnFull, Pool};
///
/// let previews = Pool::new().max_size(2).queue_capacity(10).on_full(OnFull::DiscardOldest);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnFull {
    /// The new call resolves to an error that [`is_rejected`](crate::TaskError::is_rejected).
    #[default]
    Reject,
    /// The new call runs on the caller's thread before the function returns, which slows the
    /// producer down. It applies only to `fn` calls: a future given to such an executor is rejected.
    CallerRuns,
    /// As `Reject`, with a message that says the loss was expected.
    Discard,
    /// The oldest queued call is rejected, and the new one joins the queue.
    DiscardOldest,
}

/// Limits that no executor could work under.
///
/// ```
/// # let runtime = springtide::Runtime::builder().start()?;
/// let none = springtide::Limits { max_size: Some(0), ..Default::default() };
/// let error = runtime.executor("default").unwrap().resize(none).unwrap_err();
/// assert_eq!(error, springtide::LimitsError::Zero("max_size"));
/// # Ok::<(), anyhow::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum LimitsError {
    /// The named limit is 0.
    #[error("`{0}` is 0, so no call could ever run; make it at least 1")]
    Zero(&'static str),
    /// The core is larger than the maximum.
    #[error(
        "`core_size` ({core_size}) is above `max_size` ({max_size}); decrease `core_size` or increase `max_size`"
    )]
    CoreAboveMax {
        /// The requested core size.
        core_size: usize,
        /// The requested maximum.
        max_size: usize,
    },
    /// An inline executor was given a limit.
    #[error("an inline executor runs each call on its caller and has no limits; use a pool")]
    Inline,
}

/// What the run queue and the worker sets enforce.
#[derive(Clone, Copy, Debug)]
pub(super) struct Bounds {
    /// The permits for each kind, on an executor with no size.
    pub(super) kind_limits: Option<[usize; 2]>,
    /// The permits for both kinds together, until the queue is full.
    pub(super) base: usize,
    /// What `base` may grow to after that.
    pub(super) max: usize,
    pub(super) capacity: usize,
    pub(super) core_threads: usize,
    pub(super) keep_alive: Duration,
}

impl Limits {
    /// These limits, with `older` ones where they set nothing.
    pub(crate) fn or(self, older: Self) -> Self {
        Self {
            core_size: self.core_size.or(older.core_size),
            max_size: self.max_size.or(older.max_size),
            queue_capacity: self.queue_capacity.or(older.queue_capacity),
            keep_alive: self.keep_alive.or(older.keep_alive),
        }
    }

    /// `kind_limits` apply if neither size is set.
    pub(super) fn to_bounds(self, kind_limits: [usize; 2]) -> Result<Bounds, LimitsError> {
        let (base, max) = match (self.core_size, self.max_size, self.queue_capacity) {
            (_, Some(0), _) => return Err(LimitsError::Zero("max_size")),
            (Some(0), None, _) => return Err(LimitsError::Zero("core_size")),
            (Some(core_size), Some(max_size), _) if core_size > max_size => {
                return Err(LimitsError::CoreAboveMax { core_size, max_size });
            }
            // With no core at all, queued calls would wait for the queue to fill.
            (Some(core), Some(max), Some(_)) => (core.max(1), max),
            (_, Some(size), _) | (Some(size), None, _) => (size, size),
            (None, None, _) => (usize::MAX, usize::MAX),
        };
        Ok(Bounds {
            kind_limits: self.core_size.or(self.max_size).is_none().then_some(kind_limits),
            base,
            max,
            capacity: self.queue_capacity.unwrap_or(DEFAULT_QUEUE_CAPACITY),
            core_threads: self.core_size.unwrap_or(0),
            keep_alive: self.keep_alive.unwrap_or(DEFAULT_KEEP_ALIVE),
        })
    }
}
