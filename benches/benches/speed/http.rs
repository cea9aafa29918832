//! An HTTP server on a loopback port, and a client that checks every response.

use std::net::SocketAddr;

use axum::Router;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Runtime};

use crate::load::compute_result;

/// Serves `router` until `tokio` is dropped.
pub(crate) fn start_server(tokio: &Runtime, router: Router) -> SocketAddr {
    let listener = tokio.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = listener.local_addr().unwrap();
    tokio.spawn(axum::serve(listener, router).into_future());
    address
}

/// Returns every endpoint's body for `input`. The final `!` marks the end of the response.
pub(crate) fn format_body(input: u64) -> String {
    format!("{}!", compute_result(input))
}

/// Clients run on the calling thread, not on the server's runtime.
pub(crate) fn start_client_runtime() -> Runtime {
    Builder::new_current_thread().enable_all().build().unwrap()
}

pub(crate) struct Client {
    connection: TcpStream,
    response: Vec<u8>,
    request_count: u64,
}

impl Client {
    pub(crate) async fn connect(address: SocketAddr) -> Self {
        let connection = TcpStream::connect(address).await.unwrap();
        connection.set_nodelay(true).unwrap();
        Self { connection, response: Vec::with_capacity(1024), request_count: 0 }
    }

    /// Requests `{path}/{input}` with a new input, and checks the status and the body.
    pub(crate) async fn send_request(&mut self, path: &str) {
        self.request_count += 1;
        let input = self.request_count;
        let request = format!("GET {path}/{input} HTTP/1.1\r\nhost: localhost\r\n\r\n");
        self.connection.write_all(request.as_bytes()).await.unwrap();

        let expected_status = b"HTTP/1.1 200";
        self.response.clear();
        while !self.response.ends_with(b"!") {
            let byte_count = self.connection.read_buf(&mut self.response).await.unwrap();
            assert!(byte_count > 0, "the server closed the connection");
            let is_ok = std::iter::zip(&self.response, expected_status).all(|(a, b)| a == b);
            assert!(is_ok, "unexpected status: {}", self.response.escape_ascii());
        }
        let expected_end = format!("\r\n\r\n{}", format_body(input));
        assert!(self.response.ends_with(expected_end.as_bytes()), "wrong body for {path}/{input}");
    }
}
