//! The application that the browser tests drive. It prints its addresses, and exits when its
//! standard input closes. Its arguments are a database URL and a port.

use std::collections::BTreeMap;
use std::future::pending;
use std::sync::Mutex;
use std::time::Duration;
use std::{env, io};

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::Path;
use axum::http::header::COOKIE;
use axum::response::Html;
use axum::routing::post;
use springtide::cluster::Batch;
use springtide::trigger::{CronTrigger, FixedRate};
use springtide::{CallContext, Handle, JobOptions, Pool, Runtime, async_task, scheduled};
use springtide_admin::Admin;
use springtide_cluster::Cluster;
use tokio::net::TcpListener;

const TOKEN: &str = "sésame 42";
const READ_ONLY_TOKEN: &str = "viewer 7";
const MARKUP: &str = r#"<img src=x onerror="document.title='broken'"> & "quotes" \ ../?#%"#;

#[scheduled(cron = "0 30 2 1 1 *", zone = "Europe/Berlin")]
fn billing() {}

#[scheduled(cron = "0 0 */6 * * *", zone = "UTC")]
fn digest() {}

#[scheduled(cron = "30 2 1 1 *", dialect = "unix", zone = "+05:30")]
fn payroll() {}

/// Each run causes skipped occurrences.
#[scheduled(fixed_rate = "1s")]
async fn sync_stock() {
    tokio::time::sleep(Duration::from_millis(2900)).await;
}

#[scheduled(fixed_rate = "1h", cluster)]
async fn reconcile() {
    pending::<()>().await;
}

/// Each call fails twice, so it becomes dead, and succeeds once it is requeued.
#[async_task("mail", durable, key = tenant, max_concurrency = 4, retry = 1, backoff = "1ms")]
fn deliver(tenant: String, password: String, #[inject] context: CallContext) -> Result<(), String> {
    static ATTEMPT_COUNTS: Mutex<BTreeMap<String, u32>> = Mutex::new(BTreeMap::new());
    drop((tenant, password));
    match ATTEMPT_COUNTS
        .lock()
        .unwrap()
        .entry(context.call_id)
        .and_modify(|it| *it += 1)
        .or_insert(1)
    {
        count @ ..=2 => Err(format!("{MARKUP}\n{}\nend of error {count}", "frame ".repeat(400))),
        _ => Ok(()),
    }
}

#[async_task("storage", durable)]
async fn archive(text: String, #[inject] context: CallContext) {
    context.report_progress(3, 10, text);
    pending::<()>().await;
}

#[async_task(durable)]
fn summarize() {}

#[async_task("mail", max_concurrency = 2)]
async fn transcode(#[inject] context: CallContext) {
    context.report_progress(1, 4, MARKUP);
    pending::<()>().await;
}

/// Creates `count` items of `kind` for a test. `key` distinguishes those of different tests.
async fn create_items(kind: &str, key: &str, count: usize) -> Result<String> {
    let runtime = Handle::current().context("no runtime")?;
    let cluster = runtime.cluster().context("no cluster")?;
    let create_delivery = || deliver(key.into(), "hunter2".into());
    if kind == "batch" {
        let members = (0..count).map(|_| archive(MARKUP.into()));
        return Ok(Batch::new()
            .add_calls(members)
            .set_continuation(summarize())
            .await?
            .id()
            .into());
    }
    for index in 0..count {
        match kind {
            "dead" => drop(create_delivery().await?),
            "delayed" => drop(create_delivery().delay(Duration::from_hours(1)).await?),
            "schedule" => {
                let (id, trigger) = (format!("{key}/{index:02}"), CronTrigger::parse("@yearly")?);
                cluster.upsert_schedule(id, trigger, create_delivery()).await?;
            }
            "job" => {
                let (name, trigger) = (format!("{key}-{index:04}"), CronTrigger::parse("@yearly")?);
                runtime.scheduler().schedule_blocking(name, trigger, |_| ())?;
            }
            _ => drop(transcode()),
        }
    }
    Ok(String::new())
}

fn schedule_jobs(runtime: &Handle) -> Result<()> {
    let yearly = CronTrigger::parse("@yearly")?;
    let scheduler = runtime.scheduler().with_options(JobOptions::new().keep_history())?;
    let often = FixedRate::new(Duration::from_millis(200));
    scheduler
        .schedule_blocking(MARKUP, often, |_| Err::<(), _>(format!("</p>{MARKUP}\nline 2")))?;
    scheduler.schedule_blocking("..", yearly.clone(), |_| ())?;
    for index in 0..30 {
        runtime.scheduler().schedule_blocking(
            format!("tenant-{index:04}"),
            yearly.clone(),
            |_| (),
        )?;
    }
    Ok(())
}

fn create_router(runtime: &Handle) -> Router {
    let with_token = Admin::new(runtime)
        .token(TOKEN)
        .read_only_token(READ_ONLY_TOKEN)
        .redact_arguments(|_, arguments| {
            if let Some(password) = arguments.get_mut("password") {
                *password = "[redacted]".into();
            }
        })
        .router();
    let with_cookie = Admin::new(runtime)
        .authenticate_with(|request| {
            (request.headers.get(COOKIE)? == "session=operator").then(|| "operator".into())
        })
        .router();
    let create = async |Path((kind, key, count)): Path<(String, String, usize)>| {
        create_items(&kind, &key, count).await.unwrap()
    };
    with_token
        .clone()
        .route("/fixture/{kind}/{key}/{count}", post(create))
        .nest("/nested/deeply", with_token.clone())
        .nest_service("/ops", with_token)
        .nest_service("/cookie", with_cookie)
}

async fn start_server(router: Router, port: u16) -> Result<String> {
    let listener = TcpListener::bind(("127.0.0.1", port)).await?;
    let address = format!("http://{}", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, router).into_future());
    Ok(address)
}

#[tokio::main]
async fn main() -> Result<()> {
    let url = env::args().nth(1).context("expected a database URL")?;
    let port = env::args().nth(2).context("expected a port")?.parse()?;
    let runtime = Runtime::builder()
        .executor("mail", Pool::new().max_size(4))
        .executor("storage", Pool::new().core_size(1).max_size(2).queue_capacity(50))
        .cluster(Cluster::connect(&url).await?)
        .shutdown_grace(Duration::ZERO)
        .on_error(|_| ())
        .start()?;
    schedule_jobs(&runtime)?;

    let other_site = Router::new().fallback(Html("<title>Another site</title>"));
    let description = serde_json::json!({
        "address": start_server(create_router(&runtime), port).await?,
        "otherSite": start_server(other_site, 0).await?,
        "token": TOKEN,
        "readOnlyToken": READ_ONLY_TOKEN,
        "markup": MARKUP,
    });
    println!("{description}");
    tokio::task::spawn_blocking(|| io::copy(&mut io::stdin(), &mut io::sink())).await??;
    Ok(())
}
