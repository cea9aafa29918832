//! The caller's end of a durable call.

use std::fmt;
use std::marker::PhantomData;
use std::panic::Location;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use jiff::Timestamp;

use super::backend::{Arguments, DueTime, InsertResult, NewCall};
use super::codec::Storable;
use super::error::{ClusterError, ClusterErrorKind};
use super::function::Durable;
use super::handle::ClusterHandle;
use super::request::{Origin, Parts, StoreRequest, find_cluster};
use crate::context::find_route;
use crate::report::Cause;
use crate::scheduler::{JobOutput, RunProgress};
use crate::task::{CallOptions, ResultClassifier, Route, block_on};

/// A call of a `durable` function. Await it, or [`join`](Self::join) it, to know that it is stored.
///
/// `T` is what the function returns, or of a `Result` the `Ok` value.
///
/// It is stored when it is first awaited, or else when it is dropped, so `send(to);` is a call
/// too. It then waits in memory through an outage of the database, and a failure to store it
/// goes to the [`on_error`](crate::Builder::on_error) handler.
///
/// ```standalone_crate
/// use springtide::cluster::ClusterError;
/// use std::time::Duration;
///
/// #[springtide::async_task(durable, retry = 5)]
/// async fn remind(order: u64) -> anyhow::Result<bool> {
///     Ok(true)
/// }
///
/// async fn place_order(order: u64) -> Result<(), ClusterError> {
///     let reminder = remind(order).delay(Duration::from_secs(3600)).unique(order).await?;
///     // From here on, no crash loses it.
///     let was_sent: bool = reminder.result().await?;
///     Ok(())
/// }
/// ```
pub struct DurableCall<T> {
    request: StoreRequest<NewCall>,
    function: &'static str,
    value: PhantomData<fn() -> T>,
}

impl<T> DurableCall<T> {
    #[doc(hidden)]
    #[track_caller]
    pub fn new(
        durable: &'static Durable,
        options: Option<CallOptions>,
        encode: impl FnOnce(&mut Arguments) -> Result<(), String>,
    ) -> Self {
        let mut arguments = Arguments::new();
        let arguments = encode(&mut arguments).map(|()| arguments);
        let (route, function) = (find_route(durable.function), durable.function.spec.name);
        let origin = Origin {
            services: Arc::clone(&route.services),
            function: Arc::clone(&route.function),
            executor: Arc::clone(&route.executor),
            caller: Location::caller(),
        };
        let parts = create_call(function, &route, options.unwrap_or_default(), arguments);
        Self { request: StoreRequest::new(parts, Some(origin)), function, value: PhantomData }
    }

    /// Starts the call no sooner than `delay` after it is stored.
    #[expect(clippy::return_self_not_must_use, reason = "dropping the call stores it")]
    pub fn delay(self, delay: Duration) -> Self {
        self.update_call(|call| call.due_time = DueTime::After(delay))
    }

    /// Starts the call no sooner than `instant`, by the database's clock.
    #[expect(clippy::return_self_not_must_use, reason = "dropping the call stores it")]
    pub fn at(self, instant: Timestamp) -> Self {
        self.update_call(|call| call.due_time = DueTime::At(instant))
    }

    /// Stores nothing if a stored call of this function has the same key, and returns that call.
    ///
    /// A key has 1 to 512 bytes. It stays taken while its call waits, runs or is dead, and after
    /// the call has succeeded until it is pruned. Cancelling the call frees it.
    #[expect(clippy::return_self_not_must_use, reason = "dropping the call stores it")]
    pub fn unique(self, key: impl fmt::Display) -> Self {
        self.update_call(|call| call.key = Some(key.to_string()))
    }

    /// Blocks this thread until the call is stored. In async code, await it instead.
    ///
    /// # Errors
    ///
    /// If the call cannot be encoded or is too large, the database is unavailable for 10 s, or no
    /// runtime with a cluster is running.
    pub fn join(self) -> Result<StoredCall<T>, ClusterError> {
        block_on(None, self)
    }

