//! Waits for the progress of stored calls. However many are watched, one query at a time reads it.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use springtide::Progress;
use springtide::cluster::ClusterError;
use tokio::sync::{Notify, oneshot};

use super::results::{MAX_IDS_PER_QUERY, create_not_found_error};
use crate::context::{Context, PollTimer, create_shutdown_error};
use crate::store::call_id;
use crate::store::history::read_progress;

const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// `None` if the call has finished.
type NextProgress = Result<Option<Progress>, ClusterError>;

pub(crate) struct ProgressWatcher {
    context: Arc<Context>,
    waiters: Mutex<Vec<Waiter>>,
    waiter_added: Notify,
}

struct Waiter {
    id: String,
    last: Option<Progress>,
    sender: oneshot::Sender<NextProgress>,
}

impl ProgressWatcher {
    pub(crate) fn new(context: Arc<Context>) -> Self {
        Self { context, waiters: Mutex::default(), waiter_added: Notify::new() }
    }

    pub(crate) async fn wait_for_change(&self, id: &str, last: Option<Progress>) -> NextProgress {
        let id = call_id::parse(id).ok_or_else(|| create_not_found_error(id))?;
        let (sender, receiver) = oneshot::channel();
        self.waiters.lock().push(Waiter { id, last, sender });
        self.waiter_added.notify_one();
        // A stream that continued during shutdown could keep a server from draining.
        tokio::select! {
            biased;
            Ok(result) = receiver => result,
            () = self.context.signals.stopping.cancelled() => Err(create_shutdown_error()),
        }
    }

    /// Runs until it is dropped.
    pub(crate) async fn run(self: Arc<Self>) {
        let database = &self.context.database;
        let mut timer = PollTimer::new(database);
        loop {
            let mut waiters = std::mem::take(&mut *self.waiters.lock());
            waiters.retain(|waiter| !waiter.sender.is_closed());
            if waiters.is_empty() {
                self.waiter_added.notified().await;
                continue;
            }
            let result = self.read_reports(&waiters).await;
            if let Some(reports) = self.context.health.record("read progress", result) {
                waiters = waiters.into_iter().filter_map(|it| it.try_resolve(&reports)).collect();
            }
            self.waiters.lock().append(&mut waiters);
            tokio::select! {
                () = timer.wait(database.select_batching_delay(POLL_INTERVAL)) => {}
                () = self.waiter_added.notified(), if database.simulation.is_some() => {}
            }
        }
    }

    async fn read_reports(&self, waiters: &[Waiter]) -> sqlx::Result<Reports> {
        let ids: BTreeSet<_> = waiters.iter().map(|waiter| &*waiter.id).collect();
        let mut reports = Reports::new();
        for ids in Vec::from_iter(ids).chunks(MAX_IDS_PER_QUERY) {
            let rows = read_progress(&self.context.database, ids).await?.into_iter();
            reports.extend(rows.map(|(id, progress, is_finished)| (id, (progress, is_finished))));
        }
        Ok(reports)
    }
}

/// By id: the call's last report, and whether it has finished.
type Reports = HashMap<String, (Option<Progress>, bool)>;

impl Waiter {
    /// Returns the waiter if it must keep waiting.
    fn try_resolve(self, reports: &Reports) -> Option<Self> {
        let result = match reports.get(&self.id) {
            None => Err(create_not_found_error(&self.id)),
            Some((progress @ Some(_), _)) if *progress != self.last => Ok(progress.clone()),
            Some((_, true)) => Ok(None),
            Some((_, false)) => return Some(self),
        };
        drop(self.sender.send(result));
        None
    }
}
