//! Serves the runtime's requests to find and control calls, functions and batches.

use std::future::ready;
use std::sync::Arc;

use springtide::Progress;
use springtide::cluster::backend::{BackendFuture, CallAction, CallControl, NewBatch, StoreReply};
use springtide::cluster::{
    BatchInfo, CallFilter, CallInfo, ClusterError, ClusterErrorKind, DeadCall, FunctionCounts,
};

use super::{LocalReplica, status};
use crate::calls::batch_writer::{BufferedBatch, check_batch};
use crate::calls::bulk::{change_calls, change_matching_calls};
use crate::calls::member_keys::assign_member_keys;
use crate::store::search::{Search, check_page};
use crate::store::text::replace_nul;
use crate::store::{batches, call_id, call_info, history, inspect, pause};
use crate::threads::MAIN;

/// Returns the error of an invalid argument as the method's future.
macro_rules! check {
    ($result:expr) => {
        match $result {
            Ok(value) => value,
            Err(error) => return Box::pin(ready(Err(error))),
        }
    };
}

impl LocalReplica {
    fn set_paused(&self, name: &str, is_paused: bool) -> BackendFuture<'_, bool> {
        let (consumer, name) = (Arc::clone(&self.consumer), replace_nul(name));
        let operation = if is_paused { "pause the function" } else { "resume the function" };
        self.queries.run_write(operation, |context| async move {
            let (database, replica_id) = (&context.database, &context.replica_id);
            let is_changed = pause::set_paused(database, replica_id, &name, is_paused).await?;
            consumer.set_paused_functions(&pause::list_paused_functions(database).await?);
            Ok(is_changed)
        })
    }

    /// Refuses a misspelt name, with which nothing would be paused.
    async fn check_function_name(&self, name: &str) -> Result<(), ClusterError> {
        let filter = CallFilter::default().with_function(name).with_limit(1);
        if self.context.has_function(name) || !self.list_calls(filter).await?.is_empty() {
            return Ok(());
        }
        let functions = self.context.registrations.functions.iter();
        let mut names: Vec<_> = functions.map(|function| function.get_name()).collect();
        names.sort_unstable();
        let message = format!(
            "no durable function or stored call has the name {name:?}; this build has {names:?}"
        );
        Err(ClusterError::new(ClusterErrorKind::NotFound, message))
    }
}

/// A malformed id becomes the empty one, which no row has.
fn normalize_id(id: &str) -> String {
    call_id::parse(id).unwrap_or_default()
}

fn describe_action(action: CallAction) -> &'static str {
    match action {
        CallAction::Cancel => "cancel calls",
        CallAction::Requeue => "requeue calls",
        CallAction::Discard => "discard calls",
    }
}

