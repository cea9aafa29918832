//! Request handlers that await `async fn` calls under a live span.

use std::io;
use std::time::Duration;

use springtide::async_task;
use springtide_benches::{Comparison, SPRINGTIDE, Suite, Target};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Mutex;
use tracing::Span;

use crate::application::Application;
use crate::load::{Load, compute_result, suspend_and_compute};
use crate::peers::{DEFAULT_PERMITS, TOKIO_SPAWN, spawn_with_permit, spawn_with_retry};

const ROW_DURATION: Duration = Duration::from_secs(2);

#[async_task]
async fn call_suspending(input: u64) -> u64 {
    suspend_and_compute(2, input).await
}

#[async_task(timeout = "5s", retry = 3)]
async fn call_with_retry(input: u64) -> io::Result<u64> {
    Ok(suspend_and_compute(2, input).await)
}

#[async_task]
async fn call_server(connections: Connections, input: u64) -> u64 {
    query_server(connections, input).await
}

pub(crate) fn compare_all(suite: &mut Suite) {
    let target = Target::Speedup { floor: 0.9, goal: 2.0 };
    let workload = "Handlers await calls that suspend twice";
    compare_loads(suite, "suspend", workload, target, |comparison, tokio, load| {
        let spawn =
            |input| spawn_with_permit(&DEFAULT_PERMITS, move || suspend_and_compute(2, input));
        comparison
            .add_side(SPRINGTIDE, move || load.run_round(tokio, call_suspending))
            .add_side(TOKIO_SPAWN, move || load.run_round(tokio, spawn))
    });

    let workload = "Handlers await calls with `timeout` and `retry`";
    compare_loads(suite, "retry", workload, target, |comparison, tokio, load| {
        let spawn = |input| {
            spawn_with_retry(move || async move { Ok(suspend_and_compute(2, input).await) })
        };
        comparison
            .add_side(SPRINGTIDE, move || load.run_round(tokio, call_with_retry))
            .add_side(TOKIO_SPAWN, move || load.run_round(tokio, spawn))
    });

    let target = Target::Speedup { floor: 0.95, goal: 1.1 };
    let workload = "Handlers await loopback round trips";
    compare_loads(suite, "loopback", workload, target, |comparison, tokio, load| {
        let connections = tokio.block_on(open_connections(load.count_inputs()));
        let call = move |input| call_server(connections, input);
        let spawn = move |input| {
            spawn_with_permit(&DEFAULT_PERMITS, move || query_server(connections, input))
        };
        comparison
            .add_side(SPRINGTIDE, move || load.run_round(tokio, call))
            .add_side(TOKIO_SPAWN, move || load.run_round(tokio, spawn))
    });
}

type AddSides =
    for<'a> fn(Comparison<'a, 1>, &'a tokio::runtime::Runtime, Load) -> Comparison<'a, 1>;

fn compare_loads(
    suite: &mut Suite,
    kind: &str,
    workload: &str,
    target: Target,
    add_sides: AddSides,
) {
    for (caller_count, batch_size) in [(1, 1), (1, 6), (30, 1), (30, 6)] {
        let name = format!("handlers-{kind}-{caller_count}x{batch_size}");
        let Some(comparison) = suite.select(&name, workload, [("time per call", target)]) else {
            continue;
        };
        let comparison = comparison.set_variant(format!("{caller_count} × {batch_size}"));
        let application = Application::start();
        let load = Load { caller_count, batch_size, create_span };
        add_sides(comparison, &application.tokio, load).run(ROW_DURATION);
    }
}

fn create_span() -> Span {
    let span = tracing::info_span!("request");
    assert!(!span.is_disabled(), "the subscriber must enable the `request` span");
    span
}

/// One connection for each input, so the mutexes are uncontended.
type Connections = &'static [Mutex<TcpStream>];

/// Connects to server tasks on the current runtime. The connections are leaked, so that passing
/// them to a call costs neither side a reference count.
async fn open_connections(connection_count: u32) -> Connections {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut connections = Vec::new();
    for _ in 0..connection_count {
        let client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        let (mut server, _) = listener.accept().await.unwrap();
        client.set_nodelay(true).unwrap();
        server.set_nodelay(true).unwrap();
        connections.push(Mutex::new(client));
        tokio::spawn(async move {
            while let Ok(input) = server.read_u64().await {
                server.write_u64(compute_result(input)).await.unwrap();
            }
        });
    }
    connections.leak()
}

async fn query_server(connections: Connections, input: u64) -> u64 {
    let mut connection = connections[usize::try_from(input).unwrap()].lock().await;
    connection.write_u64(input).await.unwrap();
    connection.read_u64().await.unwrap()
}
