//! A runtime and a server on a loopback port, the same for both frameworks.

use std::net::{SocketAddr, TcpListener};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use actix_web::{App, HttpRequest, HttpResponse, HttpServer, Responder};
use axum::response::{IntoResponse, Response};
use futures_util::future::BoxFuture;
use springtide::{Builder, Runtime};
use tokio::sync::{MutexGuard, oneshot};

use crate::client::Request;
use crate::event_log::EventLog;
use crate::handlers;

/// A process has one runtime. Tests that start it, or require that none is running, hold this lock.
pub(crate) static RUNTIME_LOCK: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());

#[derive(Clone, Copy)]
pub(crate) enum Framework {
    Axum,
    Actix,
}

/// A value that both frameworks can convert into a response.
pub(crate) trait IntoAnyResponse: Send {
    fn into_axum(self: Box<Self>) -> Response;

    fn into_actix(self: Box<Self>, request: &HttpRequest) -> HttpResponse;
}

impl<T: IntoResponse + Responder + Send> IntoAnyResponse for T {
    fn into_axum(self: Box<Self>) -> Response {
        (*self).into_response()
    }

    fn into_actix(self: Box<Self>, request: &HttpRequest) -> HttpResponse {
        (*self).respond_to(request).map_into_boxed_body()
    }
}

/// The handler of the next request to `/`.
#[derive(Clone, Default)]
struct NextHandler(Arc<Mutex<Option<Handler>>>);

type Handler = BoxFuture<'static, Box<dyn IntoAnyResponse>>;

impl NextHandler {
    fn take(&self) -> Handler {
        self.0.lock().unwrap().take().unwrap()
    }
}

pub(crate) struct TestServer {
    pub(crate) runtime: Runtime,
    pub(crate) log: EventLog,
    /// The failures that the runtime's `on_error` handler received.
    pub(crate) reports: EventLog,
    address: SocketAddr,
    next: NextHandler,
    stopped: oneshot::Receiver<()>,
    _runtime_guard: MutexGuard<'static, ()>,
}

macro_rules! with_handlers {
    ($app:expr, $get:expr) => {
        with_handlers!($app, $get, blocking asynchronous unnamed fails panics blocks hangs)
    };
    ($app:expr, $get:expr, $($name:ident)*) => {
        $app$(.route(concat!("/", stringify!($name)), $get(handlers::$name)))*
    };
}

impl TestServer {
    pub(crate) async fn start(framework: Framework, builder: Builder) -> Self {
        let runtime_guard = RUNTIME_LOCK.lock().await;
        let (log, reports, next) =
            (EventLog::default(), EventLog::default(), NextHandler::default());
        let reported = reports.clone();
        let builder = builder.on_error(move |failure| reported.record(failure.cause().to_string()));
        let runtime = builder.state(log.clone()).start().unwrap();

        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let (stop, stopped) = oneshot::channel();
        let (signal, handler) = (runtime.shutting_down(), next.clone());
        thread::spawn(move || {
            match framework {
                Framework::Axum => serve_axum(listener, handler, signal),
                Framework::Actix => serve_actix(listener, handler, signal),
            }
            let _ = stop.send(());
        });
        Self { runtime, log, reports, address, next, stopped, _runtime_guard: runtime_guard }
    }

    /// Sends a request to an annotated handler.
    pub(crate) async fn get(&self, path: &str) -> Request {
        Request::send(self.address, "GET", path).await
    }

    /// Sends a `GET` request that `handler` serves, and waits until the server has polled
    /// `handler`.
    pub(crate) async fn serve<F>(&self, handler: F) -> Request
    where
        F: IntoFuture<Output: IntoAnyResponse + 'static, IntoFuture: Send> + Send + 'static,
    {
        self.serve_method("GET", handler).await
    }

    pub(crate) async fn serve_method<F>(&self, method: &str, handler: F) -> Request
    where
        F: IntoFuture<Output: IntoAnyResponse + 'static, IntoFuture: Send> + Send + 'static,
    {
        let (polled_sender, polled_receiver) = oneshot::channel();
        *self.next.0.lock().unwrap() = Some(Box::pin(async move {
            let mut handler = std::pin::pin!(handler.into_future());
            let first_poll = futures_util::poll!(&mut handler);
            let _ = polled_sender.send(());
            let response = match first_poll {
                std::task::Poll::Ready(response) => response,
                std::task::Poll::Pending => handler.await,
            };
            Box::new(response) as Box<dyn IntoAnyResponse>
        }));
        let request = Request::send(self.address, method, "/").await;
        polled_receiver.await.unwrap();
        request
    }

    /// Asserts that the server stops gracefully and that the runtime's shutdown is clean.
    pub(crate) async fn finish(self) {
        self.runtime.begin_shutdown();
        run_with_timeout(self.stopped).await.unwrap();
        assert!(self.runtime.shutdown().await.is_clean());
    }
}

/// Panics if `future` does not complete within 25 s.
pub(crate) async fn run_with_timeout<F: Future>(future: F) -> F::Output {
    tokio::time::timeout(Duration::from_secs(25), future).await.expect("the test timed out")
}

#[tokio::main(flavor = "current_thread")]
async fn serve_axum(
    listener: TcpListener,
    next: NextHandler,
    stop: impl Future<Output = ()> + Send + 'static,
) {
    use axum::routing::{any, get};

    let app = with_handlers!(axum::Router::new(), get)
        .route("/square/{n}", get(handlers::axum_square))
        .route("/", any(move || async move { next.take().await.into_axum() }));
    listener.set_nonblocking(true).unwrap();
    let listener = tokio::net::TcpListener::from_std(listener).unwrap();
    axum::serve(listener, app).with_graceful_shutdown(stop).await.unwrap();
}

#[actix_web::main]
async fn serve_actix(
    listener: TcpListener,
    next: NextHandler,
    stop: impl Future<Output = ()> + Send + 'static,
) {
    use actix_web::web::to;

    let app = move || {
        let next = next.clone();
        let respond = move |request: HttpRequest| {
            let handler = next.take();
            async move { handler.await.into_actix(&request) }
        };
        with_handlers!(App::new(), to).service(handlers::actix_square).route("/", to(respond))
    };
    let server = HttpServer::new(app).workers(1).h1_allow_half_closed(false);
    server
        .shutdown_timeout(3600)
        .shutdown_signal(stop)
        .listen(listener)
        .unwrap()
        .run()
        .await
        .unwrap();
}
