//! A shop's back end for many tenants, on axum. It runs on one SQLite file, or as several replicas on
//! PostgreSQL. Mail and webhooks go to the log.
//!
//! ```sh
//! export SHOP_ADMIN_TOKEN=$(openssl rand -hex 32)   # without it, one is generated and printed
//! cargo run --example shop                          # creates shop.db; Ctrl-C or SIGTERM stops it
//! cargo test --example shop                         # on a virtual clock
//!
//! # Each replica on PostgreSQL:
//! SPRING_PROFILES_ACTIVE=prod DATABASE_URL=postgres://.. SHOP_PORT=8081 cargo run --example shop
//! ```
//!
//! While it runs, the dashboard is at <http://127.0.0.1:8080/admin>, and:
//!
//! ```sh
//! tenant=localhost:8080/tenants/7
//! curl $tenant/orders --json '{"email": "buyer@example.com", "cents": 1250}'
//! curl "$tenant/orders/1/status?seen=placed" &      # waits for a change
//! curl -X POST $tenant/orders/1/ship
//! curl $tenant/sales
//! curl "$tenant/search?email=buyer"
//! curl -X PUT $tenant/report --json '{"to": "owner@example.com", "cron": "0 0 8 * * MON", "zone": "Asia/Tokyo"}'
//! id=$(curl -X POST $tenant/exports); curl $tenant/exports/$id/progress; curl $tenant/exports/$id
//! curl -X POST -H "Authorization: Bearer $SHOP_ADMIN_TOKEN" 'localhost:8080/admin/api/job/run?name=billing'
//! ```
//!
//! `SHOP_CONFIG` overrides the path of `application.yml`. Only the dashboard authenticates
//! requests; add your own authentication to the tenants' routes.

mod billing;
mod database;
mod error;
mod exports;
mod mail;
mod orders;
mod reports;
mod request_id;
mod routes;
mod search;
#[cfg(test)]
mod tests;
mod webhooks;

use std::env;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::Router;
use serde::Deserialize;
use springtide::cluster::ClusterHandle;
use springtide::web::Waiters;
use springtide::{Builder, Handle, Runtime, shutdown_signal};
use springtide_admin::Admin;
use springtide_cluster::Cluster;
use tokio::net::TcpListener;

use crate::database::Database;
use crate::mail::{LogMailer, Mailer};
use crate::webhooks::{LogEndpoint, WebhookEndpoint};

const DEFAULT_CONFIG: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/shop/application.yml");

/// The grace period for open connections once shutdown begins.
const SERVER_GRACE_PERIOD: Duration = Duration::from_secs(5);

/// The section `shop` of the configuration.
#[derive(Deserialize)]
struct Settings {
    port: u16,
    database_url: String,
    admin_token: Option<String>,
}

/// The state that handlers, calls and jobs share.
struct Shop {
    database: Database,
    mailer: Arc<dyn Mailer>,
    webhook_endpoint: Arc<dyn WebhookEndpoint>,
    /// The long polls on this replica, by tenant and order.
    status_waiters: Waiters<(i64, i64), ()>,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    tracing_subscriber::fmt().init();

    let builder = create_builder(env::var("SHOP_CONFIG").as_deref().unwrap_or(DEFAULT_CONFIG));
    let Settings { port, database_url, admin_token } = builder.get_config("shop")?;
    let token = admin_token.map_or_else(generate_admin_token, Ok)?;
    // Bound first, so that no job starts in a process that cannot serve.
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
        .await
        .with_context(|| format!("cannot listen on port {port}; set SHOP_PORT to a free one"))?;

    let database = Database::connect(&database_url).await?;
    let cluster = database::dispatch!(&database, pool => Cluster::from_pool(pool).await?);
    database.create_tables().await?;
    let shop = Arc::new(Shop {
        database,
        mailer: Arc::new(LogMailer),
        webhook_endpoint: Arc::new(LogEndpoint),
        status_waiters: Waiters::default(),
    });
    let runtime = builder.cluster(cluster).shared_state(Arc::clone(&shop)).start()?;
    let admin = Admin::new(&runtime).token(token).router();
    let router = routes::build_router(shop).nest_service("/admin", admin);
    let serve_result = serve(&runtime, listener, router).await;

    // After the server, so that the calls of its last requests are still stored.
    let report = runtime.shutdown().await;
    anyhow::ensure!(report.is_clean(), "{report}");
    Ok(serve_result?)
}

fn create_builder(config_file: &str) -> Builder {
    Runtime::builder().config_file(config_file).propagator(request_id::RequestIdPropagator)
}

fn get_cluster() -> ClusterHandle {
    let runtime = Handle::current().expect("requests are served only while the runtime runs");
    runtime.cluster().expect("the builder has a cluster")
}

/// Serves until a shutdown signal arrives and the open requests have completed.
async fn serve(runtime: &Runtime, listener: TcpListener, router: Router) -> std::io::Result<()> {
    let server = axum::serve(listener, router);
    let address = server.local_addr()?;
    let server = server.with_graceful_shutdown(shutdown_signal());
    tracing::info!("listening on http://{address}, with the dashboard at /admin");

    runtime.drain_within(SERVER_GRACE_PERIOD, server).await.unwrap_or_else(|| {
        tracing::warn!("the grace period expired with connections still open");
        Ok(())
    })
}

fn generate_admin_token() -> anyhow::Result<String> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(anyhow::Error::msg)?;
    let token = hex::encode(bytes);
    println!("the dashboard's token for this run: {token}");
    Ok(token)
}