impl CallControl for LocalReplica {
    fn list_calls(&self, filter: CallFilter) -> BackendFuture<'_, Vec<CallInfo>> {
        let mut search = check!(Search::new(&filter));
        search.continue_after(&check!(check_page(filter.cursor.as_deref(), filter.limit)));
        self.queries.run_read("list calls", |context| async move {
            call_info::list_calls(&context.database, &search, filter.limit).await
        })
    }

    fn count_calls(&self, filter: CallFilter) -> BackendFuture<'_, u64> {
        let search = check!(Search::new(&filter));
        self.queries.run_read("count calls", |context| async move {
            search.count_matches(&context.database).await
        })
    }

    fn find_call(&self, id: &str) -> BackendFuture<'_, Option<CallInfo>> {
        let id = normalize_id(id);
        self.queries.run_read("read the call", |context| async move {
            call_info::find_call(&context.database, &id).await
        })
    }

    fn list_dead_calls(&self, limit: usize) -> BackendFuture<'_, Vec<DeadCall>> {
        self.queries.run_read("list the dead calls", |context| async move {
            inspect::list_dead_calls(&context.database, limit).await
        })
    }

    fn change_call(&self, id: &str, action: CallAction) -> BackendFuture<'_, bool> {
        let (consumer, id) = (Arc::clone(&self.consumer), normalize_id(id));
        self.queries.run_write(describe_action(action), |_| async move {
            Ok(change_calls(&consumer, &[id], action, true).await? == 1)
        })
    }

    fn change_calls(&self, filter: CallFilter, action: CallAction) -> BackendFuture<'_, u64> {
        let (consumer, search) = (Arc::clone(&self.consumer), check!(Search::new(&filter)));
        self.queries.run_write(describe_action(action), |_| async move {
            change_matching_calls(&consumer, search, action).await
        })
    }

    fn read_progress(&self, id: &str) -> BackendFuture<'_, Option<Progress>> {
        let id = normalize_id(id);
        self.queries.run_read("read the call's progress", |context| async move {
            let mut rows = history::read_progress(&context.database, &[&id]).await?;
            Ok(rows.pop().and_then(|(_, progress, _)| progress))
        })
    }

    fn wait_for_progress<'a>(
        &'a self,
        id: &'a str,
        last: Option<Progress>,
    ) -> BackendFuture<'a, Option<Progress>> {
        Box::pin(self.progress.wait_for_change(id, last))
    }

    fn pause_function<'a>(&'a self, name: &'a str) -> BackendFuture<'a, ()> {
        Box::pin(async move {
            self.check_function_name(name).await?;
            self.set_paused(name, true).await.map(drop)
        })
    }

    fn resume_function<'a>(&'a self, name: &'a str) -> BackendFuture<'a, bool> {
        Box::pin(async move {
            if self.set_paused(name, false).await? {
                return Ok(true);
            }
            self.check_function_name(name).await.map(|()| false)
        })
    }

    fn list_paused_functions(&self) -> BackendFuture<'_, Vec<String>> {
        self.queries.run_read("list the paused functions", |context| async move {
            pause::list_paused_functions(&context.database).await
        })
    }

    fn count_calls_by_function(&self) -> BackendFuture<'_, Vec<FunctionCounts>> {
        self.queries.run_read("count calls", |context| async move {
            status::read_function_counts(&context).await
        })
    }

    fn check_batch(&self, batch: &NewBatch) -> Result<(), ClusterError> {
        check_batch(batch)
    }

    fn store_batch(&self, mut batch: NewBatch, reply: Box<dyn StoreReply>) {
        assign_member_keys(&self.consumer, &mut batch);
        if let Some(batch) = BufferedBatch::new(batch, reply, &self.buffer) {
            let task = batch.store(Arc::clone(&self.context), Arc::clone(&self.buffer));
            self.spawn(&MAIN, &self.flushing_tasks, task);
        }
    }

    fn list_batches(
        &self,
        cursor: Option<&str>,
        limit: usize,
    ) -> BackendFuture<'_, Vec<BatchInfo>> {
        let max_id = check!(check_page(cursor, limit));
        self.queries.run_read("list batches", |context| async move {
            batches::list_batches(&context.database, &max_id, limit).await
        })
    }

    fn find_batch(&self, id: &str) -> BackendFuture<'_, Option<BatchInfo>> {
        let id = normalize_id(id);
        self.queries.run_read("read the batch", |context| async move {
            batches::find_batch(&context.database, &id).await
        })
    }

    fn cancel_batch(&self, id: &str) -> BackendFuture<'_, bool> {
        let Some(id) = call_id::parse(id) else { return Box::pin(ready(Ok(false))) };
        let members = check!(Search::new(&CallFilter::default().with_batch(&id)));
        let consumer = Arc::clone(&self.consumer);
        self.queries.run_write("cancel the batch", |context| async move {
            let is_marked = batches::mark_cancelled(&context.database, &id).await?;
            if is_marked {
                change_matching_calls(&consumer, members, CallAction::Cancel).await?;
            }
            Ok(is_marked)
        })
    }
}
