//! A TCP proxy between one replica and the test's PostgreSQL server, which can lose traffic.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

pub(super) struct Proxy {
    /// The database's URL, through the proxy.
    pub url: String,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    discards_responses: AtomicBool,
    clients: Mutex<Vec<Arc<TcpStream>>>,
}

impl Proxy {
    /// Its listener lasts as long as the process.
    pub(super) fn start(database_url: &str) -> Self {
        let server_address = database_url.split(['@', '/']).nth(3).unwrap().to_owned();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url =
            database_url.replace(&server_address, &listener.local_addr().unwrap().to_string());
        let proxy = Self { url, state: Arc::default() };
        let state = Arc::clone(&proxy.state);
        thread::spawn(move || {
            for client in listener.incoming() {
                // While the server is stopped, the client's connection is closed.
                drop(forward_connection(client.unwrap(), &server_address, &state));
            }
        });
        proxy
    }

    /// Requests still reach the server, so a commit can succeed without the replica's knowledge.
    pub(super) fn discard_responses(&self) {
        self.state.discards_responses.store(true, Ordering::SeqCst);
    }

    /// Closes every connection. New ones work.
    pub(super) fn reset_connections(&self) {
        let mut clients = self.state.clients.lock().unwrap();
        for client in clients.drain(..) {
            drop(client.shutdown(Shutdown::Both));
        }
        self.state.discards_responses.store(false, Ordering::SeqCst);
    }
}

fn forward_connection(client: TcpStream, address: &str, state: &Arc<State>) -> io::Result<()> {
    let (client, server) = (Arc::new(client), Arc::new(TcpStream::connect(address)?));
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    state.clients.lock().unwrap().push(Arc::clone(&client));
    let (source, sink, state) = (Arc::clone(&server), Arc::clone(&client), Arc::clone(state));
    thread::spawn(move || {
        copy_stream(&source, &sink, || state.discards_responses.load(Ordering::SeqCst));
    });
    thread::spawn(move || copy_stream(&client, &server, || false));
    Ok(())
}

fn copy_stream(mut source: &TcpStream, mut sink: &TcpStream, is_discarding: impl Fn() -> bool) {
    let mut buffer = vec![0; 1 << 16];
    while let Ok(size @ 1..) = source.read(&mut buffer) {
        if !is_discarding() && sink.write_all(&buffer[..size]).is_err() {
            break;
        }
    }
    drop(sink.shutdown(Shutdown::Both));
}
