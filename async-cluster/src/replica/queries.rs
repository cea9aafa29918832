//! Runs the application's searches and commands on the cluster's thread, a few at a time.

use std::sync::Arc;
use std::time::Duration;

use springtide::cluster::ClusterError;
use springtide::cluster::backend::BackendFuture;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use crate::context::{Context, create_shutdown_error};
use crate::database::{describe_error, wrap_error, wrap_write_error};
use crate::threads::MAIN;

/// Leaves connections for storing and claiming calls.
const MAX_CONCURRENT_QUERIES: usize = 3;
const PERMIT_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(super) struct QueryRunner {
    context: Arc<Context>,
    permits: Arc<Semaphore>,
}

impl QueryRunner {
    pub(super) fn new(context: Arc<Context>) -> Self {
        Self { context, permits: Arc::new(Semaphore::new(MAX_CONCURRENT_QUERIES)) }
    }

    /// `operation` completes "could not" in an error.
    pub(super) fn run_read<T: Send + 'static, F>(
        &self,
        operation: &'static str,
        read: impl FnOnce(Arc<Context>) -> F,
    ) -> BackendFuture<'_, T>
    where
        F: Future<Output = sqlx::Result<T>> + Send + 'static,
    {
        let query = self.spawn_query(read(Arc::clone(&self.context)));
        Box::pin(async move { query.await?.map_err(|error| wrap_error(operation, error)) })
    }

    /// As [`run_read`](Self::run_read), with the errors of [`wrap_write_error`].
    pub(super) fn run_write<T: Send + 'static, F>(
        &self,
        operation: &'static str,
        write: impl FnOnce(Arc<Context>) -> F,
    ) -> BackendFuture<'_, T>
    where
        F: Future<Output = sqlx::Result<T>> + Send + 'static,
    {
        let query = self.spawn_query(write(Arc::clone(&self.context)));
        Box::pin(async move {
            query.await?.map_err(|error| {
                let message = describe_error(operation, &error);
                wrap_write_error(self.context.database.get_dialect(), message, error.into())
            })
        })
    }

    /// The task is not aborted if the caller stops waiting, which would leave its statement running
    /// on the server. The outer error is the shutdown.
    async fn spawn_query<T: Send + 'static>(
        &self,
        query: impl Future<Output = sqlx::Result<T>> + Send + 'static,
    ) -> Result<sqlx::Result<T>, ClusterError> {
        let Context { database, signals, .. } = &*self.context;
        let permits = Arc::clone(&self.permits);
        let query = signals.closed.clone().run_until_cancelled_owned(async move {
            let permit = timeout(PERMIT_TIMEOUT, permits.acquire()).await;
            let _permit = permit.map_err(|_| sqlx::Error::PoolTimedOut)?;
            query.await
        });
        let task = database.select_runtime(&MAIN).spawn(query);
        task.await.expect("the cluster's queries do not panic").ok_or_else(create_shutdown_error)
    }
}
