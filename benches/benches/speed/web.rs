//! HTTP handlers on a pool: throughput, and isolation from the other endpoints.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::Path;
use axum::routing::{MethodRouter, get};
use springtide::{Executor, async_task};
use springtide_benches::{SPRINGTIDE, Suite, Target, compute_percentile};
use tokio::runtime::Runtime;
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;

use crate::application::{Application, start_bounded_tokio};
use crate::http::{Client, format_body, start_client_runtime, start_server};
use crate::load::time_callers;
use crate::peers::{BOUNDED_SPAWN_BLOCKING, SPAWN_BLOCKING};

const ROUND_DURATION: Duration = Duration::from_millis(40);
const CONNECTION_COUNT: usize = 64;
const SLOW_CONNECTION_COUNT: usize = 400;
const SLOW_REQUEST_DURATION: Duration = Duration::from_millis(50);

#[async_task("threads", web)]
fn handle_on_pool(Path(input): Path<u64>) -> String {
    format_body(input)
}

async fn handle_with_spawn_blocking(Path(input): Path<u64>) -> String {
    spawn_blocking(move || format_body(input)).await.unwrap()
}

#[async_task("limited", web)]
fn handle_slowly(Path(input): Path<u64>) -> String {
    std::thread::sleep(SLOW_REQUEST_DURATION);
    format_body(input)
}

pub(crate) fn compare_all(suite: &mut Suite) {
    compare_throughput(suite);
    compare_isolation(suite);
}

fn compare_throughput(suite: &mut Suite) {
    let metrics = [("time per request", Target::Speedup { floor: 0.95, goal: 1.3 })];
    let Some(comparison) = suite.select("http-pool", "An HTTP handler on a pool", metrics) else {
        return;
    };
    let (application, bounded_tokio) = (Application::start(), start_bounded_tokio());
    comparison
        .add_side(SPRINGTIDE, prepare_side(&application.tokio, get(handle_on_pool)))
        .add_side(SPAWN_BLOCKING, prepare_side(&application.tokio, get(handle_with_spawn_blocking)))
        .add_side(
            BOUNDED_SPAWN_BLOCKING,
            prepare_side(&bounded_tokio, get(handle_with_spawn_blocking)),
        )
        .run(Duration::from_secs(6));
}

/// Starts a server and connects its clients. Returns the function that runs one round.
fn prepare_side(tokio: &Runtime, handler: MethodRouter) -> impl FnMut() -> [f64; 1] {
    let address = start_server(tokio, Router::new().route("/compute/{input}", handler));
    let client_runtime = start_client_runtime();
    let clients: Vec<_> = (0..CONNECTION_COUNT)
        .map(|_| Arc::new(Mutex::new(client_runtime.block_on(Client::connect(address)))))
        .collect();
    move || {
        let deadline = Instant::now() + ROUND_DURATION;
        let callers = clients.iter().cloned().map(|client| async move {
            let (mut client, mut request_count) = (client.lock().await, 0);
            while Instant::now() < deadline {
                client.send_request("/compute").await;
                request_count += 1;
            }
            request_count
        });
        [client_runtime.block_on(time_callers(callers))]
    }
}

fn compare_isolation(suite: &mut Suite) {
    let metrics = [("p99 latency", Target::Overhead { limit: 2.0, goal: 1.0 })];
    let workload = "A fast endpoint beside a saturated pool";
    let Some(comparison) = suite.select("http-isolation", workload, metrics) else { return };
    let application = Application::start();
    let router = Router::new()
        .route("/slow/{input}", get(handle_slowly))
        .route("/fast/{input}", get(async |Path(input)| format_body(input)));
    let address = start_server(&application.tokio, router);
    let executor = application.springtide.executor("limited").unwrap();
    let client_runtime = start_client_runtime();
    let measure = || [client_runtime.block_on(measure_fast_endpoint(address))];
    comparison
        .add_side(SPRINGTIDE, || run_while_saturated(address, &executor, measure))
        .add_side("the pool idle", measure)
        .run(Duration::from_secs(5));
}

/// Returns the p99 latency of sequential requests. The round spans several slow requests.
async fn measure_fast_endpoint(address: SocketAddr) -> f64 {
    let (mut client, mut latencies) = (Client::connect(address).await, Vec::new());
    let deadline = Instant::now() + 2 * SLOW_REQUEST_DURATION;
    while Instant::now() < deadline {
        let sent_at = Instant::now();
        client.send_request("/fast").await;
        latencies.push(sent_at.elapsed().as_secs_f64());
    }
    compute_percentile(&latencies, 99)
}

/// Runs `measure` while `executor` has a long queue, and returns once it is idle again.
fn run_while_saturated<T>(address: SocketAddr, executor: &Executor, measure: impl Fn() -> T) -> T {
    let slow_clients =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    let spawn_client = |_| {
        let mut client = slow_clients.block_on(Client::connect(address));
        slow_clients.spawn(async move {
            loop {
                client.send_request("/slow").await;
            }
        })
    };
    let tasks: Vec<_> = (0..SLOW_CONNECTION_COUNT).map(spawn_client).collect();
    let is_saturated = || executor.stats().queued >= SLOW_CONNECTION_COUNT / 2;
    wait_until("saturated", is_saturated);
    let result = measure();
    assert!(is_saturated(), "the executor's queue drained during the measurement");
    assert!(!tasks.iter().any(tokio::task::JoinHandle::is_finished), "a slow request failed");
    drop(slow_clients);
    wait_until("idle", || executor.stats().queued + executor.stats().active == 0);
    result
}

fn wait_until(expected_state: &str, condition: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(10);
    while !condition() {
        assert!(Instant::now() < deadline, "the executor is not {expected_state} after 10 s");
        std::thread::sleep(Duration::from_millis(1));
    }
}
