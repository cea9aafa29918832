//! An ordered log of events that tests wait on and compare.

use std::sync::Arc;

use springtide::Cause;
use springtide::web::{Exchange, Interceptor, Outcome};
use tokio::sync::watch;

#[derive(Clone, Default)]
pub(crate) struct EventLog(Arc<watch::Sender<Vec<String>>>);

impl EventLog {
    pub(crate) fn record(&self, entry: impl Into<String>) {
        self.0.send_modify(|entries| entries.push(entry.into()));
    }

    /// Returns a callback that records `entry`.
    pub(crate) fn create_recorder(&self, entry: &'static str) -> impl FnOnce() + Send + use<> {
        let log = self.clone();
        move || log.record(entry)
    }

    pub(crate) fn get_entries(&self) -> Vec<String> {
        self.0.borrow().clone()
    }

    /// Waits until `entry` is recorded, and returns all entries.
    pub(crate) async fn wait_for_entry(&self, entry: &str) -> Vec<String> {
        let contains_entry =
            |entries: &Vec<String>| entries.iter().any(|recorded| recorded == entry);
        self.0.subscribe().wait_for(contains_entry).await.unwrap().clone()
    }
}

/// Returns the kind of a `TaskError`, or the message of any other cause.
pub(crate) fn get_error_kind(cause: &Cause) -> String {
    let Cause::Task(error) = cause else {
        return cause.to_string();
    };
    let kinds = [
        (error.is_cancelled(), "cancelled"),
        (error.is_timeout(), "timeout"),
        (error.is_panic(), "panic"),
        (error.is_rejected(), "rejected"),
        (error.is_shutdown(), "shutdown"),
    ];
    kinds.iter().find(|(is_match, _)| *is_match).map_or("not running", |(_, kind)| kind).into()
}

/// An interceptor that records each hook call, prefixed with its name.
pub(crate) struct RecordingInterceptor(pub(crate) &'static str, pub(crate) EventLog);

impl Interceptor for RecordingInterceptor {
    fn before(&self, exchange: &Exchange) {
        let thread = std::thread::current();
        let is_on_pool = thread.name().unwrap().starts_with(exchange.executor().unwrap());
        self.1.record(format!("{} before, on the pool: {is_on_pool}", self.0));
    }

    fn after(&self, _: &Exchange) {
        self.1.record(format!("{} after", self.0));
    }

    fn on_timeout(&self, _: &Exchange) {
        self.1.record(format!("{} timeout", self.0));
    }

    fn on_error(&self, _: &Exchange, cause: &Cause) {
        self.1.record(format!("{} error: {}", self.0, get_error_kind(cause)));
    }

    fn on_completion(&self, exchange: &Exchange, outcome: Outcome) {
        self.1.record(format!("{} {} {outcome:?}", self.0, exchange.name()));
    }
}
