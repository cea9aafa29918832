//! Calls a router directly, without a socket.

use std::fmt::Write;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::http::{HeaderMap, Request};
use serde_json::Value;
use springtide::Handle;
use springtide_admin::Admin;
use tower::ServiceExt;

pub(crate) const TOKEN: &str = "correct horse";
pub(crate) const AUTHORIZATION: (&str, &str) = ("authorization", "Bearer correct horse");

pub(crate) struct Client(pub(crate) Router);

pub(crate) struct Response {
    pub(crate) status: u16,
    pub(crate) headers: HeaderMap,
    pub(crate) text: String,
}

impl Client {
    pub(crate) fn new(runtime: &Handle) -> Self {
        Self(Admin::new(runtime).token(TOKEN).router())
    }

    pub(crate) async fn send(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &str,
    ) -> Response {
        let request = Request::builder().method(method).uri(path);
        let request = headers
            .iter()
            .fold(request, |request, &(name, value)| request.header(name, value.as_bytes()));
        let request = request.body(Body::from(body.to_owned())).unwrap();
        let (head, body) = self.0.clone().oneshot(request).await.unwrap().into_parts();
        let text = String::from_utf8(to_bytes(body, usize::MAX).await.unwrap().into()).unwrap();
        Response { status: head.status.as_u16(), headers: head.headers, text }
    }

    pub(crate) async fn get(&self, path: &str) -> Response {
        self.send("GET", path, &[AUTHORIZATION], "").await
    }

    pub(crate) async fn get_unauthenticated(&self, path: &str) -> Response {
        self.send("GET", path, &[], "").await
    }

    pub(crate) async fn post(&self, path: &str, body: &str) -> Response {
        self.send("POST", path, &[AUTHORIZATION], body).await
    }
}

impl Response {
    /// The body of a 200.
    #[track_caller]
    pub(crate) fn expect_json(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.text);
        serde_json::from_str(&self.text).unwrap()
    }

    #[track_caller]
    pub(crate) fn assert_error(&self, status: u16, cause: &str) {
        assert_eq!(self.status, status, "{}", self.text);
        let body: Value = serde_json::from_str(&self.text).unwrap();
        assert!(body["error"].as_str().unwrap().contains(cause), "no {cause:?} in {body}");
    }
}

pub(crate) fn percent_encode(text: &str) -> String {
    text.bytes().fold(String::new(), |mut encoded, byte| {
        write!(encoded, "%{byte:02X}").unwrap();
        encoded
    })
}
