//! One endpoint for each form of asynchronous request, on axum.
//!
//! ```text
//! cargo run --example web_server              # or: -- 127.0.0.1:9000
//!
//! curl 'localhost:8080/callable?ms=200'       # a handler on a pool
//! curl 'localhost:8080/task?ms=200'           # a WebTask
//! curl 'localhost:8080/task?ms=2000'          # its fallback for the timeout
//! curl 'localhost:8080/task?ms=0'             # its fallback for an error
//! curl 'localhost:8080/defer/get?id=x' &      # parks
//! curl 'localhost:8080/defer/pub?id=x&content=hi'
//! curl -N 'localhost:8080/context?ms=500'     # one line per flush
//! curl -N localhost:8080/sse &                # events
//! curl 'localhost:8080/sse/pub?content=hi'
//! ```
//!
//! Ctrl-C fails the parked requests with 503, ends the streams and lets running work finish.

use std::time::Duration;

use axum::Router;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::routing::get;
use serde::Deserialize;
use springtide::web::{
    AsyncContext, AsyncResponse, Event, Exchange, Interceptor, Outcome, SseEmitter, SseGroup,
    Waiters, WebError, WebOptions, WebTask,
};
use springtide::{CancelToken, Pool, Runtime, TaskError, async_task};

#[derive(Clone, Default)]
struct App {
    waiters: Waiters<String, String>,
    subscribers: SseGroup,
}

#[derive(Deserialize)]
struct WorkDuration {
    ms: u64,
}

#[derive(Deserialize)]
struct Topic {
    id: String,
}

#[derive(Deserialize)]
struct Message {
    content: String,
}

/// Simulates blocking work. It stops early if its request times out or its client disconnects.
fn simulate_work(ms: u64) -> String {
    CancelToken::current().sleep(Duration::from_millis(ms));
    format!("{ms} ms of work on {}\n", std::thread::current().name().unwrap_or("a thread"))
}

#[async_task("requests", web)]
fn handle_callable(Query(WorkDuration { ms }): Query<WorkDuration>) -> String {
    simulate_work(ms)
}

async fn handle_task(
    Query(WorkDuration { ms }): Query<WorkDuration>,
) -> Result<String, WebError<&'static str>> {
    WebTask::try_blocking(move || {
        if ms == 0 { Err("`ms` must be positive") } else { Ok(simulate_work(ms)) }
    })
    .timeout(Duration::from_secs(1))
    .on_timeout(|| "timed out\n".into())
    .on_error(|error| match error {
        WebError::Returned(message) => format!("{message}\n"),
        WebError::Task(_) => "try again later\n".into(),
    })
    .await
}

async fn wait_for_message(
    State(app): State<App>,
    Query(topic): Query<Topic>,
) -> Result<String, TaskError> {
    app.waiters.wait(topic.id).on_timeout(|| "no message\n".into()).await
}

async fn publish_message(
    State(app): State<App>,
    Query(topic): Query<Topic>,
    Query(message): Query<Message>,
) -> (StatusCode, String) {
    match app.waiters.publish(&topic.id, message.content + "\n") {
        0 => (StatusCode::NOT_FOUND, "no request is waiting\n".into()),
        recipient_count => (StatusCode::OK, format!("recipients: {recipient_count}\n")),
    }
}

async fn handle_context(Query(WorkDuration { ms }): Query<WorkDuration>) -> AsyncResponse {
    let context = AsyncContext::new()
        .timeout(Duration::from_secs(5))
        .on_timeout(|reply| reply.write("timed out\n"));
    context.start_blocking(move |context| {
        context.set_header("content-type", "text/plain; charset=utf-8")?;
        for _ in 0..3 {
            context.write_blocking(simulate_work(ms))?;
            context.flush()?;
        }
        context.complete();
        Ok(())
    });
    context.await
}

async fn subscribe(State(app): State<App>) -> SseEmitter {
    app.subscribers.add(SseEmitter::new())
}

async fn broadcast_event(State(app): State<App>, Query(message): Query<Message>) -> String {
    format!("recipients: {}\n", app.subscribers.broadcast(Event::new(message.content).name("news")))
}

struct AccessLog;

impl Interceptor for AccessLog {
    fn on_completion(&self, exchange: &Exchange, outcome: Outcome) {
        println!("#{} {}: {outcome:?}", exchange.id(), exchange.name());
    }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let runtime = Runtime::builder()
        .executor("requests", Pool::new().max_size(16).queue_capacity(100))
        .web(WebOptions::new().executor("requests").interceptor(AccessLog))
        .start()?;
    let routes = Router::new()
        .route("/callable", get(handle_callable))
        .route("/task", get(handle_task))
        .route("/defer/get", get(wait_for_message))
        .route("/defer/pub", get(publish_message))
        .route("/context", get(handle_context))
        .route("/sse", get(subscribe))
        .route("/sse/pub", get(broadcast_event))
        .with_state(App::default());

    let address = std::env::args().nth(1).unwrap_or_else(|| "127.0.0.1:8080".into());
    let listener = tokio::net::TcpListener::bind(address).await?;
    println!("listening on http://{}", listener.local_addr()?);
    axum::serve(listener, routes).with_graceful_shutdown(springtide::shutdown_signal()).await?;
    println!("{}", runtime.shutdown().await);
    Ok(())
}
