//! Stores calls, batches and schedule changes in the application's own transaction.

use std::any::Any;

use springtide::cluster::{
    Batch, ClusterError, ClusterErrorKind, ClusterHandle, DurableCall, ScheduleChange,
    ScheduleUpsert, StoredBatch, StoredCall,
};
use sqlx::pool::PoolConnection;
use sqlx::{Database, Transaction};

use crate::calls::member_keys::assign_member_keys;
use crate::context::Context;
use crate::database::{Connection, Session, wrap_error};
use crate::replica::LocalReplica;
use crate::schedules::command::apply_command;
use crate::store::batch_insert::{BatchResult, BatchRows};
use crate::store::insert::{CallRow, insert_calls};

/// Adds [`store_in`](Self::store_in) to durable calls, batches and changes of schedules.
///
/// ```standalone_crate
/// use springtide_cluster::StoreIn;
/// use springtide_cluster::sqlx::{self, PgPool};
///
/// #[springtide::async_task(durable)]
/// async fn confirm(order: i64) {}
///
/// async fn place_order(order: i64, pool: &PgPool) -> anyhow::Result<()> {
///     let mut transaction = pool.begin().await?;
///     sqlx::query("INSERT INTO orders VALUES ($1)").bind(order).execute(&mut *transaction).await?;
///     confirm(order).store_in(&mut transaction).await?;
///     Ok(transaction.commit().await?) // the order and the call, or neither
/// }
/// ```
pub trait StoreIn<T, Stored = StoredCall<T>> {
    /// Stores the call in a transaction on the cluster's database. It runs once that is committed,
    /// and never if it is rolled back or this future is dropped unawaited.
    ///
    /// # Errors
    ///
    /// If the call cannot be encoded or is too large, the statement fails, or no runtime with a
    /// cluster is running. A key that is taken is no error, and does not abort the transaction.
    /// The [`source`](std::error::Error::source) of a failed statement is its [`sqlx::Error`].
    fn store_in(
        self,
        transaction: &mut impl DatabaseConnection,
    ) -> impl Future<Output = Result<Stored, ClusterError>> + Send;
}

impl<T> StoreIn<T> for DurableCall<T> {
    fn store_in(
        self,
        transaction: &mut impl DatabaseConnection,
    ) -> impl Future<Output = Result<StoredCall<T>, ClusterError>> + Send {
        // Outside the future: a call that was dropped with it would store itself.
        let parts = self.into_parts();
        let connection = transaction.as_connection();
        async move {
            let (cluster, call) = parts?;
            let (context, row) = (get_context(&cluster), CallRow::new(call));
            let mut session = create_session(connection, context);
            let results = insert_calls(&mut session, &context.replica_id, &[&row]).await;
            let mut results = results.map_err(|error| {
                let name = row.function_name;
                wrap_error(&format!("store a call of `{name}` in the transaction"), error)
            })?;
            context.signals.commit_expected.notify_one();
            Ok(StoredCall::new(cluster, results.remove(0)))
        }
    }
}

impl StoreIn<(), bool> for ScheduleChange {
    fn store_in(
        self,
        transaction: &mut impl DatabaseConnection,
    ) -> impl Future<Output = Result<bool, ClusterError>> + Send {
        let connection = transaction.as_connection();
        async move {
            let (cluster, id, command) = self.into_parts()?;
            let mut session = create_session(connection, get_context(&cluster));
            apply_command(&mut session, &id, command)
                .await
                .map_err(|error| wrap_error("change the schedule in the transaction", error))
        }
    }
}

impl StoreIn<(), bool> for ScheduleUpsert {
    fn store_in(
        self,
        transaction: &mut impl DatabaseConnection,
    ) -> impl Future<Output = Result<bool, ClusterError>> + Send {
        self.into_change().store_in(transaction)
    }
}

/// A batch takes several statements, so it needs one of sqlx's transactions and refuses a plain
/// connection. It uses a savepoint, so after an error the transaction has no part of it.
impl StoreIn<(), StoredBatch> for Batch {
    fn store_in(
        self,
        transaction: &mut impl DatabaseConnection,
    ) -> impl Future<Output = Result<StoredBatch, ClusterError>> + Send {
        let (parts, connection) = (self.into_parts(), transaction.as_connection());
        async move {
            let (cluster, mut batch) = parts?;
            assign_member_keys(&get_replica(&cluster).consumer, &mut batch);
            let (context, rows) = (get_context(&cluster), BatchRows::new(batch));
            let result = match connection {
                #[cfg(feature = "sqlite")]
                Connection::Sqlite(connection) => insert_batch(connection, context, rows).await,
                #[cfg(feature = "postgres")]
                Connection::Postgres(connection) => insert_batch(connection, context, rows).await,
            };
            context.signals.commit_expected.notify_one();
            let result =
                result.map_err(|error| wrap_error("store a batch in the transaction", error));
            result?.map(StoredBatch::new)
        }
    }
}

async fn insert_batch<C>(
    connection: &mut C,
    context: &Context,
    mut rows: BatchRows,
) -> sqlx::Result<BatchResult>
where
    C: sqlx::Connection<Database: Database<Connection = C>> + DatabaseConnection,
{
    if !connection.is_in_transaction() {
        let message = "could not store a batch: `store_in` was given a connection outside a \
             transaction; pass the result of its `begin()`, or await the batch";
        return Ok(Err(ClusterError::new(ClusterErrorKind::InvalidInput, message)));
    }
    let mut savepoint = connection.begin().await?;
    let result = rows.insert(&mut create_session(savepoint.as_connection(), context)).await?;
    if result.as_ref().is_ok_and(|result| result.is_new) {
        savepoint.commit().await?;
    } else {
        savepoint.rollback().await?;
    }
    Ok(result)
}

fn create_session<'a>(connection: Connection<'a>, context: &'a Context) -> Session<'a> {
    Session { connection, namespace: &context.database.namespace, timeout: None }
}

fn get_context(cluster: &ClusterHandle) -> &Context {
    &get_replica(cluster).context
}

fn get_replica(cluster: &ClusterHandle) -> &LocalReplica {
    let backend: &dyn Any = cluster.get_backend();
    backend.downcast_ref().expect("this crate is the only back end")
}

/// One of sqlx's transactions or connections, to SQLite or PostgreSQL.
pub trait DatabaseConnection {
    #[doc(hidden)]
    fn as_connection(&mut self) -> Connection<'_>;
}

#[cfg(feature = "sqlite")]
impl DatabaseConnection for sqlx::SqliteConnection {
    fn as_connection(&mut self) -> Connection<'_> {
        Connection::Sqlite(self)
    }
}

#[cfg(feature = "postgres")]
impl DatabaseConnection for sqlx::PgConnection {
    fn as_connection(&mut self) -> Connection<'_> {
        Connection::Postgres(self)
    }
}

impl<D: Database<Connection: DatabaseConnection>> DatabaseConnection for Transaction<'_, D> {
    fn as_connection(&mut self) -> Connection<'_> {
        (**self).as_connection()
    }
}

impl<D: Database<Connection: DatabaseConnection>> DatabaseConnection for PoolConnection<D> {
    fn as_connection(&mut self) -> Connection<'_> {
        (**self).as_connection()
    }
}
