//! A replica: an ordinary application that reads commands from its standard input.

use std::collections::HashMap;
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use serde_json::{Value, json};
use springtide::cluster::{ClusterHandle, DurableCall};
use springtide::{Job, JobStatus, Pool, Runtime};
use springtide_cluster::sqlx::pool::PoolOptions;
use springtide_cluster::sqlx::postgres::PgConnectOptions;
use springtide_cluster::sqlx::{
    self, AssertSqlSafe, PgPool, Postgres, Sqlite, SqlitePool, Transaction,
};
use springtide_cluster::{Cluster, StoreIn};
use tokio::io::{AsyncBufReadExt, BufReader};
use tracing::Level;

use crate::protocol::{
    Call, Command, DeadCall, Event, Options, Queue, Status, StoreMode, StoreOptions, emit_event,
};
use crate::schedule_commands::{self, ScheduleCommand};
use crate::soak::record::read_true_clock;
use crate::soak::workload::Producer;
use crate::work;

const POOL_SIZE: u32 = 5;

/// The application's pool, and its open transaction.
enum Application {
    Sqlite(SqlitePool, Option<Transaction<'static, Sqlite>>),
    Postgres(PgPool, Option<Transaction<'static, Postgres>>),
}

macro_rules! dispatch {
    ($application:expr, ($pool:pat, $transaction:pat) => $body:expr) => {
        match $application {
            Application::Sqlite($pool, $transaction) => $body,
            Application::Postgres($pool, $transaction) => $body,
        }
    };
}

struct Replica {
    runtime: Option<Runtime>,
    cluster: ClusterHandle,
    application: Application,
    initial_next_runs: HashMap<String, Option<i64>>,
    producer: Option<Producer>,
}

/// One thread, which a shutdown blocks: the cluster must not depend on it.
#[tokio::main(flavor = "current_thread")]
pub(crate) async fn run(options: &Options) -> anyhow::Result<()> {
    let level = if options.logs_everything { Level::TRACE } else { Level::INFO };
    tracing_subscriber::fmt().with_max_level(level).without_time().with_writer(|| LogWriter).init();

    // No test steps the clock while a replica starts.
    read_true_clock();
    let mut replica = Replica::start(options).await?;
    emit_event(Event::Reply(Ok(Value::Null)));
    let mut lines = BufReader::new(tokio::io::stdin()).lines();
    while let Some(line) = lines.next_line().await? {
        let reply = replica.execute_command(serde_json::from_str(&line)?).await;
        emit_event(Event::Reply(reply.map_err(|error| format_error(&error))));
    }
    Ok(())
}

fn format_error(error: &anyhow::Error) -> String {
    let source = error.chain().find_map(|cause| cause.downcast_ref::<sqlx::Error>());
    match source.and_then(|source| source.as_database_error()?.code()) {
        Some(code) => format!("{error} [code {code}]"),
        None => error.to_string(),
    }
}

impl Application {
    fn create(url: &str) -> anyhow::Result<Self> {
        if url.starts_with("sqlite") {
            let options = PoolOptions::new().max_connections(POOL_SIZE);
            return Ok(Self::Sqlite(options.connect_lazy(&format!("{url}?mode=rwc"))?, None));
        }
        // As an application behind PgBouncer must.
        let options = url.parse::<PgConnectOptions>()?.extra_float_digits(None);
        Ok(Self::Postgres(
            PoolOptions::new().max_connections(POOL_SIZE).connect_lazy_with(options),
            None,
        ))
    }

    async fn create_cluster(&self, namespace: Option<&str>) -> anyhow::Result<Cluster> {
        dispatch!(self, (pool, _) => {
            // These connections belong to the application's tokio runtime.
            let mut connections = Vec::new();
            for _ in 0..POOL_SIZE {
                connections.push(pool.acquire().await?);
            }
            drop(connections);
            Ok(match namespace {
                Some(namespace) => Cluster::from_pool_in_namespace(pool, namespace).await?,
                None => Cluster::from_pool(pool).await?,
            })
        })
    }

    async fn end_transaction(&mut self, commits: bool) -> anyhow::Result<()> {
        dispatch!(self, (_, transaction) => {
            let transaction = transaction.take().context("no transaction is open")?;
            Ok(if commits { transaction.commit().await } else { transaction.rollback().await }?)
        })
    }

    fn exhaust_pool(&self) {
        dispatch!(self, (pool, _) => for _ in 0..20 {
            let pool = pool.clone();
            tokio::spawn(async move {
                let _connection = pool.acquire().await;
                work::wait_at_barrier("pool").await;
            });
        });
    }
}

impl Replica {
    async fn start(options: &Options) -> anyhow::Result<Self> {
        let application = Application::create(&options.url)?;
        let mut cluster = if options.uses_application_pool {
            application.create_cluster(options.namespace.as_deref()).await?
        } else {
            Cluster::connect(options.format_cluster_url()).await?
        };
        if let Some(seconds) = options.dead_after_secs {
            cluster = cluster.dead_after(Duration::from_secs(seconds));
        }
        if let Some(seconds) = options.keep_finished_secs {
            cluster = cluster.keep_finished(Duration::from_secs(seconds));
        }
        tracing::debug!(?cluster);
        let builder = Runtime::builder()
            .executor("narrow", Pool::new().max_size(2))
            .on_error(|failure| emit_event(Event::Failure(failure.to_string())))
            .cluster(cluster);
        tracing::debug!(?builder);
        let runtime = builder.start()?;
        let get_next_run =
            |job: Job| (job.name().to_owned(), job.next_run().map(jiff::Timestamp::as_millisecond));
        let initial_next_runs = runtime.scheduler().jobs().into_iter().map(get_next_run).collect();
        let cluster = runtime.cluster().context("a cluster was set")?;
        tracing::debug!(?runtime, ?cluster);
        Ok(Self { runtime: Some(runtime), cluster, application, initial_next_runs, producer: None })
    }

    fn find_job(&self, name: &str) -> anyhow::Result<Job> {
        self.runtime
            .as_ref()
            .and_then(|runtime| runtime.scheduler().job(name))
            .context("no such job")
    }

    async fn execute_command(&mut self, command: Command) -> anyhow::Result<Value> {
        match command {
            Command::Call(call, options) => return self.dispatch_call(call, options).await,
            Command::WaitForResult(id) => return Ok(self.cluster.result(&id).await?),
            Command::ReadStatus => return Ok(json!(self.read_status().await?)),
            Command::ListDeadCalls => return Ok(json!(self.list_dead_calls().await?)),
            Command::StoreBatch(numbers, barrier) => {
                return Ok(json!(work::create_batch(numbers, barrier.as_deref()).await?.id()));
            }
            Command::DropBatch(numbers) => drop(work::create_batch(numbers, None)),
            Command::CancelCall(id) => return Ok(json!(self.cluster.cancel_call(id).await?)),
            Command::PauseFunction(name) => self.cluster.pause_function(name).await?,
            Command::ResumeFunction(name) => {
                return Ok(json!(self.cluster.resume_function(name).await?));
            }
            Command::Requeue(id) => return Ok(json!(self.cluster.requeue(&id).await?)),
            Command::Discard(id) => return Ok(json!(self.cluster.discard(&id).await?)),
            Command::Schedule(ScheduleCommand::InTransaction(command)) => {
                let change = schedule_commands::create_change(&self.cluster, *command)?;
                return dispatch!(&mut self.application, (_, transaction) => {
                    let transaction = transaction.as_mut().context("no transaction is open")?;
                    Ok(json!(change.store_in(transaction).await?))
                });
            }
            Command::Schedule(command) => {
                let find_job = |name: &str| self.find_job(name);
                return schedule_commands::execute_command(&self.cluster, find_job, command).await;
            }
            Command::ReadProblem => return Ok(json!(self.cluster.problem())),
            Command::ReadInitialNextRun(name) => return Ok(json!(self.initial_next_runs[&name])),
            Command::IsPaused(name) => {
                return Ok(json!(self.find_job(&name)?.snapshot().status == JobStatus::Paused));
            }
            Command::StoreMany(numbers, barrier) => {
                numbers.for_each(|number| drop(work::run_narrow(number, barrier.clone())));
            }
            Command::Begin(sql) => dispatch!(&mut self.application, (pool, transaction) => {
                *transaction = Some(pool.begin_with(AssertSqlSafe(sql)).await?);
            }),
            Command::Commit => self.application.end_transaction(true).await?,
            Command::RollBack => self.application.end_transaction(false).await?,
            Command::PollStatus => drop(tokio::spawn(poll_status(self.cluster.clone()))),
            Command::Pause(name) => self.find_job(&name)?.pause(),
            Command::Resume(name) => self.find_job(&name)?.resume(),
            Command::RunNow(name) => self.find_job(&name)?.run_now()?,
            Command::ExhaustPool => self.application.exhaust_pool(),
            Command::BlockThread => {
                while !Path::new("thread").exists() {
                    std::thread::sleep(Duration::from_millis(25));
                }
            }
            Command::StartProducer(index, seed) => {
                self.producer = Some(Producer::start(self.cluster.clone(), index, seed));
            }
            Command::StopProducer => self.producer.take().context("no producer")?.stop().await?,
            Command::BeginShutdown => {
                self.runtime.as_ref().context("it has shut down")?.begin_shutdown();
            }
            Command::ShutDown => drop(self.runtime.take()),
        }
        Ok(Value::Null)
    }

    async fn dispatch_call(&mut self, call: Call, options: StoreOptions) -> anyhow::Result<Value> {
        match call {
            Call::Narrow(number, barrier) => {
                self.store_call(work::run_narrow(number, barrier), options).await
            }
            Call::Wide(number, barrier) => {
                self.store_call(work::run_wide(number, barrier.as_deref()), options).await
            }
            Call::Echo(text, times) => {
                self.store_call(work::repeat_text(&text, times), options).await
            }
            Call::Flaky => self.store_call(work::fail_until_repaired(), options).await,
            Call::Fail(message) => self.store_call(work::return_error(message), options).await,
            Call::Panic => self.store_call(work::raise_panic(), options).await,
            Call::Hang => self.store_call(work::wait_forever(), options).await,
            Call::Crash => self.store_call(work::exit_process(), options).await,
            Call::Invert(text) => {
                self.store_call(work::invert_number(text.parse()?), options).await
            }
            Call::Optional(argument, result) => {
                self.store_call(work::parse_optional(Some(argument.parse()?), &result), options)
                    .await
            }
            Call::Parent(number) => self.store_call(work::await_child(number), options).await,
            Call::BlockingParent(number) => {
                self.store_call(work::join_child(number), options).await
            }
            Call::Block(number) => self.store_call(work::block_thread(number), options).await,
            Call::DecodeSlowly(size) => {
                self.store_call(work::measure_text(work::SlowText("x".repeat(size))), options).await
            }
        }
    }

    /// Returns the id and whether the call is new, unless it is dropped.
    async fn store_call<T>(
        &mut self,
        mut call: DurableCall<T>,
        options: StoreOptions,
    ) -> anyhow::Result<Value> {
        call = call.delay(Duration::from_millis(options.delay_millis.unwrap_or(0)));
        if let Some(key) = &options.key {
            call = call.unique(key);
        }
        let stored = match options.mode {
            StoreMode::Await => call.await?,
            StoreMode::Drop => return Ok(Value::Null),
            StoreMode::Transaction => dispatch!(&mut self.application, (_, transaction) => {
                call.store_in(transaction.as_mut().expect("a transaction is open")).await?
            }),
        };
        Ok(json!((stored.id(), stored.is_new())))
    }

    async fn read_status(&self) -> anyhow::Result<Status> {
        let status = self.cluster.status().await?;
        let queues = status.queues.into_iter().map(|queue| {
            let springtide::cluster::Queue {
                executor, waiting, running, dead, oldest_waiting, ..
            } = queue;
            (executor, Queue { waiting, running, dead, oldest_waiting })
        });
        Ok(Status {
            replicas: status
                .replicas
                .into_iter()
                .map(|replica| (replica.id, replica.is_self))
                .collect(),
            leases: status.leases.into_iter().map(|lease| (lease.job, lease.holder)).collect(),
            queues: queues.collect(),
        })
    }

    async fn list_dead_calls(&self) -> anyhow::Result<Vec<DeadCall>> {
        let convert = |springtide::cluster::DeadCall { id, function, attempts, error, .. }| {
            DeadCall { id, function, attempts, error }
        };
        Ok(self.cluster.dead_calls(100).await?.into_iter().map(convert).collect())
    }
}

async fn poll_status(cluster: ClusterHandle) {
    const INTERVAL: Duration = Duration::from_millis(50);
    loop {
        drop(tokio::time::timeout(INTERVAL, cluster.status()).await);
        tokio::time::sleep(INTERVAL).await;
    }
}

struct LogWriter;

impl Write for LogWriter {
    fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
        emit_event(Event::Log(String::from_utf8_lossy(line).trim().to_owned()));
        Ok(line.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
