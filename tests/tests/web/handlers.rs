//! Annotated handlers, and the work that tests run in the other request forms.

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;
use std::{fmt, thread};

use springtide::{CancelToken, Handle, Pool, State, async_task};

use crate::event_log::EventLog;

pub(crate) const SECRET: &str = "the password is hunter2";

/// A timeout that tests let expire. The work that it limits never completes.
pub(crate) const SHORT_TIMEOUT: Duration = Duration::from_millis(30);

#[springtide::executor("pool")]
fn pool() -> Pool {
    Pool::new().thread_name_prefix("pool-")
}

#[springtide::executor("single")]
fn single() -> Pool {
    Pool::new().max_size(1).queue_capacity(0)
}

/// An error that both frameworks convert into status 418.
#[derive(Debug)]
pub(crate) struct Teapot;

impl fmt::Display for Teapot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("teapot")
    }
}

impl axum::response::IntoResponse for Teapot {
    fn into_response(self) -> axum::response::Response {
        (axum::http::StatusCode::IM_A_TEAPOT, "teapot").into_response()
    }
}

impl actix_web::ResponseError for Teapot {
    fn status_code(&self) -> actix_web::http::StatusCode {
        actix_web::http::StatusCode::IM_A_TEAPOT
    }
}

fn get_state<T: Send + Sync + 'static>() -> State<T> {
    Handle::current().unwrap().state().unwrap()
}

pub(crate) fn get_thread_name() -> String {
    thread::current().name().unwrap().into()
}

/// Blocks until it is cancelled.
pub(crate) fn block_until_cancelled(log: &EventLog) -> String {
    log.record("started");
    CancelToken::current().sleep(Duration::from_hours(1));
    log.record("stopped");
    String::new()
}

/// Waits until it is aborted.
pub(crate) async fn wait_until_aborted(log: EventLog) -> String {
    struct Stopped(EventLog);
    impl Drop for Stopped {
        fn drop(&mut self) {
            self.0.record("stopped");
        }
    }

    log.record("started");
    let _stopped = Stopped(log);
    pending().await
}

#[async_task("pool", web)]
pub(crate) fn blocking() -> String {
    get_thread_name()
}

#[async_task("pool", web)]
pub(crate) async fn asynchronous() -> String {
    tokio::task::yield_now().await;
    get_thread_name()
}

#[async_task(web)]
pub(crate) fn unnamed() -> String {
    get_thread_name()
}

#[async_task("pool", web)]
pub(crate) fn fails() -> Result<String, Teapot> {
    Err(Teapot)
}

#[async_task("pool", web)]
pub(crate) fn panics() -> String {
    panic!("{SECRET}")
}

#[async_task("single", web)]
pub(crate) fn blocks() -> String {
    block_until_cancelled(&get_state())
}

#[async_task("pool", web)]
pub(crate) async fn hangs() -> String {
    wait_until_aborted(EventLog::clone(&get_state())).await
}

#[async_task("pool", web, timeout = "1h")]
pub(crate) async fn has_long_timeout() -> String {
    pending().await
}

#[async_task("pool", web, retry = 2, backoff = "1ms")]
pub(crate) fn succeed_on_third_attempt(attempts: Arc<AtomicU32>) -> Result<u32, Teapot> {
    Some(attempts.fetch_add(1, SeqCst) + 1).filter(|&attempt| attempt == 3).ok_or(Teapot)
}

#[async_task("pool", web)]
pub(crate) fn axum_square(
    axum::extract::Path(n): axum::extract::Path<u32>,
) -> impl axum::response::IntoResponse {
    (n * n).to_string()
}

#[actix_web::get("/square/{n}")]
#[async_task("pool", web)]
pub(crate) fn actix_square(n: actix_web::web::Path<u32>) -> impl actix_web::Responder {
    (*n * *n).to_string()
}
