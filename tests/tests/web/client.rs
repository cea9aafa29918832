//! An HTTP/1.1 client that exposes individual chunks and truncated bodies, and can disconnect at
//! any point.

use std::net::SocketAddr;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

/// A request that has been sent. Dropping it disconnects.
pub(crate) struct Request(BufReader<TcpStream>);

pub(crate) struct Response {
    pub(crate) status: u16,
    headers: Vec<(String, String)>,
    connection: BufReader<TcpStream>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Truncated;

impl Request {
    pub(crate) async fn send(address: SocketAddr, method: &str, path: &str) -> Self {
        let connection = TcpStream::connect(address).await.unwrap();
        Self::send_on(BufReader::new(connection), method, path).await
    }

    async fn send_on(mut connection: BufReader<TcpStream>, method: &str, path: &str) -> Self {
        let request = format!("{method} {path} HTTP/1.1\r\nhost: localhost\r\n\r\n");
        connection.write_all(request.as_bytes()).await.unwrap();
        Self(connection)
    }

    pub(crate) async fn read_response(self) -> Response {
        let Self(mut connection) = self;
        let status_line = read_line(&mut connection).await.unwrap();
        assert!(status_line.starts_with("HTTP/1.1 "), "not a status line: {status_line:?}");
        let status = status_line.split(' ').nth(1).unwrap().parse().unwrap();
        let mut headers = Vec::new();
        while let Some((name, value)) = read_line(&mut connection).await.unwrap().split_once(':') {
            headers.push((name.to_lowercase(), value.trim().to_owned()));
        }
        Response { status, headers, connection }
    }

    /// Returns the status and the complete body.
    pub(crate) async fn read_status_and_body(self) -> (u16, String) {
        let mut response = self.read_response().await;
        (response.status, response.read_body().await.unwrap())
    }
}

impl Response {
    /// Sends another request on the same connection, without reading a body first.
    pub(crate) async fn send_next_request(self, path: &str) -> Request {
        Request::send_on(self.connection, "GET", path).await
    }

    pub(crate) fn get_header(&self, name: &str) -> Vec<&str> {
        self.headers.iter().filter(|(key, _)| key == name).map(|(_, value)| &**value).collect()
    }

    /// Returns the next chunk. The last chunk is empty.
    pub(crate) async fn read_chunk(&mut self) -> Result<String, Truncated> {
        let size = usize::from_str_radix(&read_line(&mut self.connection).await?, 16).unwrap();
        let chunk = self.read_text(size).await?;
        read_line(&mut self.connection).await?;
        Ok(chunk)
    }

    pub(crate) async fn read_body(&mut self) -> Result<String, Truncated> {
        if let [length] = self.get_header("content-length")[..] {
            return self.read_text(length.parse().unwrap()).await;
        }
        let mut body = String::new();
        loop {
            match &*self.read_chunk().await? {
                "" => return Ok(body),
                chunk => body.push_str(chunk),
            }
        }
    }

    async fn read_text(&mut self, size: usize) -> Result<String, Truncated> {
        let mut bytes = vec![0; size];
        self.connection.read_exact(&mut bytes).await.map_err(|_| Truncated)?;
        Ok(String::from_utf8(bytes).unwrap())
    }
}

async fn read_line(connection: &mut BufReader<TcpStream>) -> Result<String, Truncated> {
    let mut line = String::new();
    connection.read_line(&mut line).await.map_err(|_| Truncated)?;
    line.strip_suffix("\r\n").map(str::to_owned).ok_or(Truncated)
}