    /// For a back end that stores the call by other means, and then makes the [`StoredCall`].
    #[doc(hidden)]
    pub fn into_parts(mut self) -> Result<(ClusterHandle, NewCall), ClusterError> {
        self.request.take_parts()
    }

    fn update_call(mut self, update: impl FnOnce(&mut NewCall)) -> Self {
        self.request.try_update(|call| {
            update(call);
            Ok(())
        });
        self
    }
}

fn create_call(
    function: &'static str,
    route: &Route,
    mut options: CallOptions,
    arguments: Result<Arguments, String>,
) -> Parts<NewCall> {
    let create_error = |kind, reason: &str| {
        ClusterError::new(kind, format!("could not store a call of `{function}`: {reason}"))
    };
    let cluster =
        find_cluster().map_err(|reason| create_error(ClusterErrorKind::NotRunning, reason))?;
    let refuse = |reason: String| create_error(ClusterErrorKind::Unstorable, &reason);
    options.error.take().map_or(Ok(()), Err).map_err(refuse)?;
    let limits = route.limits.as_deref();
    let call = NewCall {
        function,
        arguments: arguments.map_err(refuse)?,
        due_time: DueTime::After(Duration::ZERO),
        key: None,
        limit_key: limits.map(|_| options.key.to_string()),
        priority: limits.map_or(0, |limits| options.get_priority(limits)),
        debounce: limits.and_then(|it| it.policy.debounce).map(|it| (it.delay, it.max_delay)),
        context: cluster.propagators.capture_values().map_err(refuse)?,
    };
    Ok((cluster, call))
}

impl<T> Future for DurableCall<T> {
    type Output = Result<StoredCall<T>, ClusterError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let response = self.request.poll_response(cx);
        response.map_ok(|(cluster, insert_result)| StoredCall::new(cluster, insert_result))
    }
}

/// A job that is also a durable function stores a call of itself at each occurrence.
#[diagnostic::do_not_recommend]
impl<T: 'static> JobOutput for DurableCall<T> {
    fn into_progress<C: ResultClassifier<Self>>(self) -> RunProgress {
        RunProgress::from_future(async {
            self.await.err().map(|error| Cause::Cluster(error.to_string()))
        })
    }
}

impl<T> fmt::Debug for DurableCall<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DurableCall").field("function", &self.function).finish_non_exhaustive()
    }
}

/// A call that is in the database, and will run at least once. See [`DurableCall`].
pub struct StoredCall<T> {
    pub(super) cluster: ClusterHandle,
    insert_result: InsertResult,
    value: PhantomData<fn() -> T>,
}

impl<T> StoredCall<T> {
    #[doc(hidden)]
    pub fn new(cluster: ClusterHandle, insert_result: InsertResult) -> Self {
        Self { cluster, insert_result, value: PhantomData }
    }

    /// The call's id, by which any replica can get its [result](ClusterHandle::result).
    pub fn id(&self) -> &str {
        &self.insert_result.id
    }

    /// False if this is an earlier call with the same [key](DurableCall::unique).
    pub fn is_new(&self) -> bool {
        self.insert_result.is_new
    }
}

impl<T: Storable> StoredCall<T> {
    /// Waits for the call's value, through all its attempts and whichever replica runs it.
    ///
    /// # Errors
    ///
    /// If the call was cancelled; if it is dead, with its last error as text; if it has been pruned,
    /// or its transaction is not committed; if the wait is a
    /// [deadlock](ClusterErrorKind::Deadlock); or if the runtime shuts down.
    pub async fn result(&self) -> Result<T, ClusterError> {
        self.cluster.result(self.id()).await
    }

    /// [`result`](Self::result) for blocking code.
    ///
    /// # Errors
    ///
    /// As `result`.
    pub fn result_blocking(&self) -> Result<T, ClusterError> {
        block_on(None, self.result())
    }
}

impl<T> fmt::Debug for StoredCall<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StoredCall")
            .field("id", &self.id())
            .field("is_new", &self.is_new())
            .finish()
    }
}
