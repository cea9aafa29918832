//! Puts a request's id in every log line of the request, and of the durable calls that it causes on
//! any replica.

use std::collections::BTreeMap;

use axum::extract::Request;
use axum::middleware::Next;
use axum::response::Response;
use springtide::cluster::Propagator;
use tracing::{Instrument, info_span};

const NAME: &str = "x-request-id";
const MAX_LENGTH: usize = 64;

tokio::task_local!(pub(crate) static REQUEST_ID: String);

pub(crate) async fn assign_request_id(request: Request, next: Next) -> Response {
    let given = request.headers().get(NAME).and_then(|value| value.to_str().ok());
    let id = given
        .filter(|id| id.len() <= MAX_LENGTH)
        .map_or_else(|| format!("{:016x}", getrandom::u64().unwrap_or_default()), str::to_owned);
    let span = info_span!("request", id);
    REQUEST_ID.scope(id, next.run(request)).instrument(span).await
}

pub(crate) struct RequestIdPropagator;

impl Propagator for RequestIdPropagator {
    fn capture(&self, values: &mut BTreeMap<String, String>) {
        values.extend(REQUEST_ID.try_get().ok().map(|id| (NAME.to_owned(), id)));
    }

    fn scope(&self, values: &BTreeMap<String, String>, call: &mut dyn FnMut()) {
        match values.get(NAME) {
            Some(id) => {
                info_span!("request", id).in_scope(|| REQUEST_ID.sync_scope(id.clone(), call));
            }
            None => call(),
        }
    }
}
