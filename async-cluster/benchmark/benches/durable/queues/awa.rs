//! awa, on its default storage engine.

use std::time::Duration;

use anyhow::Result;
use awa::{Client, JobArgs, JobResult, QueueConfig};
use awa_sqlx::PgPool;
use awa_sqlx::pool::PoolOptions;

use super::{CONCURRENCY, Queue};
use crate::database::{INSERT_ORDER, POOL_SIZE, TestDatabase};
use crate::probe::{self, Payload};

const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(5);

impl JobArgs for Payload {
    fn kind() -> &'static str {
        "double"
    }
}

pub(crate) struct Awa {
    pool: PgPool,
    consumer: Option<Client>,
}

async fn start_client(pool: &PgPool) -> Result<Client> {
    let config = QueueConfig { max_workers: u32::try_from(CONCURRENCY)?, ..QueueConfig::default() };
    let client = Client::builder(pool.clone())
        .queue("default", config)
        .register::<Payload, _, _>(|payload, _| async move {
            probe::handle(&payload);
            Ok(JobResult::Completed)
        })
        .build()?;
    client.start().await?;
    Ok(client)
}

impl Queue for Awa {
    async fn open(database: &TestDatabase) -> Result<Self> {
        let options = PoolOptions::new().max_connections(POOL_SIZE).test_before_acquire(false);
        let pool = options.connect(&database.url).await?;
        awa::migrations::run(&pool).await?;
        // The first client on an empty database activates the storage engine.
        start_client(&pool).await?.shutdown(SHUTDOWN_TIMEOUT).await;
        Ok(Self { pool, consumer: None })
    }

    async fn start_consumer(&mut self) -> Result<()> {
        self.consumer = Some(start_client(&self.pool).await?);
        Ok(())
    }

    async fn enqueue_all(&self, payloads: Vec<Payload>) -> Result<()> {
        let jobs =
            payloads.iter().map(awa::model::insert::params).collect::<Result<Vec<_>, _>>()?;
        let storage = awa::QueueStorage::new(awa::QueueStorageConfig::default())?;
        Ok(storage.enqueue_params_copy(&self.pool, &jobs).await.map(drop)?)
    }

    async fn enqueue(&self, payload: Payload) -> Result<()> {
        Ok(awa::insert(&self.pool, &payload).await.map(drop)?)
    }

    async fn enqueue_in_transaction(&self, payload: Payload) -> Result<()> {
        let mut transaction = self.pool.begin().await?;
        awa_sqlx::query(INSERT_ORDER)
            .bind(payload.number.cast_signed())
            .execute(&mut *transaction)
            .await?;
        awa::insert(&mut *transaction, &payload).await?;
        Ok(transaction.commit().await?)
    }

    /// Its view of all jobs is too slow to poll without disturbing it.
    fn get_unacknowledged_query(_: &TestDatabase) -> Option<String> {
        None
    }

    async fn close(self) -> Result<()> {
        if let Some(consumer) = self.consumer {
            consumer.shutdown(SHUTDOWN_TIMEOUT).await;
        }
        drop(self.pool.close());
        Ok(())
    }
}
