//! apalis on SQLite, woken by its update hook, without the index that slows its acknowledgements.

use std::time::Duration;

use anyhow::Result;
use apalis::prelude::{
    BackendExt, BoxDynError, TaskBuilder, TaskSink, WorkerBuilder, WorkerBuilderExt,
};
use apalis_sqlite::{Config, SqliteStorage};
use springtide_cluster::sqlx::{self, SqlitePool};
use tokio::task::JoinHandle;

use super::{CONCURRENCY, Queue};
use crate::database::{INSERT_ORDER, TestDatabase, create_pool_options, parse_sqlite_options};
use crate::probe::{self, Payload};

const QUEUE_NAME: &str = "double";
const BATCH_SIZE: usize = 512;
const POLL_INTERVAL: Duration = Duration::from_millis(100);

pub(crate) struct Apalis {
    pool: SqlitePool,
    url: String,
    consumer: Option<JoinHandle<()>>,
}

fn create_storage(pool: &SqlitePool) -> SqliteStorage<Payload> {
    let config = Config::default().queue(QUEUE_NAME).batch_size(BATCH_SIZE).lock_tasks(false);
    SqliteStorage::new(pool).with_config(config)
}

async fn double(payload: Payload) -> Result<u64, BoxDynError> {
    Ok(probe::handle(&payload))
}

impl Queue for Apalis {
    async fn open(database: &TestDatabase) -> Result<Self> {
        let pool = create_pool_options().connect_with(parse_sqlite_options(&database.url)?).await?;
        SqliteStorage::migrations().run(&pool).await?;
        database.execute("DROP INDEX LIdx").await?;
        Ok(Self { pool, url: database.url.clone(), consumer: None })
    }

    async fn start_consumer(&mut self) -> Result<()> {
        let listener;
        (self.pool, listener) = SqliteStorage::connect_with_callback(&self.url)?;
        self.pool.set_connect_options(parse_sqlite_options(&self.url)?);
        let backend =
            create_storage(&self.pool).with_callback(listener).poll_with_interval(POLL_INTERVAL);
        let worker =
            WorkerBuilder::new("benchmark").backend(backend).concurrency(CONCURRENCY).build(double);
        self.consumer = Some(tokio::spawn(async { worker.run().await.expect("apalis failed") }));
        Ok(())
    }

    async fn enqueue_all(&self, payloads: Vec<Payload>) -> Result<()> {
        Ok(create_storage(&self.pool).push_bulk(payloads).await?)
    }

    async fn enqueue(&self, payload: Payload) -> Result<()> {
        Ok(create_storage(&self.pool).push(payload).await?)
    }

    async fn enqueue_in_transaction(&self, payload: Payload) -> Result<()> {
        let mut transaction = self.pool.begin().await?;
        sqlx::query(INSERT_ORDER)
            .bind(payload.number.cast_signed())
            .execute(&mut *transaction)
            .await?;
        let task = TaskBuilder::new(serde_json::to_vec(&payload)?).build();
        apalis_sqlite::queries::push_tasks(&mut *transaction, QUEUE_NAME, &[task]).await?;
        Ok(transaction.commit().await?)
    }

    fn get_unacknowledged_query(_: &TestDatabase) -> Option<String> {
        Some("SELECT 1 FROM Jobs WHERE status IN ('Queued', 'Running')".to_owned())
    }

    async fn close(self) -> Result<()> {
        if let Some(consumer) = self.consumer {
            consumer.abort();
            drop(consumer.await);
        }
        Ok(())
    }
}
