//! graphile_worker, with a local queue of 1,000 and completions batched at 5 ms.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use graphile_worker::{
    IntoTaskHandlerResult, JobSpec, LocalQueueConfig, TaskHandler, Worker, WorkerContext,
    WorkerOptions, WorkerUtils,
};
use springtide_cluster::sqlx::{self, PgPool};
use tokio::task::JoinHandle;

use super::{CONCURRENCY, Queue};
use crate::database::{ApplicationPool, INSERT_ORDER, TestDatabase};
use crate::probe::{self, Payload};

impl TaskHandler for Payload {
    const IDENTIFIER: &'static str = "double";

    async fn run(self, _: WorkerContext) -> impl IntoTaskHandlerResult {
        probe::handle(&self);
    }
}

pub(crate) struct Graphile {
    pool: PgPool,
    worker: Arc<Worker>,
    utils: WorkerUtils,
    consumer: Option<JoinHandle<bool>>,
}

impl Queue for Graphile {
    async fn open(database: &TestDatabase) -> Result<Self> {
        let ApplicationPool::Postgres(pool) = database.pool.clone() else {
            bail!("needs PostgreSQL")
        };
        let worker = WorkerOptions::default()
            .pg_pool(pool.clone())
            .concurrency(CONCURRENCY)
            .local_queue(LocalQueueConfig::default().with_size(1000))
            .complete_job_batch_delay(Duration::from_millis(5))
            .listen_os_shutdown_signals(false)
            .define_job::<Payload>()
            .init()
            .await?;
        Ok(Self { pool, utils: worker.create_utils(), worker: Arc::new(worker), consumer: None })
    }

    async fn start_consumer(&mut self) -> Result<()> {
        let worker = Arc::clone(&self.worker);
        self.consumer = Some(tokio::spawn(async move { worker.run().await.is_ok() }));
        Ok(())
    }

    async fn enqueue_all(&self, payloads: Vec<Payload>) -> Result<()> {
        let spec = JobSpec::default();
        let jobs: Vec<_> = payloads.into_iter().map(|payload| (payload, &spec)).collect();
        Ok(self.utils.add_jobs(&jobs).await.map(drop)?)
    }

    async fn enqueue(&self, payload: Payload) -> Result<()> {
        Ok(self.utils.add_job(payload, JobSpec::default()).await.map(drop)?)
    }

    async fn enqueue_in_transaction(&self, payload: Payload) -> Result<()> {
        let mut transaction = self.pool.begin().await?;
        sqlx::query(INSERT_ORDER)
            .bind(payload.number.cast_signed())
            .execute(&mut *transaction)
            .await?;
        self.utils
            .clone()
            .with_executor(&mut transaction)
            .add_job(payload, JobSpec::default())
            .await?;
        Ok(transaction.commit().await?)
    }

    fn get_unacknowledged_query(_: &TestDatabase) -> Option<String> {
        Some("SELECT 1 FROM graphile_worker._private_jobs ORDER BY id DESC".to_owned())
    }

    async fn close(self) -> Result<()> {
        self.worker.request_shutdown();
        if let Some(consumer) = self.consumer {
            anyhow::ensure!(consumer.await?, "graphile_worker failed");
        }
        Ok(())
    }
}
