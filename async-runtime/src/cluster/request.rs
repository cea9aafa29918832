//! A request to store a call or a batch. It is sent to the back end when it is polled or dropped.

use std::mem;
use std::panic::Location;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use tokio::sync::oneshot;

use super::backend::{Backend, InsertResult, NewBatch, NewCall, StoreReply};
use super::error::{ClusterError, ClusterErrorKind};
use super::handle::ClusterHandle;
use crate::context::{Handle, NO_RUNTIME};
use crate::report::{Cause, Failure};
use crate::task::Services;

pub(super) type Parts<P> = Result<(ClusterHandle, P), ClusterError>;

/// What a request stores.
pub(super) trait Payload {
    const NAME: &str;

    fn check_limits(&self, backend: &dyn Backend) -> Result<(), ClusterError>;
    fn store(self, backend: &dyn Backend, reply: Box<dyn StoreReply>);
}

impl Payload for NewCall {
    const NAME: &str = "call";

    fn check_limits(&self, backend: &dyn Backend) -> Result<(), ClusterError> {
        backend.check_call(self)
    }

    fn store(self, backend: &dyn Backend, reply: Box<dyn StoreReply>) {
        backend.store_call(self, reply);
    }
}

impl Payload for NewBatch {
    const NAME: &str = "batch";

    fn check_limits(&self, backend: &dyn Backend) -> Result<(), ClusterError> {
        backend.check_batch(self)
    }

    fn store(self, backend: &dyn Backend, reply: Box<dyn StoreReply>) {
        backend.store_batch(self, reply);
    }
}

pub(super) struct StoreRequest<P: Payload> {
    state: State<P>,
    /// `None` if no runtime is running.
    origin: Option<Origin>,
}

enum State<P> {
    Unsent(Parts<P>),
    Sent(oneshot::Receiver<Parts<InsertResult>>),
    Finished,
}

/// Where a failure is reported if the request is not awaited.
#[derive(Clone)]
pub(super) struct Origin {
    pub(super) services: Arc<Services>,
    pub(super) function: Arc<str>,
    pub(super) executor: Arc<str>,
    pub(super) caller: &'static Location<'static>,
}

/// The current runtime's cluster, or the reason why there is none.
pub(super) fn find_cluster() -> Result<ClusterHandle, &'static str> {
    let runtime = Handle::current().ok_or(NO_RUNTIME)?;
    runtime.cluster().ok_or("the runtime has no cluster; add `.cluster(..)` to the builder")
}

impl<P: Payload> StoreRequest<P> {
    pub(super) fn new(parts: Parts<P>, origin: Option<Origin>) -> Self {
        Self { state: State::Unsent(parts), origin }
    }

    /// Changes a request that has neither been sent nor failed. An error becomes its result.
    pub(super) fn try_update(&mut self, update: impl FnOnce(&mut P) -> Result<(), ClusterError>) {
        if let State::Unsent(Ok((_, payload))) = &mut self.state
            && let Err(error) = update(payload)
        {
            self.state = State::Unsent(Err(error));
        }
    }

    /// Returns the checked payload, which this request then no longer stores.
    pub(super) fn take_parts(&mut self) -> Parts<P> {
        match mem::replace(&mut self.state, State::Finished) {
            State::Unsent(parts) => parts.and_then(|(cluster, payload)| {
                payload.check_limits(&*cluster.backend).map(|()| (cluster, payload))
            }),
            sent => {
                self.state = sent;
                let message =
                    format!("the {} has been awaited, which stored it on its own", P::NAME);
                Err(ClusterError::new(ClusterErrorKind::Unstorable, message))
            }
        }
    }

    pub(super) fn poll_response(&mut self, cx: &mut Context<'_>) -> Poll<Parts<InsertResult>> {
        let Some(receiver) = self.send_once() else {
            panic!("a durable {} was polled after its result", P::NAME)
        };
        let response = ready!(Pin::new(receiver).poll(cx));
        self.state = State::Finished;
        Poll::Ready(response.expect("the back end replies to every request"))
    }

    /// Passes the payload to the back end, unless that has been done.
    fn send_once(&mut self) -> Option<&mut oneshot::Receiver<Parts<InsertResult>>> {
        if matches!(self.state, State::Unsent(_)) {
            let (sender, receiver) = oneshot::channel();
            match self.take_parts() {
                Ok((cluster, payload)) => {
                    let (backend, origin) = (Arc::clone(&cluster.backend), self.origin.clone());
                    payload.store(&*backend, Box::new(Reply { sender, cluster, origin }));
                }
                Err(error) => drop(sender.send(Err(error))),
            }
            self.state = State::Sent(receiver);
        }
        if let State::Sent(receiver) = &mut self.state { Some(receiver) } else { None }
    }
}

impl<P: Payload> Drop for StoreRequest<P> {
    fn drop(&mut self) {
        let Some(receiver) = self.send_once() else { return };
        receiver.close();
        match (receiver.try_recv(), &self.origin) {
            (Ok(Err(error)), Some(origin)) => origin.report(&error),
            (Ok(Err(error)), None) => tracing::error!(target: "springtide", "{error}"),
            _ => {}
        }
    }
}

impl Origin {
    fn report(&self, error: &ClusterError) {
        self.services.reporter.report(&Failure {
            function: Arc::clone(&self.function),
            executor: Arc::clone(&self.executor),
            call_site: (self.caller.file(), self.caller.line()),
            cause: Cause::Cluster(error.to_string()),
        });
    }
}

struct Reply {
    sender: oneshot::Sender<Parts<InsertResult>>,
    cluster: ClusterHandle,
    origin: Option<Origin>,
}

impl StoreReply for Reply {
    fn is_awaited(&self) -> bool {
        !self.sender.is_closed()
    }

    fn send(self: Box<Self>, result: Result<InsertResult, ClusterError>) {
        let Self { sender, cluster, origin } = *self;
        if let Err(Err(error)) = sender.send(result.map(|inserted| (cluster, inserted)))
            && let Some(origin) = origin
        {
            if error.kind() == ClusterErrorKind::NotRunning {
                origin.services.record_unstored_call([&origin.function, &origin.executor]);
            }
            // This is the back end's thread, which runs no user code.
            Arc::clone(&origin.services).spawn_internal(move || origin.report(&error));
        }
    }
}
